"""The history of each categorical value: its counts of rows and labels, as features and as a vote.

The label rate is an online target encoding, smoothed towards the overall rate (Micci-Barreca,
2001). It tells two sides apart: the first class learned, and all the others. Where the first is the
assumed label, a row counts for it at once, until a report says otherwise. So the features mean the
same before the first rows have matured as after.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Floats32, Integers, Records, Row, scalars
from demur.core.parts import require
from demur.core.steps import step
from demur.ensemble import hash_table
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.hashing import mix
from demur.ensemble.history import columns, events
from demur.ensemble.history.columns import VALUE_FEATURES
from demur.ensemble.inputs import Inputs, Shape
from demur.policy import zones

SCORES = 1  # The vote of the values' latest labels or, among more classes, of their commonest.
RATE, FREQUENCY = range(VALUE_FEATURES)

_PRIOR_LABELS = 2.0  # A value's label rate starts as so many labels at the overall rate.
_RECENT = 0.25  # The weight of the latest label in its recent rate.
_MOST_COUNT = 1e6  # Float32 must still count by ones.
_DAY = 86400.0

_VALUE = np.dtype(
    [
        ("rows", "u4"),
        ("first_side", "f4"),  # Labels.
        ("second_side", "f4"),
        ("recent", "f4"),  # The second side's rate among the latest.
        ("leader", "f4"),  # The commonest class, by Boyer and Moore's majority vote.
        ("lead", "f4"),
    ]
)
_BLANK_VALUE, _BLANK_EVENTS, _BLANK_AMOUNT = (
    np.zeros(1, kind) for kind in (_VALUE, events.EVENTS, events.AMOUNT)
)


@fields(
    growing=("values", "events", "amounts"), unsaved=("settings", "utc_offsets", "keys", "slots")
)
class History(NamedTuple):
    """The histories of all values, in one hash table that evicts the least recently seen."""

    counts: Records
    columns: columns.Columns
    table: hash_table.Table
    values: Records
    events: Records  # These two have no rows until there is an entity.
    amounts: Records
    settings: Records
    utc_offsets: Floats  # Of the state's time zone.
    keys: Integers  # For each chosen column of the current row: its value's hash, or -1,
    slots: Integers  # and that value's slot in the table, or -1.


def init(shape: Shape) -> History:
    """Return empty histories."""
    chosen = columns.init(shape)
    return History(
        scalars(first_side=0.0, second_side=0.0),
        chosen,
        hash_table.init(),
        np.zeros(hash_table.WAYS, _VALUE),
        np.zeros(0, events.EVENTS),
        np.zeros((0, events.AMOUNTS), events.AMOUNT),
        scalars(
            timed=shape.timed,
            assumes=shape.assumed != NO_LABEL,
            features=columns.feature_count(shape),
        ),
        zones.utc_offsets(shape.zone),
        np.zeros(columns.MOST_COLUMNS, np.int64),
        np.zeros(columns.MOST_COLUMNS, np.int64),
    )


def check(history: History, known: int) -> None:
    """Refuse restored histories that do not fit their table."""
    columns.check(history.columns, history.settings[0]["features"])
    timed = history.events, history.amounts
    has_entities = history.columns.chosen["is_entity"].any()
    hash_table.check(history.table, history.values, *(timed if has_entities else ()))
    require(has_entities or not any(map(len, timed)), "the histories")
    leaders = history.values["leader"]
    require(((leaders >= 0) & (leaders < max(known, 1))).all(), "the histories' classes")


@step
def time_of(history: History, row: Row, age: int) -> float:
    """Return the time of a row decided `age` rows ago. Without a clock, time is counted in rows."""
    return history.columns.counts[0]["rows"] - age if math.isnan(row.time) else row.time


@step
def locate(history: History, row: Row) -> None:
    """Look up a row's values, and make it the current row."""
    for index in range(history.columns.counts[0]["columns"]):
        column = history.columns.chosen[index]["slot"]
        number, key, slot = row.numbers[column], -1, -1
        if abs(number) < 2.0**62:
            key = mix(int(number), int(column))
            slot = hash_table.find(history.table, key)
        history.keys[index], history.slots[index] = key, slot


@step
def write_features(history: History, row: Row, known: int, out: Floats32) -> None:
    """Write the features of the current row, which is about to be decided. 0 means no history."""
    counts = history.columns.counts[0]
    for index in range(len(out)):
        out[index] = 0.0
    if counts["clock"] >= 0 and not math.isnan(row.time):
        local = row.time + zones.offset_at(history.utc_offsets, row.time)
        out[counts["clock"]] = local % _DAY / 3600
        out[counts["clock"] + 1] = (local // _DAY + 3) % 7  # 1970 began on a Thursday.
    time, share = time_of(history, row, -1), _share(history)
    slots = history.columns.amounts[: counts["amounts"]]
    for index in range(counts["columns"]):
        column, slot = history.columns.chosen[index], history.slots[index]
        own = out[column["first"] :]
        if column["is_entity"]:
            own[VALUE_FEATURES + events.SINCE_RARE] = events.NEVER
        if slot < 0:
            continue
        value = history.values[slot]
        labels = value["first_side"] + value["second_side"]
        own[RATE] = (value["second_side"] - share * labels) / (labels + _PRIOR_LABELS)
        if known > 2 and labels:  # In order of the commonest class, and then of its lead.
            own[RATE] = 1 + value["leader"] + value["lead"] / (labels + _PRIOR_LABELS)
        own[FREQUENCY] = value["rows"] / counts["rows"]
        if column["is_entity"]:
            past, own = history.events[slot], own[VALUE_FEATURES:]
            events.write_features(past, history.amounts[slot], time, row.numbers, slots, own)
            own[events.RECENT_RATE] = value["recent"]
            if is_second_rarer(history):
                if value["second_side"]:
                    own[events.SINCE_RARE] = time - past["second_side"]
            elif value["first_side"]:
                own[events.SINCE_RARE] = time - past["first_side"]


@step
def score(history: History, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the vote of the current row's values."""
    count, share = history.columns.counts[0]["columns"], _share(history)
    for index in range(count):
        if history.slots[index] >= 0:
            value = history.values[history.slots[index]]
            labels = value["first_side"] + value["second_side"]
            if inputs.known > 2:
                scores[int(value["leader"]), at] += _vote(value)
            else:
                trust = labels / (labels + _PRIOR_LABELS)
                scores[0, at] += 2 * trust * (share - value["recent"]) / math.sqrt(count)


@step
def explain(history: History, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the vote to the row's values, if there are more than two classes."""
    comparison = attributions.comparison[0]
    for index in range(len(inputs.values) * (inputs.known > 2)):
        if history.slots[index] >= 0:
            value = history.values[history.slots[index]]
            sign = 1.0 * (value["leader"] == comparison["leader"]) - (
                value["leader"] == comparison["rival"]
            )
            attributions.slots[attributions.value_slots[index]] += (
                sign / 2 * attributions.weights[at] * _vote(value)
            )


@step
def _vote(value: Any) -> float:
    return 4 * value["lead"] / (value["first_side"] + value["second_side"] + 1)


@step
def record(history: History, inputs: Inputs) -> None:
    """Count a decided row in the history of each of its values."""
    row = inputs.row
    columns.record(history.columns, row.numbers)
    counts, time = history.columns.counts[0], time_of(history, row, 0)
    slots = history.columns.amounts[: counts["amounts"]]
    # A blocked row can never be reported, so it must not count for the assumed label.
    assumes = history.settings[0]["assumes"] and inputs.sample_weight > 0
    history.counts[0]["first_side"] += assumes
    for index in range(counts["columns"]):
        slot = _claim(history, index)
        if slot >= 0:
            value = history.values[slot]
            if history.columns.chosen[index]["is_entity"]:
                past, usual = history.events[slot], history.amounts[slot]
                events.record(past, usual, value["rows"], time, row.numbers, slots)
            value["rows"] += value["rows"] < 2**32 - 1
            if assumes:
                _count(value, False)


@step
def count_label(history: History, row: Row, age: int, truth: int) -> None:
    """Count the label of the current row. It may be a report that no expert can learn yet."""
    totals, second, time = history.counts[0], truth != 0, time_of(history, row, age)
    assumes = history.settings[0]["assumes"]
    totals["first_side"] = max(totals["first_side"] + (not second) - assumes, 0.0)
    totals["second_side"] += second
    for index in range(history.columns.counts[0]["columns"]):
        slot = _claim(history, index)
        if slot < 0:
            continue
        value = history.values[slot]
        firsts, seconds = value["first_side"], value["second_side"]
        if history.columns.chosen[index]["is_entity"]:
            same, other = (seconds, firsts * (not assumes)) if second else (firsts, seconds)
            events.learn(history.events[slot], time, second, same, other)
        if assumes:
            value["first_side"] = max(firsts - 1, 0.0)
        _count(value, second)
        if not value["lead"]:
            value["leader"] = truth
        value["lead"] = max(value["lead"] + (1 if value["leader"] == truth else -1), 0.0)


@step
def count_assumed_label(history: History, row: Row, age: int) -> None:
    """Note that the current row has matured without a report."""
    for index in range(history.columns.counts[0]["columns"]):
        if history.slots[index] >= 0 and history.columns.chosen[index]["is_entity"]:
            events.end_run(history.events[history.slots[index]], time_of(history, row, age))


@step
def _count(value: Any, second: bool) -> None:
    labels = value["first_side"] + value["second_side"]
    fade = 0.5 if labels > _MOST_COUNT else 1.0
    value["first_side"] = fade * value["first_side"] + (not second)
    value["second_side"] = fade * value["second_side"] + second
    value["lead"] *= fade
    value["recent"] += max(_RECENT, 1 / (labels + 1)) * (second - value["recent"])


@step
def needs_maintenance(history: History) -> bool:
    """Return whether columns are due to be selected, or the table must grow."""
    return columns.is_due(history.columns) or hash_table.is_crowded(history.table)


def maintenance(history: History, jobs: dict[str, Any]) -> History:
    """Select more columns, or grow the table."""
    if columns.is_due(history.columns):
        columns.select(history.columns, bool(history.settings[0]["timed"]))
        hash_table.reserve(history.table, history.columns.counts[0]["columns"])
        if history.columns.counts[0]["entities"] and not len(history.events):
            slots = len(history.values)
            timed = lengthened(history.events, slots), lengthened(history.amounts, slots)
            return history._replace(events=timed[0], amounts=timed[1])
        return history
    names = ["values", "events", "amounts"] if len(history.events) else ["values"]
    larger = hash_table.grown(history.table, *(getattr(history, name) for name in names))
    return history._replace(**dict(zip(("table", *names), larger, strict=True)))


@step
def is_second_rarer(history: History) -> bool:
    """Return whether the first class is more common than all others together."""
    return history.counts[0]["second_side"] < history.counts[0]["first_side"]


@step
def _share(history: History) -> float:
    """Return the overall share of labels on the second side."""
    totals = history.counts[0]
    return (totals["second_side"] + 0.5) / (totals["first_side"] + totals["second_side"] + 1)


@step
def _claim(history: History, index: int) -> int:
    """The slot for one value of the current row, or -1 if it is missing. A new one is blank."""
    if history.keys[index] < 0:
        return -1
    slot, is_new = hash_table.find_or_insert(history.table, history.keys[index])
    if is_new:
        history.values[slot] = _BLANK_VALUE[0]
        if len(history.events):
            history.events[slot] = _BLANK_EVENTS[0]
            for amount in range(events.AMOUNTS):
                history.amounts[slot, amount] = _BLANK_AMOUNT[0]
    return slot


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(),
    init=init,
    score=score,
    explain=explain,
    record=record,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
    update=None,
)
