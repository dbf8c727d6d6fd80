"""How common each class has been. It lets the stacker correct the other experts' bias."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats
from demur.core.steps import step
from demur.ensemble.inputs import Inputs, Shape

VERSION = 1
SCORES = 1
SLOW = (0,)


class Shares(NamedTuple):
    labels: Floats  # Of each class.
    logs: Floats


def init(shape: Shape) -> Shares:
    return Shares(np.zeros(shape.labels), np.zeros(shape.labels))


@step
def score(model: Shares, inputs: Inputs, scores: Floats, at: int) -> None:
    """Between two classes, a constant says as much."""
    scores[0, at] = 1.0
    for index in range(inputs.known if inputs.known > 2 else 0):
        scores[index, at] = model.logs[index]


@step
def update(model: Shares, inputs: Inputs, truth: int, weight: float) -> None:
    model.labels[truth] += 1
    if inputs.known > 2:
        model.logs[truth] = math.log1p(model.labels[truth])
