"""Chooses which columns have histories, from samples of rows and without labels or names.

- A *code* is a category, or a column of whole numbers with many values. Its values get label rates.
- An *entity* is a code such as a card or a merchant, whose values are also followed in time.
- An *amount* is a number that is summed for each entity, and compared with the entity's past.

Features are given places as their columns are chosen, and keep them, since fitted trees and pending
rows refer to them by place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.history import events, velocity
from demur.ensemble.inputs import Shape

CLOCK_FEATURES = 2  # The hour and the weekday.
VALUE_FEATURES = 2  # A value's label rate and its frequency.
SHARED_FEATURES = 5  # Of a value's history in the other column that holds the same ids.
MOST_COLUMNS = 32
NUMBER, CATEGORY = 1, 2
_MOST_ENTITIES = 5
_SAMPLE = 96  # Consecutive rows.
_LONGEST_WAIT = 1 << 16
_FEW_VALUES = 12  # Up to here, trees and bins tell a number's values apart by themselves.
_MANY_VALUES = 1 / 3  # Of the sample's cells.
_PATIENCE = 5000
SKEWED = 0.8  # Amounts have such a skewness, and ids seldom.

# Where each block of a column's features starts, or -1 if it has none.
_BLOCKS = {
    "first": VALUE_FEATURES,
    "events": events.FEATURES,
    "velocity": velocity.FEATURES,
    "shared": SHARED_FEATURES,
}
COLUMN = np.dtype(
    [
        ("slot", "i8"),
        *((block, "i8") for block in _BLOCKS),
        ("since", "i8"),  # The rows that came before it was chosen.
        ("partner", "i8"),  # The slot of the entity whose distinct values it counts, or -1.
        ("is_id", "?"),  # Whether it surely names things, and does not measure them.
    ]
)


@fields(unsaved=("kinds",))
class Columns(NamedTuple):
    """The chosen columns, and the sample from which more are chosen."""

    counts: Records
    chosen: Records
    windows: Records  # Of each chosen column.
    amounts: Integers  # Their slots.
    text_feature: Integers  # The place of the one that `ensemble.text_feature` writes, or -1.
    sample: Floats  # Slot × row.
    kinds: Integers  # Of each slot: NUMBER, CATEGORY or 0.


def feature_count(shape: Shape) -> int:
    """Return the most history features that rows of this shape can come to have."""
    columns = len(shape.slots("number", "category"))
    count = 1 + VALUE_FEATURES * min(columns, MOST_COLUMNS)  # The 1 is for text.
    if shape.timed:
        count += CLOCK_FEATURES + 2 * SHARED_FEATURES * (columns > 1)
        count += (events.FEATURES + velocity.FEATURES) * min(columns, _MOST_ENTITIES)
    return count


def kinds_of(shape: Shape) -> Integers:
    """Return the kind of each slot: NUMBER, CATEGORY or 0."""
    codes = {"number": NUMBER, "category": CATEGORY}
    return np.array([codes.get(kind, 0) for kind in shape.kinds], np.int64)


def init(shape: Shape) -> Columns:
    """Return a state with no column chosen."""
    kinds = np.trim_zeros(kinds_of(shape), "b")
    return Columns(
        scalars(rows=0, judge_at=_SAMPLE, columns=0, entities=0, amounts=0, features=0, clock=-1),
        np.full(MOST_COLUMNS, -1, COLUMN),
        np.zeros(MOST_COLUMNS, velocity.WINDOWS),
        np.zeros(events.AMOUNTS, np.int64),
        np.full(1, -1),
        np.zeros((len(kinds), _SAMPLE)),
        kinds,
    )


def check(columns: Columns, features: int) -> None:
    """Refuse restored columns that do not fit the rows or the features."""
    counts, width, found = columns.counts[0], len(columns.kinds), chosen(columns)
    is_entity = found["events"] >= 0
    require(
        within(counts["columns"], 0, MOST_COLUMNS + 1)
        and within(counts["amounts"], 0, events.AMOUNTS + 1)
        and counts["clock"] + CLOCK_FEATURES * (counts["clock"] >= 0) <= counts["features"]
        and counts["features"] <= features
        and within(columns.text_feature, -1, counts["features"])
        and counts["entities"] == is_entity.sum()
        and within(found["slot"], 0, width)
        and within(found["partner"], -1, width)
        and within(found["first"], 0, features)
        and (is_entity == (found["velocity"] >= 0)).all()
        and (is_entity & (found["partner"] >= 0))[found["shared"] >= 0].all()
        and all(
            within(found[block][found[block] >= 0], 0, counts["features"] - size + 1)
            for block, size in _BLOCKS.items()
        )
        and within(columns.amounts[: counts["amounts"]], 0, width),
        "the columns with histories",
    )


def chosen(columns: Columns) -> Records:
    """Return a view of the columns chosen so far."""
    return columns.chosen[: columns.counts[0]["columns"]]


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
    """Add the codes, entities and amounts that the sample shows. None is ever removed."""
    counts, cells = columns.counts[0], np.sort(columns.sample, axis=1)
    counts["judge_at"] = counts["rows"] + max(min(7 * counts["rows"], _LONGEST_WAIT), _SAMPLE)
    is_present = ~np.isnan(cells)
    distinct = 1 + ((cells[:, 1:] != cells[:, :-1]) & is_present[:, 1:]).sum(axis=1)
    is_whole = ((cells == np.floor(cells)) | ~is_present).all(axis=1)
    # A column that is still mostly blank may be taken for a row id, until its values recur.
    present = is_present.sum(axis=1)
    is_seen = present >= (_SAMPLE // 2 if counts["rows"] < _PATIENCE else _FEW_VALUES)
    is_category = is_seen & (columns.kinds == CATEGORY)
    is_number = is_seen & (columns.kinds == NUMBER) & (distinct > _FEW_VALUES)
    skews = np.zeros(len(cells))
    for slot in np.flatnonzero(is_number & (timed | is_whole)):
        skews[slot] = skewness(cells[slot, is_present[slot]])

    is_code = is_category | (is_number & is_whole)
    is_code[chosen(columns)["slot"]] = False
    codes = sorted(np.flatnonzero(is_code), key=lambda slot: abs(skews[slot]))
    for slot in codes[: MOST_COLUMNS - counts["columns"]]:
        column = columns.chosen[counts["columns"]]
        column["slot"], column["since"], column["is_id"] = slot, counts["rows"], is_category[slot]
        add_features(columns, column, "first")
        counts["columns"] += 1
    if columns.text_feature[0] < 0:
        columns.text_feature[0] = counts["features"]
        counts["features"] += 1
    if timed:
        if counts["clock"] < 0:
            counts["clock"] = counts["features"]
            counts["features"] += CLOCK_FEATURES
        _select_amounts(columns, is_number & ((skews > SKEWED) | ~is_whole), skews)
        is_many = is_number & (distinct > _MANY_VALUES * present)
        could_be_id = (is_category & (distinct > _FEW_VALUES)) | is_many
        _select_entities(columns, could_be_id, skews, distinct)


def skewness(values: Floats) -> float:
    """Return the third standardised moment of some numbers."""
    values = values.clip(-1e100, 1e100)
    return float(np.mean(((values - values.mean()) / (values.std() + 1e-100)) ** 3))


def add_features(columns: Columns, column: Any, block: str) -> None:
    """Give a chosen column the next places for one block of features."""
    column[block] = columns.counts[0]["features"]
    columns.counts["features"] += _BLOCKS[block]


def _select_amounts(columns: Columns, is_amount: NDArray[np.bool_], skews: Floats) -> None:
    counts = columns.counts[0]
    is_amount[columns.amounts[: counts["amounts"]]] = False
    for slot in sorted(np.flatnonzero(is_amount), key=lambda slot: -skews[slot]):
        if counts["amounts"] < events.AMOUNTS:
            columns.amounts[counts["amounts"]] = slot
            counts["amounts"] += 1


def _select_entities(
    columns: Columns, could_be_id: NDArray[np.bool_], skews: Floats, distinct: Integers
) -> None:
    """Make entities of the likeliest ids, and give each the other with the most values as partner.

    Skewed whole numbers are taken for measurements, unless their counts have shown them to be ids.
    """
    counts = columns.counts[0]
    ranked = sorted(chosen(columns), key=lambda each: (not each["is_id"], -distinct[each["slot"]]))
    for column in ranked:
        slot = column["slot"]
        is_likely = could_be_id[slot] and (column["is_id"] or abs(skews[slot]) < SKEWED)
        if is_likely and column["events"] < 0 and counts["entities"] < _MOST_ENTITIES:
            add_features(columns, column, "events")
            add_features(columns, column, "velocity")
            counts["entities"] += 1
    entities = [column for column in ranked if column["events"] >= 0]
    for column in entities:
        others = [other["slot"] for other in entities if other["slot"] != column["slot"]]
        if others and column["partner"] < 0:
            column["partner"] = others[0]
