"""Turns the experts' attributions for one row into evidence.

An entity's many features become a few facts, which are read from its history and not from the
features. A fact is offered only if it is notable, and agrees with the label that it points to.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Floats32, Integers
from demur.core.steps import step
from demur.ensemble import attribution, evidence, scaling
from demur.ensemble.attribution import Attributions
from demur.ensemble.evidence import Kind
from demur.ensemble.history import columns, events, values, velocity
from demur.ensemble.history.state import History
from demur.ensemble.inputs import Inputs, Shape

_UNUSUAL_AMOUNT = 1.5  # Times the entity's mean, or as much below it.
_UNUSUAL_PACE = 3.0  # Times its usual rate of rows, or as much below it.
_FEW_ROWS = 3  # With fewer, an entity has nothing usual.
_NONE = math.nan


class Explainer(NamedTuple):
    """Scratch space for the attributions, and what is needed to name them."""

    attributions: Attributions
    names: Integers  # Of each slot.
    is_code: Integers  # Whether a slot's numbers name things, so that their mean says nothing.


def init(shape: Shape, scores: int) -> Explainer:
    """Return blank scratch space for rows of this shape."""
    features = columns.feature_count(shape) * shape.trees
    sizes = columns.MOST_COLUMNS, len(shape.kinds), features
    names = np.array([evidence.name_of(key) for key in shape.keys], np.int64)
    blank = attribution.init(scores, shape.slots("number"), *sizes)
    return Explainer(blank, names, np.zeros_like(names))


@step
def clear(explainer: Explainer, history: History, tokens: int) -> None:
    """Zero the attributions before the experts add to them."""
    attributions = explainer.attributions
    for index in range(len(attributions.slots)):
        attributions.slots[index] = 0.0
    for index in range(len(attributions.features)):
        attributions.features[index] = 0.0
    for index in range(min(tokens, attribution.MOST_TOKENS)):
        attributions.tokens[index] = 0.0
    for index in range(history.columns.counts[0]["columns"]):
        column = history.columns.chosen[index]
        attributions.value_slots[index] = column["slot"]
        explainer.is_code[column["slot"]] = column["is_id"] or column["events"] >= 0


@step
def write(
    explainer: Explainer,
    history: History,
    scaled: scaling.Scaling,
    codes: Integers,
    inputs: Inputs,
    out: Floats32,
) -> None:
    """Write the heaviest facts, in order of size. `codes` holds each class's label code."""
    attributions, names, row = explainer.attributions, explainer.names, inputs.row
    leader, rival = attributions.comparison[0]["leader"], attributions.comparison[0]["rival"]
    evidence.start(out, codes[leader], codes[rival] if rival < inputs.known else NO_LABEL)
    if len(inputs.features):
        _offer_histories(explainer, history, codes, inputs, out)
    coordinate = 0
    for slot in range(len(names)):
        deviations, usual, weight = _NONE, _NONE, attributions.slots[slot]
        if coordinate < len(scaled.slots) and scaled.slots[coordinate] == slot:
            if evidence.is_heavy(out, weight) and not explainer.is_code[slot]:
                deviations, usual = inputs.x[coordinate + 1], scaling.usual(scaled, coordinate)
            coordinate += 1
        _offer(out, Kind.CELL.value, names[slot], weight, deviations, usual, _NONE)
    for index in range(min(len(row.tokens), attribution.MOST_TOKENS)):
        name, weight = int(row.tokens[index]) % evidence.NAMES, attributions.tokens[index]
        _offer(out, Kind.TOKEN.value, name, weight, _NONE, _NONE, _NONE)


@step
def _offer_histories(
    explainer: Explainer, history: History, codes: Integers, inputs: Inputs, out: Floats32
) -> None:
    """Offer the facts of each history. That of a number not known for an id counts as its cell."""
    counts, attributions = history.columns.counts[0], explainer.attributions
    weights = attributions.features
    for index in range(columns.CLOCK_FEATURES * (counts["clock"] >= 0)):
        at, kind = counts["clock"] + index, Kind.HOUR.value + index
        _offer(out, kind, 0, weights[at], 1.0 * inputs.features[at], _NONE, _NONE)
    for place in range(counts["columns"]):
        column, entry = history.columns.chosen[place], history.entries[place]
        slot, name = column["slot"], explainer.names[column["slot"]]
        if history.keys[place] < 0:
            continue
        labels, rest = weights[column["first"] + values.RATE], 0.0
        attributions.slots[slot] += weights[column["first"] + values.FREQUENCY]
        if column["events"] >= 0:
            at = column["events"]
            labels += _sum(weights, at + events.RECENT_RATE, at + events.FIRST_AMOUNT)
            rest = _sum(weights, at, at + events.RECENT_RATE)
            rest += _sum(weights, column["velocity"], column["velocity"] + velocity.FEATURES)
        if column["shared"] >= 0:
            _offer_shared(explainer, history, place, codes, inputs, out)
        if entry >= 0 and column["events"] >= 0:
            _offer_amounts(explainer, history, place, inputs, out)
        if not column["is_id"]:
            attributions.slots[slot] += labels + rest
        elif entry < 0:
            _offer(out, Kind.NEW.value, name, labels + rest, _NONE, _NONE, _NONE)
        else:
            _offer_labels(explainer, history, place, codes, inputs, labels, out)
            if column["events"] >= 0 and history.contents.velocities[entry]["rows"]:
                _offer_pace(explainer, history, place, inputs, out)
                _offer_partners(explainer, history, place, inputs, out)


@step
def _offer_labels(
    explainer: Explainer,
    history: History,
    place: int,
    codes: Integers,
    inputs: Inputs,
    weight: float,
    out: Floats32,
) -> None:
    """Offer a value's count of the rarer label or, among more classes, of its commonest."""
    column, entry = history.columns.chosen[place], history.entries[place]
    value, name = history.contents.values[entry], explainer.names[column["slot"]]
    total = 1.0 * value["first_side"] + value["second_side"]
    if not 0 < total < values.MOST_COUNT / 2 or inputs.known < 2:  # Larger ones may be halved.
        return
    comparison = explainer.attributions.comparison[0]
    favoured = comparison["leader"] if weight > 0 else comparison["rival"]
    if inputs.known > 2:
        if value["leader"] == favoured and value["lead"]:
            code, lead = 1.0 * codes[favoured], 1.0 * value["lead"]
            _offer(out, Kind.COMMONEST.value, name, weight, code, lead, total)
        return
    rare, share, since = _rare_class(history), values.second_share(history), _NONE
    count = 1.0 * (value["second_side"] if rare else value["first_side"])
    share = share if rare else 1 - share
    if count and column["events"] >= 0:
        past = history.contents.events[entry]
        latest = past["second_side"] if rare else past["first_side"]
        since = values.time_of(history, inputs.row, -1) - latest if latest else _NONE
    if count > 0 if favoured == rare else count < share * total:
        total = 1.0 * value["rows"] if history.settings[0]["assumes"] else total
        details = 1.0 * codes[rare], count, total, share, since
        evidence.offer(out, Kind.LABELS.value, name, weight, details)


@step
def _offer_pace(
    explainer: Explainer, history: History, place: int, inputs: Inputs, out: Floats32
) -> None:
    """Offer an entity's most surprising burst, or else a long pause, or else its tenure."""
    column, entry = history.columns.chosen[place], history.entries[place]
    own, gaps = history.contents.velocities[entry], history.contents.gaps[entry]
    weights, name = explainer.attributions.features, explainer.names[column["slot"]]
    weight = _sum(weights, column["events"], column["events"] + events.RECENT_RATE)
    weight += _sum(weights, column["velocity"], column["velocity"] + velocity.PARTNERS)
    if not evidence.is_heavy(out, weight):
        return
    time, rows = values.time_of(history, inputs.row, -1), 1.0 * own["rows"]
    gap, tenure = max(time - history.contents.events[entry]["came"], 0.0), time - own["first"]
    burst, burst_span, burst_usual, most = 0, 0.0, 0.0, 0.0
    for back in range(1, int(min(velocity.RECENT, rows - _FEW_ROWS + 1)) + 1):
        span = velocity.span(own, gaps, gap, back)
        usual = (tenure - span) / (rows - back)
        # About the Poisson log-likelihood ratio of so many rows in that span.
        surprise = back * math.log(back * usual / (span + 1) / _UNUSUAL_PACE + 1e-9)
        if surprise > most:
            burst, burst_span, burst_usual, most = back, span, usual, surprise
    usual = (tenure - gap) / max(rows - 1, 1.0)
    if burst:
        _offer(out, Kind.BURST.value, name, weight, burst + 1.0, burst_span, burst_usual)
    elif rows >= _FEW_ROWS and gap > _UNUSUAL_PACE * usual > 0:
        _offer(out, Kind.PAUSE.value, name, weight, gap, usual, _NONE)
    else:
        _offer(out, Kind.TENURE.value, name, weight, rows, tenure, _NONE)


@step
def _offer_partners(
    explainer: Explainer, history: History, place: int, inputs: Inputs, out: Floats32
) -> None:
    column, names = history.columns.chosen[place], explainer.names
    if column["partner"] < 0:
        return
    own, at = history.contents.velocities[history.entries[place]], column["velocity"]
    name, other = names[column["slot"]], 1.0 * names[column["partner"]]
    weights, rows = explainer.attributions.features, 1.0 * min(own["rows"], velocity.RECENT)
    distinct = 1.0 * inputs.features[at + velocity.PARTNERS]
    if distinct >= _FEW_ROWS:
        weight = weights[at + velocity.PARTNERS]
        _offer(out, Kind.PARTNERS.value, name, weight, other, distinct, rows)
    is_new = values.partner_of(inputs.row, column) and not inputs.features[at + velocity.REPEATS]
    # A partner is known only from the row at which the column got one.
    if is_new and rows >= _FEW_ROWS and own["partners"] >> 8 * (int(rows) - 1):
        _offer(
            out, Kind.NEW_PARTNER.value, name, weights[at + velocity.REPEATS], other, rows, _NONE
        )


@step
def _offer_amounts(
    explainer: Explainer, history: History, place: int, inputs: Inputs, out: Floats32
) -> None:
    """Offer each amount that is far from the entity's usual, in this row or else in recent ones."""
    column, names = history.columns.chosen[place], explainer.names
    for index in range(history.columns.counts[0]["amounts"]):
        at, slot = (
            column["events"] + events.FIRST_AMOUNT + 3 * index,
            history.columns.amounts[index],
        )
        amount, name = (
            history.contents.amounts[history.entries[place], index],
            names[column["slot"]],
        )
        weight, usual = _sum(explainer.attributions.features, at, at + 3), 1.0 * amount["mean"]
        if amount["seen"] < _FEW_ROWS or usual <= 0 or slot == column["slot"]:
            continue
        for aspect in (events.RATIO, events.TREND):
            ratio = inputs.features[at + aspect]
            if ratio > _UNUSUAL_AMOUNT or 0 < ratio < 1 / _UNUSUAL_AMOUNT:
                kind = Kind.AMOUNT.value if aspect == events.RATIO else Kind.TREND.value
                _offer(out, kind, name, weight, 1.0 * names[slot], ratio * usual, usual)
                break


@step
def _offer_shared(
    explainer: Explainer,
    history: History,
    place: int,
    codes: Integers,
    inputs: Inputs,
    out: Floats32,
) -> None:
    column, names = history.columns.chosen[place], explainer.names
    at, entry = column["shared"], values.shared_entry(history, inputs.row, column)
    weight = _sum(explainer.attributions.features, at, at + columns.SHARED_FEATURES)
    rare, rows, count = _rare_class(history), 0.0, 0.0
    if entry >= 0:
        value = history.contents.values[entry]
        rows = 1.0 * value["rows"]
        count = 1.0 * (value["second_side"] if rare else value["first_side"]) * (inputs.known == 2)
    gap = 1.0 * inputs.features[at + values.SHARED_GAP]
    details = 1.0 * names[column["partner"]], rows, gap, 1.0 * codes[rare], count
    evidence.offer(out, Kind.SHARED.value, names[column["slot"]], weight, details)


@step
def _rare_class(history: History) -> int:
    """Return the class whose labels are worth counting: the one reported, or else the rarer."""
    return 1 if history.settings[0]["assumes"] or values.is_second_rarer(history) else 0


@step
def _sum(weights: Floats, start: int, stop: int) -> float:
    total = 0.0
    for index in range(start, stop):
        total += weights[index]
    return total


@step
def _offer(
    out: Floats32, kind: int, name: int, weight: float, first: float, second: float, third: float
) -> None:
    evidence.offer(out, kind, name, weight, (first, second, third, _NONE, _NONE))
