"""Chooses which columns have histories, from samples of rows and without labels or names."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.history import events
from demur.ensemble.inputs import Shape

CLOCK_FEATURES = 2  # The hour and the weekday.
VALUE_FEATURES = 2  # A value's label rate and its frequency.
MOST_COLUMNS = 32
_MOST_ENTITIES = 5  # Columns such as card or merchant, whose values are also followed in time.
_SAMPLE = 96  # Consecutive rows.
_LONGEST_WAIT = 1 << 16
_FEW_VALUES = 12  # Up to here, trees and bins tell a number's values apart by themselves.
_MANY_VALUES = 1 / 3  # Of the sample's cells.
_PATIENCE = 5000
_SKEWED = 0.8  # Amounts have such a skewness, and ids seldom.

_COLUMN = np.dtype([("slot", "i8"), ("first", "i8"), ("is_entity", "?")])


@fields(unsaved=("kinds",))
class Columns(NamedTuple):
    """The chosen columns, and the sample from which more are chosen."""

    counts: Records
    chosen: Records  # Each column's slot, and the place of its first feature.
    amounts: Integers  # The slots of the numbers that are compared with each entity's own past.
    sample: Floats  # Slot × row.
    kinds: Integers  # Of each slot: 1 for a number, 2 for a category, else 0.


def feature_count(shape: Shape) -> int:
    """Return the most history features that rows of this shape can come to have."""
    columns = len(shape.slots("number", "category"))
    timed = CLOCK_FEATURES + events.FEATURES * min(columns, _MOST_ENTITIES)
    return VALUE_FEATURES * min(columns, MOST_COLUMNS) + shape.timed * timed


def init(shape: Shape) -> Columns:
    """Return a state with no column chosen."""
    kinds = [{"number": 1, "category": 2}.get(kind, 0) for kind in shape.kinds]
    width = len(np.trim_zeros(kinds, "b"))
    return Columns(
        scalars(rows=0, judge_at=_SAMPLE, columns=0, entities=0, amounts=0, features=0, clock=-1),
        np.zeros(MOST_COLUMNS, _COLUMN),
        np.zeros(events.AMOUNTS, np.int64),
        np.zeros((width, _SAMPLE)),
        np.array(kinds[:width], np.int64),
    )


def check(columns: Columns, features: int) -> None:
    """Refuse restored columns that do not fit the rows or the features."""
    counts, width = columns.counts[0], len(columns.kinds)
    chosen = columns.chosen[: counts["columns"]]
    ends = chosen["first"] + VALUE_FEATURES + events.FEATURES * chosen["is_entity"]
    require(
        within(counts["columns"], 0, MOST_COLUMNS + 1)
        and within(counts["amounts"], 0, events.AMOUNTS + 1)
        and counts["clock"] + CLOCK_FEATURES * (counts["clock"] >= 0) <= counts["features"]
        and counts["features"] <= features
        and within(chosen["slot"], 0, width)
        and within(chosen["first"], 0, features)
        and within(ends, 0, counts["features"] + 1)
        and within(columns.amounts[: counts["amounts"]], 0, width),
        "the columns with histories",
    )


@step
def record(columns: Columns, numbers: Floats) -> None:
    """Count a row, and sample it if a selection is near."""
    counts = columns.counts[0]
    counts["rows"] += 1
    place = counts["judge_at"] - counts["rows"]
    if 0 <= place < _SAMPLE:
        for slot in range(len(columns.sample)):
            columns.sample[slot, place] = numbers[slot]


@step
def is_due(columns: Columns) -> bool:
    """Return whether the sample is complete."""
    return columns.counts[0]["rows"] >= columns.counts[0]["judge_at"]


def select(columns: Columns, timed: bool) -> None:
    """Add the columns that the sample shows to be codes or amounts. None is ever removed."""
    counts, cells = columns.counts[0], np.sort(columns.sample, axis=1)
    counts["judge_at"] = counts["rows"] + max(min(7 * counts["rows"], _LONGEST_WAIT), _SAMPLE)
    is_present = ~np.isnan(cells)
    distinct = 1 + ((cells[:, 1:] != cells[:, :-1]) & is_present[:, 1:]).sum(axis=1)
    is_whole = ((cells == np.floor(cells)) | ~is_present).all(axis=1)
    # A column that is still mostly blank may be taken for a row id, until its values recur.
    present = is_present.sum(axis=1)
    is_seen = present >= (_SAMPLE // 2 if counts["rows"] < _PATIENCE else _FEW_VALUES)
    is_number = is_seen & (columns.kinds == 1) & (distinct > _FEW_VALUES)
    is_code = (is_seen & (columns.kinds == 2)) | (is_number & is_whole)
    skews = np.zeros(len(cells))
    for slot in np.flatnonzero(is_number & (timed | is_whole)):
        values = cells[slot, is_present[slot]].clip(-1e100, 1e100)
        skews[slot] = np.mean(((values - values.mean()) / (values.std() + 1e-100)) ** 3)

    if timed and counts["clock"] < 0:
        counts["clock"] = counts["features"]
        counts["features"] += CLOCK_FEATURES
    is_amount = is_number & timed & ((skews > _SKEWED) | ~is_whole)
    is_amount[columns.amounts[: counts["amounts"]]] = False
    for slot in sorted(np.flatnonzero(is_amount), key=lambda slot: -skews[slot]):
        if counts["amounts"] < events.AMOUNTS:
            columns.amounts[counts["amounts"]] = slot
            counts["amounts"] += 1
    is_code[columns.chosen["slot"][: counts["columns"]]] = False
    is_many = distinct > _MANY_VALUES * present
    codes = sorted(np.flatnonzero(is_code), key=lambda slot: abs(skews[slot]))
    for slot in codes[: MOST_COLUMNS - counts["columns"]]:
        is_entity = timed and is_many[slot] and counts["entities"] < _MOST_ENTITIES
        columns.chosen[counts["columns"]] = slot, counts["features"], is_entity
        counts["columns"] += 1
        counts["entities"] += is_entity
        counts["features"] += VALUE_FEATURES + events.FEATURES * is_entity
