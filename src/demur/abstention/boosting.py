"""Delete, Aggregate, Boosting and C-Boosting, over any abstaining experts."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from demur.abstention import aggregation
from demur.abstention.aggregation import Advice, BoostingState
from demur.abstention.learner import ABSTAIN, Expert, Learner
from demur.core.contract import NO_LABEL
from demur.core.jit import kernel
from demur.errors import InputError

_NOTHING = object()


class _ExpertCombiner(Learner):
    """The base of the learners that combine a list of experts' advice."""

    censored = False

    def __init__(self, experts: Iterable[Expert], deletions: int) -> None:
        self.experts = list(experts)
        if not self.experts or deletions < 0:
            raise InputError("a vote needs at least one expert, and deletions of 0 or more")
        self._votes = aggregation.init(len(self.experts), deletions, len(self.experts))
        self._last_point: Any = _NOTHING

    @abstractmethod
    def _vote(self) -> int:
        """Decide on the advice in the scratch space."""

    def advise(self, x: Any) -> int:
        """Ask every expert about `x`, and give their combined advice."""
        advice = [expert.advise(x) for expert in self.experts]
        if strange := set(advice) - {0, 1, ABSTAIN}:
            raise InputError(f"advice must be 0, 1 or ABSTAIN, not {strange.pop()!r}")
        self._advice: Advice = np.array(advice, np.int8)
        self._votes.scratch.advice[:] = self._advice
        self._last_point, self._output = x, self._vote()
        return self._output

    def observe(self, x: Any, label: int) -> None:
        """End the round of `x`, and pass its label to every expert."""
        if label not in (0, 1, NO_LABEL):
            raise InputError(f"a label must be 0, 1 or NO_LABEL, not {label!r}")
        if x is not self._last_point:
            self.advise(x)
        self._last_point = _NOTHING
        self._learn(x, NO_LABEL if self.censored and self._output == ABSTAIN else int(label))

    def _learn(self, x: Any, label: int) -> None:
        _record_and_update(self._votes, label)
        for expert in self.experts:
            expert.observe(x, label)


class Delete(_ExpertCombiner):
    """A majority vote that ignores each expert's first `deletions` predictions (Algorithm 4).

    It abstains unless at least `quorum` experts are left.
    """

    def __init__(self, experts: Iterable[Expert], deletions: int, quorum: float | Fraction) -> None:
        super().__init__(experts, deletions)
        if not quorum > 0:
            raise InputError(f"the quorum must be above 0, not {quorum}")
        self.quorum = quorum

    def _vote(self) -> int:
        return self._majority() if _delete(self._votes) >= self.quorum else ABSTAIN

    def _majority(self) -> int:
        return int(self._votes.scratch.margins[-1] > 0)


class Aggregate(Delete):
    """The weighted majority of Delete(s) for s from 0 to `deletions` (Algorithm 5)."""

    def _majority(self) -> int:
        return _aggregate(self._votes)


class Boosting(_ExpertCombiner):
    """Layers of Aggregate, which drop an expert once it has erred `tolerance` times.

    This is Algorithm 6. With `censored` it is C-Boosting (section 6), which sees no label when it
    abstains.
    """

    def __init__(
        self,
        experts: Iterable[Expert],
        deletions: int,
        tolerance: float = math.inf,
        censored: bool = False,
    ) -> None:
        super().__init__(experts, deletions)
        self.tolerance, self.censored = tolerance, censored
        self.mistakes = np.zeros(len(self.experts), np.int64)

    def _vote(self) -> int:
        self._votes.scratch.advice[self.mistakes >= self.tolerance] = ABSTAIN
        return _boost(self._votes)

    def _learn(self, x: Any, label: int) -> None:
        self.mistakes += self._advice == 1 - label
        super()._learn(x, label)


@kernel
def _delete(state: BoostingState) -> int:
    aggregation.open_round(state, state.fed.shape[1])
    return aggregation.delete(state, state.fed.shape[1], 0)


@kernel
def _aggregate(state: BoostingState) -> int:
    return aggregation.aggregate(state, 0)


@kernel
def _boost(state: BoostingState) -> int:
    return aggregation.boost(state, state.fed.shape[1])


@kernel
def _record_and_update(state: BoostingState, label: int) -> None:
    aggregation.record(state, state.fed.shape[1])
    if label != NO_LABEL:
        aggregation.update(state, label)
