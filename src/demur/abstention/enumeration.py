"""AbstainBoost and C-AbstainBoost as printed (Algorithms 1 and 7).

There is an expert for every guess at which rounds are clean, so it fits only toy horizons.
`WindowPool` is the form to use.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, product
from typing import Any, Literal

from demur.abstention.boosting import Boosting
from demur.abstention.classes import Point, VersionSpace
from demur.abstention.theory import log2_labelled_subsets
from demur.abstention.weak import WeakLearner
from demur.core.contract import NO_LABEL
from demur.errors import InputError

MAX_EXPERTS = 100_000  # Each is a Python object, which is asked in every round.
_EXACT_BITS = 100  # Past this, the error gives L as a power of ten.


def enumerated(
    space: VersionSpace,
    horizon: int,
    *,
    epsilon: float | Fraction,
    blocks: int,
    block_size: int,
    deletions: int,
    tolerance: int,
    update: Literal["always", "restricted"] = "always",
    censored: bool = False,
) -> Boosting:
    """Boosting over every weak learner: Algorithm 1, or Algorithm 7 if `censored`.

    In Algorithm 7 the experts also guess the times and labels of their updates.
    """
    if min(horizon, blocks, block_size) < 1 or tolerance < 0:
        raise InputError("the horizon, blocks and block size must be at least 1, and M at least 0")
    _check_fits(horizon, [blocks * block_size, tolerance if censored else 0])
    rules: list[Any] = list(_labelled_times(horizon, tolerance)) if censored else [update]
    experts = (
        WeakLearner(space, times, epsilon, blocks, rule)
        for times, rule in product(_labelled_times(horizon, blocks * block_size), rules)
    )
    pool = _Enumeration(experts, deletions, tolerance, censored)
    pool.space = space
    return pool


class _Enumeration(Boosting):
    """Boosting that checks each label against the class, since its experts may not."""

    space: VersionSpace
    _round = 1

    def _learn(self, x: Point, label: int) -> None:
        if label != NO_LABEL:
            self.space = self.space.fit(x, label, self._round)
        self._round += 1
        super()._learn(x, label)


def _labelled_times(horizon: int, most: int) -> Iterator[dict[int, int]]:
    for size in range(min(most, horizon) + 1):
        for times in combinations(range(1, horizon + 1), size):
            for labels in product((0, 1), repeat=size):
                yield dict(zip(times, labels, strict=True))


def _check_fits(horizon: int, limits: list[int]) -> None:
    bits = sum(log2_labelled_subsets(horizon, most) for most in limits)
    size = f"up to L = 10^{bits * math.log10(2):,.0f}"
    if bits < _EXACT_BITS:
        experts = math.prod(
            sum(2**k * math.comb(horizon, k) for k in range(min(most, horizon) + 1))
            for most in limits
        )
        if experts <= MAX_EXPERTS:
            return
        size = f"L = {experts:,}"
    raise InputError(
        f"the full enumeration needs {size} weak learners, and at most {MAX_EXPERTS:,} fit. "
        "Use the window pool, abstain-boost"
    )
