"""Eight Kalman models with diagonal covariance, over numbers, bins of numbers, and tokens.

A row touches only its own terms, so the cost is linear in its size.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import kalman
from demur.core.contract import Floats, Records, Row, scalars
from demur.core.jit import step
from demur.core.scaler import LIMIT
from demur.core.simd import Lanes, aligned, load, minimum, store

EXPERTS = 8
_TOKEN_SLOTS = 1 << 17
_BINNED_COLUMNS = 64
# A column has 13 bins one standard deviation wide, 49 of a quarter, and one for missing.
_FINE, _MISSING, _BINS = 13, 62, 63
_INTERCEPT, _NUMBER, _BIN, _TOKEN = range(4)

# A row for each kind of term, a column for each expert. A prior of 0 leaves that kind out.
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
_FLIP = 0.002


class Additive(NamedTuple):
    """Tables have the axes term, head, [weight, variance less the prior], expert."""

    counts: Records
    numbers: Floats  # The first is the intercept.
    bins: Floats
    tokens: Floats  # Filled from the front, so unused pages cost no memory. Term 0 stays blank.
    places: NDArray[np.uint32]  # The term of each slot that tokens hash to, or 0.
    hits: NDArray[np.uint32]  # The bins of the row at hand.
    moments: Floats  # Its w·x and x·Px, for each head.


def init(heads: int, dimension: int) -> Additive:
    binned = min(dimension - 1, _BINNED_COLUMNS)
    return Additive(
        scalars(tokens=0, hits=0),
        aligned((dimension, heads, 2, EXPERTS), np.float64),
        aligned((binned * _BINS, heads, 2, EXPERTS), np.float64),
        aligned((_TOKEN_SLOTS, heads, 2, EXPERTS), np.float64),
        aligned((_TOKEN_SLOTS,), np.uint32),
        np.zeros(2 * binned, np.uint32),
        aligned((heads, 2, EXPERTS), np.float64),
    )


def trimmed(model: Additive) -> Additive:
    """A view without the unused token terms, to copy from."""
    return model._replace(tokens=model.tokens[: 1 + model.counts[0]["tokens"]])


def token_weights(model: Additive, tokens: NDArray[np.uint32]) -> Floats:
    """Token × head: the weights of the expert that never forgets."""
    return model.tokens[model.places[tokens % _TOKEN_SLOTS] % _TOKEN_SLOTS, :, 0, 0]


def number_weights(model: Additive) -> Floats:
    return model.numbers[1:, :, 0, 0]


@step
def locate(model: Additive, x: Floats, row: Row) -> None:
    """Find each number's bins. A zero has none, which keeps sparse rows cheap."""
    count = 0
    for column in range(len(model.hits) // 2):
        first, value = column * _BINS, x[column + 1]
        if math.isnan(row.numbers[column]):
            model.hits[count] = first + _MISSING
            count += 1
        elif value != 0:
            # The coarse edges are shifted off the fine ones.
            model.hits[count] = first + int(value + LIMIT + 0.4)
            model.hits[count + 1] = first + _FINE + int(4 * (value + LIMIT))
            count += 2
    model.counts[0]["hits"] = count


@step
def score(model: Additive, head: int, x: Floats, row: Row, out: Floats) -> None:
    """Write each expert's score for the row last located. x's first coordinate is the constant."""
    intercept = model.numbers[0, head]
    moments = load(intercept, 0), load(intercept, 1) + load(_PRIOR, _INTERCEPT)
    for index in range(1, len(x)):
        moments = _add(model.numbers[index, head], _NUMBER, x[index], moments)
    for index in range(model.counts[0]["hits"]):
        moments = _add(model.bins[model.hits[index], head], _BIN, 1.0, moments)
    for index in range(len(row.tokens)):
        place = model.places[row.tokens[index] % _TOKEN_SLOTS] % _TOKEN_SLOTS
        moments = _add(model.tokens[place, head], _TOKEN, row.weights[index], moments)
    store(model.moments[head, 0], moments[0])
    store(model.moments[head, 1], moments[1])
    store(out, kalman.score(moments[0], moments[1]))


@step
def update(model: Additive, head: int, x: Floats, row: Row, label: float) -> None:
    """Learn the label of the row last scored."""
    moments = model.moments[head]
    gains = kalman.gains(load(moments[0]), load(moments[1]), label, _FLIP)
    _learn(model.numbers[0, head], _INTERCEPT, 1.0, gains)
    for index in range(1, len(x)):
        if x[index] != 0:
            _learn(model.numbers[index, head], _NUMBER, x[index], gains)
    for index in range(model.counts[0]["hits"]):
        _learn(model.bins[model.hits[index], head], _BIN, 1.0, gains)
    for index in range(len(row.tokens)):
        place = _claim_place(model, row.tokens[index] % _TOKEN_SLOTS)
        _learn(model.tokens[place, head], _TOKEN, row.weights[index], gains)


@step
def _claim_place(model: Additive, slot: int) -> int:
    if not model.places[slot]:
        counts = model.counts[0]
        counts["tokens"] = min(counts["tokens"] + 1, _TOKEN_SLOTS - 1)
        model.places[slot] = counts["tokens"]
    return model.places[slot] % _TOKEN_SLOTS


@step
def _add(term: Floats, kind: int, value: float, sums: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    variance = load(term, 1) + load(_PRIOR, kind)
    return sums[0] + load(term, 0) * value, sums[1] + variance * (value * value)


@step
def _learn(term: Floats, kind: int, value: float, gains: tuple[Lanes, Lanes]) -> None:
    pull, shrink = gains
    spread = (load(term, 1) + load(_PRIOR, kind)) * value
    variance = load(term, 1) - shrink * spread * spread + load(_DRIFT, kind)
    store(term, load(term, 0) + pull * spread, 0)
    store(term, minimum(variance, kalman.MAX_VARIANCE), 1)
