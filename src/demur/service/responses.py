"""The runtime's results as the responses of the JSON API."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from demur.core.decisions import Decision
from demur.errors import InputError, StorageError
from demur.features.serialization import cells_from, label_text
from demur.runtime.lookup import IdConflict, UnknownId
from demur.runtime.reader import RecordReader
from demur.runtime.review_queue import QueueEntry, RowUnavailable
from demur.runtime.swap_check import SwappedLabels
from demur.service.messages import (
    DecisionDetails,
    DecisionResponse,
    ErrorResponse,
    QueuedRow,
    ReviewerLabel,
    RowLabel,
)
from demur.storage.records import StoredLabel, StoredRow

_STATUSES = {
    StorageError: 503,
    UnknownId: 404,
    IdConflict: 409,
    SwappedLabels: 409,
    RowUnavailable: 409,
}


def status_of(error: InputError) -> int:
    """The HTTP status for an error of the runtime."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def refused(error: InputError, id: Any) -> ErrorResponse:
    """The response for one item that the runtime refused."""
    return ErrorResponse(str(error), status_of(error), getattr(error, "field", "row"), id)


def decided(decision: Decision) -> DecisionResponse:
    """The response for a decision."""
    response = DecisionResponse(*decision, decision.priority)
    if decision.probabilities is not None:
        by_label = decision.probabilities.items()
        response.probabilities = {label_text(name) or "": p for name, p in by_label}
    return response


def details(reader: RecordReader, row: StoredRow) -> DecisionDetails:
    """A row with its decision and all its labels."""
    typed = reader.typed
    labels = [RowLabel(typed(row.label))] if row.label else []
    labels += [
        RowLabel(typed(x.label), typed(x.replaced), x.reviewer, x.note, iso(x.given_at))
        for x in reader.labels_of(row)
    ]
    (fields,) = _fields(reader, [row])
    return DecisionDetails(**fields, label=labels[-1].label if labels else None, labels=labels)


def add_reasons(reader: RecordReader, response: DecisionResponse, row: StoredRow) -> None:
    """Add a decision's explanation to its response."""
    found = reader.explain(row, similar=False)
    response.likeliest, response.reasons = found["likeliest"], found["reasons"]


def queued(reader: RecordReader, entries: list[QueueEntry]) -> list[QueuedRow]:
    """The rows of some of the review queue's entries."""
    rows = _fields(reader, reader.rows_at([entry.event for entry in entries]))
    for fields, entry in zip(rows, entries, strict=True):
        fields.update(priority=entry.rank, since=iso(entry.since))
    return [QueuedRow(**fields) for fields in rows]


def verdicts(reader: RecordReader, after: int, limit: int) -> list[ReviewerLabel]:
    """The labels that reviewers gave or took back after a cursor."""
    lines, found = reader.reviewers_labels(after, limit), []
    for line, row in zip(lines, reader.rows_at([line.row for line in lines]), strict=True):
        if isinstance(line, StoredLabel):
            label, replaced, note = reader.typed(line.label), reader.typed(line.replaced), line.note
        else:
            label, replaced, note = None, reader.typed(line.label), None
        given = line.reviewer or "", note, iso(line.given_at)
        found.append(
            ReviewerLabel(line.event, row.id or "", key_of(reader, row), label, replaced, *given)
        )
    return found


def iso(seconds: float) -> str:
    """A time in ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def key_of(reader: RecordReader, row: StoredRow) -> str | None:
    """A row's key, or None in a state without a key column."""
    return None if reader.header.key_column is None else row.key


def _fields(reader: RecordReader, rows: list[StoredRow]) -> list[dict[str, Any]]:
    return [
        asdict(decided(made))
        | {"key": key_of(reader, row), "row": row.cells and cells_from(row.cells)}
        for made, row in zip(reader.decisions(rows), rows, strict=True)
    ]
