"""What a backtest's result rests on: instant labels, the file's order, or repeated rows.

Late labels are tried on a fresh model and a bounded sample, which adds little to a long run.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from demur.commands.columns import Batch, Layout
from demur.commands.deciders import Decided, Decider
from demur.commands.settings import Settings
from demur.core.contract import Records
from demur.core.records import joined
from demur.features import fingerprints
from demur.features.frames import SPARSE
from demur.learners.base import Learner
from demur.learners.clock import Wait
from demur.monitoring.metrics import measure
from demur.monitoring.rows import decided_rows
from demur.monitoring.summaries import BacktestFindings, LateLabelTrial, RepeatedRows, TrialMetrics
from demur.runtime.keyed_rows import Keys
from demur.runtime.runtime import Runtime

_FEWEST_ROWS = 500  # Fewer cannot show that one error rate is worse than another.
_TRIED = 10_000  # Rows, which take a third of a second however long the run is.
_KEPT_ROWS, _KEPT_BYTES = 100_000, 32 << 20
_LATE = 50  # Labels come a 50th of the rows late, as in the benchmarks.
_SETTLING = 10  # The first 10th of the rows is not compared, since late labels also start later.
_REPEATED = 0.1  # Of the rows. Fewer can move no figure much.


class Backtest:
    """Watches a new model's run through a labelled file. With keys, it follows the commonest."""

    def __init__(self, model: Learner, settings: Settings, layout: Layout, delay: Wait) -> None:
        self._model, self._layout, self._delay = model, layout, delay
        self._settings = replace(settings, probabilities=False, explain=False)
        self._key: str | None = None
        self._rows = self._bytes = self._changes = 0
        self._last, self._counts = np.empty(0, np.int16), np.zeros(2**15, np.int64)
        self._first: list[pa.Table] = []
        self._decided: list[Records] = []
        self._spread: list[tuple[pa.Table, Any]] = []  # Every `_stride`th row, with its number.
        self._stride = 1

    @staticmethod
    def applies(model: Learner, settings: Settings, layout: Layout) -> bool:
        """Whether a new model's run is a backtest on labelled rows."""
        is_selective = "max_miss" in model.options and not model.clock.assumes
        return is_selective and bool(layout.label) and not (settings.piped or settings.inject)

    def add(self, batch: Batch, decided: Decided) -> None:
        """Take the run's next batch and its decisions."""
        table, decisions = batch.whole, decided.decisions
        predictions, truth = decisions.predictions, decisions.truth
        if decided.keys is not None and len(table):
            keys, codes = Keys.of(decided.keys)
            self._key = keys[np.bincount(codes).argmax()] if self._key is None else self._key
            own = codes == (keys.index(self._key) if self._key in keys else -1)
            table, predictions, truth = table.filter(own), predictions[own], truth[own]
        if not len(table):
            return
        labels = np.append(self._last, truth[truth >= 0])
        self._changes += int(np.count_nonzero(np.diff(labels)))
        self._counts += np.bincount(labels[len(self._last) :], minlength=len(self._counts))
        self._last = labels[-1:].copy()

        size = max(table.nbytes / len(table), 1)
        if (room := min(_KEPT_ROWS - self._rows, int((_KEPT_BYTES - self._bytes) / size))) > 0:
            self._first.append(table[:room])
            self._decided.append(
                decided_rows(predictions[:room], truth[:room], audit_probability=np.nan)
            )
        self._rows, self._bytes = self._rows + len(table), self._bytes + table.nbytes
        while self._rows > self._stride * _TRIED or self._bytes > self._stride * _KEPT_BYTES:
            self._stride *= 2
            self._spread = [self._thinned(*part) for part in self._spread]
        self._spread.append(self._thinned(table, np.arange(self._rows - len(table), self._rows)))

    def findings(self) -> BacktestFindings | None:
        """What the result rests on, or None if the run had too few labels to tell."""
        if self._counts.sum() < _FEWEST_ROWS or not self._decided:
            return None
        decided, shares = joined(self._decided), self._counts / self._counts.sum()
        by_chance = self._counts.sum() * (1 - shares @ shares)
        # Two sorted files may have been joined, as a training set and a test set are.
        few = 2 * np.count_nonzero(shares)
        is_sorted = bool(0 < self._changes < few and 10 * self._changes < by_chance)
        late = self._delay or self._layout.label_time
        trial = self._shuffled() if is_sorted else None if late else self._delayed(decided)
        return BacktestFindings(is_sorted, self._repeats(decided), trial)

    def _thinned(self, table: pa.Table, numbers: Any) -> tuple[pa.Table, Any]:
        kept = np.flatnonzero(numbers % self._stride == 0)
        return table.take(kept), numbers[kept]

    def _delayed(self, decided: Records) -> LateLabelTrial:
        rows = min(len(decided), _TRIED)
        starts = np.cumsum([0, *map(len, self._first)]).tolist()
        tables = [t[: rows - at] for t, at in zip(self._first, starts, strict=False) if at < rows]
        instant = self._metrics(decided[rows // _SETTLING : rows])
        return self._tried(tables, instant)

    def _shuffled(self) -> LateLabelTrial | None:
        with suppress(pa.ArrowException):  # A key of JSON Lines may change its type on the way.
            tables = [table for table, _ in self._spread]
            whole = pa.concat_tables(tables, promote_options="permissive")
            order = np.random.default_rng(0).permutation(len(whole))
            return self._tried([whole.take(order)], None)
        return None

    def _tried(self, tables: list[pa.Table], instant: TrialMetrics | None) -> LateLabelTrial:
        """A fresh model on these rows. Shuffled rows have no `instant` result to compare."""
        rows, model = sum(map(len, tables)), self._model
        fresh = model.blank()
        fresh.register_columns(self._layout.features)
        fresh.labels.settle_na(model.labels.na)
        fresh.clock.restore(model.clock.snapshot())
        delay = min(rows // _LATE, model.max_pending)
        decide, parts = Decider(Runtime.new(fresh), delay, self._settings), []
        for table in tables:
            decisions = decide(self._batch(table)).decisions
            parts.append(
                decided_rows(decisions.predictions, decisions.truth, audit_probability=np.nan)
            )
        late = self._metrics(joined(parts)[rows // _SETTLING :])
        return LateLabelTrial(rows, delay, self._key, late, instant, shuffled=instant is None)

    def _batch(self, table: pa.Table) -> Batch:
        batch, key = self._layout.split(table), self._layout.key
        features = batch.features.drop_columns([key] if key else [])
        return batch._replace(features=features, label_times=None)

    def _metrics(self, decided: Records) -> TrialMetrics:
        found = measure(decided, self._model.labels.names, self._model.feedback)
        return TrialMetrics(
            found.answered_share, found.error or found.audited_error, found.guess_error
        )

    def _repeats(self, decided: Records) -> RepeatedRows | None:
        tables = [self._batch(table).features for table in self._first]
        # A rounded score repeats by itself.
        if "score" in self._model.options or not _may_repeat(tables):
            return None
        new = np.unique(np.concatenate([*map(fingerprints.of_table, tables)]), return_index=True)[1]
        share = 1 - len(new) / len(decided)
        if share < _REPEATED or len(new) < _FEWEST_ROWS / 2:
            return None
        errors = (self._metrics(rows).guess_error for rows in (decided[new], decided))
        return RepeatedRows(len(decided), share, *errors)


def _may_repeat(tables: list[pa.Table]) -> bool:
    """A cheap test that spares most files the rows' digests. Those of lists cost too much."""
    columns, rows = defaultdict[Any, list[pa.Array]](list), sum(map(len, tables))
    for table in tables:
        for field, column in zip(table.schema, table.columns, strict=True):
            if not pa.types.is_nested(field.type):
                columns[field.name, field.type] += column.chunks
            elif field.name != SPARSE:
                return False
    distinct = (len(pa.chunked_array(chunks).unique()) for chunks in columns.values())
    return all(count <= (1 - _REPEATED) * rows for count in distinct)
