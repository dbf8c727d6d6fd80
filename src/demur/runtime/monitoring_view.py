"""A state as monitoring reads it: the implementation of `monitoring.state.StateReader`."""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from demur.core.decisions import Outcome
from demur.errors import InputError
from demur.features.labels import Labels
from demur.features.serialization import cells_from
from demur.features.times import seconds_in
from demur.learners.options import visible
from demur.monitoring import state as monitored
from demur.monitoring.rows import RowPage, decided_rows
from demur.monitoring.summaries import StateCounts
from demur.monitoring.targets import ModelSummaries, SettingsChange
from demur.runtime import timeline
from demur.runtime.label_codes import REASON_CODES, LabelCodes
from demur.runtime.reader import RecordReader
from demur.storage.rows import Columns


class MonitoringView:
    """What monitoring needs of a `RecordReader`. The protocol documents its methods."""

    def __init__(self, reader: RecordReader) -> None:
        self._reader, self._header = reader, reader.header
        self._repository = reader.record.repository

    def state(self) -> monitored.StateSummary:
        reader, header = self._reader, self._header
        changes = self._repository.settings_changes()
        return monitored.StateSummary(
            learner=header.learner,
            options=reader.options,
            settings=[
                SettingsChange(x.event, x.batch, visible(json.loads(x.changes))) for x in changes
            ],
            labels=reader.labels,
            aliases=dict(header.aliases),
            key_column=header.key_column,
            delay=reader.schema.delay or 0,
            zone=reader.zone,
            rows=header.rows,
            event=header.event,
            cleared=header.cleared,
            revision=header.rewrites,
            held_labels=header.held,
            unmatched_labels=header.outcomes.get(Outcome.UNKNOWN, 0),
        )

    def counts(self, path: str) -> StateCounts:
        """The state's rows over all keys."""
        return self.state().counts(self.models(), path)

    def models(self) -> ModelSummaries:
        return self._reader.summaries()

    def decision_counts(self) -> Mapping[str | None, int]:
        return {reason or None: count for reason, count in self._header.decided.items()}

    def pages(self, labels: Labels, after: int, until: int) -> Iterator[RowPage]:
        found = self._repository.rows.decision_columns(after, until, self._header.has_later_actions)
        return (self._page(labels, columns) for columns in found)

    def changed_rows(self, labels: Labels, after: int) -> Iterator[RowPage]:
        header, rows = self._header, self._repository.rows
        found = rows.changed_columns(after, header.event, header.has_later_actions)
        return (self._page(labels, columns) for columns in found)

    def _page(self, labels: Labels, page: Columns) -> RowPage:
        codes, numbers = LabelCodes(self._header, labels), ("audit", "risk", "priority")
        predictions = {
            name: np.array(page[name], float) for name in (*numbers, "audit_probability")
        }
        predictions["guess"] = codes.mention_all(page["guess"])
        predictions["reason"] = np.array([REASON_CODES[reason] for reason in page["reason"]])
        rows = decided_rows(
            predictions,
            codes.mention_all(page["label"]),
            event=page["event"],
            time=np.array(page["time"], float),
            value=np.array(page["weight"], float),
            action=codes.actions(page["action"]),
            backtest=page["backtest"],
            sent_to_review=page.get("sent_to_review", False),
        )
        indices: dict[str, int] = {}
        if self._header.key_column:
            rows["key"] = [indices.setdefault(key, len(indices)) for key in page["key"]]
        return RowPage(rows, list(indices))

    def event_before(self, since: int | str | None) -> int:
        if since is None:
            return 0
        if isinstance(since, str) and not since.strip().isdecimal():
            seconds = seconds_in(since, "--since, if it is no batch's number,")
            if self._reader.options.get("time") is None:
                raise InputError("--since is a duration, but the state has no clock. Give a batch")
            now = timeline.stream_time(self._repository)
            return (timeline.first_within(self._repository, seconds, now) or 1) - 1
        if (batch := self._repository.batches.numbered(int(since))) is None:
            raise InputError(f"there is no batch {since}. `demur log` lists them")
        return batch.first_event - 1

    def time_at(self, event: int) -> float:
        if self._reader.options.get("time"):
            return timeline.time_at(self._repository, event)
        return self._repository.batches.time_at(event) or math.nan

    def stored_rows(
        self, after: int, until: int, limit: int, newest: bool
    ) -> list[monitored.InputRow]:
        queries = self._repository.rows
        rows = (
            queries.latest(limit, after, until)[::-1]
            if newest
            else queries.first(limit, after, until)
        )
        return [
            monitored.InputRow(
                x.event, x.batch, x.time, cells_from(x.cells or "{}"), x.id, x.reason
            )
            for x in rows
        ]

    def count_rows(
        self, after: int, until: int, limit: int, which: monitored.Selection = "rows"
    ) -> int:
        return self._repository.rows.count_up_to(limit, after, until, which)

    def row_before(self, until: int, rows: int) -> int:
        return self._repository.rows.nth_before(until + 1, rows + 1) or 0

    def last_row_with_own_label(self, after: int, until: int) -> int:
        return self._repository.rows.last_with_own_label(after, until) or 0

    def late_labels(self) -> monitored.LateLabels:
        return monitored.LateLabels(*self._repository.labels.extent())

    def label_events(self, until: int, limit: int) -> list[int]:
        return self._repository.labels.latest_events(limit, until)

    def labels_for(self, which: monitored.Selection, after: int, limit: int) -> list[int]:
        return self._repository.rows.label_events(after, limit, which)

    def batches(self, kind: str, limit: int) -> list[tuple[int, int]]:
        return [(x.first_event, x.count) for x in self._repository.batches.latest([kind], limit)]
