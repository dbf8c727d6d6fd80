"""The query that finds rows by their date, decision, label, reviewer or a cell."""

import re
from typing import Any

import msgspec

from demur.storage.connector import Connector
from demur.storage.records import StoredRow
from demur.storage.rows import BATCH_BEGAN, CURRENT_LABEL

_NOT_ONLY_TEXT = re.compile(r"[-+.\de]+|true|false")
_TIME = f"coalesce(time, {BATCH_BEGAN})"
_LABEL = f"coalesce({CURRENT_LABEL}, CASE WHEN event < ? THEN ? END)"


class RowFilter(msgspec.Struct, kw_only=True):
    """Conditions that a row must meet. A field that is None sets none."""

    key: str | None = None
    since: float | None = None
    """With `before`, bounds on the row's time, or else on when its batch began."""
    before: float | None = None
    label: str | None = None
    answer: str | None = None
    reviewer: str | None = None
    is_wrong: bool = False
    is_abstention: bool = False
    cell: tuple[str, str] | None = None
    """A column's name, and the text of its cell."""


def candidates(
    db: Connector, wanted: RowFilter, after: int, until: int, count: int, assumed: tuple[int, Any]
) -> list[StoredRow]:
    """The last rows in a range that meet a filter, newest first.

    Cells are matched in their JSON text, so the caller must check them. `assumed` has the event
    of the first row that is too young for an assumed label, and that label.
    """
    conditions: list[tuple[str, tuple[Any, ...]]] = [("event > ? AND event <= ?", (after, until))]
    if wanted.cell:
        patterns = _patterns(*wanted.cell)
        conditions.append((" OR ".join("cells LIKE ? ESCAPE '!'" for _ in patterns), patterns))
    if wanted.is_abstention:
        conditions.append(("reason IS NOT NULL", ()))
    if wanted.is_wrong:
        conditions.append((f"reason IS NULL AND lower(guess) <> lower({_LABEL})", assumed))
    if wanted.label is not None:
        conditions.append((f"lower({_LABEL}) = lower(?)", (*assumed, wanted.label)))
    for condition, value in (
        ("key = ?", wanted.key),
        (f"{_TIME} >= ?", wanted.since),
        (f"{_TIME} < ?", wanted.before),
        ("reason IS NULL AND lower(guess) = lower(?)", wanted.answer),
        ("event IN (SELECT row FROM labels WHERE reviewer = ?)", wanted.reviewer),
    ):
        if value is not None:
            conditions.append((condition, (value,)))
    where = " AND ".join(f"({condition})" for condition, _ in conditions)
    values = [value for _, own in conditions for value in own]
    return db.select(StoredRow, f"WHERE {where} ORDER BY event DESC LIMIT ?", *values, count)


def _patterns(column: str, text: str) -> tuple[str, ...]:
    """LIKE patterns for the cell as a JSON string and, if it could be one, as another value."""
    name, quoted = (msgspec.json.encode(each).decode() for each in (column, text))
    values = (quoted, text) if _NOT_ONLY_TEXT.fullmatch(text) else (quoted,)
    return tuple("%{}%".format(re.sub("[!%_]", r"!\g<0>", f"{name}:{x}")) for x in values)
