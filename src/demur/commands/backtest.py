"""What a backtest's result rests on: instant labels, the file's order, or repeated rows.

Late labels are tried on a fresh model and a bounded sample, which adds little to a long run.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from demur.commands.cases import cases_of
from demur.commands.columns import Batch, Layout
from demur.commands.deciders import Decided, Decider
from demur.commands.settings import Settings
from demur.core.contract import Records
from demur.features import fingerprints
from demur.features.frames import SPARSE
from demur.learners.base import Learner
from demur.learners.clock import Wait
from demur.metrics import Metrics
from demur.store.state import State
from demur.store.turns import Keys

_FEWEST_ROWS = 500  # Fewer cannot show that one error rate is worse than another.
_TRIED = 10_000  # Rows, which take a third of a second however long the run is.
_KEPT_ROWS, _KEPT_BYTES = 100_000, 32 << 20
_LATE = 50  # Labels come this fraction of the rows late, as in the benchmarks.
_SETTLING = 10  # This fraction of the rows is not compared, since late labels also start later.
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
        self._cases: list[Records] = []
        self._spread: list[tuple[pa.Table, Any]] = []  # Every `_stride`th row, with its number.
        self._stride = 1

    @staticmethod
    def applies(model: Learner, settings: Settings, layout: Layout) -> bool:
        gated = "max_miss" in model.options and not model.clock.assumes
        return gated and bool(layout.label) and not (settings.piped or settings.inject)

    def add(self, batch: Batch, decided: Decided) -> None:
        table, predictions, truth = (
            batch.whole,
            decided.decisions.predictions,
            decided.decisions.truth,
        )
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
            self._cases.append(cases_of(predictions[:room], truth[:room]))
        self._rows, self._bytes = self._rows + len(table), self._bytes + table.nbytes
        while self._rows > self._stride * _TRIED or self._bytes > self._stride * _KEPT_BYTES:
            self._stride *= 2
            self._spread = [self._thinned(*part) for part in self._spread]
        self._spread.append(self._thinned(table, np.arange(self._rows - len(table), self._rows)))

    def findings(self) -> dict[str, Any] | None:
        if self._counts.sum() < _FEWEST_ROWS or not self._cases:
            return None
        cases, shares = np.concatenate(self._cases), self._counts / self._counts.sum()
        by_chance = self._counts.sum() * (1 - shares @ shares)
        # Two sorted files may have been joined, as a training set and a test set are.
        few = 2 * np.count_nonzero(shares)
        is_sorted = bool(0 < self._changes < few and 10 * self._changes < by_chance)
        late = self._delay or self._layout.label_time
        trial = self._shuffled() if is_sorted else None if late else self._delayed(cases)
        return {"sorted_by_label": is_sorted, "repeats": self._repeats(cases), "late_labels": trial}

    def _thinned(self, table: pa.Table, numbers: Any) -> tuple[pa.Table, Any]:
        kept = np.flatnonzero(numbers % self._stride == 0)
        return table.take(kept), numbers[kept]

    def _delayed(self, cases: Records) -> dict[str, Any]:
        rows = min(len(cases), _TRIED)
        starts = np.cumsum([0, *map(len, self._first)]).tolist()
        tables = [t[: rows - at] for t, at in zip(self._first, starts, strict=False) if at < rows]
        instant = self._figures(cases[rows // _SETTLING : rows])
        return self._tried(tables) | {"instant": instant, "shuffled": False}

    def _shuffled(self) -> dict[str, Any] | None:
        with suppress(pa.ArrowException):  # A key of JSON Lines may change its type on the way.
            tables = [table for table, _ in self._spread]
            whole = pa.concat_tables(tables, promote_options="permissive")
            order = np.random.default_rng(0).permutation(len(whole))
            return self._tried([whole.take(order)]) | {"instant": None, "shuffled": True}
        return None

    def _tried(self, tables: list[pa.Table]) -> dict[str, Any]:
        rows, model = sum(map(len, tables)), self._model
        fresh = model.blank()
        fresh.hear_of(self._layout.features)
        fresh.labels.settle_na(model.labels.na)
        fresh.clock.restore(model.clock.snapshot())
        delay = min(rows // _LATE, model.max_pending)
        decide, parts = Decider(State.new(fresh), delay, self._settings), []
        for table in tables:
            decisions = decide(self._batch(table)).decisions
            parts.append(cases_of(decisions.predictions, decisions.truth))
        late = self._figures(np.concatenate(parts)[rows // _SETTLING :])
        return {"rows": rows, "delay": delay, "key": self._key, "late": late}

    def _batch(self, table: pa.Table) -> Batch:
        batch, key = self._layout.split(table), self._layout.key
        features = batch.features.drop_columns([key] if key else [])
        return batch._replace(features=features, label_times=None)

    def _figures(self, cases: Records) -> dict[str, Any]:
        metrics = Metrics()
        metrics.add(cases, cases["truth"])
        found = metrics.figures(self._model.labels.names, self._model.feedback)
        found["error"] = found["error"] or found["audited_error"]
        return {name: found[name] for name in ("answered_share", "error", "guess_error")}

    def _repeats(self, cases: Records) -> dict[str, Any] | None:
        tables = [self._batch(table).features for table in self._first]
        # A rounded score repeats by itself.
        if "score" in self._model.options or not _may_repeat(tables):
            return None
        new = np.unique(np.concatenate([*map(fingerprints.of_table, tables)]), return_index=True)[1]
        share = 1 - len(new) / len(cases)
        if share < _REPEATED or len(new) < _FEWEST_ROWS / 2:
            return None
        rates = {"new": cases[new], "all": cases}
        found = {name: self._figures(some)["guess_error"] for name, some in rates.items()}
        return {"rows": len(cases), "share": share} | found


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
