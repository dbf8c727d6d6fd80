"""Eight Kalman models with diagonal covariance, over numbers, bins of numbers, and tokens.

A row touches only its own terms, so the cost is linear in its size.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers, Row
from demur.core.jit import step
from demur.core.lanes import Lanes, aligned, load, minimum, store
from demur.core.scaler import LIMIT
from demur.online import probit

EXPERTS = 8
TOKEN_SLOTS = 1 << 17
_BINNED_COLUMNS = 64
_BINS = 64
_INTERCEPT, _NUMBER, _BIN, _TOKEN = range(4)

# Rows: the kind of term. A prior of 0 leaves that kind out of an expert.
_PRIOR = np.array(
    [
        [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
        [1.0, 1.0, 1.0, 0.1, 0.1, 0.1, 0.1, 0.0],
        [0.0, 0.0, 0.0, 0.1, 0.1, 0.1, 1.0, 1.0],
        [1.0, 1.0, 1.0, 0.1, 0.1, 10.0, 10.0, 0.3],
    ]
)
_DRIFT = np.array(
    [
        [0.0, 1e-2, 1e-1, 1e-4, 1e-2, 1e-4, 1e-1, 1.0],
        [0.0, 1e-2, 1.0, 1e-6, 1e-5, 1e-4, 1e-3, 0.0],
        [0.0, 0.0, 0.0, 1e-6, 1e-4, 1e-3, 3e-2, 1.0],
        [0.0, 1e-2, 1.0, 1e-6, 1e-4, 1e-3, 3e-2, 0.1],
    ]
)
_FLIP = np.array([0.005] * 8)


class Additive(NamedTuple):
    """Tables have the axes head, term, [weight, variance less the prior], expert."""

    dense: Floats
    tokens: Floats
    bins: Integers  # The row last scored: the terms of its bins.
    moments: Floats
    prior: Floats
    drift: Floats
    flip: Floats


def init(heads: int, dimension: int) -> Additive:
    binned = min(dimension - 1, _BINNED_COLUMNS)
    return Additive(
        aligned((heads, _term(dimension), 2, EXPERTS), np.float64),
        aligned((heads, TOKEN_SLOTS, 2, EXPERTS), np.float64),
        np.zeros((binned, 2), np.int64),
        aligned((heads, 2, EXPERTS), np.float64),
        _PRIOR.copy(),
        _DRIFT.copy(),
        _FLIP.copy(),
    )


@step
def _term(coordinate: int) -> int:
    """Where a coordinate's own term lies. Its bins follow it."""
    return coordinate + _BINS * min(max(coordinate - 1, 0), _BINNED_COLUMNS)


@step
def locate(model: Additive, x: Floats, row: Row) -> None:
    """Find each number's coarse and fine bin."""
    for column in range(len(model.bins)):
        first, value = _term(column + 1) + 1, x[column + 1]
        if math.isnan(row.numbers[column]):
            model.bins[column, 0], model.bins[column, 1] = first + 62, first + 63
        else:
            model.bins[column, 0] = first + int((value + LIMIT) * 1.0 + 0.4)
            model.bins[column, 1] = first + 13 + int((value + LIMIT) * 4.0)


@step
def score(model: Additive, head: int, x: Floats, row: Row, out: Floats) -> None:
    dense, tokens = model.dense[head], model.tokens[head]
    mean, variance = load(dense[0, 0]), load(dense[0, 1]) + load(model.prior[_INTERCEPT])
    for index in range(1, len(x)):
        mean, variance = _add(
            dense[_term(index)], load(model.prior[_NUMBER]), x[index], mean, variance
        )
    for column in range(len(model.bins)):
        if x[column + 1] != 0 or math.isnan(row.numbers[column]):
            for term in model.bins[column]:
                mean, variance = _add(dense[term], load(model.prior[_BIN]), 1.0, mean, variance)
    for index in range(len(row.tokens)):
        cell = tokens[row.tokens[index] & (len(tokens) - 1)]
        mean, variance = _add(cell, load(model.prior[_TOKEN]), row.weights[index], mean, variance)
    store(model.moments[head, 0], mean)
    store(model.moments[head, 1], variance)
    store(out, probit.score(mean, variance))


@step
def update(model: Additive, head: int, x: Floats, row: Row, label: float) -> None:
    """Learn the label of the row last scored."""
    dense, tokens, moments = model.dense[head], model.tokens[head], model.moments[head]
    pull, shrink = probit.gains(load(moments[0]), load(moments[1]), label, load(model.flip))
    _learn(model, dense[0], _INTERCEPT, 1.0, pull, shrink)
    for index in range(1, len(x)):
        if x[index] != 0:
            _learn(model, dense[_term(index)], _NUMBER, x[index], pull, shrink)
    for column in range(len(model.bins)):
        if x[column + 1] != 0 or math.isnan(row.numbers[column]):
            for term in model.bins[column]:
                _learn(model, dense[term], _BIN, 1.0, pull, shrink)
    for index in range(len(row.tokens)):
        cell = tokens[row.tokens[index] & (len(tokens) - 1)]
        _learn(model, cell, _TOKEN, row.weights[index], pull, shrink)


@step
def _add(
    cell: Floats, prior: Lanes, value: float, mean: Lanes, variance: Lanes
) -> tuple[Lanes, Lanes]:
    return mean + load(cell[0]) * value, variance + (load(cell[1]) + prior) * (value * value)


@step
def _learn(
    model: Additive, cell: Floats, kind: int, value: float, pull: Lanes, shrink: Lanes
) -> None:
    spread = (load(cell[1]) + load(model.prior[kind])) * value
    store(cell[0], load(cell[0]) + pull * spread)
    store(cell[1], minimum(load(cell[1]) - shrink * spread * spread + load(model.drift[kind]), 1e3))
