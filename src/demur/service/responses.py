"""The runtime's results as the responses of the JSON API."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from demur.core.decisions import REASONS, Decision, Decisions
from demur.errors import InputError, StorageError
from demur.features.serialization import cells_from, label_text
from demur.runtime.cursors import LostCursor
from demur.runtime.isolating import Decided
from demur.runtime.lookup import IdConflict, UnknownId
from demur.runtime.reader import RecordReader, iso
from demur.runtime.review_queue import QueueEntry, RowUnavailable
from demur.runtime.swap_check import SwappedLabels
from demur.service.messages import (
    DecideRequest,
    DecisionDetails,
    DecisionResponse,
    ErrorResponse,
    QueuedRow,
    RowLabel,
    VerdictResponse,
)
from demur.storage.records import StoredRow

_STATUSES = {
    StorageError: 503,
    UnknownId: 404,
    IdConflict: 409,
    SwappedLabels: 409,
    LostCursor: 410,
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
    if decision.audit_probability is not None:
        response.audit_probability = decision.audit_probability
    if decision.probabilities is not None:
        by_label = decision.probabilities.items()
        response.probabilities = {label_text(name) or "": p for name, p in by_label}
    return response


def decided_or_refused(
    results: Decided, items: list[DecideRequest]
) -> list[DecisionResponse | ErrorResponse]:
    """The response for each row of a request."""
    if not isinstance(results, Decisions) or results.probabilities is not None:
        return [
            refused(x, item.id) if isinstance(x, InputError) else decided(x)
            for item, x in zip(items, results, strict=True)
        ]
    # This takes a third of the time of making each `Decision`. NaN is written as null.
    names: list[Any] = [*results.labels, None]
    return [
        DecisionResponse(
            id,
            None if reason else names[guess],
            names[guess],
            risk,
            REASONS[reason],
            audit,
            priority,
            audit_probability if audit_probability == audit_probability else UNSET,
        )
        for id, (guess, risk, reason, audit, priority, audit_probability) in zip(
            results.ids, results.predictions.tolist(), strict=True
        )
    ]


def details(reader: RecordReader, row: StoredRow) -> DecisionDetails:
    """A row with its decision and all its labels."""
    typed = reader.typed
    labels = [RowLabel(typed(row.label))] if row.label else []
    labels += [
        RowLabel(typed(x.label), typed(x.replaced), x.reviewer, x.note, iso(x.given_at), x.source)
        for x in reader.labels_of(row)
    ]
    (fields,) = _fields(reader, [row])
    label, action = labels[-1].label if labels else None, reader.record.action_of(row)
    return DecisionDetails(**fields, label=label, labels=labels, action=reader.typed_action(action))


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


def verdicts(reader: RecordReader, after: int, limit: int) -> list[VerdictResponse]:
    """The entries of the feed after a cursor."""
    lines = reader.verdicts(reader.cursors.event_of(after), limit)
    return [
        VerdictResponse(
            cursor=reader.cursors.of_event(line.event),
            id=row.id or "",
            key=key_of(reader, row),
            kind=line.kind,
            label=reader.typed(line.label),
            source=line.source,
            action=reader.typed_action(line.action),
            replaced=reader.typed(line.replaced),
            reviewer=line.reviewer,
            note=line.note,
            at=iso(line.given_at),
        )
        for line, row in zip(lines, reader.rows_at([line.row for line in lines]), strict=True)
    ]


def key_of(reader: RecordReader, row: StoredRow) -> str | None:
    """A row's key, or None in a state without a key column."""
    return None if reader.header.key_column is None else row.key


def _fields(reader: RecordReader, rows: list[StoredRow]) -> list[dict[str, Any]]:
    return [
        asdict(decided(made))
        | {"key": key_of(reader, row), "row": row.cells and cells_from(row.cells)}
        for made, row in zip(reader.decisions(rows), rows, strict=True)
    ]
