"""The history of each categorical value: its counts of rows and labels, as features and as a vote.

The label rate is an online target encoding, smoothed towards the overall rate (Micci-Barreca,
2001). It tells two sides apart: the first class learned, and all the others. Where the first is the
assumed label, a row counts for it at once, until a report says otherwise. So the features mean the
same before the first rows have matured as after.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Floats, Floats32, Row
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.history import columns, events, identifiers, index, saving, state, velocity
from demur.ensemble.history.state import History
from demur.ensemble.inputs import Inputs
from demur.policy import zones

SCORES = 1  # The vote of the values' latest labels or, among more classes, of their commonest.
RATE, FREQUENCY = range(columns.VALUE_FEATURES)
SHARED_RATE, SHARED_RECENT, SHARED_ROWS, SHARED_GAP, SHARED_REPEATS = range(columns.SHARED_FEATURES)
MOST_COUNT = 1e6  # Counts are then halved, since float32 must still count by ones.

_PRIOR_LABELS = 2.0  # A value's label rate starts as so many labels at the overall rate.
_RECENT = 0.25  # The weight of the latest label in its recent rate.
_DAY = 86400.0
_BLANK_VALUE, _BLANK_EVENTS, _BLANK_AMOUNT, _BLANK_VELOCITY = (
    np.zeros(1, kind) for kind in (state.VALUE, events.EVENTS, events.AMOUNT, velocity.VELOCITY)
)


def check(history: History, known: int) -> None:
    """Refuse restored histories with an unknown class."""
    leaders = history.contents.values["leader"][: history.known.counts[0]["used"]]
    require(within(leaders, 0, max(known, 1)), "the histories' classes")


@step
def time_of(history: History, row: Row, age: int) -> float:
    """Return the time of a row decided `age` rows ago. Without a clock, time is counted in rows."""
    return history.columns.counts[0]["rows"] - age if math.isnan(row.time) else row.time


@step
def locate(history: History, row: Row) -> None:
    """Look up a row's values, and make it the current row."""
    for place in range(history.columns.counts[0]["columns"]):
        slot = history.columns.chosen[place]["slot"]
        history.keys[place] = index.key_of(row.numbers[slot], slot)
        history.entries[place] = index.find(history.known, history.keys[place])


@step
def shared_entry(history: History, row: Row, column: Any) -> int:
    """Return the entry that a column's value has in the column of the same ids, or -1."""
    return index.find(history.known, index.key_of(row.numbers[column["slot"]], column["partner"]))


@step
def write_features(history: History, row: Row, known: int, out: Floats32) -> None:
    """Write the features of the current row, which is about to be decided. 0 means no history."""
    counts = history.columns.counts[0]
    for place in range(len(out)):
        out[place] = 0.0
    if counts["clock"] >= 0 and not math.isnan(row.time):
        local = row.time + zones.offset_at(history.utc_offsets, row.time)
        out[counts["clock"]] = local % _DAY / 3600
        out[counts["clock"] + 1] = (local // _DAY + 3) % 7  # 1970 began on a Thursday.
    for place in range(counts["columns"]):
        column, entry = history.columns.chosen[place], history.entries[place]
        if entry >= 0:
            value = history.contents.values[entry]
            out[column["first"] + RATE] = _rate(history, value, known)
            out[column["first"] + FREQUENCY] = value["rows"] / counts["rows"]
        if column["events"] >= 0:
            _write_entity(history, row, place, out)
        if column["shared"] >= 0:
            _write_shared(history, row, column, known, out[column["shared"] :])


@step
def _write_entity(history: History, row: Row, place: int, out: Floats32) -> None:
    column, entry, contents = (
        history.columns.chosen[place],
        history.entries[place],
        history.contents,
    )
    time, own = time_of(history, row, -1), out[column["events"] :]
    own[events.SINCE_RARE] = events.NEVER
    if entry < 0:
        for feature in range(velocity.SPAN_2, velocity.SPAN_8 + 1):
            out[column["velocity"] + feature] = events.NEVER
        return
    value, past = contents.values[entry], contents.events[entry]
    amounts = history.columns.amounts[: history.columns.counts[0]["amounts"]]
    events.write_features(past, contents.amounts[entry], time, row.numbers, amounts, own)
    own[events.RECENT_RATE] = value["recent"]
    if is_second_rarer(history):
        if value["second_side"]:
            own[events.SINCE_RARE] = time - past["second_side"]
    elif value["first_side"]:
        own[events.SINCE_RARE] = time - past["first_side"]
    velocity.write_features(
        contents.velocities[entry],
        contents.gaps[entry],
        history.columns.windows[place],
        time,
        max(time - past["came"], 0.0),
        _amount(history, row),
        partner_of(row, column),
        out[column["velocity"] :],
    )


@step
def _write_shared(history: History, row: Row, column: Any, known: int, out: Floats32) -> None:
    """Write what the value has done in the other column, such as a sender when it received."""
    entry, contents = shared_entry(history, row, column), history.contents
    out[SHARED_GAP] = events.NEVER
    if entry >= 0:
        value = contents.values[entry]
        out[SHARED_RATE], out[SHARED_RECENT] = _rate(history, value, known), value["recent"]
        out[SHARED_ROWS] = value["rows"]
        out[SHARED_GAP] = time_of(history, row, -1) - contents.events[entry]["came"]
        out[SHARED_REPEATS] = velocity.rows_with(
            contents.velocities[entry], partner_of(row, column)
        )


@step
def _rate(history: History, value: Any, known: int) -> float:
    """Return a value's label rate less the overall one, or among more classes its commonest."""
    labels = value["first_side"] + value["second_side"]
    if known > 2 and labels:  # In order of the commonest class, and then of its lead.
        return 1 + value["leader"] + value["lead"] / (labels + _PRIOR_LABELS)
    return (value["second_side"] - second_share(history) * labels) / (labels + _PRIOR_LABELS)


@step
def _amount(history: History, row: Row) -> float:
    """Return the row's first amount, which is the one that is summed, or 0."""
    amount = row.numbers[history.columns.amounts[0]]
    return amount if history.columns.counts[0]["amounts"] and abs(amount) < events.NEVER else 0.0


@step
def partner_of(row: Row, column: Any) -> int:
    """Return a hash from 1 to 255 of the row's partner for an entity, or 0 if it has none."""
    key = index.key_of(row.numbers[column["partner"]], 0) if column["partner"] >= 0 else -1
    return 1 + key % 255 if key >= 0 else 0


@step
def score(history: History, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the vote of the current row's values."""
    count, share = history.columns.counts[0]["columns"], second_share(history)
    for place in range(count):
        if history.entries[place] >= 0:
            value = history.contents.values[history.entries[place]]
            labels = value["first_side"] + value["second_side"]
            if inputs.known > 2:
                scores[int(value["leader"]), at] += _vote(value)
            else:
                trust = labels / (labels + _PRIOR_LABELS)
                scores[0, at] += 2 * trust * (share - value["recent"]) / math.sqrt(count)


@step
def explain(history: History, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the vote to the row's values, if there are more than two classes."""
    leader, rival = attributions.comparison[0]["leader"], attributions.comparison[0]["rival"]
    for place in range(len(inputs.values) * (inputs.known > 2)):
        if history.entries[place] >= 0:
            value = history.contents.values[history.entries[place]]
            sign = 1.0 * (value["leader"] == leader) - (value["leader"] == rival)
            part = sign / 2 * attributions.weights[at] * _vote(value)
            attributions.slots[attributions.value_slots[place]] += part


@step
def _vote(value: Any) -> float:
    return 4 * value["lead"] / (value["first_side"] + value["second_side"] + 1)


@step
def record(history: History, inputs: Inputs) -> None:
    """Count a decided row in the history of each of its values."""
    row, contents = inputs.row, history.contents
    # A blocked row can never be reported, so it must not count for the assumed label.
    assumes = history.settings[0]["assumes"] and inputs.sample_weight > 0
    columns.record(history.columns, row.numbers)
    counts, time = history.columns.counts[0], time_of(history, row, 0)
    amounts = history.columns.amounts[: counts["amounts"]]
    history.counts[0]["first_side"] += assumes
    for place in range(counts["columns"]):
        column, entry = history.columns.chosen[place], _entry_to_write(history, place, int(time))
        if entry < 0:
            continue
        if column["events"] >= 0:
            past, own = contents.events[entry], contents.velocities[entry]
            gap, partner = max(time - past["came"], 0.0), partner_of(row, column)
            events.record(past, contents.amounts[entry], own["rows"], time, row.numbers, amounts)
            gaps, windows = contents.gaps[entry], history.columns.windows[place]
            velocity.record(own, gaps, windows, time, gap, _amount(history, row), partner)
        value = contents.values[entry]
        value["rows"] += value["rows"] < 2**32 - 1
        if assumes:
            _count(value, False)


@step
def count_label(history: History, row: Row, age: int, truth: int) -> None:
    """Count the label of the current row. It may be a report that no expert can learn yet."""
    totals, second, time = history.counts[0], truth != 0, time_of(history, row, age)
    assumes, number = history.settings[0]["assumes"], history.columns.counts[0]["rows"] - age
    totals["first_side"] = max(totals["first_side"] + (not second) - assumes, 0.0)
    totals["second_side"] += second
    for place in range(history.columns.counts[0]["columns"]):
        column = history.columns.chosen[place]
        # A report replaces its row's assumed label, which an older row never had here.
        if assumes and number <= column["since"]:
            continue
        entry = _entry_to_write(history, place, truth)
        if entry < 0:
            continue
        value = history.contents.values[entry]
        firsts, seconds = value["first_side"], value["second_side"]
        if column["events"] >= 0:
            same, other = (seconds, 0.0 if assumes else firsts) if second else (firsts, seconds)
            events.learn(history.contents.events[entry], time, second, same, other)
        if assumes:
            value["first_side"] = max(firsts - 1, 0.0)
        _count(value, second)
        if not value["lead"]:
            value["leader"] = truth
        value["lead"] = max(value["lead"] + (1 if value["leader"] == truth else -1), 0.0)


@step
def count_assumed_label(history: History, row: Row, age: int) -> None:
    """Note that the current row has matured without a report."""
    for place in range(history.columns.counts[0]["columns"]):
        entry = history.entries[place]
        is_entity = entry >= 0 and history.columns.chosen[place]["events"] >= 0
        if is_entity and history.contents.events[entry]["run"]:
            entry = _entry_to_write(history, place, 0)
            events.end_run(history.contents.events[entry], time_of(history, row, age))


@step
def _count(value: Any, second: bool) -> None:
    labels = value["first_side"] + value["second_side"]
    fade = 0.5 if labels > MOST_COUNT else 1.0
    value["first_side"] = fade * value["first_side"] + (not second)
    value["second_side"] = fade * value["second_side"] + second
    value["lead"] *= fade
    value["recent"] += max(_RECENT, 1 / (labels + 1)) * (second - value["recent"])


@step
def needs_maintenance(history: History) -> bool:
    """Return whether columns are due to be selected, or the table must grow."""
    return columns.is_due(history.columns) or index.is_crowded(history.known)


def maintenance(history: History, jobs: dict[str, Any]) -> History:
    """Select more columns, or grow the table."""
    if not columns.is_due(history.columns):
        return state.with_room(history._replace(known=index.grown(history.known)))
    chosen, contents, timed = history.columns, history.contents, bool(history.settings[0]["timed"])
    if timed:
        identifiers.find_ids(chosen, identifiers.lookup(history.known, contents.values["rows"]))
        latest_time = identifiers.lookup(history.known, contents.events["came"])
        identifiers.find_shared_ids(chosen, latest_time)
    columns.select(chosen, timed)
    return state.with_room(history)


@step
def is_second_rarer(history: History) -> bool:
    """Return whether the first class is more common than all others together."""
    return history.counts[0]["second_side"] < history.counts[0]["first_side"]


@step
def second_share(history: History) -> float:
    """Return the overall share of labels on the second side."""
    totals = history.counts[0]
    return (totals["second_side"] + 0.5) / (totals["first_side"] + totals["second_side"] + 1)


@step
def _entry_to_write(history: History, place: int, change: int) -> int:
    """Return the entry for one value of the current row, or -1 if the value is missing."""
    if history.keys[place] < 0:
        return -1
    entry, is_reused = index.find_or_insert(history.known, history.keys[place], int(change))
    if is_reused:
        contents = history.contents
        contents.values[entry] = _BLANK_VALUE[0]
        if len(contents.events):
            contents.events[entry] = _BLANK_EVENTS[0]
            contents.velocities[entry] = _BLANK_VELOCITY[0]
            for amount in range(events.AMOUNTS):
                contents.amounts[entry, amount] = _BLANK_AMOUNT[0]
    return entry


EXPERT = Expert(
    version=2,
    scores=SCORES,
    slow=(),
    init=state.init,
    score=score,
    explain=explain,
    record=record,
    update=None,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
    arrays=saving.main_part,
    sealed_parts=saving.sealed_parts,
    restore=saving.restore,
    upgrade=saving.from_version_1,
)
