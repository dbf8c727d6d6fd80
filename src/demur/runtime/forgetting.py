"""Removing rows from the record and from what was learned."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from demur.errors import InputError, first_few
from demur.features.cells import name_key
from demur.features.codes import exact
from demur.features.serialization import cells_from, cells_of_row, id_text, to_json
from demur.features.table_encoder import snapshot_without_columns
from demur.learners.snapshots import MANIFEST
from demur.runtime import held_labels, schema, undoing
from demur.runtime.lookup import IdConflict
from demur.runtime.pending_store import PendingStore
from demur.runtime.state import State
from demur.storage.records import FORGET, StoredRow


class Forgotten(msgspec.Struct):
    """How many rows were removed, and what could not be."""

    rows: int = 0
    notes: list[str] = []


def forget(state: State, ids: Sequence[Any] | None, where: Mapping[str, Any] | None) -> Forgotten:
    """Forget the rows that have these ids, or else those whose cells have all these values.

    Beside ids, `where` may give only their key.
    """
    where = dict(where or {})
    if ids is None and not where:
        raise InputError("say which rows to forget, either by their ids or by a column's value")
    state.flush()
    id_names = [name for name in where if name_key(name) == name_key(state.schema.id)]
    if ids is None and id_names:
        ids = [where.pop(id_names[0])]
    done, whole_keys = Forgotten(), list[str]()
    if ids is not None:
        texts = [text for text in dict.fromkeys(map(id_text, ids)) if text]
        key = _key_in(state, where)
        rows = _with_ids(state, texts, key)
        held = state.record.repository.held_labels.with_ids(texts)
        held_labels.drop(state.record, [x for x in held if key is None or x.key in (None, key)])
        if unknown := sorted({*texts} - {row.id for row in rows}):
            done.notes.append(f"No row has {len(unknown):,} of the ids: {first_few(unknown, 5)}.")
    elif [*map(name_key, where)] == [name_key(state.key_column)]:
        whole_keys = [key for key in state.streams.summaries() if _equal(key, *where.values())]
        rows = [row for page in state.pages_in_turns(0) for row in page if row.key in whole_keys]
    else:
        rows = _matching(state, where)
        done.notes += _unsearched(state)
    done.rows = len(rows)
    if (rows or whole_keys) and (early := _delete(state, rows, whole_keys)):
        done.notes.append(
            f"{early:,} of the rows are older than the oldest snapshot. They are gone from the "
            "record, but the model cannot unlearn them: only a new state would."
        )
    return done


def _key_in(state: State, where: Mapping[str, Any]) -> str | None:
    """The key that goes with some ids, if one was given."""
    if not where:
        return None
    if state.key_column is None or [*map(name_key, where)] != [name_key(state.key_column)]:
        raise InputError("ids say which rows to forget, and can go with no column but the key")
    return id_text(*where.values())


def _with_ids(state: State, ids: Sequence[str], key: str | None) -> list[StoredRow]:
    """The rows that have these ids. An id that two keys use names different rows, so needs one."""
    found: dict[str | None, StoredRow] = {}
    for turn in state.turns(len(ids)):
        for row in state.record.find_all(ids[turn]):
            if key in (None, row.key) and (first := found.setdefault(row.id, row)).key != row.key:
                raise IdConflict(
                    f"the keys {first.key!r} and {row.key!r} both have a row with the id "
                    f"{row.id!r}. Give its key too, as in --where {state.key_column}={row.key}",
                    "where",
                )
    return list(found.values())


def _matching(state: State, conditions: Mapping[str, Any]) -> list[StoredRow]:
    """The rows whose cells have all these values. The key column counts as a cell."""
    found, met = [], set[str]()
    wanted = {name_key(name): value for name, value in conditions.items()}
    for page in state.pages_in_turns(state.record.header.cleared):
        for row in page:
            cells = {name_key(name): cell for name, cell in cells_from(row.cells or "{}").items()}
            if state.key_column:
                cells[name_key(state.key_column)] = row.key
            met.update(cells)
            if all(name in cells and _equal(cells[name], wanted[name]) for name in wanted):
                found.append(row)
    if met and (unmet := [repr(name) for name in conditions if name_key(name) not in met]):
        raise InputError(
            f"no stored row has the column {first_few(unmet)}. "
            f"They have: {first_few(sorted(met), 40)}"
        )
    return found


def _equal(cell: Any, value: Any) -> bool:
    """As text without regard to case, or as numbers. "007" is not 7, as with ids."""
    if isinstance(cell, float) and not cell.is_integer() and exact(value) == cell:
        return True
    one, other = name_key(id_text(cell)), name_key(id_text(value))
    return one.removesuffix(".0") == other.removesuffix(".0")


def _unsearched(state: State) -> list[str]:
    header = state.record.header
    if cleared := header.remembered - header.retained:
        return [
            f"{cleared:,} older rows have no cells to search, so any of them that matched keep "
            "their id, decision and label, and their part in what was learned."
        ]
    if unrecorded := state.record.repository.checkpoints.all()[0].rows:
        return [
            f"The first {unrecorded:,} rows were learned without being recorded, so they could "
            "not be searched or unlearned."
        ]
    return []


def _delete(state: State, rows: Sequence[StoredRow], whole_keys: Sequence[str]) -> int:
    """Delete rows and learn the rest again. Gives how many were learned too long ago for that."""
    record, repository = state.record, state.record.repository
    state.checkpoint()
    oldest, early = repository.checkpoints.all()[0].event, defaultdict(list)
    old = [row for row in rows if row.event <= oldest and row.key not in whole_keys]
    # The oldest checkpoint may hold a row under the number of an earlier decision.
    replaced = repository.replaced_decisions.of_rows([row.event for row in old])
    for key, number in [(x.key, x.number) for x in old] + [(x.key, x.number) for x in replaced]:
        early[key].append(number)
    searched, names = record.header.event, _names_only_in(state, rows)
    # Only these rows say what to erase from the oldest checkpoint, so they go in the same commit.
    last = [row for row in rows if names or row.event <= oldest]
    first = [row for row in rows if not names and row.event > oldest]
    with record.batches_from(None):
        record.next_events(FORGET)
        record.batch(FORGET).count = len(rows)

    def erase_from_checkpoint() -> None:
        undoing.delete_rows(record, last)
        for key, numbers in early.items():
            PendingStore(repository, key).erase(numbers)
        for key in whole_keys:
            repository.checkpoints.delete_key(key)
        came_meanwhile = (row for page in repository.rows.pages(searched) for row in page)
        _erase_column_names(state, names and names - _filled_columns(came_meanwhile))

    state.relearn_from = min((row.event for row in rows), default=record.header.event)
    for turn in state.turns(len(first)):
        undoing.delete_rows(record, first[turn])
    state.relearn(prepare=erase_from_checkpoint if last or whole_keys else None)
    return len(old)


def _names_only_in(state: State, deleted: Sequence[StoredRow]) -> set[str]:
    """The keys of nested maps that no other row has. They may be users' data too.

    Rows that came in one table have each other's columns as nulls, and those cells are removed.
    """
    header, events = state.record.header, {row.event for row in deleted}
    names = set[str]()
    for turn in state.turns(len(deleted)):
        names |= {name for name in _filled_columns(deleted[turn]) if "." in name}
    pages = state.pages_in_turns(header.cleared)
    while names and (page := next(pages, None)):
        names -= _filled_columns(row for row in page if row.event not in events)
    for page in state.pages_in_turns(header.cleared) if names else ():
        state.record.repository.put([row for row in page if _drop_nulls(row, names)])
    return names


def _drop_nulls(row: StoredRow, names: set[str]) -> bool:
    """Remove a row's null cells in these columns. Gives whether it had any."""
    cells = cells_from(row.cells or "{}")
    kept = {n: cell for n, cell in cells.items() if cell is not None or name_key(n) not in names}
    row.cells = cells_of_row(kept, ())
    return len(kept) < len(cells)


def _filled_columns(rows: Iterable[StoredRow]) -> set[str]:
    cells = (pair for row in rows for pair in cells_from(row.cells or "{}").items())
    return {name_key(name) for name, cell in cells if cell is not None}


def _erase_column_names(state: State, names: set[str]) -> None:
    repository = state.record.repository
    if not names:
        return
    manifests = repository.checkpoints.pieces_of(MANIFEST)
    for piece in manifests:
        manifest = json.loads(piece.data)
        manifest["encoder"] = snapshot_without_columns(manifest["encoder"], names)
        piece.data = to_json(manifest).encode()
    repository.put(manifests)
    stored = schema.InputSchema.stored_in(repository)
    if stored.columns:
        stored.columns = [name for name in stored.columns if name_key(name) not in names]
        stored.store_in(repository)
    for key, summary in repository.checkpoints.summaries().items():
        summary["columns"] = [x for x in summary["columns"] if name_key(x[0]) not in names]
        repository.checkpoints.put_summary(key, summary)
