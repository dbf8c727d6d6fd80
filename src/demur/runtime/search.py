"""Finding rows in the record: by a filter, or by the card, merchant or user that they share."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from demur.features.cells import as_text, name_key, parse
from demur.features.serialization import cells_from, label_text
from demur.runtime.reader import RecordReader
from demur.runtime.silence import labels_by_silence
from demur.storage import search
from demur.storage.records import StoredLabel, StoredRow
from demur.storage.search import RowFilter

_SEARCHED_EVENTS = 1_000_000  # By one search. It says where the next one should go on.
_HISTORY_EVENTS = 300_000  # Searched for an entity's rows, on every review page.
_HISTORY_ROWS, _MOST_ENTITIES = 5, 3
# A column names entities if its cells are short and a sample of rows has many different ones.
_SAMPLE_ROWS, _FEWEST_VALUES, _MOST_WORDS, _LONGEST_NAME = 300, 15, 4, 100
_ID_COLUMN = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


class FoundRow(NamedTuple):
    """A row with its label as it now stands."""

    row: StoredRow
    cells: dict[str, Any]
    time: float
    """Its own, or else when its batch began."""
    label: str | None
    is_assumed: bool
    """Whether that label only stands for silence."""
    reviewer: str | None


class SearchResult(NamedTuple):
    """Rows, newest first, and the event up to which older ones are still to be searched, or 0."""

    rows: list[FoundRow]
    rest: int


class EntityHistory(NamedTuple):
    """The latest other rows that have a row's cell in one column, newest first."""

    column: str
    value: str
    rows: list[FoundRow]
    is_whole: bool
    """Whether the record has no others."""


def find(
    reader: RecordReader, wanted: RowFilter, until: int, count: int, reach: int = _SEARCHED_EVENTS
) -> SearchResult:
    """The last `count` rows up to an event that meet a filter, within `reach` events of it."""
    db, until = reader.record.repository.connector, min(until, reader.header.event)
    after, assumed = max(until - reach, 0), (reader.first_young, _assumed_label(reader))
    # The query takes every old silent row for the assumed label, but a blocked one has none.
    needs_label = wanted.is_wrong or wanted.label is not None
    rows: list[FoundRow] = []
    while page := search.candidates(db, wanted, after, until, count + 1, assumed):
        matching = [row for row in page if wanted.cell is None or _has_cell(row, *wanted.cell)]
        rows += [each for each in _with_labels(reader, matching) if each.label or not needs_label]
        if len(rows) > count:
            return SearchResult(rows[:count], rows[count].row.event)
        until = page[-1].event - 1 if len(page) > count else after
    return SearchResult(rows, after)


def entity_histories(
    reader: RecordReader, row: StoredRow, reasons: Sequence[dict[str, Any]]
) -> list[EntityHistory]:
    """The histories of the entities that a row names, the most specific first."""
    histories = []
    for column, value in _entities(reader, row, reasons)[:_MOST_ENTITIES]:
        wanted = RowFilter(key=row.key, cell=(column, value))
        found = find(reader, wanted, reader.header.event, _HISTORY_ROWS + 1, _HISTORY_EVENTS)
        others = [each for each in found.rows if each.row.event != row.event]
        is_whole = not found.rest and len(others) <= _HISTORY_ROWS and not reader.header.cleared
        histories.append(EntityHistory(column, value, others[:_HISTORY_ROWS], is_whole))
    return histories


def _entities(
    reader: RecordReader, row: StoredRow, reasons: Sequence[dict[str, Any]]
) -> list[tuple[str, str]]:
    """A number is a measurement, unless its role, its column's name or the model says otherwise."""
    latest = reader.record.repository.rows.latest(
        _SAMPLE_ROWS, row.event - _HISTORY_EVENTS, row.event
    )
    sample = [cells_from(each.cells or "{}") for each in latest]
    known = {name_key(reason["column"]) for reason in reasons if reason.get("entity")}
    roles = dict(reader.options.get("roles") or {})
    known |= {name_key(name) for name, role in roles.items() if role in ("category", "id")}
    found = []
    for column, cell in cells_from(row.cells or "{}").items():
        text = "" if isinstance(cell, list) else as_text(cell) or ""
        if not 0 < len(text) <= _LONGEST_NAME or parse(cell) is None:
            continue
        is_name = isinstance(parse(cell), str) and len(text.split()) <= _MOST_WORDS
        if is_name or name_key(column) in known or _ID_COLUMN.search(column):
            values = [str(cells.get(column)) for cells in sample]
            distinct, words = len(set(values)), sum(len(value.split()) for value in values)
            if distinct >= _FEWEST_VALUES and words <= _MOST_WORDS * len(values):
                found.append((distinct, column, text))
    return [(column, text) for _, column, text in sorted(found, reverse=True)]


def _has_cell(row: StoredRow, column: str, text: str) -> bool:
    return as_text(cells_from(row.cells or "{}").get(column)) == text


def _assumed_label(reader: RecordReader) -> str | None:
    return label_text(reader.options.get("assume"))


def _with_labels(reader: RecordReader, rows: list[StoredRow]) -> list[FoundRow]:
    def found(row: StoredRow, latest: StoredLabel | None, by_silence: str | None) -> FoundRow:
        label, cells = (latest or row).label, cells_from(row.cells or "{}")
        if is_assumed := bool(by_silence) and label is None and row.event < reader.first_young:
            label = by_silence
        reviewer = latest.reviewer if latest else None
        return FoundRow(row, cells, reader.time_of(row), label, is_assumed, reviewer)

    by_silence = labels_by_silence(reader.record, reader.options, rows)
    return list(map(found, rows, reader.record.latest_labels(rows), by_silence))
