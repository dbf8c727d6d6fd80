"""What an abstaining learner, or one expert among many, does in a round."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from demur.core.contract import NO_LABEL, DecisionContext, Floats32, Prediction, Reason, Row
from demur.errors import InputError

ABSTAIN = -1


class ContradictionError(InputError):
    """No hypothesis of the class fits the labels."""


def contradiction(row: int, loaded_at: int = 0) -> ContradictionError:
    since = f" (row {row - loaded_at:,} since the model was loaded)" * (0 < loaded_at < row)
    return ContradictionError(
        f"row {row:,}{since} contradicts the class: no hypothesis fits its label and the earlier "
        "ones. This learner needs labels that the class fits exactly; for noisy or drifting "
        "labels, use the default classifier"
    )


class Expert(Protocol):
    """Anything that Boosting can combine. It alone gives `x` a meaning."""

    def advise(self, x: Any) -> int:
        """0, 1 or ABSTAIN. Asking changes no later advice."""

    def observe(self, x: Any, label: int) -> None:
        """End the round of `x`. The label is 0, 1 or, when it is hidden, NO_LABEL."""


class Learner(ABC):
    """An expert that also meets the driver's contract, for labels that come at once or never."""

    @abstractmethod
    def advise(self, x: Any) -> int: ...

    @abstractmethod
    def observe(self, x: Any, label: int) -> None: ...

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        self._asked = tuple(row.numbers.tolist())
        advice = self.advise(self._asked)
        reason = Reason.UNCERTAIN if advice == ABSTAIN else Reason.ANSWERED
        return Prediction(max(advice, 0), np.nan, reason.value, False)

    def record(self, row: Row, context: DecisionContext) -> None:
        self._open = self._asked

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        if context.age:
            raise InputError("this learner needs each label before the next row")
        self.observe(self._open, int(label))

    def forget(self, context: DecisionContext) -> None:
        self.observe(self._open, NO_LABEL)
