"""`monitoring.state.StateReader` over a record. All of monitoring's queries are here."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from demur.core.contract import NO_LABEL, Codes, Integers
from demur.core.decisions import REASONS
from demur.errors import InputError
from demur.features.labels import Labels
from demur.features.serialization import cells_from, label_text
from demur.features.zones import zone_named
from demur.monitoring.rows import RowPage, decided_rows
from demur.monitoring.state import LateLabels, StateSummary, StoredRow
from demur.monitoring.targets import ModelSummaries, SettingsChange
from demur.store import history
from demur.store.lines import RowLine, SettingsLine, SummaryLine
from demur.store.record import Record, options_in

if TYPE_CHECKING:  # It imports Numba.
    from demur.store.state import State

_PAGE = 8192
_ANY_NUMBER = 2**15 - 1  # Of labels that have a code.
_REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}
_RANGE = "event > ? AND event <= ?"
_CURRENT_LABEL = (
    "coalesce((SELECT label FROM labels WHERE row = rows.event ORDER BY event DESC LIMIT 1), label)"
)
# A single label that is taken back leaves a retraction, and no longer counts in its batch.
_REVISION = (
    "SELECT count(*) FROM batches WHERE (undone = 1 AND count > 0) OR kind IN ('forget', 'rename')"
)


class RecordReader:
    """Reads a record. With `live`, the options, labels and models are that open state's own."""

    def __init__(self, record: Record, live: "State | None" = None) -> None:
        self._record, self._live = record, live
        self._decisions, self._counted_until = Counter[str | None](), 0

    def state(self) -> StateSummary:
        record, header, live = self._record, self._record.header, self._live
        lines = record.database.select(SettingsLine, "ORDER BY event")
        options = live.shared.options if live else options_in(record.settings())
        zone = options.get("timezone") or ((header.clock or {}).get("zones") or ["UTC"])[0]
        labels = Labels(_ANY_NUMBER)
        if header.labels:
            labels.restore(header.labels)
        return StateSummary(
            learner=header.learner,
            options=options,
            settings=[SettingsChange(x.event, x.batch, json.loads(x.changes)) for x in lines],
            labels=live.labels if live else labels,
            aliases=dict(header.aliases),
            key_column=header.key_column,
            delay=(record.get("told") or {}).get("delay") or 0,
            zone=live.shared.clock.zone if live else zone_named(zone),
            rows=header.rows,
            event=header.event,
            cleared=header.cleared,
            revision=record.database.value(_REVISION),
        )

    def models(self) -> ModelSummaries:
        if self._live:
            return self._live.streams.summaries()
        return {x.key: json.loads(x.summary) for x in self._record.database.select(SummaryLine)}

    def decision_counts(self) -> Counter[str | None]:
        """Format 2 keeps no such count, so rows deleted before the first call are missing."""
        query = f"SELECT reason, count(*) FROM rows WHERE {_RANGE} GROUP BY reason"
        until = self._record.header.event
        self._decisions.update(
            dict(self._record.database.execute(query, self._counted_until, until))
        )
        self._counted_until = until
        return self._decisions.copy()

    def pages(self, labels: Labels, after: int, until: int) -> Iterator[RowPage]:
        query = (
            f"SELECT event, key, guess, {_CURRENT_LABEL}, reason, audit, risk, priority, time, "
            f"coalesce(weight, 1) FROM rows WHERE {_RANGE} ORDER BY event LIMIT {_PAGE}"
        )
        while lines := self._record.database.execute(query, after, until):
            events, keys, guesses, texts, reasons, *numbers = zip(*lines, strict=True)
            audit, risk, priority, time, value = (np.array(column, float) for column in numbers)
            predictions = {
                "guess": self._codes(labels, guesses),
                "reason": np.array([_REASON_CODES[reason] for reason in reasons]),
                "audit": audit,
                "risk": risk,
                "priority": priority,
            }
            rows = decided_rows(
                predictions, self._codes(labels, texts), event=events, time=time, value=value
            )
            indices: dict[str, int] = {}
            if self._record.header.key_column:
                rows["key"] = [indices.setdefault(key, len(indices)) for key in keys]
            yield RowPage(rows, list(indices))
            after = events[-1]

    def changed_labels(self, labels: Labels, after: int) -> tuple[Integers, Codes]:
        query = (
            f"SELECT event, {_CURRENT_LABEL} FROM rows WHERE event <= ? AND event IN (SELECT row "
            "FROM labels WHERE event > ? UNION ALL SELECT row FROM retractions WHERE event > ?)"
        )
        found = dict(self._record.database.execute(query, after, after, after))
        return np.array(list(found), np.int64), self._codes(labels, list(found.values()))

    def event_before(self, since: int | str | None) -> int:
        return history.event_before(self._record, since)

    def stored_rows(self, after: int, until: int, limit: int, newest: bool) -> list[StoredRow]:
        clause = f"WHERE {_RANGE} ORDER BY event {'DESC' if newest else 'ASC'} LIMIT ?"
        lines = self._record.database.select(RowLine, clause, after, until, limit)
        return [StoredRow(x.event, x.batch, x.time, cells_from(x.cells or "{}")) for x in lines]

    def count_rows(self, after: int, until: int, limit: int, reviewed: bool = False) -> int:
        which = "AND (reason IS NOT NULL OR audit = 1)" if reviewed else ""
        query = f"SELECT count(*) FROM (SELECT 1 FROM rows WHERE {_RANGE} {which} LIMIT ?) AS found"
        return self._record.database.value(query, after, until, limit)

    def row_before(self, until: int, rows: int) -> int:
        query = "SELECT event FROM rows WHERE event <= ? ORDER BY event DESC LIMIT 1 OFFSET ?"
        return self._record.database.value(query, until, rows) or 0

    def last_row_with_own_label(self, after: int, until: int) -> int:
        query = f"SELECT max(event) FROM rows WHERE {_RANGE} AND label IS NOT NULL"
        return self._record.database.value(query, after, until) or 0

    def late_labels(self) -> LateLabels:
        ends = "min(event)", "max(event)", "min(row)", "max(row)"
        query = "SELECT " + ", ".join(f"coalesce((SELECT {end} FROM labels), 0)" for end in ends)
        return LateLabels(*self._record.database.execute(query)[0])

    def label_events(self, until: int, limit: int) -> list[int]:
        query = "SELECT event FROM labels WHERE event <= ? ORDER BY event DESC LIMIT ?"
        return [event for (event,) in self._record.database.execute(query, until, limit)]

    def batches(self, kind: str, limit: int) -> list[tuple[int, int]]:
        query = (
            "SELECT first_event, count FROM batches WHERE kind = ? AND undone = 0 "
            "ORDER BY batch DESC LIMIT ?"
        )
        return self._record.database.execute(query, kind, limit)

    def _codes(self, labels: Labels, texts: Sequence[str | None]) -> Codes:
        """A label keeps the type that it first came in, although the record holds it as text."""
        typed = {label_text(x): x for x in (self._record.header.labels or {}).get("names", ())}
        codes = dict.fromkeys(texts, 0) | {None: NO_LABEL}
        for text in codes:
            with suppress(InputError):  # A label that was undone, for which there is no room now.
                codes[text] = NO_LABEL if text is None else labels.reserve(typed.get(text, text))
        return np.array([codes[text] for text in texts], np.int16)
