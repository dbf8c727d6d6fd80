"""Evidence: the inputs that moved a decision most, as floats that are saved with it.

Each is a name, a kind, a value and a weight. A name is 24 bits of the hash of a slot's name or of a
token, which a float32 holds exactly. The weight is in log-odds, for or against the top class.
"""

import math
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from demur.core.contract import Floats32, Integers
from demur.core.steps import step
from demur.ensemble import attribution
from demur.ensemble.attribution import Attributions
from demur.ensemble.history import columns, events, values
from demur.ensemble.inputs import Inputs, Shape

INPUTS = 4
SIZE = 4 * INPUTS
NAMES = 1 << 24
KINDS = 32  # A kind of an entity's amount also holds the amount's name, times this.
CELL, TOKEN, HOUR, WEEKDAY, RATE, FREQUENCY, EVENT = range(1, 8)  # `EVENT` is the first of many.
LEADER = KINDS - 1  # In place of `RATE`, among more than two classes.

_LEAST_WEIGHT = 0.01


class Evidence(NamedTuple):
    """Scratch space for the attributions, and the hashed name of each slot."""

    attributions: Attributions
    names: Integers  # Of each slot.


def name_of(key: str) -> int:
    """Return the 24-bit name of a slot."""
    return xxh3_64_intdigest(key.encode(errors="replace")) % NAMES


def init(shape: Shape, scores: int) -> Evidence:
    """Return blank scratch space for rows of this shape."""
    features = columns.feature_count(shape) * shape.trees
    sizes = columns.MOST_COLUMNS, len(shape.kinds), features
    names = np.array([name_of(key) for key in shape.keys], np.int64)
    return Evidence(attribution.init(scores, shape.slots("number"), *sizes), names)


@step
def clear(attributions: Attributions, history: values.History, tokens: int) -> None:
    """Zero the attributions before the experts add to them."""
    for index in range(len(attributions.slots)):
        attributions.slots[index] = 0.0
    for index in range(len(attributions.features)):
        attributions.features[index] = 0.0
    for index in range(min(tokens, attribution.MOST_TOKENS)):
        attributions.tokens[index] = 0.0
    for index in range(history.columns.counts[0]["columns"]):
        attributions.value_slots[index] = history.columns.chosen[index]["slot"]


@step
def write(evidence: Evidence, history: values.History, inputs: Inputs, out: Floats32) -> None:
    """Write the inputs with the largest attributions, in order of size."""
    attributions, names, row = evidence.attributions, evidence.names, inputs.row
    for index in range(SIZE):
        out[index] = 0.0
    coordinate = 0
    for slot in range(len(names)):
        value = math.nan
        if (
            coordinate < len(attributions.number_slots)
            and attributions.number_slots[coordinate] == slot
        ):
            coordinate += 1
            value = inputs.x[coordinate]
        _offer(out, names[slot], CELL, value, attributions.slots[slot])
    for index in range(min(len(row.tokens), attribution.MOST_TOKENS)):
        _offer(out, int(row.tokens[index]) % NAMES, TOKEN, 0.0, attributions.tokens[index])
    if len(inputs.features):
        _offer_histories(attributions, names, history, inputs, out)


@step
def _offer_histories(
    attributions: Attributions,
    names: Integers,
    history: values.History,
    inputs: Inputs,
    out: Floats32,
) -> None:
    """Offer the history features, restated where needed to refer to the rarer label."""
    counts, features = history.columns.counts[0], inputs.features
    for index in range(columns.CLOCK_FEATURES * (counts["clock"] >= 0)):
        at = counts["clock"] + index
        _offer(out, 0, HOUR + index, features[at], attributions.features[at])
    sign = 1.0 if values.is_second_rarer(history) else -1.0
    for column in history.columns.chosen[: counts["columns"]]:
        for index in range(columns.VALUE_FEATURES + events.FEATURES * column["is_entity"]):
            at, kind = column["first"] + index, RATE + index
            value, weight = 1.0 * features[at], attributions.features[at]
            if not weight:
                continue
            if kind == RATE and inputs.known > 2:
                kind = LEADER
            elif kind == RATE or kind == EVENT + events.RUN:
                value *= sign
            elif kind == EVENT + events.RECENT_RATE and sign < 0:
                value = 1 - value
            elif kind >= EVENT + events.FIRST_AMOUNT:
                amount, aspect = divmod(kind - EVENT - events.FIRST_AMOUNT, 3)
                if aspect == events.DEVIATION:  # The ratio says the same more plainly.
                    value, aspect = 1.0 * features[at - 1], events.RATIO
                name = names[history.columns.amounts[amount]] % (NAMES // KINDS)
                kind = EVENT + events.FIRST_AMOUNT + aspect + KINDS * name
            _offer(out, names[column["slot"]], kind, value, weight)


@step
def _offer(out: Floats32, name: int, kind: int, value: float, weight: float) -> None:
    """Insert an input, if it is among the heaviest so far."""
    at = SIZE - 4
    if abs(weight) > max(abs(out[at + 3]), _LEAST_WEIGHT):
        while at and abs(weight) > abs(out[at - 1]):
            for index in range(4):
                out[at + index] = out[at + index - 4]
            at -= 4
        out[at], out[at + 1], out[at + 2], out[at + 3] = name, kind, value, weight
