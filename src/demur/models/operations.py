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
        """The number of rows in the model's record."""
        with self._lock:
            return self._runtime.header.remembered

    @property
    def outcomes(self) -> dict[str, int]:
        """How many labels, given for rows decided earlier, had each `Outcome`."""
        with self._lock:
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
        """Answer a row or abstain, and keep the row until its label comes.

        The same `id` and row again get the same decision, and change nothing.

        Parameters
        ----------
        row
            The cells, by column. They may be numbers, categories, times, text, lists or nested
            dicts.
        id
            The name by which `label` finds the row. It is compared as text, and must be unique over
            the model's life. Rows without one are numbered.
        probabilities
            Whether the decision also gives each label's probability.
        action
            What will be done with the row whatever the decision: a label, or "review".

        Returns
        -------
        Decision
            Its `answer` is None for an abstention.
        """
        with self._lock:
            return self._runtime.decide(row, id, probabilities, action)

    def record_action(self, id: Any, action: Any, *, key: Any = None) -> ActionOutcome:
        """Record what was really done with a row that was decided.

        The action "review" puts the row in the queue and spends from any review budget. A label
        takes an abstention out of the queue. Where labels block and two are known, any other word
        is refused, so that "approve" is not taken for a third label.

        Parameters
        ----------
        id
            The row's id.
        action
            A label, or "review".
        key
            The row's key, where several keys have this id.

        Returns
        -------
        ActionOutcome
            What became of the action.
        """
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
        """Learn the label of a row that was decided, and score that decision against it.

        A label that comes before its row is held until the row comes.

        Parameters
        ----------
        id
            The row's id.
        label
            Its label. A blank one, such as None, leaves the row waiting.
        correct
            Whether it replaces any other label of the row, which the model then unlearns.
        key
            The row's key, where several keys have this id.
        time
            When the label became known. One dated after the latest row waits for the clock to reach
            it.
        reviewer
            The name of the person who gave it.
        note
            A remark to keep in the record.
        source
            "outcome", "reviewer", "model" or "assumed", from the most trusted to the least. By
            default it is "reviewer" if one is named, and otherwise "outcome". A label replaces a
            less trusted one by itself. A more trusted one that agrees is recorded too, and stands
            if the other is undone.

        Returns
        -------
        Outcome
            What became of the label.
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
        """Learn many labels as one batch, which `undo` can take back. It is all or nothing.

        The batch is refused as probably swapped if it contradicts 80% of at least 20 answers that
        the model was sure of, unless its recent sure answers were poor.

        Parameters
        ----------
        ids, labels
            The rows' ids and their labels, in any order of rows.
        correct, source
            As for `label`.
        force
            Whether to learn the labels even if they look swapped.
        dry_run
            Whether to give the outcomes and change nothing.
        keys, times
            Each label's `key` and `time`, as for `label`.

        Returns
        -------
        list of Outcome
            What became of each label.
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
        """Decide a table's rows in order, each before its label is learned.

        It makes the same decisions as `decide` and `label` would, and is much faster.

        Parameters
        ----------
        X
            The rows: a pandas, Polars or Arrow table, a dict of columns, a list of dicts, or a 2-D
            array or list of lists, whose columns are x0, x1 and so on. A pandas index is not read.
        y
            Their labels. A row whose label is blank is decided and not learned from.
        delay
            Row t's label is learned just after row t + `delay` is decided. With the option `time`,
            it may be a duration such as "7d".
        ids
            With these, rows are remembered as by `decide`: one without a label waits for it, and
            one seen before keeps its decision. Without them no label can follow, and a model that
            has recorded nothing yet records nothing, so it can never unlearn the rows.
        label_time
            When each label became known. Where it is blank, `delay` applies.
        actions
            What was really done with each row: a label, "review" or a blank.
        probabilities
            Whether to give each label's probability too.
        explain
            Whether to give each decision's reasons, as `explanations`.

        Returns
        -------
        Decisions
            One for each row.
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
        """The labels that came before their rows and still wait for them, oldest first.

        Up to 100,000 are held. Beyond that the oldest is dropped, and counted as unknown.
        """
        with self.reading() as reader:
            return reader.held_labels(reader.header.held)

    def recall(self, ids: Iterable[Any], keys: Iterable[Any] | None = None) -> Decisions:
        """The decisions that remembered rows were given, with the labels they have had since.

        Parameters
        ----------
        ids
            The rows' ids.
        keys
            Their keys, where several keys have the same id.
        """
        with self.reading() as reader:
            return reader.recall(_listed(ids), None if keys is None else _listed(keys))

    def reconsider(self) -> dict[str, Any]:
        """Decide the rows that wait for review again, with what has been learned since.

        Returns
        -------
        dict
            Under `answered`, the `Decisions` of the rows that are now answered, of which some are
            audits. Under `waiting`, the ids of the others, with those that will teach most first.
        """
        with self._lock:
            done, reader = self._runtime.reconsider(), self._runtime.reader()
            return {
                "answered": reader.decisions(reader.rows_at(done.answered)),
                "waiting": [row.id for row in reader.rows_at(list(done.ranks))],
            }

    def explain(self, id: Any, key: Any = None) -> dict[str, Any]:
        """A remembered row's decision, as it was made, with what lay behind it.

        The reasons are noted when the row is decided, so later learning does not change them.

        Parameters
        ----------
        id
            The row's id.
        key
            Its key, where several keys have this id.

        Returns
        -------
        dict
            The row's `cells`, the `likeliest` labels, `similar` rows whose labels were known by
            then, and the four `reasons` that moved the decision most. A reason has a `column`, a
            `text`, the `label` that it points to, a `weight` in log-odds and, if it is about a
            history, `entity`. The weight is positive for the likeliest label and negative for the
            next. Some experts name no inputs, so the weights do not sum to the odds.
        """
        with self.reading() as reader:
            return reader.explain(reader.find(id, key))

    def log(self) -> list[dict[str, Any]]:
        """The batches of rows, labels and settings, oldest first."""
        with self.reading() as reader:
            return reader.log()

    def undo(self, batch: int | None = None) -> dict[str, Any]:
        """Take back a batch of rows, labels or settings, as if it had never come.

        The model learns its record again, which takes about as long as deciding the rows since.
        Decisions that were already made stand.

        Parameters
        ----------
        batch
            Its number in `log`. By default the latest batch of labels.
        """
        with self._lock:
            return self._runtime.undo(batch)

    def set(self, **settings: Any) -> dict[str, Any]:
        """Change settings from now on. A new target counts only the answers from then on.

        The learner, the id, key, time and weight columns, the delay and `assume` are fixed for a
        state's life.

        Parameters
        ----------
        **settings
            Any option that `demur set` takes, under its keyword, such as `max_error` or `roles`.
            Also `keep` (a count of rows or a duration), `add_columns` and `drop_columns` (lists),
            and `rename_labels` (a dict).

        Returns
        -------
        dict
            The settings that differ, each as [old, new].
        """
        with self._lock:
            return self._runtime.set(settings)

    def forget(
        self, ids: Iterable[Any] | None = None, where: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Remove rows from the record and from what was learned. This cannot be undone.

        Parameters
        ----------
        ids
            The rows' ids.
        where
            In their place, a value for each of some columns. The rows that match all of them are
            removed. Values are compared as text, without regard to case. Beside `ids` it may give
            their exact key, which an id needs if several keys use it.

        Returns
        -------
        dict
            How many went, as `rows`, and whatever could not be removed, as `notes`.
        """
        with self._lock:
            return asdict(self._runtime.forget(None if ids is None else _listed(ids), where))

    def export(self) -> pa.Table:
        """The remembered rows, with their decisions and labels."""
        with self.reading() as reader:
            return pa.concat_tables(reader.tables())

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that the model knows to a state, atomically. `demur.load` reads it.

        It refuses to replace a state that has changed since the model was loaded from it or saved
        to it. It always writes the whole state, so keep a large one open with `demur.open` instead.
        Saving a model that has no `seed` makes its audits secret, so other rows are audited from
        then on.

        Parameters
        ----------
        path
            A file, or a postgresql:// address.
        """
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
