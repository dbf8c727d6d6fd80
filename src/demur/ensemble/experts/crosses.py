"""An expert for many classes: softmax regression on values and their crosses.

Its features are the row's categorical values, a bin of each number, and each pair of those. A pair
is a conjunction of two tests, as in a tree of depth two. The weights are sparse, so that the cost
does not grow with the number of classes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.parts import Arrays
from demur.core.steps import step
from demur.ensemble import sparse_softmax
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.hashing import mix
from demur.ensemble.history.columns import MOST_COLUMNS
from demur.ensemble.inputs import Inputs, Shape, write_log_odds
from demur.ensemble.trees.boosted import MOST_GROUPS

_MOST_NUMBERS = 32
_CROSSED = 10  # The first so many values and numbers. The cost is quadratic.
_BINS_PER_DEVIATION = 2.0
# AdaGrad moves each weight about equally far, so the row's features share one learning rate.
_TOTAL_RATE, _MOST_RATE = 4.0, 0.6
_FIRST_SQUARES, _MOST_SQUARES, _LEAST_GRADIENT = 0.1, 1000.0, 0.02


class Crosses(NamedTuple):
    """The weights, and the features of the current row."""

    model: sparse_softmax.Model
    counts: Records
    tokens: NDArray[np.uint32]
    owners: Integers  # The two inputs of each token: a value's place, or after those a number's.


def init(shape: Shape) -> Crosses:
    """Return a blank model, which has no tables until `record` starts it."""
    most = 1 + MOST_COLUMNS + _MOST_NUMBERS + _CROSSED * (_CROSSED - 1) // 2
    scratch = scalars(tokens=0), np.zeros(most, np.uint32), np.zeros((most, 2), np.int64)
    return Crosses(sparse_softmax.init(shape), *scratch)


@step
def score(crosses: Crosses, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the log-odds of each class."""
    model = crosses.model
    count = _write_tokens(crosses, inputs) if len(model.features) else 0
    crosses.counts[0]["tokens"] = count
    for index in range(count):
        model.places[index], model.x[index] = sparse_softmax.find(model, crosses.tokens[index]), 1.0
    if count:
        sparse_softmax.write_logits(model, count, inputs.known)
        write_log_odds(model.logits, inputs.known, scores, at)


@step
def explain(crosses: Crosses, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the score to the row's cells. The two of a cross share its weight."""
    model, comparison, values = crosses.model, attributions.comparison[0], len(inputs.values)
    share = attributions.weights[at] / LOGIT_PER_PROBIT / 2
    for index in range(1, crosses.counts[0]["tokens"]):
        place = model.places[index]
        lead = sparse_softmax.lead(model, place, comparison["leader"], comparison["rival"])
        for owner in crosses.owners[index]:
            if owner < values:
                attributions.slots[attributions.value_slots[owner]] += share * lead
            else:
                attributions.slots[attributions.number_slots[owner - values]] += share * lead


@step
def record(crosses: Crosses, inputs: Inputs) -> None:
    """Start the model once there are more classes than the trees tell apart."""
    if inputs.known > MOST_GROUPS and len(inputs.values) + len(inputs.x) > 1:
        crosses.model.counts[0]["started"] = True


@step
def update(crosses: Crosses, inputs: Inputs, truth: int, weight: float) -> None:
    """Take an AdaGrad step for each class with a sizeable gradient."""
    count, crosses.counts[0]["tokens"] = crosses.counts[0]["tokens"], 0
    rate = min(_TOTAL_RATE / max(count, 1), _MOST_RATE)
    steps = sparse_softmax.Steps(rate, 0.0, _FIRST_SQUARES, _MOST_SQUARES, _LEAST_GRADIENT)
    sparse_softmax.update(crosses.model, crosses.tokens[:count], truth, inputs.known, steps)


@step
def needs_maintenance(crosses: Crosses) -> bool:
    """Return whether the tables must be rebuilt or pruned."""
    return sparse_softmax.needs_maintenance(crosses.model)


def maintenance(crosses: Crosses, jobs: dict[str, Any]) -> Crosses:
    """Rebuild the tables."""
    return crosses._replace(model=sparse_softmax.maintenance(crosses.model, jobs))


def _restore(blank: Crosses, saved: Arrays) -> Crosses:
    return blank._replace(model=sparse_softmax.restored(blank.model, saved))


def _grow(crosses: Crosses, blank: Crosses) -> Crosses:
    return blank._replace(model=sparse_softmax.grown(crosses.model, blank.model))


@step
def _write_tokens(crosses: Crosses, inputs: Inputs) -> int:
    """Write the intercept's token, then one for each input and each cross. Returns their count."""
    tokens, owners, values = crosses.tokens, crosses.owners, len(inputs.values)
    tokens[0], count = 1, 1
    for owner in range(values + min(len(inputs.x) - 1, _MOST_NUMBERS)):
        if owner < values:
            key = inputs.values[owner]
        else:
            position = inputs.x[1 + owner - values] * _BINS_PER_DEVIATION
            key = mix(math.floor(position + 100), values - owner + MOST_COLUMNS * 100)
        if key >= 0:
            tokens[count] = max(mix(key, 0), 1)  # The token 0 marks a free place.
            owners[count, 0] = owners[count, 1] = owner
            count += 1
    singles = count
    for index in range(1, singles):
        for other in range(1, index if owners[index, 0] < _CROSSED else 0):
            tokens[count] = max(mix(int(tokens[index]), int(tokens[other]) >> 4), 1)
            owners[count, 0], owners[count, 1] = owners[index, 0], owners[other, 0]
            count += 1
    return count


EXPERT = Expert(
    version=1,
    scores=1,
    slow=(0,),
    init=init,
    score=score,
    explain=explain,
    record=record,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=lambda crosses, known: sparse_softmax.check(crosses.model, known),
    arrays=lambda crosses: sparse_softmax.arrays(crosses.model),
    restore=_restore,
    grow=_grow,
)
