"""An expert that gives each class's log prior, with which the stacker corrects the others' bias."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats
from demur.core.steps import step
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 1


class Shares(NamedTuple):
    """The count of each class's labels, and its logarithm."""

    labels: Floats  # Of each class.
    logs: Floats


def init(shape: Shape) -> Shares:
    """Return zero counts."""
    return Shares(np.zeros(shape.labels), np.zeros(shape.labels))


@step
def score(model: Shares, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write each class's log count. With two classes it writes a constant, as an intercept."""
    scores[0, at] = 1.0
    for index in range(inputs.known if inputs.known > 2 else 0):
        scores[index, at] = model.logs[index]


@step
def update(model: Shares, inputs: Inputs, truth: int, weight: float) -> None:
    """Count a label."""
    model.labels[truth] += 1
    if inputs.known > 2:
        model.logs[truth] = math.log1p(model.labels[truth])


EXPERT = Expert(version=1, scores=SCORES, slow=(0,), init=init, score=score, update=update)
