"""An expert of eight additive models over numbers, bins of numbers, and tokens.

Each learns by assumed-density filtering with a diagonal covariance, as in AdPredictor (Graepel,
Quiñonero Candela, Borchert and Herbrich, 2010), plus process noise. A row touches only its own
terms, so the cost is linear in its size.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import kalman
from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.scaler import LIMIT
from demur.core.simd import Lanes, aligned, load, load_wide, minimum, sqrt, store, store_wide, total
from demur.core.steps import step
from demur.ensemble import attribution, hash_table
from demur.ensemble.arrays import fields
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 8
SLOW = (0, 3)
TOKEN_KEYS = 1 << 17
_IS_SLOW = np.isin(range(SCORES), SLOW).astype(float)
_BINNED_COLUMNS = 64
# A column has 13 bins one standard deviation wide, 49 of a quarter, and one for missing.
_FINE, _MISSING, _BINS = 13, 62, 63
_INTERCEPT, _NUMBER, _BIN, _TOKEN = range(4)

# A row for each kind of term, a column for each model. A prior of 0 leaves that kind out.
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


@fields(growing=("tokens",), unsaved=("slots", "counts", "hits", "moments"))
class Additive(NamedTuple):
    """The models' terms, with the axes term, head, [weight, variance less the prior], model."""

    numbers: Floats  # The first is the intercept.
    bins: Floats32
    tokens: Floats32
    table: hash_table.Table  # Of the tokens' terms.
    slots: Integers  # Of the numbers that have bins.
    counts: Records
    hits: NDArray[np.uint32]  # The bins of the current row.
    moments: Floats  # Its w·x and x·Px for each head, and then the gains from its label.


def init(shape: Shape) -> Additive:
    """Return blank models."""
    slots, term = shape.slots("number")[:_BINNED_COLUMNS], (shape.heads, 2, SCORES)
    return Additive(
        aligned((shape.dimension, *term), np.float64),
        aligned((len(slots) * _BINS, *term), np.float32),
        aligned((hash_table.WAYS, *term), np.float32),
        hash_table.init(),
        slots,
        scalars(hits=0),
        np.zeros(2 * len(slots), np.uint32),
        aligned(term, np.float64),
    )


def check(model: Additive, known: int) -> None:
    """Refuse a restored table that does not fit the tokens' terms."""
    hash_table.check(model.table, model.tokens)


def token_weights(model: Additive, tokens: NDArray[np.uint32]) -> Floats:
    """Return the tokens' weights, by token and head, in the model that never forgets."""
    slots = np.array(
        [hash_table.find(model.table, token % TOKEN_KEYS) for token in tokens.tolist()], int
    )
    return model.tokens[slots, :, 0, 0] * (slots >= 0)[:, None].astype(float)


def number_weights(model: Additive) -> Floats:
    """Return the numbers' weights, by column and head, in the model that never forgets."""
    return model.numbers[1:, :, 0, 0]


@step
def score(model: Additive, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write each model's probit for each head."""
    x, row, moments = inputs.x, inputs.row, model.moments
    _find_bins(model, inputs)
    for head in range(inputs.heads):
        intercept = model.numbers[0, head]
        sums = load(intercept, 0), load(intercept, 1) + load(_PRIOR, _INTERCEPT)
        for index in range(1, len(x)):
            sums = _add(model.numbers[index, head], _NUMBER, x[index], sums)
        for index in range(model.counts[0]["hits"]):
            sums = _add(model.bins[model.hits[index], head], _BIN, 1.0, sums)
        _keep(moments, head, sums)
    for index in range(len(row.tokens) if inputs.heads else 0):
        slot = hash_table.find(model.table, int(row.tokens[index]) % TOKEN_KEYS)
        value = float(row.weights[index])
        for head in range(inputs.heads):
            sums = _kept(moments, head)
            if slot >= 0:
                sums = _add(model.tokens[slot, head], _TOKEN, value, sums)
            else:
                sums = sums[0], sums[1] + load(_PRIOR, _TOKEN) * (value * value)
            _keep(moments, head, sums)
    for head in range(inputs.heads):
        mean, variance = _kept(moments, head)
        store(scores[head, at : at + SCORES], kalman.score(mean, variance))


@step
def explain(model: Additive, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the scores to the row's numbers and tokens."""
    row = inputs.row
    for side in range(attribution.sides(attributions) * (inputs.heads > 0)):
        head, factor = attribution.side(attributions, side)
        shares = (
            load(attributions.weights[at:]) * factor / sqrt(1.0 + _kept(model.moments, head)[1])
        )
        for index in range(1, len(inputs.x)):
            weight = total(load(model.numbers[index, head]) * shares)
            attributions.slots[attributions.number_slots[index - 1]] += (
                weight * attributions.centred[index]
            )
        for index in range(model.counts[0]["hits"]):
            hit = model.hits[index]
            attributions.slots[model.slots[hit // _BINS]] += total(
                load_wide(model.bins[hit, head]) * shares
            )
        for index in range(min(len(row.tokens), attribution.MOST_TOKENS)):
            slot = hash_table.find(model.table, int(row.tokens[index]) % TOKEN_KEYS)
            if slot >= 0:
                weight = total(load_wide(model.tokens[slot, head]) * shares)
                attributions.tokens[index] += weight * row.weights[index]


@step
def record(model: Additive, inputs: Inputs) -> None:
    """Reserve room for a decided row's tokens."""
    hash_table.reserve(model.table, len(inputs.row.tokens) if inputs.heads else 0)


@step
def update(model: Additive, inputs: Inputs, truth: int, weight: float) -> None:
    """Take a Kalman step on the row's terms."""
    if not (weight and inputs.heads):
        return
    x, row, moments = inputs.x, inputs.row, model.moments
    for head in range(inputs.heads):
        mean, variance = _kept(moments, head)
        gains = kalman.gains(mean, variance, 1.0 if truth == head else -1.0, _FLIP)
        if weight != 1:
            gains = kalman.weighted(gains, variance, load(_IS_SLOW) * weight)
        _keep(moments, head, gains)
        for index in range(len(x)):
            if x[index] != 0:
                _learn(
                    model.numbers[index, head], _NUMBER if index else _INTERCEPT, x[index], gains
                )
        for index in range(model.counts[0]["hits"]):
            _learn(model.bins[model.hits[index], head], _BIN, 1.0, gains)
    model.table.counts[0]["most"] = hash_table.MOST_SLOTS // inputs.heads  # 8 MB of terms.
    for index in range(len(row.tokens)):
        slot, is_new = hash_table.find_or_insert(model.table, int(row.tokens[index]) % TOKEN_KEYS)
        for head in range(inputs.heads):
            term = model.tokens[slot, head]
            if is_new:
                store(term, 0.0)
            _learn(term, _TOKEN, float(row.weights[index]), _kept(moments, head))


@step
def needs_maintenance(model: Additive) -> bool:
    """Return whether the table of tokens must grow."""
    return hash_table.is_crowded(model.table)


def maintenance(model: Additive, jobs: dict[str, Any]) -> Additive:
    """Return the models with a larger table of tokens."""
    larger, tokens = hash_table.grown(model.table, model.tokens)
    return model._replace(table=larger, tokens=tokens)


@step
def _find_bins(model: Additive, inputs: Inputs) -> None:
    """Find the row's bins. A zero has none, which keeps sparse rows cheap."""
    count = 0
    for column in range(len(model.slots)):
        first, value = column * _BINS, inputs.x[column + 1]
        if math.isnan(inputs.row.numbers[model.slots[column]]):
            model.hits[count] = first + _MISSING
            count += 1
        elif abs(value) > 0:
            # The coarse edges are shifted off the fine ones.
            model.hits[count] = first + int(value + LIMIT + 0.4)
            model.hits[count + 1] = first + _FINE + int(4 * (value + LIMIT))
            count += 2
    model.counts[0]["hits"] = count


@step
def _keep(moments: Floats, head: int, pair: tuple[Lanes, Lanes]) -> None:
    store(moments, pair[0], 2 * head)
    store(moments, pair[1], 2 * head + 1)


@step
def _kept(moments: Floats, head: int) -> tuple[Lanes, Lanes]:
    return load(moments, 2 * head), load(moments, 2 * head + 1)


@step
def _add(term: Any, kind: int, value: float, sums: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    variance = load_wide(term, 1) + load(_PRIOR, kind)
    return sums[0] + load_wide(term, 0) * value, sums[1] + variance * (value * value)


@step
def _learn(term: Any, kind: int, value: float, gains: tuple[Lanes, Lanes]) -> None:
    mean_gain, variance_gain = gains
    spread = (load_wide(term, 1) + load(_PRIOR, kind)) * value
    variance = load_wide(term, 1) - variance_gain * spread * spread + load(_DRIFT, kind)
    store_wide(term, load_wide(term, 0) + mean_gain * spread, 0)
    store_wide(term, minimum(variance, kalman.MAX_VARIANCE), 1)


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=SLOW,
    init=init,
    score=score,
    explain=explain,
    record=record,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
)
