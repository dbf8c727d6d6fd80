"""What the record says about rows and verdicts, as replies."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from demur.core.contract import NO_LABEL
from demur.errors import InputError, StorageError
from demur.features.serialization import cells_from
from demur.service.items import reply
from demur.service.limits import Refusal
from demur.service.messages import (
    DecisionDetails,
    DecisionResponse,
    QueuedRow,
    ReviewerLabel,
    RowLabel,
)
from demur.service.queue import Entry
from demur.store import explaining, repeats, teaching
from demur.store.lines import LabelLine, RetractionLine, RowLine
from demur.store.state import State


def find(state: State, id: str, key: str | None) -> RowLine:
    if key is not None and state.key_column is None:
        raise Refusal(422, "this state holds a single model, and takes no key", "key")
    try:
        row = teaching.find(state, id, key)
    except StorageError:
        raise
    except InputError:
        raise Refusal(409, f"several keys have the id {id!r}. Give its key too", "key") from None
    if row is None:
        raise Refusal(404, f"no remembered row has the id {id!r}", "id")
    return row


def rows_at(state: State, events: list[int]) -> list[RowLine]:
    found = state.record.database.select_among(RowLine, "WHERE event IN ({})", events)
    return list(map({row.event: row for row in found}.__getitem__, events))


def remembered(state: State, row: RowLine) -> DecisionDetails:
    labels = [RowLabel(typed(state, row.label))] if row.label else []
    labels += [
        RowLabel(
            typed(state, x.label), typed(state, x.replaced), x.reviewer, x.note, iso(x.given_at)
        )
        for x in state.record.label_lines([row.event])
    ]
    (fields,) = _fields(state, [row])
    return DecisionDetails(**fields, label=labels[-1].label if labels else None, labels=labels)


def add_reasons(state: State, decided: DecisionResponse, row: RowLine) -> None:
    found = explaining.explain(state, row, similar=False)
    decided.likeliest, decided.reasons = found["likeliest"], found["reasons"]


def queued(state: State, entries: list[Entry]) -> list[QueuedRow]:
    rows = _fields(state, rows_at(state, [entry.event for entry in entries]))
    for fields, entry in zip(rows, entries, strict=True):
        fields.update(priority=entry.rank, since=iso(entry.since))
    return [QueuedRow(**fields) for fields in rows]


def verdicts(state: State, after: int, limit: int) -> list[ReviewerLabel]:
    select, clause = state.record.database.select, "WHERE event > ? {} ORDER BY event LIMIT ?"
    lines: list[Any] = select(LabelLine, clause.format("AND reviewer NOTNULL"), after, limit)
    lines += select(RetractionLine, clause.format(""), after, limit)
    lines = sorted(lines, key=lambda line: line.event)[:limit]
    found = []
    for line, row in zip(lines, rows_at(state, [line.row for line in lines]), strict=True):
        is_given = isinstance(line, LabelLine)
        label, replaced = (line.label, line.replaced) if is_given else (None, line.label)
        names = typed(state, label), typed(state, replaced)
        given: Any = line.reviewer, line.note if is_given else None, iso(line.given_at)
        found.append(ReviewerLabel(line.event, row.id or "", key_of(state, row), *names, *given))
    return found


def typed(state: State, text: str | None) -> Any:
    """A label in the type that it first came in."""
    code = None if text is None else state.labels.find(text)
    return text if code is None or code == NO_LABEL else state.labels.names[code]


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _fields(state: State, rows: list[RowLine]) -> list[dict[str, Any]]:
    decisions = repeats.recalled(state, [row.id for row in rows], rows)
    return [
        asdict(reply(made))
        | {"key": key_of(state, row), "row": row.cells and cells_from(row.cells)}
        for made, row in zip(decisions, rows, strict=True)
    ]


def key_of(state: State, row: RowLine) -> str | None:
    return None if state.key_column is None else row.key
