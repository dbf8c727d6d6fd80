"""Changing a state's past and its settings: undo, forget, set and rename."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from demur.errors import InputError, first_few
from demur.features.cells import name_key, parse
from demur.features.labels import label_key
from demur.features.serialization import cells_from, id_text, label_text, to_json
from demur.learners.options import with_labels_renamed
from demur.learners.snapshots import MANIFEST
from demur.store.lines import (
    BatchLine,
    LabelLine,
    PartLine,
    RetractionLine,
    RowLine,
    SettingsLine,
    SummaryLine,
)
from demur.store.record import CORRECT, FORGET, LABEL, RUN, SET, options_in
from demur.store.state import State
from demur.store.waiting import Waiting

RENAME = "rename"
_LABEL_FIELDS = (
    (RowLine, ("guess", "label")),
    (LabelLine, ("label", "replaced")),
    (RetractionLine, ("label",)),
)


def undo(state: State, number: int | None) -> BatchLine:
    """Take back a batch, by default the latest of labels."""
    record, database = state.record, state.record.database
    record.end_batches()
    state.flush()
    batch = _batch_to_undo(state, number)
    own, state.stale_from = (batch.first_event, batch.batch), batch.first_event
    clause = "WHERE event >= ? AND batch = ?"
    if batch.kind == RUN:
        rows = database.select(RowLine, clause, *own)
        _delete_rows(state, rows)
        if not database.value("SELECT 1 FROM rows WHERE event >= ?", batch.first_event):
            record.header.rows -= len(rows)
        database.execute("DELETE FROM inputs WHERE batch = ?", batch.batch)
    elif batch.kind == SET:
        database.execute(f"DELETE FROM settings {clause}", *own)
    else:
        _delete_labels(state, database.select(LabelLine, clause, *own))
    oldest = record.checkpoints()[0].event
    if state.stale_from <= oldest:
        raise InputError(
            f"batch {batch.batch} can no longer be undone: the rows from before it are past the "
            "retention limit"
        )
    batch.undone = 1
    database.put([batch])
    record.header.event += 1
    state.rebuild()
    return batch


def retract(state: State, line: LabelLine) -> None:
    """Take back one label, as if it had never come."""
    record = state.record
    if line.event <= record.checkpoints()[0].event:
        raise InputError("that label can no longer be undone: it is past the retention limit")
    record.end_batches()
    state.flush()
    (batch,) = record.database.select(BatchLine, "WHERE batch = ?", line.batch)
    batch.count -= 1
    batch.undone = int(not batch.count)
    record.database.put([batch])
    state.stale_from = min(state.stale_from, line.event)
    _delete_labels(state, [line])
    state.rebuild()


def change(state: State, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply new settings from now on. Gives those that differ, each with its old value."""
    record, old = state.record, state.record.settings() | state.streams.options
    wanted = options_in(old | dict(changes))
    trial = state.shared.blank(wanted)
    new = json.loads(to_json(old | dict(changes) | trial.options))
    old = json.loads(to_json(old))
    if not (differing := {name: value for name, value in new.items() if value != old.get(name)}):
        return {}
    state.touched = True
    database = record.database
    database.put([SettingsLine(*record.count_event(SET), to_json(differing))])
    state.streams.configure(trial.options)
    state.keep, state.added = new["keep"], new["added"]
    state.settle()
    for key in state.streams.summaries():  # A key whose labels do not fit is refused now.
        state.streams.open(key).changed = True
    return {name: [old.get(name), value] for name, value in differing.items()}


def rename(state: State, old: Any, new: Any) -> bool:
    """Give a label another name, in the record too. Gives whether that merged two labels."""
    labels, record = state.labels, state.record
    if (code := labels.find(old)) is None or code < 0:
        known = first_few([repr(name) for name in labels.names])
        raise InputError(f"no label is called {old!r}. There are: {known or 'none yet'}")
    if label_key(new) is None:
        raise InputError(f"{new!r} cannot name a label: it stands for an empty one")
    other = labels.find(new)
    merges, gone = other not in (None, code), label_key(labels.names[code])
    new = labels.names[other] if merges and other is not None else new

    def renamed(name: Any) -> Any:
        return new if name is not None and label_key(name) == gone else name

    state.touched = True
    state.checkpoint()
    _rewrite_labels(state, renamed)
    header = record.header
    header.aliases = [(k, renamed(n)) for k, n in header.aliases if k != label_key(new)]
    if gone != label_key(new):
        header.aliases.append((str(gone), new))
    assert header.labels is not None
    saved = header.labels | {"names": list(map(renamed, header.labels["names"]))}
    labels.restore(saved)
    with record.batches_from(f"{old} to {new}"):
        record.count_event(RENAME)
    state.stale_from = 0 if merges else math.inf
    state.rebuild()
    if state.key_column is None:
        state.only().changed = True  # Its summary names labels elsewhere too.
    return merges


def matching(state: State, conditions: Mapping[str, Any]) -> list[RowLine]:
    """The rows whose cells have all these values. The key column counts as a cell."""
    state.flush()
    wanted = {name_key(name): value for name, value in conditions.items()}
    key = wanted.pop(name_key(state.key_column), None) if state.key_column else None
    where = ("1",) if key is None else ("key = ?", id_text(key))
    if not wanted:
        return [row for page in state.record.database.pages(RowLine, *where) for row in page]
    found, met = [], set[str]()
    for page in state.record.database.pages(RowLine, *where, after=state.record.header.cleared):
        for row in page:
            cells = {name_key(name): cell for name, cell in cells_from(row.cells or "{}").items()}
            met.update(cells)
            if all(name in cells and _equal(cells[name], wanted[name]) for name in wanted):
                found.append(row)
    if met and (
        unmet := [repr(name) for name in conditions if name_key(name) in wanted.keys() - met]
    ):
        raise InputError(
            f"no stored row has the column {first_few(unmet)}. "
            f"They have: {first_few(sorted(met), 40)}"
        )
    return found


def forget(state: State, rows: Sequence[RowLine], whole_key: str | None = None) -> int:
    """Delete rows and learn the rest again. Gives how many were learned too long ago for that."""
    record, database = state.record, state.record.database
    state.checkpoint()
    oldest = record.checkpoints()[0].event
    early = defaultdict(list)
    for row in rows:
        if row.event <= oldest and row.key != whole_key:
            early[row.key].append(row.number)
    _delete_rows(state, rows)
    with record.batches_from(None):
        record.count_event(FORGET)
        record.batch(FORGET).count = len(rows)

    def prepare() -> None:
        for key, numbers in early.items():
            Waiting(database, key).withdraw(numbers)
        for table in ("snapshots", "summaries", "pending"):
            database.execute(f"DELETE FROM {table} WHERE key = ?", whole_key)

    state.stale_from = min(row.event for row in rows)
    state.rebuild(prepare=prepare)
    return sum(map(len, early.values()))


def _equal(cell: Any, value: Any) -> bool:
    """As text without regard to case, or as numbers. "007" is not 7, as with ids."""
    one, other = name_key(id_text(cell)), name_key(id_text(value))
    if one == other:
        return True
    return (isinstance(cell, float) and not cell.is_integer() and parse(value) == cell) or (
        one.removesuffix(".0") == other.removesuffix(".0")
    )


def _batch_to_undo(state: State, number: int | None) -> BatchLine:
    select = state.record.database.select
    if number is None:
        clause = "WHERE kind IN (?, ?) AND NOT undone ORDER BY batch DESC LIMIT 1"
        if not (found := select(BatchLine, clause, LABEL, CORRECT)):
            raise InputError("there is no batch of labels to undo. `demur log` lists the others")
        return found[0]
    if not (found := select(BatchLine, "WHERE batch = ?", min(number, 2**62))):
        raise InputError(f"there is no batch {number}. `demur log` lists them")
    if found[0].undone:
        raise InputError(f"batch {number} has already been undone")
    if found[0].kind not in (RUN, LABEL, CORRECT, SET):
        raise InputError(f"batch {number} cannot be undone: what {found[0].kind} replaced is gone")
    return found[0]


def _delete_rows(state: State, rows: Sequence[RowLine]) -> None:
    header, database = state.record.header, state.record.database
    events = [(row.event,) for row in rows]
    database.execute_many("DELETE FROM labels WHERE row = ?", events)
    database.execute_many("DELETE FROM retractions WHERE row = ?", events)
    database.execute_many("DELETE FROM rows WHERE event = ?", events)
    header.remembered -= len(rows)
    header.retained -= sum(row.event > header.cleared for row in rows)


def _delete_labels(state: State, lines: Sequence[LabelLine]) -> None:
    """A reviewer's leaves a retraction, since an application may have acted on it."""
    header, database, retractions = state.record.header, state.record.database, []
    database.execute_many("DELETE FROM labels WHERE event = ?", ((x.event,) for x in lines))
    for line in lines:
        if line.reviewer is not None:
            header.event += 1
            given = line.row, line.key, line.event, line.label, line.reviewer
            retractions.append(RetractionLine(header.event, *given, time.time()))
    database.put(retractions)
    _relink(state, lines)


def _relink(state: State, deleted: Sequence[LabelLine]) -> None:
    """After labels were deleted, have each of their rows' other labels replace the one before."""
    record, events = state.record, list({line.row for line in deleted})
    rows = record.database.select_among(RowLine, "WHERE event IN ({})", events)
    standing = {row.event: row.label for row in rows}
    learned_at = {row.event: row.event for row in rows if row.label}
    remaining = record.label_lines(events)
    for line in remaining:
        line.replaced, standing[line.row] = standing[line.row], line.label
        learned_at.setdefault(line.row, line.event)
    record.database.put(remaining)
    for line in deleted:
        if line.relearned:
            state.stale_from = min(state.stale_from, learned_at.get(line.row, line.event))


def _rewrite_labels(state: State, renamed: Any) -> None:
    database = state.record.database
    for kind, fields in _LABEL_FIELDS:
        texts: dict[str | None, str | None] = {}
        for page in database.pages(kind):
            changed = []
            for line in page:
                old = [getattr(line, field) for field in fields]
                for field, text in zip(fields, old, strict=True):
                    if text not in texts:
                        texts[text] = label_text(renamed(text))
                    setattr(line, field, texts[text])
                if chances := getattr(line, "probabilities", None):
                    line.probabilities = _renamed_chances(chances, renamed)  # type: ignore[attr-defined]
                if chances or any(texts[text] != text for text in old):
                    changed.append(line)
            database.put(changed)
    settings = database.select(SettingsLine)
    for setting in settings:
        setting.changes = to_json(with_labels_renamed(json.loads(setting.changes), renamed))
    database.put(settings)
    manifests = database.select(PartLine, "WHERE part = ?", MANIFEST)
    for part in manifests:
        part.data = _renamed_labels(part.data, renamed).encode()
    database.put(manifests)
    summaries = database.select(SummaryLine)
    database.put([SummaryLine(x.key, _renamed_labels(x.summary, renamed)) for x in summaries])


def _renamed_labels(saved: str | bytes, renamed: Any) -> str:
    found = json.loads(saved)
    found["labels"]["names"] = list(map(renamed, found["labels"]["names"]))
    return to_json(found)


def _renamed_chances(saved: bytes, renamed: Any) -> bytes:
    chances: dict[str | None, float] = defaultdict(float)
    for text, chance in json.loads(saved).items():
        chances[label_text(renamed(text))] += chance
    return to_json(chances).encode()
