"""An expert for two classes that withstands Massart label noise: the halfspaces of `drift.pool`."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32
from demur.core.steps import step
from demur.drift import pool
from demur.ensemble.arrays import fields
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 2  # The side of the leading halfspace, and the margin.


@fields(unsaved=("unit",))
class Massart(NamedTuple):
    """The pool of halfspaces, and the current row."""

    pool: pool.Pool
    unit: Floats32  # The current row, scaled to length 1.


def init(shape: Shape) -> Massart:
    """Return a blank pool."""
    return Massart(pool.init(shape.dimension), np.zeros(shape.dimension, np.float32))


def check(model: Massart, known: int) -> None:
    """Refuse a restored pool that does not fit its arrays."""
    pool.check(model.pool)


@step
def score(model: Massart, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the smoothed sign and the margin of the leading halfspace."""
    if inputs.known > 2:
        return
    squared_norm = 0.0
    for value in inputs.x:
        squared_norm += value * value
    shrink = 1 / math.sqrt(squared_norm)
    for index in range(len(inputs.x)):
        model.unit[index] = inputs.x[index] * shrink
    margin = pool.score(model.pool, model.unit)
    scores[0, at], scores[0, at + 1] = margin / (abs(margin) + 0.003), 3 * margin


@step
def update(model: Massart, inputs: Inputs, truth: int, weight: float) -> None:
    """Train the pool on the current row, unless the row was easy."""
    if inputs.known <= 2 and weight == 1:
        pool.update(model.pool, model.unit, 1.0 if truth == 0 else -1.0)


EXPERT = Expert(
    version=1, scores=SCORES, slow=(), init=init, score=score, update=update, check=check
)
