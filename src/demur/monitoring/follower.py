"""An aggregate that keeps up with a growing record."""

from bisect import bisect_right
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from demur.core.contract import Prediction, Records
from demur.monitoring import triage
from demur.monitoring.aggregate import Aggregate
from demur.monitoring.histograms import Histograms
from demur.monitoring.rows import ROW, RowPage
from demur.monitoring.state import StateReader, StateSummary

_BLOCK = 1 << 16  # Rows in memory at a time.
_SCORED_BY = "assume", "after", "blocking"
# The fields that later events can change.
_CHANGING = "label", "action", "sent_to_review", *Prediction._fields


class Follower:
    """Counts a record's new rows, its later labels and actions, and its rows as they mature.

    Catching up costs time in proportion to what has changed. To take a row out of the counts, it
    keeps a copy of each as it was counted, in a temporary file that holds no ids, keys or cells.
    """

    state: StateSummary
    aggregate: Aggregate
    """Its summary equals that of a `SinglePass`, but for the figures that only such a pass adds."""
    histograms: Histograms

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._label_snapshot: Any = None

    def follow(self, reader: StateReader) -> None:
        """Catch up with the record. After a failure, the next call counts it from the start."""
        state = reader.state()
        label_snapshot = state.labels.snapshot()
        if self._file and label_snapshot == self._label_snapshot:
            state.labels = self.state.labels  # They may have gained names that only guesses have.
        if self._file and self._continues(state):
            after = self.state.event
        else:
            after = 0
            self._restart(state)
        self.state, self._label_snapshot, aggregate = state, label_snapshot, self.aggregate
        aggregate.options, aggregate.labels = state.options, state.labels
        aggregate.settings = state.settings
        if state.event > after:
            try:
                self._revise(reader, after)
                self._append(reader, after)
                self._mature()
            except BaseException:
                self.close()
                raise

    def pages(self, after: int, until: float = np.inf) -> Iterator[RowPage]:
        """The rows in a range of events, as the reader would give them, but from the copy."""
        keys, first = list(self.aggregate.sequence.keys), bisect_right(self._rows["event"], after)
        stop = bisect_right(self._rows["event"], until)
        for start in range(first, stop, _BLOCK):
            yield RowPage(self._rows[start : min(start + _BLOCK, stop)].copy(), keys)

    def close(self) -> None:
        """Delete the copy."""
        file, self._file, self._rows = self._file, None, np.empty(0, ROW)
        if file:
            file.close()

    def _continues(self, state: StateSummary) -> bool:
        """Whether the rows counted so far would be counted the same way now."""
        old, names = self.state, self.state.labels.names
        return (
            (state.revision, state.zone) == (old.revision, old.zone)
            and state.labels.names[: len(names)] == names
            and triage.applies(state.options) == triage.applies(old.options)
            and all(state.options.get(o) == old.options.get(o) for o in _SCORED_BY)
        )

    def _restart(self, state: StateSummary) -> None:
        self.close()
        self.histograms, self._mature_rows = Histograms(), 0
        self.aggregate = state.aggregate(self.histograms)
        self._file = TemporaryFile()  # noqa: SIM115

    def _revise(self, reader: StateReader, after: int) -> None:
        if not len(self._rows):
            return
        for rows, _ in reader.changed_rows(self.state.labels, after):
            positions = np.searchsorted(self._rows["event"], rows["event"])
            self._change(positions, **{field: rows[field] for field in _CHANGING})

    def _append(self, reader: StateReader, after: int) -> None:
        """New rows start young. They are written, not mapped, so that a full disk is an error."""
        aggregate, file = self.aggregate, self._file
        assert file
        for page in reader.pages(self.state.labels, after, self.state.event):
            aggregate.sequence.code_keys(page)
            aggregate.sequence.place(page.rows)
            aggregate.scoring.judge(page.rows, young=aggregate.assumed is not None)
            aggregate.add(page.rows)
            file.write(page.rows.tobytes())
        file.flush()
        if file.tell():
            self._rows = np.asarray(np.memmap(file, ROW, "r+"))

    def _mature(self) -> None:
        """The mature rows are the first so many. That number falls when a first row is silent."""
        aggregate, before, mature = self.aggregate, self._mature_rows, len(self._rows)
        if aggregate.assumed is None:
            return
        if aggregate.has_silent_rows:
            oldest = aggregate.sequence.elapsed() - aggregate.maturity
            mature = bisect_right(self._rows["elapsed"], oldest)
        first, stop = sorted((before, mature))
        for start in range(first, stop, _BLOCK):
            self._change(np.arange(start, min(start + _BLOCK, stop)), young=mature < before)
        self._mature_rows = mature

    def _change(self, positions: Any, **fields: Any) -> None:
        before: Records = self._rows.take(positions)
        after = before.copy()
        for field, values in fields.items():
            after[field] = values
        self.aggregate.scoring.judge(after, after["young"].copy())
        self.aggregate.replace(before, after)
        self._rows[positions] = after
