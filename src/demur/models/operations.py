"""What is done with a model that keeps a record: deciding, teaching, and changing its past."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from os import PathLike
from threading import RLock
from typing import Any, Self

import pyarrow as pa

from demur.core.contract import NO_LABEL
from demur.core.decisions import Decision, Decisions, Outcome
from demur.errors import InputError
from demur.features.frames import as_column, as_table
from demur.features.serialization import id_text
from demur.learners.clock import Wait
from demur.models import changes
from demur.store import deciding, editing, explaining, history, repeats, teaching
from demur.store.state import State
from demur.store.teaching import Giving


class Operations:
    """Every method is safe to call from several threads."""

    def __init__(self, state: State) -> None:
        self._lock, self._state = RLock(), state

    @classmethod
    def around(cls, state: State) -> Self:
        """A model of this class that holds an existing state. It is internal."""
        model = cls.__new__(cls)
        Operations.__init__(model, state)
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
        return self._state.record.header.remembered

    @property
    def outcomes(self) -> dict[str, int]:
        """How many labels, given for rows decided earlier, had each `Outcome`."""
        counts = self._state.record.header.outcomes
        return {outcome.value: counts.get(outcome, 0) for outcome in Outcome}

    def decide(
        self, row: Mapping[Any, Any], id: Any = None, probabilities: bool = False
    ) -> Decision:
        """Answer a row or abstain, and keep it until `label` is called with the decision's id.

        The same `id` and row again get the same decision, and change nothing.
        """
        with self._lock:
            state = self._state
            if not state.durable:
                return deciding.decide(state, row, id, probabilities)
            with state.transaction():
                return deciding.decide(state, row, id, probabilities)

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
    ) -> Outcome:
        """Learn the true label of a row that was decided, scored against that decision.

        With `correct` it replaces another label, which the model then unlearns. `time` is when the
        label became known, and `key` is needed where several keys have this id.
        """
        with self._lock:
            state = self._state
            row = teaching.find(state, id, key)
            standing = state.record.label_of(row)
            if not (state.durable or correct or time is not None or reviewer or note):
                return teaching.teach(state, row, standing, label)
            (known,) = teaching.times_of(state, None if time is None else [time], [row], 1)
            with state.transaction():
                how = Giving(correct, known, reviewer, note)
                return teaching.teach(state, row, standing, label, how)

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
    ) -> list[Outcome]:
        """`label` for many rows, as one batch that `undo` can take back. It is all or nothing.

        Labels that contradict nearly all of a good model's sure answers are refused as probably
        swapped, unless you `force` them. A `dry_run` gives the outcomes and changes nothing.
        """
        if dry_run:
            options: Any = {"correct": correct, "force": force, "keys": keys, "times": times}
            return deepcopy(self).label_many(ids, labels, **options)
        ids, labels = _listed(ids), _listed(labels)
        keys, times = (None if part is None else _listed(part) for part in (keys, times))
        _check_lengths(len(ids), "ids", labels=labels, keys=keys, times=times)
        with self._lock, self._batch(None) as state:
            rows, check = teaching.find_all(state, ids, keys), teaching.SwapCheck(state)
            known = teaching.times_of(state, times, rows, 1)
            outcomes = teaching.teach_all(state, rows, labels, [Giving(correct, t) for t in known])
            check.add(rows, labels, outcomes)
            if not force:
                check.refuse_if_swapped()
            return outcomes

    def replay(
        self,
        X: Any,
        y: Iterable[Any] | None = None,
        delay: Wait = 0,
        ids: Any = None,
        *,
        label_time: Any = None,
        probabilities: bool = False,
        explain: bool = False,
    ) -> Decisions:
        """Decide rows in order, learning row t's label just after row t + `delay` is decided.

        With a clock, `delay` may be a duration such as "7d", and `label_time` may give when each
        label became known.

        With `ids`, rows are remembered as by `decide`: one without a label waits for it, and one
        seen before keeps its decision. Without, no label can follow.
        """
        table, given = as_table(X), None if y is None else as_column(y)
        ids = None if ids is None else _listed(ids)
        times = None if label_time is None else as_column(label_time)
        _check_lengths(len(table), "rows", labels=given, ids=ids, times=times)
        with self._lock:
            shared = self._state.shared
            shared.hear_of(table.column_names)
            plan = shared.clock.plan(table, shared.check_delay(delay), times, given)
            return deciding.replay(self._state, table, given, plan, ids, probabilities, explain)

    def recall(self, ids: Iterable[Any], keys: Iterable[Any] | None = None) -> Decisions:
        """The decisions that remembered rows were given, with the labels they have had since."""
        ids = _listed(ids)
        with self._lock:
            rows = teaching.find_all(self._state, ids, None if keys is None else _listed(keys))
            if None in rows:
                raise InputError(f"no remembered row has the id {id_text(ids[rows.index(None)])!r}")
            return repeats.recalled(self._state, ids, [row for row in rows if row])

    def explain(self, id: Any, key: Any = None) -> dict[str, Any]:
        """A remembered row's decision, as it was made, with what lay behind it.

        It has the row's `cells`, the `likeliest` labels, the `reasons` that moved the decision
        most, and `similar` rows whose labels were known by then.
        """
        with self._lock:
            self._state.flush()
            return explaining.explain_id(self._state, id, key)

    def log(self) -> list[dict[str, Any]]:
        """The batches of rows, labels and settings, oldest first."""
        with self._lock:
            self._state.flush()
            return history.log(self._state.record)

    def undo(self, batch: int | None = None) -> dict[str, Any]:
        """Take back a batch of `log`, by default the latest of labels, as if it had never come."""
        with self._lock, self._rewriting() as state:
            return history.described(state.record, editing.undo(state, batch))

    def set(self, **settings: Any) -> dict[str, Any]:
        """Change settings from now on. Gives those that differ, each as [old, new].

        It takes the targets, `feedback`, `audit` and `max_pending`, and also `keep` (a count of
        rows or a duration), `add_columns` and `drop_columns` (lists), and `rename_labels` (a dict).
        """
        with self._lock, self._rewriting() as state:
            done = changes.apply(state, settings)
        self._scrub("keep" in done)
        return done

    def forget(
        self, ids: Iterable[Any] | None = None, where: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Remove rows from the record and from what was learned: by id, or by their cells' values.

        Gives how many went as `rows`, and as `notes` whatever could not be removed.
        """
        with self._lock:
            with self._rewriting() as state:
                done = changes.forget(state, None if ids is None else _listed(ids), where)
            if not self._scrub(done["rows"]):
                done["notes"].append(changes.HELD_BY_READER)
            return done

    def export(self) -> pa.Table:
        """The remembered rows, with their decisions and labels."""
        with self._lock:
            self._state.flush()
            return pa.concat_tables(history.tables(self._state.record))

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that the model knows to one file, atomically. `demur.load` reads it."""
        with self._lock:
            self._state.save(path)

    def close(self) -> None:
        """Let go of the file that `demur.open` opened."""
        with self._lock:
            self._state.close()

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Keep all that is done inside, or none of it. A file is written once, at the end."""
        with self._lock, self._state.transaction():
            yield self

    def _withdraw(self, id: Any) -> None:
        """A row's label will never come."""
        with self._lock:
            if row := teaching.find(self._state, id):
                self._state.streams.open(row.key).deliver(row.number, NO_LABEL)

    @contextmanager
    def _batch(self, source: str | None) -> Iterator[State]:
        with self._state.transaction(), self._state.record.batches_from(source):
            yield self._state

    @contextmanager
    def _rewriting(self) -> Iterator[State]:
        if not self._state.shared.saves:
            raise InputError("a wrapped model cannot be changed or learn its past again")
        with self._batch(None) as state:
            yield state
            state.finish()

    def _scrub(self, needed: Any) -> bool:
        return not needed or self._state.record.database.scrub()


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"expected a list, not {values!r}")
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def _check_lengths(count: int, of: str, **columns: Any) -> None:
    for what, column in columns.items():
        if column is not None and len(column) != count:
            raise InputError(f"there are {count:,} {of} but {len(column):,} {what}")
