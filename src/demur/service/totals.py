"""Running counts of decisions and how they fared, which follow the record as it grows."""

from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from demur.commands import verdicts
from demur.core.contract import PREDICTION, Feedback, Floats, Integers, Reason
from demur.core.decisions import REASONS
from demur.features.serialization import label_text
from demur.metrics import Metrics
from demur.report import charts
from demur.report.trace import RIGHT, UNLABELLED, WRONG, Counts
from demur.service.queue import first_young
from demur.store.recovery import Names
from demur.store.state import State

RECALLED = 3_000_000  # Events counted at the start, which so takes seconds however long the record.

_STANDING = "coalesce((SELECT label FROM labels WHERE row = rows.event ORDER BY event DESC), label)"
_BINS = 256
_CHUNK = 100_000
_REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}

# A row's event, its reason, audit and guess, the label it is judged by, and how many are alike.
Change = tuple[int, str | None, int, str | None, str | None, int]


class Totals:
    """Where silence stands for a label, a row is judged only once it is old enough for that."""

    def __init__(self, last_event: int) -> None:
        self._start = self._event = self._judged = max(last_event - RECALLED, 0)
        self.is_whole = not self._start
        self._settings: list[int] = []  # Their events. Each begins a period.
        self._groups = Counter[tuple[Any, ...]]()
        self._width = 1  # Events in a bin.
        self._by_time = np.zeros((_BINS, len(Reason), 2, 3), np.int64)

    def follow(self, state: State) -> None:
        """Nothing changes until all has been read, so a failure does no harm."""
        record, clock, old = state.record, state.shared.clock, self._event
        if (last := record.header.event) == old:
            return
        self._settings = [
            event for (event,) in record.database.execute("SELECT event FROM settings")
        ]
        while last - self._start >= self._width * _BINS:
            halved = self._by_time[::2] + self._by_time[1::2]
            self._by_time, self._width = np.vstack([halved, 0 * halved]), 2 * self._width
        judged, assumed = last, label_text(state.shared.options.get("assume"))
        if clock.assumes:
            judged = (first_young(state, self._judged) or 1) - 1
            judged = max(judged, self._judged)

        changes = self._relabelled(state, assumed)
        for *decided, label, count in self._rows(state, self._judged, min(judged, old), _STANDING):
            changes += [(*decided, None, -count), (*decided, label or assumed, count)]  # type: ignore[list-item]
        for *decided, label, count in self._rows(state, old, judged, _STANDING):
            changes.append((*decided, label or assumed, count))  # type: ignore[arg-type]
        changes += self._rows(state, max(old, judged), last, "NULL")
        for event, reason, audit, guess, label, count in changes:
            code = _REASON_CODES[reason]
            self._groups[bisect_left(self._settings, event), code, audit, guess, label] += count
            outcome = UNLABELLED if None in (guess, label) else RIGHT if guess == label else WRONG
            self._by_time[(event - self._start) // self._width, code, audit, outcome] += count
        self._event, self._judged = last, judged

    def figures(self, state: State) -> dict[str, Any]:
        """Those of `Metrics`, and each target's verdict on the rows since it was set."""
        labels, options, assumes = state.labels, state.shared.options, state.shared.clock.assumes
        groups, names = +self._groups, Names(state.record)
        periods, *fields = zip(*groups, strict=True) if groups else [()] * 5
        codes = {text: names.guess(labels, text) for text in {*fields[2], *fields[3]}}
        decided = np.zeros(len(groups), PREDICTION)
        decided["reason"], decided["audit"], decided["risk"] = fields[0], fields[1], np.nan
        decided["guess"], truth = (np.array([codes[x] for x in f], np.int16) for f in fields[2:])
        counts = np.array(list(groups.values()), float)

        def since(event: int) -> dict[str, Any]:
            metrics, own = Metrics(), np.array(periods, int) > bisect_left(self._settings, event)
            metrics.add(decided[own], truth[own], counts[own])
            return metrics.figures(labels.names, Feedback.ALL if assumes else state.shared.feedback)

        starts = verdicts.period_starts(state.record, labels)
        figures = {event: since(event) for event in {0, *(line.event for line in starts.values())}}
        targets = []
        for target, start in starts.items():
            targets.append(verdicts.by_figures(target, options, labels, figures[start.event]))
            if figures[start.event]["rows"] < figures[0]["rows"]:
                targets[-1]["since_batch"] = start.batch
        unknown = {"triage": None, "maturing": assumes}
        return figures[0] | unknown | {"targets": targets, "options": options}

    def over_time(self, state: State) -> tuple[Integers, Counts, Floats | None]:
        """The bins' edges in rows, their counts, and the clock at each edge if there is one."""
        used = (self._event - self._start) // self._width + 1
        starts = np.arange(0, used, -(-used // charts.MAX_BARS))
        cells = np.add.reduceat(self._by_time[:used], starts)
        rows = cells.sum(axis=(1, 2, 3))
        value, events = state.record.database.value, self._start + starts[rows > 0] * self._width
        first = "SELECT time FROM rows WHERE event >= ? ORDER BY event LIMIT 1"
        times = [value(first, event) for event in events.tolist()]
        times.append(value("SELECT time FROM rows ORDER BY event DESC LIMIT 1"))
        edges = np.append(0, np.cumsum(rows[rows > 0]))
        return edges, Counts(cells[rows > 0]), None if None in times else np.array(times)

    def _rows(self, state: State, after: int, last: int, label: str) -> list[Change]:
        """Grouped within stretches that cross the edge of no bin and no period."""
        grouped = (
            f"SELECT min(event), reason, audit, guess, {label} AS truth, count(*) FROM rows "
            "WHERE event > ? AND event <= ? GROUP BY (event - ?) / ?, reason, audit, guess, truth"
        )
        stops = {*range(after, last, _CHUNK), *(x for x in self._settings if after < x < last)}
        edges, execute = [*sorted(stops), last], state.record.database.execute
        spans = pairwise(edges)
        return [
            line for span in spans for line in execute(grouped, *span, self._start, self._width)
        ]

    def _relabelled(self, state: State, assumed: str | None) -> list[Change]:
        """From the labels given, and those undone, to rows that were already judged."""
        joined = (
            "SELECT row, reason, audit, guess, {} FROM {} AS given CROSS JOIN rows "
            "ON rows.event = row WHERE given.event > ?1 AND row > ?2 AND row <= ?3"
        )
        given = joined.format("replaced, given.label", "labels")
        undone = joined.format("given.label, NULL", "retractions") + " AND label_event <= ?1"
        changes: list[Any] = []
        for query in (given, undone) if self._judged > self._start else ():
            found = state.record.database.execute(query, self._event, self._start, self._judged)
            for *decided, old, new in found:
                changes += [(*decided, old or assumed, -1), (*decided, new or assumed, 1)]
        return changes
