"""The results that models give: decisions about rows, and the outcomes of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from demur.core.batch import PLAN
from demur.core.contract import PREDICTION, Floats32, Reason, Records
from demur.core.records import joined

REASONS = (None, *(reason.name.lower().replace("_", "-") for reason in Reason if reason))

_BLOCK = 4096  # Predictions converted together, which is three times as quick as one by one.
_new_tuple = tuple.__new__  # It builds a `Decision` at half the cost of that class's constructor.


class _Fields(NamedTuple):
    id: Any
    """The id given. Rows without one are numbered from 1, across saves."""
    answer: Any
    """A label. None is an abstention."""
    guess: Any
    """The best guess, given even when abstaining. None while no label is known."""
    risk: float | None
    """The estimated probability that the guess is wrong."""
    reason: str | None
    """None for an answer, or warming-up, uncertain, novel, missing-column, suspect, over-budget or
    awaiting-labels."""
    audit: bool
    """True for the random answers to check: some that block, or any under feedback "reviewed"."""


class Decision(_Fields):
    """One row's decision: a named tuple of id, answer, guess, risk, reason and audit.

    The rest, such as `priority`, are attributes beside the tuple, so it unpacks as six values.
    """

    priority: float | None = None
    """The loss to expect from answering with the guess. Review the highest first."""
    audit_probability: float | None = None
    """The probability with which the answer was drawn for an audit. None if it was in no draw."""
    probabilities: dict[Any, float] | None = None
    """Each label's probability, if they were asked for."""

    def __new__(
        cls,
        *fields: Any,
        priority: float | None = None,
        audit_probability: float | None = None,
        probabilities: dict[Any, float] | None = None,
        **named_fields: Any,
    ) -> Self:
        made = super().__new__(cls, *fields, **named_fields)
        made.priority, made.probabilities = priority, probabilities
        made.audit_probability = audit_probability
        return made

    def _asdict(self) -> dict[str, Any]:
        """The six fields and `priority`, and the other attributes where they are not None."""
        values = super()._asdict() | {"priority": self.priority}
        for name in ("audit_probability", "probabilities"):
            if getattr(self, name) is not None:
                values[name] = getattr(self, name)
        return values

    def _replace(self, /, **changes: Any) -> Self:
        """A copy with other values for these fields or attributes."""
        return type(self)(**self._asdict() | changes)

    __replace__ = _replace  # For `copy.replace`.


def decision(id: Any, names: Sequence[Any], decided: Sequence[Any]) -> Decision:
    """The `Decision` for a row's number and its prediction's fields, as the engine gives them."""
    _, guess, risk, reason, audit, priority, audit_probability = decided
    name = names[guess] if guess >= 0 else None
    known_risk = risk if risk == risk else None
    fields = (id, None if reason else name, name, known_risk, REASONS[reason], audit)
    made = _new_tuple(Decision, fields)
    if priority == priority:
        made.priority = priority
    if audit_probability == audit_probability:
        made.audit_probability = audit_probability
    return made


class Output(NamedTuple):
    """What a learner gives for many rows."""

    plan: Records
    predictions: Records
    probabilities: Floats32
    evidence: Floats32

    @classmethod
    def joined(cls, parts: Sequence["Output"], plan: Records | None = None) -> "Output":
        """The outputs of consecutive batches as one. Give the `plan` if theirs are slices of it."""
        if len(parts) == 1:
            return parts[0]
        nothing = np.empty((0, 0), np.float32)
        blank = cls(np.empty(0, PLAN), np.empty(0, PREDICTION), nothing, nothing)
        plans, predictions, *tables = zip(blank, *parts, strict=True)
        plan = joined(plans) if plan is None else plan
        return cls(plan, joined(predictions), *map(_stacked, tables))


def _stacked(tables: Sequence[Floats32]) -> Floats32:
    """Tables one below the other, with zeros to the right of the narrower ones."""
    width = max(table.shape[1] for table in tables)
    stacked, start = np.zeros((sum(map(len, tables)), width), np.float32), 0
    for table in tables:
        stacked[start : (start := start + len(table)), : table.shape[1]] = table
    return stacked


def completed(probabilities: Floats32, predictions: Records, labels: int) -> Floats32:
    """The probabilities with a column for each label.

    A row for which the learner gave none gets those that its guess and risk imply.
    """
    table = _stacked([probabilities, np.empty((0, labels), np.float32)])[:, :labels]
    lacking = np.isnan(probabilities).all(axis=1)
    guess, risk = predictions["guess"][lacking, None], predictions["risk"][lacking, None]
    table[lacking] = np.where(np.arange(labels) == guess, 1 - risk, risk if labels == 2 else np.nan)
    return table


class Outcome(StrEnum):
    """What became of a label given for a row decided earlier."""

    __hash__ = str.__hash__  # An enum's own is slow, and differs from that of the equal text.

    LEARNED = "learned"
    """The row had no label. It need not have been asked for one."""
    REPEATED = "repeated"
    """The row already has this label."""
    CONFLICTING = "conflicting"
    """The row already has another label, which stands because it is trusted at least as much."""
    UNKNOWN = "unknown"
    """No row has this id, and none can come with it. Also a held label that was given up on."""
    HELD = "held"
    """No row has this id yet. The label is applied when one comes."""
    EXPIRED = "expired"
    """The row had stopped waiting. The label is recorded and counted, but cannot be learned."""
    NOT_ASKED = "not-asked"
    """The same, for a row whose label the feedback mode did not ask for."""
    EMPTY = "empty"
    """The label is blank, so the row goes on waiting."""
    CORRECTED = "corrected"
    """It replaced a less trusted label or, as was asked, any label."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """Many rows' decisions: a sequence of `Decision`, with each field also as an array."""

    ids: Sequence[Any]
    """Each row's id."""
    labels: tuple[Any, ...]
    """The label that each code stands for."""
    predictions: Records
    """For each row: `guess` as a code (-1 for none), `risk`, `reason` as a code, and the rest."""
    truth: NDArray[np.int16]
    """The code of the label given with each row, negative where there was none."""
    probabilities: Floats32 | None = None
    """If they were asked for, a column for each of `labels`."""
    explanations: list[list[dict[str, Any]]] | None = None
    """If they were asked for, each row's reasons, as `Model.explain` gives them."""

    @property
    def answered(self) -> NDArray[np.bool_]:
        """Whether each row was answered."""
        return self.predictions["reason"] == Reason.ANSWERED

    @property
    def answer(self) -> NDArray[np.object_]:
        """Each row's answer, with None for an abstention."""
        answers = self.guess
        answers[~self.answered] = None
        return answers

    @property
    def guess(self) -> NDArray[np.object_]:
        """Each row's best guess, with None where there was none."""
        return np.array([*self.labels, None], object)[self.predictions["guess"]]

    @property
    def risk(self) -> NDArray[np.float64]:
        """Each guess's estimated probability of being wrong, with NaN where there is none."""
        return self.predictions["risk"]

    @property
    def reason(self) -> NDArray[np.object_]:
        """Each row's reason for abstaining, with None for an answer."""
        return np.array(REASONS, object)[self.predictions["reason"]]

    @property
    def audit(self) -> NDArray[np.bool_]:
        """Whether each row's answer was picked for a check."""
        return self.predictions["audit"]

    @property
    def audit_probability(self) -> NDArray[np.float64]:
        """The probability of each row's audit, with NaN where it was in no draw."""
        return self.predictions["audit_probability"]

    @property
    def priority(self) -> NDArray[np.float64]:
        """The loss to expect from each row's guess."""
        return self.predictions["priority"]

    def __len__(self) -> int:
        return len(self.predictions)

    def __repr__(self) -> str:
        return f"<Decisions: {len(self):,} rows, {self.answered.sum():,} answered>"

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> "Decisions": ...
    def __getitem__(self, index: int | slice) -> "Decision | Decisions":
        probabilities = None if self.probabilities is None else self.probabilities[index]
        if isinstance(index, slice):
            some = (
                self.predictions[index],
                self.truth[index],
                probabilities,
                self.explanations and self.explanations[index],
            )
            return Decisions(self.ids[index], self.labels, *some)
        made = decision(self.ids[index], self.labels, (index, *self.predictions[index].item()))
        if probabilities is not None:
            made.probabilities = dict(zip(self.labels, probabilities.tolist(), strict=True))
        return made

    def __iter__(self) -> Iterator[Decision]:
        if self.probabilities is not None:
            yield from (self[index] for index in range(len(self)))
            return
        for start in range(0, len(self), _BLOCK):
            block = self.predictions[start : start + _BLOCK].tolist()
            for index, fields in enumerate(block, start):
                yield decision(self.ids[index], self.labels, (index, *fields))


class ActionOutcome(StrEnum):
    """What became of an action given for a row decided earlier."""

    RECORDED = "recorded"
    """The row now has this action."""
    REPEATED = "repeated"
    """The row already has this action."""
    UNKNOWN = "unknown"
    """No remembered row has this id."""
    EMPTY = "empty"
    """The action is blank."""
