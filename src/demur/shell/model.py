"""The base of every public learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from demur.core import pending
from demur.core.contract import NO_LABEL, Feedback
from demur.core.driver import VERDICT
from demur.core.engine import Engine
from demur.errors import InputError
from demur.shell.decisions import Decision, Decisions, decision
from demur.table.encoder import Encoder
from demur.table.frames import as_column, as_table
from demur.table.labels import Labels

MAX_PENDING = 1_000_000


class Model(ABC):
    """Decides rows one at a time or many at once, and learns from labels whenever they come."""

    name: ClassVar[str]
    """What `--learner` and checkpoints call this class."""
    max_labels: ClassVar[int] = 2
    takes_delay: ClassVar[bool] = True
    """If not, a row's label comes before the next row or never."""

    def __init__(self, options: dict[str, Any], encoder: Encoder) -> None:
        """`options` are the subclass's constructor arguments, as JSON values.

        The base reads `feedback`, `labels` and `max_pending`, where the subclass takes them.
        """
        self.options = options
        self.encoder = encoder
        feedback = options.get("feedback", "all")
        if feedback not in (choices := [mode.name.lower() for mode in Feedback]):
            raise InputError(f"feedback must be one of {', '.join(choices)}, not {feedback!r}")
        self.feedback = Feedback[feedback.upper()]
        self.labels = Labels(self.max_labels)
        for label in options.get("labels") or ():
            self.labels.reserve(label)
        waiting = pending.init(options.get("max_pending", MAX_PENDING), self.feedback.value)
        self.engine = Engine(None, waiting, 0, 0)
        self._label_count = 0
        self._rows_by_id: dict[Any, int] = {}

    @abstractmethod
    def _grown(self, state: Any, width: int, labels: int) -> Any:
        """A state for rows of `width` numbers and `labels` codes, knowing all that `state` knows.

        `state` is None at first. Neither size ever shrinks. More room for labels must change no
        decision: codes are given out before their labels are due.
        """

    def _memo_size(self, labels: int) -> int:
        """How many floats `predict` notes down for `update`."""
        return 0

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        """Whether, built with these options, it must answer before it has seen every label."""
        return options.get("feedback") == "answered"

    def notes(self) -> list[str]:
        """Sentences that a summary of the rows so far should carry."""
        return []

    def facts(self) -> dict[str, Any]:
        """What this learner can tell about its state, as JSON values."""
        return {}

    def decide(self, row: Mapping[Any, Any], id: Any = None) -> Decision:
        """Answer a row or abstain, and keep it until `label` is called with the decision's id."""
        numbers, tokens, weights = self.encoder.encode_row(row)
        self._fit(len(numbers))
        number, guess, risk, reason, audit = self.engine.decide(numbers, tokens, weights)
        id = number if id is None else id
        self._rows_by_id[id] = number
        return decision(id, self.labels.names, guess, risk, reason, audit)

    def label(self, id: Any, label: Any) -> bool:
        """Learn the true label of a row that was decided."""
        code = self.labels.code(label)
        self._fit(self.engine.width)
        return self.engine.deliver(self._rows_by_id.pop(id), code)

    def replay(self, X: Any, y: Iterable[Any] | None = None, delay: int = 0) -> Decisions:
        """Decide rows in order, learning row t's label just after row t + `delay` is decided."""
        table = as_table(X)
        first = self.engine.rows + 1
        truth = np.full(len(table), NO_LABEL, np.int16)
        if y is not None:
            truth = self.labels.codes(as_column(y))
        verdicts, done = np.empty(len(table), VERDICT), 0
        for rows in self.encoder.encode(table):
            self._fit(rows.numbers.shape[1])
            part = slice(done, done + len(rows.numbers))
            verdicts[part], done = self.engine.replay(rows, truth[part], delay), part.stop
        return Decisions(range(first, first + done), tuple(self.labels.names), verdicts, truth)

    def preview(self, X: Any) -> Decisions:
        """What each row would get if it came next. The model is left exactly as it was."""
        parts = [np.empty(0, VERDICT)]
        self._fit(self.engine.width)
        for rows in deepcopy(self.encoder).encode(as_table(X)):
            known = np.ascontiguousarray(rows.numbers[:, : self.engine.width])
            parts.append(self.engine.preview(rows._replace(numbers=known)))
        verdicts = np.concatenate(parts)
        truth = np.full(len(verdicts), NO_LABEL, np.int16)
        return Decisions([None] * len(verdicts), tuple(self.labels.names), verdicts, truth)

    def _fit(self, width: int) -> None:
        """Grow the state to take rows of this width and every label named so far."""
        labels = max(2, len(self.labels.names))
        if width != self.engine.width or labels != self._label_count:
            state = self._grown(self.engine.state, width, labels)
            self.engine = Engine(state, self.engine.pending, width, self._memo_size(labels))
            self._label_count = labels
