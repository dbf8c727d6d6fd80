"""Deciding and teaching a request's items within a transaction. One that fails costs no other."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.decisions import Decision, Decisions
from demur.errors import InputError, StorageError
from demur.features.frames import SPARSE
from demur.features.serialization import id_text, label_text
from demur.service.intake import Intake, Row
from demur.service.limits import REACH
from demur.service.messages import (
    DecideRequest,
    DecisionResponse,
    ErrorResponse,
    LabelRequest,
    LabelResponse,
)
from demur.store import deciding, teaching
from demur.store.lines import RowLine
from demur.store.repeats import ReusedId
from demur.store.state import State
from demur.store.teaching import Giving

_TABLE = 48  # From so many rows on, a table is quicker than a row at a time.
_COLUMN_TYPES: tuple[set[type], ...] = (set(), {float}, {int}, {int, float}, {str}, {bool})


def decide(
    state: State, intake: Intake, items: Sequence[DecideRequest], probabilities: bool
) -> list[DecisionResponse | ErrorResponse]:
    if len(items) >= _TABLE and (decisions := _as_table(state, intake, items, probabilities)):
        return list(map(reply, decisions)) if probabilities else _replies(decisions)
    state.record.expect([id_text(item.id) for item in items if item.id is not None])
    return [_decide_one(state, intake, item, probabilities) for item in items]


def teach(state: State, items: Sequence[LabelRequest]) -> list[LabelResponse | ErrorResponse]:
    rows = [_row_of(state, item) for item in items]
    teaching.prefetch(state, [row for row in rows if isinstance(row, RowLine)])
    return [
        row if isinstance(row, ErrorResponse) else _teach_one(state, row, item)
        for row, item in zip(rows, items, strict=True)
    ]


def reply(made: Decision) -> DecisionResponse:
    decided = DecisionResponse(*made, made.priority)
    if made.probabilities is not None:
        decided.probabilities = {
            label_text(name) or "": p for name, p in made.probabilities.items()
        }
    return decided


def _decide_one(
    state: State, intake: Intake, item: DecideRequest, probabilities: bool
) -> DecisionResponse | ErrorResponse:
    id = intake.id_in(item.row) if item.id is None else item.id
    try:
        return reply(deciding.decide(state, intake.features(item.row), id, probabilities, item.row))
    except ReusedId as error:
        return ErrorResponse(str(error), 409, "id", id)
    except InputError as error:
        return _fault(error, "row", item.id)


def _as_table(
    state: State, intake: Intake, items: Sequence[DecideRequest], probabilities: bool
) -> Decisions | None:
    """None, with nothing changed, if the rows must be taken one by one."""
    # With keys, one key's rows could be refused after another's were decided.
    if state.key_column is not None or (whole := _table([item.row for item in items])) is None:
        return None
    header, ids = state.record.header, [item.id for item in items]
    before = header.rows
    if None in ids:
        numbers = list(range(before + 1, before + 1 + len(ids)))
        if {*ids} != {None} or any(intake.id_in(item.row) is not None for item in items):
            return None
        if state.record.find_all(list(map(str, numbers))):
            return None
        ids = list(numbers)
    try:
        if not (names := list(intake.features(items[0].row))):
            return None
        plan = state.shared.clock.plan(whole, live=True, now=state.now())
        return deciding.replay(state, whole.select(names), None, plan, ids, probabilities)
    except InputError as error:
        if isinstance(error, StorageError) or header.rows != before:
            raise
        return None


def _table(rows: list[Row]) -> pa.Table | None:
    """Only of rows that a table holds exactly: the same plain columns, each of one type."""
    names = tuple(rows[0])
    if not names or SPARSE in names or not all(map(names.__eq__, map(tuple, rows))):
        return None
    columns = list(zip(*map(dict.values, rows), strict=True))
    if not all({*map(type, cells)} - {NoneType} in _COLUMN_TYPES for cells in columns):
        return None
    try:
        return pa.table(list(map(pa.array, columns)), names=list(names))
    except (pa.ArrowException, OverflowError):  # Integers too long for their column.
        return None


def _replies(decisions: Decisions) -> list[DecisionResponse | ErrorResponse]:
    """`reply` for each, at a fifth of the cost. NaN is written as null."""
    fields = "answer", "guess", "risk", "reason", "audit", "priority"
    columns = (np.asarray(getattr(decisions, field)).tolist() for field in fields)
    return list(map(DecisionResponse, decisions.ids, *columns))


def _row_of(state: State, item: LabelRequest) -> RowLine | ErrorResponse | None:
    if item.key is not None and state.key_column is None:
        return ErrorResponse(
            "this state holds a single model, and takes no key", 422, "key", item.id
        )
    try:
        if item.key is not None:
            return state.record.find(id_text(item.key), id_text(item.id))
        return teaching.find(state, item.id)
    except InputError as error:
        return _fault(error, "key", item.id)


def _teach_one(
    state: State, row: RowLine | None, item: LabelRequest
) -> LabelResponse | ErrorResponse:
    field = "time"
    try:
        (time,) = teaching.times_of(state, None if item.time is None else [item.time], [row], 1)
        field, how = "label", Giving(item.correct, time, item.reviewer, item.note, REACH)
        standing = state.record.label_of(row)
        return LabelResponse(item.id, teaching.teach(state, row, standing, item.label, how))
    except InputError as error:
        return _fault(error, field, item.id)


def _fault(error: InputError, field: str, id: Any) -> ErrorResponse:
    if isinstance(error, StorageError):
        raise error
    return ErrorResponse(str(error), 422, field, id)
