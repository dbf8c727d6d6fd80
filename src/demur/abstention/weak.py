"""The learners that lower a shattering probability with each mistake: Algorithms 2 and 3."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, Literal

from demur.abstention.classes import Point, VersionSpace
from demur.abstention.learner import ABSTAIN, Learner
from demur.abstention.shattering import Sample, Shattering
from demur.core.contract import NO_LABEL
from demur.core.steps import step
from demur.errors import InputError

THETA_TENTHS, KNOWN_THETA_TENTHS = 9, 6  # The thresholds of Algorithms 3 and 2.


@step
def choose(now: Any, if_zero: Any, if_one: Any, theta_tenths: int) -> int:
    """Abstain if either label keeps a share θ of ρ_k. Otherwise say the one that keeps more."""
    if 10 * min(if_zero, if_one) >= theta_tenths * now:
        return ABSTAIN
    return 1 if if_one > if_zero else 0


def level(space: VersionSpace, shattering: Shattering, epsilon: Fraction) -> int:
    """The k whose ρ_k a weak learner works on (Equation 1).

    It is the largest k with ρ_l > ε·ρ_(l-1) for every l ≤ k.
    """
    shattering.narrow(space)
    for k in range(space.vc_dimension):
        threshold = epsilon * shattering.rho(space, k) if epsilon else Fraction(0)
        if shattering.rho_between(space, k + 1, threshold, threshold) <= threshold:
            return k
    return space.vc_dimension


def advise_at(k: int, space: VersionSpace, shattering: Shattering, x: Point, theta: int) -> int:
    """The advice on `x` at level k, with the threshold `theta` in tenths."""
    if k == 0:
        return space.forced(x)
    now, if_zero = shattering.rho(space, k), shattering.rho(space.restrict(x, 0), k)
    threshold = min(now * theta / 10, if_zero)  # Only which side of it `if_one` lies on matters.
    if_one = shattering.rho_between(space.restrict(x, 1), k, threshold, threshold)
    return choose(now, if_zero, if_one, theta)


class KnownDistribution(Learner):
    """The learner that knows the clean points' distribution (Algorithm 2).

    The paper's loop stops at k = 1 and so skips that level. Here it runs down to k = 0, and may
    pass several levels in one round.
    """

    def __init__(self, space: VersionSpace, distribution: Shattering, horizon: int) -> None:
        if horizon < 1:
            raise InputError(f"the horizon must be at least 1, not {horizon}")
        self.space, self.distribution, self.horizon = space, distribution, horizon
        self.level, self.round = space.vc_dimension, 1
        self._descend()

    def advise(self, x: Point) -> int:
        """Predict or abstain at the current level."""
        return advise_at(self.level, self.space, self.distribution, x, KNOWN_THETA_TENTHS)

    def observe(self, x: Point, label: int) -> None:
        """Restrict the version space by the label, and lower the level if it can."""
        if label != NO_LABEL:
            self.space = self.space.fit(x, label, self.round)
            self._descend()
        self.round += 1

    def _descend(self) -> None:
        while (k := self.level) and self.distribution.rho(self.space, k) * self.horizon**k <= 1:
            self.level -= 1


class WeakLearner(Learner):
    """The weak learner (Algorithm 3), which estimates ρ_k from the points at `times`, from 1.

    Until the last of them it abstains, except that it says z_t where `times` maps t to a label z_t.
    Then it starts from the whole class: the sample's own labels would leave nothing to shatter.

    `update` is "always", "restricted" (only after its own mistakes) or, for the censored learner of
    section 6, a mapping from the times of its updates to the labels that it assumes there.
    """

    def __init__(
        self,
        space: VersionSpace,
        times: Iterable[int] | Mapping[int, int],
        epsilon: float | Fraction = 0,
        blocks: int = 1,
        update: Literal["always", "restricted"] | Mapping[int, int] = "always",
    ) -> None:
        if not isinstance(update, Mapping) and update not in ("always", "restricted"):
            raise InputError(f"update must be always, restricted or a mapping, not {update!r}")
        if not 0 <= epsilon <= 1 or blocks < 1:
            raise InputError("a weak learner needs epsilon in [0, 1] and at least one block")
        self.space, self.blocks, self.rule = space, blocks, update
        self.epsilon = Fraction(str(epsilon))  # So that 0.1 is a tenth.
        self.times = times if isinstance(times, Mapping) else dict.fromkeys(times, ABSTAIN)
        self.round, self._last_time = 1, max(self.times, default=0)
        self._points: list[Point] = []

    def advise(self, x: Point) -> int:
        """Predict or abstain at the level that the sample gives."""
        if self.round <= self._last_time:
            return self.times.get(self.round, ABSTAIN)
        sample = Sample(self._points, self.blocks)
        k = level(self.space, sample, self.epsilon)
        return advise_at(k, self.space, sample, x, THETA_TENTHS)

    def observe(self, x: Point, label: int) -> None:
        """Add the point to the sample if its time is listed, or update by the rule."""
        if self.round in self.times:
            self._points.append(x)
        if self.round > self._last_time:
            if isinstance(self.rule, Mapping):
                if self.round in self.rule:  # A guess, which may leave no hypothesis.
                    self.space = self.space.restrict(x, self.rule[self.round])
            elif label != NO_LABEL and (self.rule == "always" or self.advise(x) == 1 - label):
                self.space = self.space.fit(x, label, self.round)
        self.round += 1
