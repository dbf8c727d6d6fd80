"""The migration from format 2, of demur 0.2.0, whose table `rows` fused inputs and decisions."""

import json
from collections import Counter
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from demur.features.serialization import cells_from, to_json
from demur.learners.clock import Clock
from demur.runtime.migrations.shared import input_schema, with_safe_defaults
from demur.runtime.record import Record
from demur.runtime.state import State
from demur.runtime.streams import reporting_damage
from demur.storage import records
from demur.storage.documents import Documents
from demur.storage.records import Document, Header, StoredRecord
from demur.storage.repository import Repository, copy_pending
from demur.storage.sqlite import Place, SqliteConnector

_ENTRY_FIELDS = 22  # Of a pending row.
_ZONE_ROWS = 100  # From which the zone that times were written in is told.
_UNCHANGED = (
    records.StoredBatch,
    records.Checkpoint,
    records.SnapshotPiece,
)


def _record_type(table: str, fields: str) -> Any:
    return msgspec.defstruct(
        table, fields.split(), bases=(StoredRecord,), namespace={"table": table}
    )


_Row = _record_type(
    "rows",
    "event key number id batch cells guess risk reason audit priority time weight label delivery "
    "delay label_time probabilities evidence fingerprint",
)
_Label = _record_type(
    "labels",
    "event row key number batch label replaced relearned reviewed time given_at reviewer note",
)
_Input = _record_type("inputs", "batch trail digests")


def migrate(path: Place) -> Repository:
    """A temporary repository with the state's contents. Every checksum is verified on the way."""
    new = Repository(SqliteConnector.new(str(path)))
    with closing(SqliteConnector.open(path, write=False)) as old, reporting_damage(path):
        new.connector.begin(write=True)
        decided = _copy_record(old, new)
        _copy_derived(old, new)
        new.put_header(_header(Documents(old).get("header"), decided, new))
        new.connector.commit()
    _repair_corrections(new)
    return new


def _copy_record(old: SqliteConnector, new: Repository) -> Counter[str]:
    """Gives the counts of decisions by reason."""
    decided = Counter[str]()
    for rows in old.scan(_Row):
        new.put([records.StoredRow(*astuple(row)) for row in rows])
        decided.update(row.reason or "" for row in rows)
    for labels in old.scan(_Label):
        new.put(
            [
                records.StoredLabel(**asdict(x), source="reviewer" if x.reviewer else "outcome")
                for x in labels
            ]
        )
    for retractions in old.scan(records.Retraction):
        new.put(retractions)
    _add_verdicts(new)
    for inputs in old.scan(_Input):
        new.put([records.InputDigest(*astuple(each)) for each in inputs])
    for changes in old.scan(records.SettingsChange):
        for change in changes:
            if change.event == 0:
                change.changes = to_json(with_safe_defaults(json.loads(change.changes)))
        new.put(changes)
    for kind in _UNCHANGED:
        for page in old.scan(kind):
            new.put(page)
    return decided


def _add_verdicts(new: Repository) -> None:
    """Make the feed, which was read from reviewers' labels and retractions, with its cursors."""
    for labels in new.pages(records.StoredLabel):
        new.put(
            [
                records.Verdict(
                    x.event,
                    x.row,
                    x.key,
                    records.LABEL,
                    x.given_at,
                    x.label,
                    x.source,
                    None,
                    x.replaced,
                    x.reviewer,
                    x.note,
                )
                for x in labels
                if x.reviewer
            ]
        )
    for undone in new.pages(records.Retraction):
        new.put(
            [
                records.Verdict(
                    x.event,
                    x.row,
                    x.key,
                    records.UNDO,
                    x.given_at,
                    None,
                    None,
                    None,
                    x.label,
                    x.reviewer,
                )
                for x in undone
                if x.reviewer
            ]
        )


def _copy_derived(old: SqliteConnector, new: Repository) -> None:
    copy_pending(old, new.connector, line="rowid")
    for line in old.select(records.StoredSummary):
        summary = json.loads(line.summary)
        summary.pop("facts", None)  # They name words of rows that may be past retention.
        new.checkpoints.put_summary(line.key, summary)
    for document in old.select(Document):
        value = json.loads(document.value)
        if document.name == "told":
            input_schema(value).store_in(new)
        elif document.name.startswith("layout "):
            new.documents.put(document.name, [*value, _ENTRY_FIELDS])
        else:
            new.put([document])


def _header(saved: dict[str, Any], decided: Counter[str], new: Repository) -> Header:
    header, clock = msgspec.convert(saved, Header), Clock(new.settings())
    if header.rows:
        oldest = next(new.rows.pages(header.cleared), [])[:_ZONE_ROWS]
        rows = (cells_from(row.cells or "{}") for row in oldest)
        clock.restore_format2(saved["time_format"], rows)
    header.clock, header.decided = clock.snapshot(), dict(decided)
    return header


def _repair_corrections(repository: Repository) -> None:
    """Apply again the corrections that 0.2.0 could only count in the ledgers.

    If the old label still waited in its pending row, 0.2.0 took it out of ledgers that had never
    counted it, and left it to be learned.
    """
    oldest = repository.checkpoints.all()[0].event
    if events := [x.event for x in repository.labels.corrections(oldest) if not x.relearned]:
        state = State.loaded(Record.of(repository))
        with state.transaction():
            state.relearn_from = events[0]
