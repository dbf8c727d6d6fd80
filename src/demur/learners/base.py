"""The part of a model that knows nothing of ids: its options, and a state that grows to fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core import pending
from demur.core.contract import NO_LABEL, Feedback, Records
from demur.core.driver import VERDICT
from demur.core.engine import Engine
from demur.encoding.encoder import Column, Encoder
from demur.encoding.frames import as_table
from demur.encoding.labels import Labels
from demur.errors import InputError, whole_number
from demur.learners.decisions import Decisions

Codes = NDArray[np.int16]

MAX_PENDING = 1_000_000
_MAX_ROWS = 2**62 - 1  # Added to a row's number, it still fits 64 bits.


class Base(ABC):
    """A learner's class fills in `name` and `_grown`, and whichever other hooks it needs."""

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
        if "labels" in options:
            options["labels"] = label_list(options["labels"])
        for label in options.get("labels") or ():
            self.labels.reserve(label)
        self.max_pending = options.get("max_pending", MAX_PENDING)
        whole_number("max_pending", self.max_pending, 1, _MAX_ROWS)
        self.engine = Engine(None, pending.init(self.max_pending, self.feedback.value), 0, 0)
        self.label_room = 0  # The label codes that the state has room for.

    @abstractmethod
    def _grown(self, state: Any, width: int, labels: int) -> Any:
        """A state for rows of `width` numbers and `labels` codes, knowing all that `state` knows.

        `state` is None at first. Neither size ever shrinks. More room for labels must change no
        decision: codes are given out before their labels are due.
        """

    def _memo_size(self, labels: int) -> int:
        """How many floats `predict` notes down for `update`."""
        return 0

    def in_use(self, state: Any) -> Any:
        """A compiled state with its tables cut to the rows in use. The rest must still be blank."""
        return state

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

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.rows:,} rows decided, {self.pending:,} pending>"

    @property
    def rows(self) -> int:
        """Rows decided in the model's whole life."""
        return self.engine.rows

    @property
    def pending(self) -> int:
        """Rows that await a label. Beyond `max_pending`, the oldest expire."""
        return int(self.engine.pending.cursor[0]["open"])

    @property
    def expired(self) -> int:
        """Rows that stopped waiting for a label because too many were."""
        return int(self.engine.pending.cursor[0]["expired"])

    def columns(self) -> list[Column]:
        """The columns met so far, each with its role and its count of missing cells."""
        return self.encoder.columns()

    def preview(self, X: Any) -> Decisions:
        """What each row would get if it came next. The model is left exactly as it was."""
        parts = [np.empty(0, VERDICT)]
        self.make_room(self.engine.width)
        for rows in self.encoder.frozen().encode(as_table(X)):
            known = np.ascontiguousarray(rows.numbers[:, : self.engine.width])
            parts.append(self.engine.preview(rows._replace(numbers=known)))
        verdicts = np.concatenate(parts)
        truth = np.full(len(verdicts), NO_LABEL, np.int16)
        return Decisions([None] * len(verdicts), tuple(self.labels.names), verdicts, truth)

    def check_delay(self, delay: int) -> None:
        whole_number("delay", delay, 0, _MAX_ROWS)
        if delay and not self.takes_delay:
            raise InputError(f"{self.name} takes no delay: it needs each label before the next row")
        if delay > self.max_pending:
            raise InputError(
                f"with a delay of {delay:,} every label would expire: "
                f"at most {self.max_pending:,} rows can wait"
            )

    def make_room(self, width: int) -> None:
        """Grow the state to take rows of this width and every label named so far."""
        if width != self.engine.width or (len(self.labels.names) or 1) > self.label_room:
            labels = max(2, len(self.labels.names))
            # Before the first row, a state is only what a preview or a save stood in.
            state = self._grown(self.engine.state if self.rows else None, width, labels)
            self.engine = Engine(state, self.engine.pending, width, self._memo_size(labels))
            self.label_room = labels

    def _run(self, table: pa.Table, labels: Codes, delay: int) -> Records:
        verdicts, done = np.empty(len(table), VERDICT), 0
        for rows in self.encoder.encode(table) if len(table) else ():
            self.make_room(rows.numbers.shape[1])
            part = slice(done, done + len(rows.numbers))
            if not self.takes_delay:
                self._forget_last()
            verdicts[part], done = self.engine.replay(rows, labels[part], int(delay)), part.stop
        return verdicts

    def _codes(self, labels: pa.Array | None, rows: int) -> Codes:
        return np.full(rows, NO_LABEL, np.int16) if labels is None else self.labels.codes(labels)

    def _forget_last(self) -> None:
        """For a learner that takes no delay, the last row's label can no longer come."""
        if self.pending:
            self.engine.deliver(self.rows, NO_LABEL)


def label_list(labels: Iterable[Any] | None) -> list[Any] | None:
    if isinstance(labels, str) or not isinstance(labels, Iterable | None):
        raise InputError(f"labels must be a list of names, not {labels!r}")
    return None if labels is None else list(labels)
