"""What a model says about rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Reason, Records

REASONS = (None, *(reason.name.lower().replace("_", "-") for reason in Reason if reason))


class Decision(NamedTuple):
    """One row's decision."""

    id: Any
    """The id given. Rows without one are numbered from 1, across saves."""
    answer: Any
    """A label. None is an abstention."""
    guess: Any
    """The best guess, given even when abstaining. None while no label is known."""
    risk: float | None
    """The estimated probability that the guess is wrong."""
    reason: str | None
    """None for an answer, or warming-up, uncertain, suspect, over-budget or awaiting-labels."""
    audit: bool
    """True for the random answers that need a label under feedback "reviewed"."""


def decision(id: Any, names: Sequence[Any], decided: tuple[Any, ...]) -> Decision:
    """From what `Engine.decide` returns."""
    _, guess, risk, reason, audit = decided
    name = names[guess] if guess >= 0 else None
    known_risk = risk if risk == risk else None
    fields = (id, None if reason else name, name, known_risk, REASONS[reason], audit)
    return tuple.__new__(Decision, fields)  # Half the cost of Decision(*fields).


class Outcome(StrEnum):
    """What became of a label given for a row decided earlier."""

    LEARNED = "learned"
    REPEATED = "repeated"
    """The row already has this label."""
    CONFLICTING = "conflicting"
    """The row already has another label, which stands."""
    UNKNOWN = "unknown"
    """No remembered row has this id."""
    EXPIRED = "expired"
    """The row had stopped waiting."""
    NOT_ASKED = "not-asked"
    """The feedback mode takes no label for a row decided that way."""
    EMPTY = "empty"
    """The label is blank, so the row goes on waiting."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """Many rows' decisions: a sequence of `Decision`, with each field also as an array."""

    ids: Sequence[Any]
    labels: tuple[Any, ...]
    """The label that each code stands for."""
    verdicts: Records
    """For each row: `guess` as a code (-1 for none), `risk`, `reason` as a code, and `audit`."""
    truth: NDArray[np.int16]
    """The code of the label given with each row, negative where there was none."""

    @property
    def answered(self) -> NDArray[np.bool_]:
        return self.verdicts["reason"] == Reason.ANSWERED

    @property
    def answer(self) -> NDArray[np.object_]:
        answers = self.guess
        answers[~self.answered] = None
        return answers

    @property
    def guess(self) -> NDArray[np.object_]:
        return np.array([*self.labels, None], object)[self.verdicts["guess"]]

    @property
    def risk(self) -> NDArray[np.float64]:
        return self.verdicts["risk"]

    @property
    def reason(self) -> NDArray[np.object_]:
        return np.array(REASONS, object)[self.verdicts["reason"]]

    @property
    def audit(self) -> NDArray[np.bool_]:
        return self.verdicts["audit"]

    def __len__(self) -> int:
        return len(self.verdicts)

    def __repr__(self) -> str:
        return f"<Decisions: {len(self):,} rows, {self.answered.sum():,} answered>"

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> "Decisions": ...
    def __getitem__(self, index: int | slice) -> "Decision | Decisions":
        if isinstance(index, slice):
            return Decisions(self.ids[index], self.labels, self.verdicts[index], self.truth[index])
        risk, guess, reason, audit = self.verdicts[index].item()
        return decision(self.ids[index], self.labels, (index, guess, risk, reason, audit))

    def __iter__(self) -> Iterator[Decision]:
        return (self[index] for index in range(len(self)))
