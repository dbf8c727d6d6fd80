"""The interfaces of an abstaining expert and of an abstaining learner."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from demur.core.contract import NO_LABEL, DecisionContext, Floats32, Prediction, Reason, Row
from demur.errors import InputError

ABSTAIN = -1


class ContradictionError(InputError):
    """The error raised when no hypothesis of the class fits the labels."""


def contradiction(row: int, loaded_at: int = 0) -> ContradictionError:
    """The error for a contradictory label at `row`. `loaded_at` counts the rows of earlier runs."""
    since = f" (row {row - loaded_at:,} since the model was loaded)" if 0 < loaded_at < row else ""
    return ContradictionError(
        f"row {row:,}{since} contradicts the class: no hypothesis fits its label and the earlier "
        "ones. This learner needs labels that the class fits exactly; for noisy or drifting "
        "labels, use the default classifier"
    )


class Expert(Protocol):
    """An abstaining expert, which Boosting can combine with others. `x` may be of any type."""

    def advise(self, x: Any) -> int:
        """Its prediction for `x`: 0, 1 or ABSTAIN. Asking changes no later advice."""

    def observe(self, x: Any, label: int) -> None:
        """End the round of `x`. The label is 0, 1 or, when it is hidden, NO_LABEL."""


class Learner(ABC):
    """An expert that also meets the driver's contract, for labels that come at once or never."""

    @abstractmethod
    def advise(self, x: Any) -> int:
        """Its prediction for `x`, as in `Expert.advise`."""

    @abstractmethod
    def observe(self, x: Any, label: int) -> None:
        """End the round of `x`, as in `Expert.observe`."""

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        """Give `advise` for the row's numbers as a prediction."""
        self._asked = tuple(row.numbers.tolist())
        advice = self.advise(self._asked)
        reason = Reason.UNCERTAIN if advice == ABSTAIN else Reason.ANSWERED
        return Prediction(max(advice, 0), np.nan, reason.value, False)

    def record(self, row: Row, context: DecisionContext) -> None:
        """Remember the point just decided, whose label is now awaited."""
        self._open = self._asked

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        """Observe the awaited point with its label."""
        if context.age:
            raise InputError("this learner needs each label before the next row")
        self.observe(self._open, int(label))

    def forget(self, context: DecisionContext) -> None:
        """Observe the awaited point with its label hidden."""
        self.observe(self._open, NO_LABEL)
