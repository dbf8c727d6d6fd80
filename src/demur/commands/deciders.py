"""The ways to decide a batch. Each gives one decision for each row of the input, and maybe more."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.commands import reruns
from demur.commands.columns import Batch
from demur.commands.keyed import Keyed
from demur.encoding.labels import label_key
from demur.errors import InputError
from demur.learners.decisions import Decisions
from demur.learners.model import Model
from demur.store.history import id_text

if TYPE_CHECKING:
    from demur.simulate.attacks import Attack


class Decided(NamedTuple):
    ids: pa.Array | pa.ChunkedArray
    """One for each row of the input."""
    decisions: Decisions
    injected: NDArray[np.bool_] | None = None
    """Which decisions are about an attack's rows, and not the input's."""
    keys: pa.ChunkedArray | None = None


class Decider:
    """Remembers no row, so that memory stays flat. Ids only pass through."""

    def __init__(self, model: Model | Keyed, delay: int) -> None:
        self.model, self.delay = model, delay
        self.rows = 0  # Of this run's input.

    def __call__(self, batch: Batch) -> Decided:
        decided = self._decide(batch)
        self.rows += len(batch.features)
        if isinstance(self.model, Keyed):
            return decided._replace(keys=batch.features[self.model.column])
        return decided

    def _decide(self, batch: Batch) -> Decided:
        decisions = self.model.replay(batch.features, batch.labels, self.delay)
        return Decided(self._ids(batch), decisions)

    def _ids(self, batch: Batch) -> pa.Array | pa.ChunkedArray:
        if batch.ids is not None:
            return batch.ids
        return pa.array(self.rows + 1 + np.arange(len(batch.features)))


class Attacked(Decider):
    model: Model

    def __init__(self, model: Model, delay: int, attack: "Attack") -> None:
        super().__init__(model, delay)
        self.attack = attack

    def _decide(self, batch: Batch) -> Decided:
        replayed = self.attack.replay(self.model, batch.features, batch.labels, self.delay)
        return Decided(self._ids(batch), *replayed)


class ById(Decider):
    """For a saved model, which remembers each row by its id."""

    def _decide(self, batch: Batch) -> Decided:
        ids = self._ids(batch).to_pylist()
        keys = list(map(id_text, ids))
        if "" in keys:
            raise InputError(f"row {self.rows + keys.index('') + 1:,} has an empty id")
        if self.rows == 0:
            reruns.note_first_row(self.model, batch, keys[0])
        return Decided(batch.ids, self.model.replay(batch.features, batch.labels, self.delay, keys))


class ByContent(Decider):
    """For a saved model and rows without ids, which are known again by how their file begins."""

    def __init__(self, model: Model | Keyed, delay: int, look_ahead: Iterator[Batch]) -> None:
        super().__init__(model, delay)
        self.trail = reruns.Trail(model, look_ahead)

    def _decide(self, batch: Batch) -> Decided:
        labels = pa.nulls(1) if batch.labels is None else batch.labels
        if any(label_key(label) is None for label in labels.unique().to_pylist()):
            row = self.rows + 1 + list(map(label_key, labels.to_pylist())).index(None)
            raise InputError(
                f"row {row:,} has no label. With --state, name an --id column "
                "so that the label can find its row later"
            )
        numbers = self.trail.numbers(len(batch.features))
        keys = list(map(reruns.row_key, numbers.tolist()))
        decisions = self.model.replay(batch.features, batch.labels, self.delay, keys)
        self.trail.extend(batch, numbers)
        return Decided(pa.array(numbers), decisions)
