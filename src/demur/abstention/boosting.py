"""Delete, Aggregate, Boosting and C-Boosting, over any abstaining experts."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from demur.abstention import aggregation
from demur.abstention.aggregation import Advice, Votes
from demur.abstention.learner import ABSTAIN, Expert, Learner
from demur.core.contract import NO_LABEL
from demur.core.jit import kernel
from demur.errors import InputError

_NOTHING = object()


class _Committee(Learner):
    censored = False

    def __init__(self, experts: Iterable[Expert], deletions: int) -> None:
        self.experts = list(experts)
        if not self.experts or deletions < 0:
            raise InputError("a vote needs at least one expert, and deletions of 0 or more")
        self._votes = aggregation.init(len(self.experts), deletions, len(self.experts))
        self._voted_on: Any = _NOTHING

    @abstractmethod
    def _vote(self) -> int:
        """Decide on the advice in the scratch space."""

    def advise(self, x: Any) -> int:
        advice = [expert.advise(x) for expert in self.experts]
        if strange := set(advice) - {0, 1, ABSTAIN}:
            raise InputError(f"advice must be 0, 1 or ABSTAIN, not {strange.pop()!r}")
        self._advice: Advice = np.array(advice, np.int8)
        self._votes.scratch.advice[:] = self._advice
        self._voted_on, self._output = x, self._vote()
        return self._output

    def observe(self, x: Any, label: int) -> None:
        if label not in (0, 1, NO_LABEL):
            raise InputError(f"a label must be 0, 1 or NO_LABEL, not {label!r}")
        if x is not self._voted_on:
            self.advise(x)
        self._voted_on = _NOTHING
        self._learn(x, NO_LABEL if self.censored and self._output == ABSTAIN else int(label))

    def _learn(self, x: Any, label: int) -> None:
        _settle(self._votes, label)
        for expert in self.experts:
            expert.observe(x, label)


class Delete(_Committee):
    """Algorithm 4: the majority, ignoring each expert's first `deletions` predictions.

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
    """Algorithm 5: the weighted majority of Delete(s) for s from 0 to `deletions`."""

    def _majority(self) -> int:
        return _aggregate(self._votes)


class Boosting(_Committee):
    """Algorithm 6: layers of Aggregate, ignoring experts once they have erred `tolerance` times.

    With `censored` it is C-Boosting (section 6), which sees no label when it abstains.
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
def _delete(state: Votes) -> int:
    aggregation.open_round(state, state.fed.shape[1])
    return aggregation.delete(state, state.fed.shape[1], 0)


@kernel
def _aggregate(state: Votes) -> int:
    return aggregation.aggregate(state, 0)


@kernel
def _boost(state: Votes) -> int:
    return aggregation.boost(state, state.fed.shape[1])


@kernel
def _settle(state: Votes, label: int) -> None:
    aggregation.record(state, state.fed.shape[1])
    if label != NO_LABEL:
        aggregation.update(state, label)
