"""Deciding a list of rows so that one which is refused costs no other its decision."""

from collections.abc import Iterable, Sequence
from itertools import chain
from types import NoneType

import pyarrow as pa

from demur.core.decisions import Decision, Decisions
from demur.errors import InputError, StorageError
from demur.features.frames import SPARSE, as_column
from demur.features.serialization import id_texts
from demur.runtime import deciding
from demur.runtime.lookup import result_or_refusal
from demur.runtime.replaying import TableReplay
from demur.runtime.requests import NewRow
from demur.runtime.state import State

_TABLE_ROWS = 48  # From so many rows on, a table is quicker than a row at a time.
_COLUMN_TYPES: tuple[set[type], ...] = (set(), {float}, {int}, {int, float}, {str}, {bool})

Decided = Decisions | list[Decision | InputError]
"""For each row, its decision or why it was refused."""


def decide_each(state: State, rows: Sequence[NewRow], probabilities: bool) -> Decided:
    """Each row's decision, or why it was refused, within a transaction."""
    if len(rows) >= _TABLE_ROWS and (decisions := _as_table(state, rows, probabilities)):
        return decisions
    state.record.expect(given_ids(rows))
    return [
        result_or_refusal(deciding.decide, state, new.row, new.id, probabilities, new.action)
        for new in rows
    ]


def given_ids(rows: Iterable[NewRow]) -> list[str]:
    """The ids of those rows that have one, as the record holds them."""
    return id_texts([new.id for new in rows if new.id is not None])


def _as_table(state: State, rows: Sequence[NewRow], probabilities: bool) -> Decisions | None:
    """None, with nothing changed, if the rows must be taken one by one."""
    # With keys, one key's rows could be refused after another's were decided.
    if state.key_column is not None or (whole := _table(rows)) is None:
        return None
    before, ids = state.record.header.rows, [new.id for new in rows]
    if None in ids:
        has_id_column = state.selector and state.selector.id_column(whole.column_names)
        if has_id_column or {*ids} != {None} or state.record.header.held:
            return None
        ids = list(range(before + 1, before + 1 + len(ids)))
        if state.record.find_all(list(map(str, ids))):
            return None
    given = [new.action for new in rows]
    has_actions = given.count(None) < len(given)
    if state.schema.action and has_actions and None in given:
        return None
    try:
        actions = as_column(given) if has_actions else None
        plan = state.streams.shared.clock.plan(whole, live=True, now=state.now())
        ids_given = state.record.header.ids_given or rows[0].id is not None
        decisions = TableReplay(state, whole, None, plan, probabilities, actions).by_id(ids)
        state.record.header.ids_given = ids_given
        return decisions
    except InputError as error:
        if isinstance(error, StorageError) or state.record.header.rows != before:
            raise
        return None


def _table(rows: Sequence[NewRow]) -> pa.Table | None:
    """Only of rows that a table holds exactly: the same plain columns, each of one type."""
    names = list(rows[0].row)
    if not names or SPARSE in names:
        return None
    dicts = [new.row for new in rows]
    if {*map(len, dicts)} != {len(names)} or list(chain(*dicts)) != names * len(rows):
        return None
    cells = list(chain.from_iterable(row.values() for row in dicts))
    columns = [cells[at :: len(names)] for at in range(len(names))]
    if not all({*map(type, column)} - {NoneType} in _COLUMN_TYPES for column in columns):
        return None
    try:
        return pa.table(list(map(pa.array, columns)), names=names)
    except (pa.ArrowException, OverflowError):  # Integers too long for their column.
        return None
