"""Noticing a row that lacks a column which nearly every labelled row has, as after a renaming.

The experts fill the gap with an average, and the calibrator has seen too few such rows to know
what that costs, so the stated risk would mean nothing.

Each column has two moving averages of the share of rows that lack it: among the labelled rows,
and among the latest rows. It counts as *missing* from a row if the second is many times the first.
So one row is enough where under 0.25% of the labelled rows lack the column, a few in a row are
where under 5% do, and the model goes on without it once it has learned from 200 such rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Prediction, Reason, Records, Row
from demur.core.steps import step
from demur.ensemble.arrays import fields

_LATEST_ROWS, _LABELLED_ROWS = 20, 4000  # That the two averages remember.
_RATIO = 20
_LEAST_LABELLED = 200
_UNKNOWN_RISK = 0.5

_COLUMN = np.dtype(
    [
        ("labels", "i8"),  # Since the first labelled row that had the column.
        ("labelled_share", "f8"),
        ("latest_share", "f8"),
        ("missed", "i8"),  # The decided rows from which it was missing.
    ]
)


@fields(unsaved=("slots", "starts"))
class MissingColumns(NamedTuple):
    """The averages of each column, and where its values are in a row's numbers."""

    columns: Records  # Each is at the index of its column's first slot.
    slots: NDArray[np.uint32]  # Column i has those from `starts[i]` to `starts[i + 1]`.
    starts: NDArray[np.uint32]


def init(width: int, columns: Sequence[Sequence[int]]) -> MissingColumns:
    """Return blank averages for the columns that have these slots."""
    slots = np.array([slot for column in columns for slot in column], np.uint32)
    starts = np.cumsum([0, *map(len, columns)], dtype=np.uint32)
    return MissingColumns(np.zeros(width, _COLUMN), slots, starts)


@step
def checked(state: MissingColumns, row: Row, judged: Prediction, may_abstain: bool) -> Prediction:
    """Return the gate's prediction, or one that claims no confidence if a column is missing."""
    is_whole = True
    for index in range(len(state.starts) - 1):
        if _is_blank(state, row.numbers, index) and _is_usual(state, index):
            is_whole = False
    if is_whole:
        return judged
    guess, risk, reason, audit, priority, audit_probability = judged
    if may_abstain and reason != Reason.SUSPECT.value:
        reason, audit, audit_probability = Reason.MISSING_COLUMN.value, False, math.nan
    return Prediction(guess, max(risk, _UNKNOWN_RISK), reason, audit, priority, audit_probability)


@step
def record(state: MissingColumns, row: Row) -> None:
    """Count a decided row."""
    for index in range(len(state.starts) - 1):
        column = state.columns[state.slots[state.starts[index]]]
        if _is_blank(state, row.numbers, index):
            column["missed"] += _is_usual(state, index)
            column["latest_share"] += (1 - column["latest_share"]) / _LATEST_ROWS
        elif column["latest_share"]:
            column["latest_share"] = _decayed(column["latest_share"], _LATEST_ROWS)


@step
def update(state: MissingColumns, row: Row) -> None:
    """Count a labelled row."""
    for index in range(len(state.starts) - 1):
        column = state.columns[state.slots[state.starts[index]]]
        is_blank = _is_blank(state, row.numbers, index)
        column["labels"] += column["labels"] > 0 or not is_blank
        rows = min(column["labels"], _LABELLED_ROWS)
        if is_blank and rows:
            column["labelled_share"] += (1 - column["labelled_share"]) / rows
        elif not is_blank and column["labelled_share"]:
            column["labelled_share"] = _decayed(column["labelled_share"], rows)


@step
def _decayed(share: float, rows: int) -> float:
    """A tiny share becomes 0, since arithmetic on subnormal numbers is slow."""
    return share - share / rows if share > 1e-9 else 0.0


@step
def _is_blank(state: MissingColumns, numbers: Floats, index: int) -> bool:
    place, stop = np.int64(state.starts[index]), state.starts[index + 1]
    while place < stop and math.isnan(numbers[state.slots[place]]):
        place += 1
    return place == stop


@step
def _is_usual(state: MissingColumns, index: int) -> bool:
    """Whether a column counts as missing from the coming row, if that lacks it."""
    column = state.columns[state.slots[state.starts[index]]]
    latest = column["latest_share"] + (1 - column["latest_share"]) / _LATEST_ROWS
    return column["labels"] >= _LEAST_LABELLED and latest > _RATIO * column["labelled_share"]
