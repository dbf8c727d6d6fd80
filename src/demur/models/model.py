"""What every public learner is: a learner with a record, behind a lock."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL
from demur.core.decisions import Decisions, completed
from demur.features.encoder import Column
from demur.features.frames import as_table, table_of_dicts
from demur.features.serialization import cells_from
from demur.learners.base import MAX_PENDING as MAX_PENDING
from demur.learners.base import SAMPLE, Learner
from demur.models.operations import Operations
from demur.store.lines import RowLine
from demur.store.state import State

_READERS = ("facts", "notes")


class Model(Learner, Operations):
    """Decides rows one at a time or many at once, and learns from labels whenever they come."""

    _sealed = False

    def __init_subclass__(cls) -> None:
        """A learner's own public methods take the lock too."""
        if "__init__" in vars(cls):
            cls.__init__ = _sealing(cls.__init__)  # type: ignore[method-assign]
        for name, method in list(vars(cls).items()):
            is_public = name in _READERS or not (name.startswith("_") or hasattr(Learner, name))
            if is_public and isinstance(method, FunctionType):
                setattr(cls, name, _locked(method))

    def __setattr__(self, name: str, value: Any) -> None:
        if self._sealed and name in self.options:
            raise AttributeError(f"{name} cannot be assigned. Use model.set({name}=...)")
        super().__setattr__(name, value)

    @property
    def learner(self) -> Learner:
        return self

    def columns(self) -> list[Column]:
        """The columns met so far, each with its role and its count of missing cells."""
        with self._lock:
            return super().columns()

    def preview(self, X: Any, probabilities: bool = False) -> Decisions:
        """What each row would get if it came next. The model is left exactly as it was."""
        table = as_table(X)
        with self._lock:
            output = self.run_preview(
                table, self.clock.preview_plan(table, self._state.now()), probabilities
            )
            names, predictions = tuple(self.labels.names), output.predictions
        chances = (
            completed(output.probabilities, predictions, len(names)) if probabilities else None
        )
        truth = np.full(len(predictions), NO_LABEL, np.int16)
        return Decisions([None] * len(predictions), names, predictions, truth, chances)

    def _recent_rows(self) -> pa.Table:
        record = self._state.record
        if not self._state.recording:
            return super()._recent_rows()
        latest = f"WHERE event > ? AND key = ? ORDER BY event DESC LIMIT {SAMPLE}"
        lines = record.new_rows[-SAMPLE:]
        if len(lines) < SAMPLE:
            stored = record.database.select(
                RowLine, latest, record.header.cleared, record.header.key
            )
            lines = [*stored[::-1], *lines][-SAMPLE:]
        rows = [cells_from(line.cells) for line in lines if line.cells]
        return table_of_dicts(rows) if rows else super()._recent_rows()


def _sealing(build: Callable[..., None]) -> Any:
    """Once built, a model has a record and refuses assignments to its options."""

    @wraps(build)
    def sealing(self: Model, *arguments: Any, **keywords: Any) -> None:
        self._sealed = False
        build(self, *arguments, **keywords)
        if type(self).__init__ is sealing:
            self._state, self._sealed = vars(self).get("_state") or State.new(self), True

    return sealing


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def locked(self: Model, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return locked
