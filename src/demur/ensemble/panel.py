"""The default classifier's experts, side by side. Each gives every head a signed score.

A head tells one class from the rest. Two classes need only the first head.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core import scaler
from demur.core.contract import Floats, Records, Row, Singles
from demur.core.jit import step
from demur.core.simd import aligned
from demur.drift import pool
from demur.ensemble.experts import additive
from demur.ensemble.experts import fourier as waves
from demur.ensemble.experts import linear as trackers
from demur.ensemble.experts import neighbours as recent

# A head's scores come in three blocks of 8, and these are the places in the last.
_TRACKERS, _ADDITIVE, _OTHERS = range(3)
_WAVES, _SHARP_VOTE, _BROAD_VOTE, _POOL_SIDE, _POOL_MARGIN, _TWIN = range(6)
BLOCKS = 3
FIRST_WEIGHTS = np.full((BLOCKS, 8), 0.05)
FIRST_WEIGHTS[_OTHERS, _POOL_MARGIN:] = 0

_SCALED_ROWS = 1000  # After these the scaler learns from a sample,
_SCALED_EVERY = 13  # with a period that no calendar shares.


class Experts(NamedTuple):
    scaler: Records
    trackers: trackers.Trackers
    additive: additive.Additive
    waves: waves.Waves
    pool: pool.Pool
    memory: recent.Memory
    # The row at hand: a constant and the standardised numbers, then the same in other forms.
    x: Floats
    single: Singles
    unit: Singles
    scores: Floats  # Head × block × expert.
    support: Floats  # Each class's share of the neighbours.


@step
def heads(classes: int) -> int:
    return 1 if classes <= 2 else classes


def init(width: int, classes: int, seed: int) -> Experts:
    count, dimension = heads(classes), width + 1
    return Experts(
        scaler.init(width),
        trackers.init(count, dimension),
        additive.init(count, dimension),
        waves.init(count, dimension, seed),
        pool.init(dimension),
        recent.init(width),
        aligned((dimension,), np.float64, 1),
        aligned((dimension,), np.float32),
        aligned((dimension,), np.float32),
        aligned((count, BLOCKS, 8), np.float64),
        np.zeros(classes),
    )


@step
def locate(experts: Experts, row: Row, typical_gap: float) -> recent.Marks:
    """Make this the row at hand, and give its neighbours' marks."""
    x = experts.x
    scaler.standardise(experts.scaler, row.numbers, x[1:])
    squared_norm = 0.0
    for index in range(len(x)):
        squared_norm += x[index] * x[index]
        experts.single[index] = x[index]
    shrink = 1 / math.sqrt(squared_norm)
    for index in range(len(x)):
        experts.unit[index] = x[index] * shrink
    additive.locate(experts.additive, x, row)
    waves.locate(experts.waves, experts.single)
    return recent.locate(experts.memory, experts.single, row, typical_gap)


@step
def score(experts: Experts, row: Row, classes: int, twin: int) -> None:
    """Fill in `scores` for the row at hand, each on roughly the scale of a probit.

    `twin` is the class of a row that it nearly copies, or -1.
    """
    near = experts.memory.counts[0]
    for head in range(heads(classes)):
        scores = experts.scores[head, _OTHERS]
        trackers.score(experts.trackers, head, experts.x, experts.scores[head, _TRACKERS])
        additive.score(experts.additive, head, experts.x, row, experts.scores[head, _ADDITIVE])
        scores[_WAVES] = waves.score(experts.waves, head)
        sharp, broad = recent.votes(experts.memory, head)
        experts.support[head] = broad / near["broad"]
        scores[_SHARP_VOTE] = 2 * (2 * sharp - near["sharp"]) / (near["sharp"] + 0.5)
        lead = (2 * broad - near["broad"]) / (near["broad"] + 0.2)
        scores[_BROAD_VOTE] = lead / (1 - 0.6 * lead * lead)
        margin = pool.score(experts.pool, experts.unit) if classes <= 2 else 0.0
        scores[_POOL_SIDE], scores[_POOL_MARGIN] = margin / (abs(margin) + 0.003), 3 * margin
        scores[_TWIN] = 0.0 if twin < 0 else 2.0 if twin == head else -2.0
    if classes <= 2:
        experts.support[1] = 1 - experts.support[0]


@step
def update(experts: Experts, row: Row, classes: int, truth: int, foreseen: bool) -> None:
    """Learn the class of the row last scored. The memory is taught apart.

    A label that was `foreseen` moves no weight. That saves work, and measures no worse.
    """
    for head in range(heads(classes)):
        if not foreseen:
            sign = 1.0 if truth == head else -1.0
            trackers.update(experts.trackers, head, sign)
            additive.update(experts.additive, head, experts.x, row, sign)
            waves.update(experts.waves, head, sign)
        trackers.drift(experts.trackers, head)
    if classes <= 2 and not foreseen:
        pool.update(experts.pool, experts.unit, 1.0 if truth == 0 else -1.0)
    stored = experts.memory.counts[0]["stored"]
    if stored < _SCALED_ROWS or stored % _SCALED_EVERY == 0:
        scaler.update(experts.scaler, row.numbers)
