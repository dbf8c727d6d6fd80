"""The ways to decide a batch. Each gives one decision for each row of the input, and maybe more."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.commands.columns import Batch
from demur.commands.settings import Settings
from demur.core.contract import NO_LABEL, Records
from demur.core.decisions import Decisions
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.frames import as_column
from demur.features.serialization import id_text
from demur.features.times import TimeParser
from demur.learners.clock import Wait
from demur.models.model import Model
from demur.runtime.repeated_files import FileDigest, row_id
from demur.runtime.runtime import Runtime

if TYPE_CHECKING:
    from demur.simulate.attacks import Attack


class Decided(NamedTuple):
    """The decisions on one batch of a file."""

    ids: pa.Array | pa.ChunkedArray
    """One for each row of the input."""
    decisions: Decisions
    plan: Records
    """With the time and the weight of each decision's row."""
    injected: NDArray[np.bool_] | None = None
    """Which decisions are about an attack's rows, and not the input's."""
    keys: pa.ChunkedArray | None = None


class Decider:
    """The decider of a backtest. It remembers no row, so memory stays flat."""

    def __init__(self, runtime: Runtime, delay: Wait, settings: Settings) -> None:
        self.runtime, self.delay, self.live = runtime, delay, settings.piped
        self._probabilities, self._explain = settings.probabilities, settings.explain
        self.label_parser = TimeParser(runtime.learner.options.get("time_format"))
        self.rows = 0  # Of this run's input, before the batch at hand.

    def __call__(self, batch: Batch) -> Decided:
        column = self.runtime.header.key_column
        decided = self._decide(batch)
        return decided._replace(keys=batch.features[column]) if column else decided

    def finish(self) -> None:
        """Save whatever it has to, within the run's last transaction."""

    def ids_of(self, batch: Batch) -> pa.Array | pa.ChunkedArray:
        """The ids of the next batch's rows. Without a column of ids, they are the rows' numbers."""
        if batch.ids is None:
            return pa.array(self.rows + 1 + np.arange(len(batch.features)))
        return batch.ids

    def _decide(self, batch: Batch) -> Decided:
        return Decided(self.ids_of(batch), *self._replay(batch, None))

    def _replay(self, batch: Batch, ids: Sequence[str] | None) -> tuple[Decisions, Records]:
        labels = None if batch.labels is None else as_column(batch.labels)
        reading = {"live": self.live, "first": self.rows + 1, "label_parser": self.label_parser}
        plan = self.runtime.plan(batch.whole, labels, self.delay, batch.label_times, **reading)
        decisions = self.runtime.replay(
            batch.features, labels, plan, ids, self._probabilities, self._explain, batch.actions
        )
        return decisions, plan


class Attacked(Decider):
    """The decider of a backtest into which an attack injects rows."""

    def __init__(self, runtime: Runtime, delay: Wait, settings: Settings, attack: "Attack") -> None:
        super().__init__(runtime, delay, settings)
        self.attack = attack

    def _decide(self, batch: Batch) -> Decided:
        model = Model.around(self.runtime)
        clock, rows = model.learner.clock, batch.features
        timing = {name_key(name) for name in (clock.column, clock.weight) if name is not None}
        for name in batch.whole.column_names:
            # A model of scores has no other feature, but its clock still reads these columns.
            if name_key(name) in timing and name not in rows.column_names:
                rows = rows.append_column(name, batch.whole[name])
        decisions, injected = self.attack.replay(
            model, rows, batch.labels, self.delay, label_time=batch.label_times
        )
        # An injected row has the time of the row that it follows, and no value.
        plan = clock.preview_plan(batch.whole)[np.maximum(np.cumsum(~injected) - 1, 0)]
        plan["sample_weight"][injected] = 0
        return Decided(self.ids_of(batch), decisions, plan, injected)


class ById(Decider):
    """The decider of a saved model, which remembers each row by its id."""

    def _decide(self, batch: Batch) -> Decided:
        assert batch.ids is not None
        ids = list(map(id_text, as_column(batch.ids).to_pylist()))
        if "" in ids:
            raise InputError(f"row {self.rows + ids.index('') + 1:,} has an empty id")
        return Decided(batch.ids, *self._replay(batch, ids))


class ByContent(Decider):
    """The decider of a saved model for rows without ids, known again by how their file begins."""

    digest: FileDigest

    def look_ahead(self, batches: Iterator[Batch]) -> "ByContent":
        """Read as much of the file as it takes to recognise it."""
        self.digest = self.runtime.file_digest(batches, self.live)
        return self

    def finish(self) -> None:
        self.digest.finish()

    def _decide(self, batch: Batch) -> Decided:
        labels = pa.nulls(1) if batch.labels is None else batch.labels
        find = self.runtime.learner.labels.find
        silent = self.runtime.learner.clock.assumes and batch.labels is not None
        if not silent and NO_LABEL in map(find, labels.unique().to_pylist()):
            row = self.rows + 1 + list(map(find, labels.to_pylist())).index(NO_LABEL)
            raise InputError(
                f"row {row:,} has no label. With --state, name an --id column "
                "so that the label can find its row later"
            )
        numbers = self.digest.numbers(len(batch.features))
        replayed = self._replay(batch, list(map(row_id, numbers.tolist())))
        self.digest.extend(batch, numbers)
        return Decided(pa.array(numbers), *replayed)
