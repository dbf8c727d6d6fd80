"""The drift paper's pool of halfspaces, for two classes. Label noise does not mislead it."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32
from demur.core.steps import step
from demur.drift import pool
from demur.ensemble.arrays import fields
from demur.ensemble.inputs import Inputs, Shape

VERSION = 1
SCORES = 2  # The side of the leading halfspace, and the margin.
SLOW = ()


@fields(unsaved=("unit",))
class Massart(NamedTuple):
    pool: pool.Pool
    unit: Floats32  # The row at hand, scaled to length 1.


def init(shape: Shape) -> Massart:
    return Massart(pool.init(shape.dimension), np.zeros(shape.dimension, np.float32))


def check(model: Massart, known: int) -> None:
    pool.check(model.pool)


@step
def score(model: Massart, inputs: Inputs, scores: Floats, at: int) -> None:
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
    if inputs.known <= 2 and weight == 1:
        pool.update(model.pool, model.unit, 1.0 if truth == 0 else -1.0)
