"""The base class of the public models that hold a single learner."""

from typing import Any, ClassVar

from demur.core.decisions import Decisions
from demur.errors import number_of
from demur.features.encoder import Column
from demur.features.frames import as_table
from demur.features.labels import Labels
from demur.learners.base import Learner
from demur.learners.options import visible
from demur.models.operations import Operations
from demur.runtime.runtime import Runtime


class Model(Operations):
    """A classifier that decides rows singly or in bulk, and learns labels whenever they come.

    It is the base class of every learner. A model may be shared between threads, copied and
    pickled. Change an option with `set`, never by assignment.
    """

    name: ClassVar[str]
    """What `--learner` and state files call this kind of model."""

    def __init__(self, learner: Learner) -> None:
        """Start a record in memory around a blank learner."""
        super().__init__(Runtime.new(learner))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_runtime" in vars(self) and name in self.learner.options:
            raise AttributeError(f"{name} cannot be assigned. Use model.set({name}=...)")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        rows = number_of(self.rows, "row")
        return f"<{type(self).__name__}: {rows} decided, {self.pending:,} pending>"

    @property
    def learner(self) -> Learner:
        """The current learner, which is internal. Any change to the past or options replaces it."""
        with self._lock:
            return self._runtime.learner

    @property
    def options(self) -> dict[str, Any]:
        """The options in force, as JSON values."""
        return visible(self.learner.options)

    @property
    def labels(self) -> Labels:
        """The labels met or named so far."""
        return self.learner.labels

    @property
    def rows(self) -> int:
        """The number of rows decided in the model's whole life."""
        with self._lock:
            header = self._runtime.header  # A learner counts a row again with each decision.
            return header.rows if header.has_replaced_decisions else self.learner.rows

    @property
    def pending(self) -> int:
        """The number of rows that await a label."""
        with self._lock:
            return self.learner.pending

    @property
    def expired(self) -> int:
        """The number of rows that stopped waiting for a label because of `max_pending`."""
        with self._lock:
            return self.learner.expired

    def columns(self) -> list[Column]:
        """The columns met so far, each with its role and its count of missing cells."""
        with self._lock:
            return self.learner.columns()

    def notes(self) -> list[str]:
        """Sentences that a summary of the rows so far should carry."""
        with self._lock:
            return self.learner.notes()

    def facts(self) -> dict[str, Any]:
        """What `demur inspect` shows of the model, such as its ledgers, as JSON values."""
        with self._lock:
            return self._runtime.facts()

    def preview(self, X: Any, probabilities: bool = False) -> Decisions:
        """What each row would get if it came next. The model is left exactly as it was.

        No target covers these decisions, since nothing records them.

        Parameters
        ----------
        X
            The rows, as for `replay`.
        probabilities
            Whether to give each label's probability too.
        """
        table = as_table(X)
        with self._lock:
            return self._runtime.preview(table, probabilities)
