"""`demur run --ask`: deciding a file's rows with an automatic reviewer behind the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from demur.commands.chat import ChatReviewer
from demur.commands.columns import Batch
from demur.commands.deciders import ById, Decided
from demur.commands.settings import Settings
from demur.features.cells import as_text
from demur.features.frames import dicts_of
from demur.features.serialization import cells_from
from demur.learners.clock import Wait
from demur.models.cascade import Cascade
from demur.models.operations import Operations
from demur.runtime.runtime import Runtime
from demur.storage.records import StoredRow

_ROWS_AT_ONCE = 128  # A signal takes effect between two such batches.


class _PrivateCascade(Cascade):
    """A cascade whose reviewer sees only the stored cells, which lack the ignored columns."""

    def _shown(self, stored: StoredRow, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return cells_from(stored.cells or "{}")


class Asker(ById):
    """The decider of a run with `--ask`. It reads back the decisions that `ask` has recorded."""

    def __init__(self, runtime: Runtime, delay: Wait, settings: Settings) -> None:
        super().__init__(runtime, delay, settings)
        asking = settings.asking
        assert asking
        self._cascade = _PrivateCascade(
            Operations.around(runtime),
            ChatReviewer(asking, runtime.learner.options),
            concurrency=asking.concurrency,
            check=asking.check,
            name=asking.model,
        )

    def ask(self, batch: Batch) -> Batch:
        """Decide a batch and ask about it, outside any transaction, so that no reply is lost."""
        if batch.ids is None:
            batch = batch._replace(ids=pa.array(self.rows + 1 + np.arange(len(batch.features))))
        ids: Sequence[Any] = batch.ids.to_pylist()  # type: ignore[union-attr]
        self._cascade.classify_many(dicts_of(batch.whole), ["" if x is None else x for x in ids])
        return batch

    def __call__(self, batch: Batch) -> Decided:
        """The batch's decisions, with the labels that its rows now have."""
        decided = super().__call__(batch)
        keys = None if decided.keys is None else decided.keys.to_pylist()
        truth = self.runtime.reader().recall(decided.ids.to_pylist(), keys).truth
        return decided._replace(decisions=replace(decided.decisions, truth=truth))


def in_small_batches(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The same rows, a few at a time."""
    for batch in batches:
        for start in range(0, count := len(batch.features), _ROWS_AT_ONCE):
            yield batch.rows(start, min(start + _ROWS_AT_ONCE, count))


def final_labels(decided: Decided) -> pa.Array:
    """Each row's label if it has one, and else its answer. A row left for a person has neither."""
    made = decided.decisions
    codes = np.where(made.truth >= 0, made.truth, made.predictions["guess"])
    names = pa.array([as_text(name) for name in made.labels], pa.string())
    return names.take(pa.array(codes, mask=(made.truth < 0) & ~made.answered))
