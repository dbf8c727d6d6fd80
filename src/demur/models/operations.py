"""The methods that every public model has. Each takes a lock and calls the runtime."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import repeat
from os import PathLike
from threading import RLock
from typing import Any, Self

import pyarrow as pa
from msgspec.structs import asdict

from demur.core.decisions import ActionOutcome, Decision, Decisions, Outcome
from demur.errors import InputError
from demur.features.frames import as_column, as_table
from demur.learners.clock import Wait
from demur.runtime.reader import RecordReader
from demur.runtime.requests import NewAction, NewLabel
from demur.runtime.runtime import Runtime


class Operations:
    """The base class of `Model` and `Keyed`. Every method is safe to call from several threads."""

    def __init__(self, runtime: Runtime) -> None:
        self._lock, self._runtime = RLock(), runtime

    @classmethod
    def around(cls, runtime: Runtime) -> Self:
        """A model of this class that holds an existing runtime. It is internal."""
        model = cls.__new__(cls)
        Operations.__init__(model, runtime)
        return model

    def __getstate__(self) -> dict[str, Any]:
        """A copy made under the lock, since pickling goes on after it is released."""
        with self._lock:
            kept = {name: value for name, value in vars(self).items() if name != "_lock"}
            return deepcopy(kept, {id(self): self})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=RLock())

    def __copy__(self) -> Self:
        """Two models cannot share one state."""
        return deepcopy(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @property
    def remembered(self) -> int:
        """Rows in its record."""
        return self._runtime.header.remembered

    @property
    def outcomes(self) -> dict[str, int]:
        """How many labels, given for rows decided earlier, had each `Outcome`."""
        counts = self._runtime.header.outcomes
        return {outcome.value: counts.get(outcome, 0) for outcome in Outcome}

    def decide(
        self,
        row: Mapping[Any, Any],
        id: Any = None,
        probabilities: bool = False,
        *,
        action: Any = None,
    ) -> Decision:
        """Answer a row or abstain, and keep it until `label` is called with the decision's id.

        The same `id` and row again get the same decision, and change nothing. `action` is what
        will be done with the row whatever the decision: a label, or "review".
        """
        with self._lock:
            return self._runtime.decide(row, id, probabilities, action)

    def record_action(self, id: Any, action: Any, *, key: Any = None) -> ActionOutcome:
        """Record what was really done with a row that was decided: a label, or "review"."""
        with self._lock:
            (outcome,) = self._runtime.record_actions([NewAction(id, action, key)])
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def label(
        self,
        id: Any,
        label: Any,
        *,
        correct: bool = False,
        key: Any = None,
        time: Any = None,
        reviewer: str | None = None,
        note: str | None = None,
        source: str | None = None,
    ) -> Outcome:
        """Learn the true label of a row that was decided, scored against that decision.

        With `correct` it replaces another label, which the model then unlearns. `time` is when the
        label became known, and `key` is needed where several keys have this id.

        `source` is "outcome", "reviewer", "model" or "assumed", from the most trusted to the least.
        By default it is "reviewer" if one is named, and otherwise "outcome". A label replaces a
        less trusted one by itself. One that comes before its row is held until the row comes.
        """
        new = NewLabel(id, label, correct, key, time, reviewer, note, source)
        with self._lock:
            return self._runtime.label(new)

    def label_many(
        self,
        ids: Iterable[Any],
        labels: Iterable[Any],
        *,
        correct: bool = False,
        force: bool = False,
        dry_run: bool = False,
        keys: Iterable[Any] | None = None,
        times: Any = None,
        source: str | None = None,
    ) -> list[Outcome]:
        """`label` for many rows, as one batch that `undo` can take back. It is all or nothing.

        Labels that contradict nearly all of a good model's sure answers are refused as probably
        swapped, unless you `force` them. A `dry_run` gives the outcomes and changes nothing.
        """
        ids, labels = _listed(ids), _listed(labels)
        keys, times = (
            [None] * len(ids) if part is None else _listed(part) for part in (keys, times)
        )
        _check_lengths(len(ids), "ids", labels=labels, keys=keys, times=times)
        new = list(map(partial(NewLabel, source=source), ids, labels, repeat(correct), keys, times))
        with self._lock:
            runtime = deepcopy(self._runtime) if dry_run else self._runtime
            with runtime.label_batch(force=force) as batch:
                return batch.add(new)

    def replay(
        self,
        X: Any,
        y: Iterable[Any] | None = None,
        delay: Wait = 0,
        ids: Any = None,
        *,
        label_time: Any = None,
        actions: Any = None,
        probabilities: bool = False,
        explain: bool = False,
    ) -> Decisions:
        """Decide rows in order, learning row t's label just after row t + `delay` is decided.

        With a clock, `delay` may be a duration such as "7d", and `label_time` may give when each
        label became known. `actions` may give what was really done with each row.

        With `ids`, rows are remembered as by `decide`: one without a label waits for it, and one
        seen before keeps its decision. Without, no label can follow.
        """
        table, given = as_table(X), None if y is None else as_column(y)
        ids = None if ids is None else _listed(ids)
        times = None if label_time is None else as_column(label_time)
        done = None if actions is None else as_column(actions)
        _check_lengths(len(table), "rows", labels=given, ids=ids, times=times, actions=done)
        with self._lock:
            plan = self._runtime.plan(table, given, delay, times)
            return self._runtime.replay(table, given, plan, ids, probabilities, explain, done)

    def held_labels(self) -> list[dict[str, Any]]:
        """The labels that came before their rows and still wait for them, oldest first."""
        with self.reading() as reader:
            return reader.held_labels(reader.header.held)

    def recall(self, ids: Iterable[Any], keys: Iterable[Any] | None = None) -> Decisions:
        """The decisions that remembered rows were given, with the labels they have had since."""
        with self.reading() as reader:
            return reader.recall(_listed(ids), None if keys is None else _listed(keys))

    def reconsider(self) -> dict[str, Any]:
        """Decide the rows that wait for review again, with what has been learned since.

        It gives the `Decisions` of the rows that are now `answered`, of which some are audits, and
        the ids of those that are still `waiting`, with the rows that will teach most first.
        """
        with self._lock:
            done, reader = self._runtime.reconsider(), self._runtime.reader()
            return {
                "answered": reader.decisions(reader.rows_at(done.answered)),
                "waiting": [row.id for row in reader.rows_at(list(done.ranks))],
            }

    def explain(self, id: Any, key: Any = None) -> dict[str, Any]:
        """A remembered row's decision, as it was made, with what lay behind it.

        It has the row's `cells`, the `likeliest` labels, the `reasons` that moved the decision
        most, and `similar` rows whose labels were known by then.
        """
        with self.reading() as reader:
            return reader.explain(reader.find(id, key))

    def log(self) -> list[dict[str, Any]]:
        """The batches of rows, labels and settings, oldest first."""
        with self.reading() as reader:
            return reader.log()

    def undo(self, batch: int | None = None) -> dict[str, Any]:
        """Take back a batch of `log`, by default the latest of labels, as if it had never come."""
        with self._lock:
            return self._runtime.undo(batch)

    def set(self, **settings: Any) -> dict[str, Any]:
        """Change settings from now on. Gives those that differ, each as [old, new].

        It takes the targets, `feedback`, `audit` and `max_pending`, and also `keep` (a count of
        rows or a duration), `add_columns` and `drop_columns` (lists), and `rename_labels` (a dict).
        """
        with self._lock:
            return self._runtime.set(settings)

    def forget(
        self, ids: Iterable[Any] | None = None, where: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Remove rows from the record and from what was learned: by id, or by their cells' values.

        Gives how many went as `rows`, and as `notes` whatever could not be removed.
        """
        with self._lock:
            return asdict(self._runtime.forget(None if ids is None else _listed(ids), where))

    def export(self) -> pa.Table:
        """The remembered rows, with their decisions and labels."""
        with self.reading() as reader:
            return pa.concat_tables(reader.tables())

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that the model knows to one file, atomically. `demur.load` reads it."""
        with self._lock:
            self._runtime.save(path)

    def close(self) -> None:
        """Let go of the file that `demur.open` opened."""
        with self._lock:
            self._runtime.close()

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Keep all that is done inside, or none of it. A file is written once, at the end."""
        with self._lock, self._runtime.transaction():
            yield self

    def withdraw(self, id: Any) -> None:
        """Tell the learner that a row's label will never come. It is internal."""
        with self._lock:
            self._runtime.withdraw(id)

    @contextmanager
    def changing(self) -> Iterator[Runtime]:
        """The model's runtime, which no other thread uses meanwhile. It is internal."""
        with self._lock:
            yield self._runtime

    @contextmanager
    def reading(self) -> Iterator[RecordReader]:
        """A view of the model's record, which no other thread changes meanwhile. It is internal."""
        with self._lock:
            yield self._runtime.reader()


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"expected a list, not {values!r}")
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def _check_lengths(count: int, of: str, **columns: Any) -> None:
    for what, column in columns.items():
        if column is not None and len(column) != count:
            raise InputError(f"there are {count:,} {of} but {len(column):,} {what}")
