"""An expert with a weight for each categorical value, and for each hashed cross of two values.

It learns by assumed-density filtering with a diagonal covariance. It reads the columns that have
histories, which include integer codes, and serves only two classes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.steps import step
from demur.ensemble import attribution, hash_table
from demur.ensemble.arrays import fields
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.hashing import mix
from demur.ensemble.history.columns import MOST_COLUMNS
from demur.ensemble.inputs import Inputs, Shape

SCORES = 1

_PAIRED = 9  # The first so many columns. The cost is quadratic.
_MOST_TERMS = 1 << 18  # 4 MB.
_PRIOR = 0.35
_DRIFT = 1e-5
_FLIP = 0.002


@fields(growing=("terms",), unsaved=("row", "keys", "owners", "weights"))
class Effects(NamedTuple):
    """The terms in a hash table, and those of the current row."""

    table: hash_table.Table
    terms: Floats32  # Each one's weight, and its variance.
    row: Records  # The current row,
    keys: Integers  # its terms' keys, of which the first is the intercept's,
    owners: Integers  # the two values of each,
    weights: Floats  # and their weights.


def init(shape: Shape) -> Effects:
    """Return a blank model."""
    most = 1 + MOST_COLUMNS + _PAIRED * (_PAIRED - 1) // 2
    return Effects(
        hash_table.init(most=_MOST_TERMS),
        np.zeros((hash_table.WAYS, 2), np.float32),
        scalars(terms=0, mean=0.0, variance=0.0),
        np.zeros(most, np.int64),
        np.zeros((most, 2), np.int64),
        np.zeros(most),
    )


def check(model: Effects, known: int) -> None:
    """Refuse a restored table that does not fit the terms."""
    hash_table.check(model.table, model.terms)


@step
def score(model: Effects, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the probit of the first class."""
    row, values, count = model.row[0], inputs.values, 1
    for index in range(len(values) if inputs.known <= 2 else 0):
        if values[index] >= 0:
            model.keys[count] = values[index]
            model.owners[count, 0] = model.owners[count, 1] = index
            count += 1
            for other in range(index if index < _PAIRED else 0):
                if values[other] >= 0:
                    model.keys[count] = mix(values[index], values[other] >> 2)
                    model.owners[count, 0], model.owners[count, 1] = index, other
                    count += 1
    row["terms"], mean, variance = count * (count > 1), 0.0, 0.0
    for index in range(row["terms"]):
        slot = hash_table.find(model.table, model.keys[index])
        model.weights[index] = model.terms[slot, 0] if slot >= 0 else 0.0
        mean += model.weights[index]
        variance += model.terms[slot, 1] if slot >= 0 else _PRIOR
    row["mean"], row["variance"] = mean, variance
    if row["terms"]:
        scores[0, at] = kalman.score(mean, variance)


@step
def explain(model: Effects, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the score to the row's values. The two values of a cross share its weight."""
    share = (
        attributions.weights[at]
        * attribution.side(attributions, 0)[1]
        / math.sqrt(1 + model.row[0]["variance"])
        / 2
    )
    for index in range(1, model.row[0]["terms"]):
        for owner in range(2):
            attributions.slots[attributions.value_slots[model.owners[index, owner]]] += (
                share * model.weights[index]
            )


@step
def record(model: Effects, inputs: Inputs) -> None:
    """Reserve room for a decided row's terms."""
    hash_table.reserve(model.table, model.row[0]["terms"])


@step
def update(model: Effects, inputs: Inputs, truth: int, weight: float) -> None:
    """Take a Kalman step on the row's terms."""
    row = model.row[0]
    if row["terms"]:
        mean_gain, variance_gain = kalman.gains(
            row["mean"], row["variance"], 1.0 - 2 * truth, _FLIP
        )
        for index in range(row["terms"]):
            slot, is_new = hash_table.find_or_insert(model.table, model.keys[index])
            term = model.terms[slot]
            if is_new:
                term[0], term[1] = 0.0, _PRIOR
            term[0] += mean_gain * term[1]
            term[1] += _DRIFT - variance_gain * term[1] * term[1]


@step
def needs_maintenance(model: Effects) -> bool:
    """Return whether the table must grow."""
    return hash_table.is_crowded(model.table)


def maintenance(model: Effects, jobs: dict[str, Any]) -> Effects:
    """Return the model with a larger table."""
    larger, terms = hash_table.grown(model.table, model.terms)
    return model._replace(table=larger, terms=terms)


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(0,),
    init=init,
    score=score,
    explain=explain,
    record=record,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
)
