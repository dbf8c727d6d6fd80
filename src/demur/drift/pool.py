"""The parameter-free pool: sixteen Massart learners and their running averages.

The one with the most weight under Fixed Share (Herbster and Warmuth, 1998) predicts. This is our
own heuristic around the paper's gradient step, with no theorem. Rows have norm 1 (or 0), and labels
are ±1.
"""

from typing import NamedTuple

import numpy as np

from demur.core.contract import (
    DecisionContext,
    Floats,
    Floats32,
    Prediction,
    Records,
    Row,
    implement,
    scalars,
)
from demur.core.parts import require
from demur.core.simd import Lanes, aligned, load, maximum, sqrt, store, total, where
from demur.core.steps import step
from demur.drift.massart import prediction, sign, slope

LEARNERS = 16  # One vector register of single floats.
# A grid of 1 − 2η with γ, from little noise to much, by speeds about 4 apart. These and the
# constants below were chosen together on the generated streams, under seed 0.
_SIGNALS = np.repeat(np.array([0.8, 0.4, 0.1, 0.1], np.float32), 4)
_MARGINS = np.repeat(np.array([0.1, 0.03, 0.012, 0.05], np.float32), 4)
_SPEEDS = np.tile(np.array([0.15, 0.04, 0.01, 0.0025], np.float32), 4)
_PENALTY = float(np.exp(-0.5))  # Exponential weights, at a learning rate of 1/2.
_SHARE = 1e-4  # Fixed share: this much weight is spread evenly, so that any learner can lead again.
_AVERAGING = 0.2  # Times the speed: an average spans five of its learner's time constants.
_RESEED_EVERY = 1024  # Rows: more than the slowest learner's time constant.
_NEGLIGIBLE = 0.01  # Of an even share of the weight. That is about nine more mistakes.


class Pool(NamedTuple):
    """The pool's state: each learner's two halfspaces, and their weights."""

    counts: Records
    vectors: Floats32  # [iterates, averages] × coordinate × learner.
    trust: Floats32  # Exponential weights: [iterates, averages] × learner.


def init(dimension: int) -> Pool:
    """A pool of zero vectors with equal weights, for rows of this dimension."""
    return Pool(
        scalars(rows=0, leading_kind=0, leader=0),
        aligned((2, dimension, LEARNERS), np.float32),
        aligned((2, LEARNERS), np.float32, 1 / (2 * LEARNERS)),
    )


def check(pool: Pool) -> None:
    """Refuse a restored state that would make a kernel index out of bounds."""
    kind, leading = leader(pool)
    require(0 <= kind < 2 and 0 <= leading < LEARNERS, "the pool's leader")


@step
def leader(pool: Pool) -> tuple[int, int]:
    """The indices, on the outer axes of `vectors`, of the halfspace that predicts."""
    return pool.counts[0]["leading_kind"], pool.counts[0]["leader"]


@step
def score(pool: Pool, x: Floats | Floats32) -> float:
    """The leader's w·x. Zero counts as positive."""
    kind, leading = leader(pool)
    normal = pool.vectors[kind, :, leading]
    product = np.float32(0)
    for index in range(len(x)):
        product += normal[index] * x[index]
    return float(product)


@step
def update(pool: Pool, x: Floats | Floats32, label: float) -> None:
    """Reweigh the halfspaces by a label, then give each learner a projected gradient step."""
    iterates, averages = pool.vectors[0], pool.vectors[1]
    iterate_scores, average_scores = load(iterates[0]) * x[0], load(averages[0]) * x[0]
    for index in range(1, len(x)):
        iterate_scores += load(iterates[index]) * x[index]
        average_scores += load(averages[index]) * x[index]
    _reweigh(pool, iterate_scores, average_scores, label)

    speeds, margins = load(_SPEEDS), load(_MARGINS)
    stride = speeds * margins * slope(iterate_scores, label, load(_SIGNALS), margins)
    squared_norm = stride * 0.0
    for index in range(len(x)):
        moved = load(iterates[index]) - stride * x[index]
        squared_norm += moved * moved
    shrink = 1.0 / maximum(sqrt(squared_norm), 1.0)
    for index in range(len(x)):
        moved = _flush((load(iterates[index]) - stride * x[index]) * shrink)
        average = load(averages[index])
        store(iterates[index], moved)
        store(averages[index], _flush(average + _AVERAGING * speeds * (moved - average)))

    pool.counts[0]["rows"] += 1
    if pool.counts[0]["rows"] % _RESEED_EVERY == 0:
        _reseed(pool)


@step
def _flush(weights: Lanes) -> Lanes:
    """Flush tiny weights to zero, since subnormal floats are very slow."""
    return where(abs(weights) > 1e-15, weights, 0.0)


@step
def _reweigh(pool: Pool, iterate_scores: Lanes, average_scores: Lanes, label: float) -> None:
    if_positive, if_negative = (1.0, _PENALTY) if label > 0 else (_PENALTY, 1.0)
    iterates = load(pool.trust[0]) * where(iterate_scores >= 0.0, if_positive, if_negative)
    averages = load(pool.trust[1]) * where(average_scores >= 0.0, if_positive, if_negative)
    scale = (1 - _SHARE) / total(iterates + averages)
    iterates = iterates * scale + _SHARE / (2 * LEARNERS)
    averages = averages * scale + _SHARE / (2 * LEARNERS)
    store(pool.trust[0], iterates)
    store(pool.trust[1], averages)

    counts = pool.counts[0]
    most = pool.trust[counts["leading_kind"], counts["leader"]]
    if total(where(maximum(iterates, averages) > most, 1.0, 0.0)) == 0:
        return
    for kind in range(2):
        for learner in range(LEARNERS):
            if pool.trust[kind, learner] > most:
                most = pool.trust[kind, learner]
                counts["leading_kind"], counts["leader"] = kind, learner


@step
def _reseed(pool: Pool) -> None:
    """Restart from the leader each learner that has almost no weight."""
    kind, leading = leader(pool)
    normal = pool.vectors[kind, :, leading]
    squared_norm = 0.0
    for weight in normal:
        squared_norm += weight * weight
    if squared_norm == 0:
        return
    for learner in range(LEARNERS):
        negligible = pool.trust[0, learner] + pool.trust[1, learner] < _NEGLIGIBLE / LEARNERS
        if negligible and learner != leading:
            for index in range(len(normal)):
                weight = normal[index] / np.sqrt(squared_norm)
                pool.vectors[0, index, learner] = pool.vectors[1, index, learner] = weight


def _predict_row(pool: Pool, row: Row, memo: Floats32) -> Prediction:
    return prediction(score(pool, row.numbers), True)


def _update_row(pool: Pool, row: Row, context: DecisionContext, label: int) -> None:
    update(pool, row.numbers, sign(label))


implement(Pool, predict=_predict_row, update=_update_row)
