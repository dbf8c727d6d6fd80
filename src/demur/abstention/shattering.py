"""Shattering probabilities and their estimators (section 4).

ρ_k is the probability that k independent points are shattered. All values are exact fractions, and
none grows when the version space shrinks.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations
from statistics import median_low

import numpy as np

from demur.abstention.classes import Point, VersionSpace
from demur.errors import InputError

LARGEST_TUPLE = 3  # A random tuple of k points costs up to 2^k linear programs.


class Shattering(ABC):
    """A source of the shattering probabilities ρ_k, true or estimated."""

    @abstractmethod
    def rho(self, space: VersionSpace, k: int) -> Fraction:
        """ρ_k of a version space."""

    def rho_between(self, space: VersionSpace, k: int, low: Fraction, high: Fraction) -> Fraction:
        """ρ_k if it lies in [low, high], and otherwise any value on the same side of that range."""
        return self.rho(space, k)

    def narrow(self, space: VersionSpace) -> None:  # noqa: B027
        """Take note that only this space and its restrictions will be asked about from now on."""


class Distribution(Shattering):
    """The true ρ_k, for a distribution given as a weight for each of finitely many points."""

    def __init__(self, weights: Mapping[Point, float | Fraction]) -> None:
        if not any(weights.values()) or not all(0 <= w < math.inf for w in weights.values()):
            raise InputError("a distribution needs finite weights, none negative and not all zero")
        total = sum(Fraction(weight) for weight in weights.values())
        self.mass = {x: Fraction(weight) / total for x, weight in weights.items()}

    def rho(self, space: VersionSpace, k: int) -> Fraction:
        """The sum over shattered k-subsets of their probability, in any order."""
        subsets = space.shattered(list(self.mass), k)
        one_order = sum(math.prod(self.mass[x] for x in subset) for subset in subsets)
        return math.factorial(k) * Fraction(one_order)


class Sample(Shattering):
    """The U-statistic for ρ_k on a sample, or its median of means over equal blocks.

    It takes the lower median. Points that do not fill a block are dropped.
    """

    def __init__(self, points: Sequence[Point], blocks: int = 1) -> None:
        self.size = len(points) // blocks
        self.blocks = [points[i * self.size : (i + 1) * self.size] for i in range(blocks)]

    def rho(self, space: VersionSpace, k: int) -> Fraction:
        """The median over blocks of the share of k-subsets that are shattered."""
        if self.size < k:
            return Fraction(0)
        middle = median_low(space.count(block, k) for block in self.blocks)
        return Fraction(middle, math.comb(self.size, k))


def random_positions(
    size: int, tuples: int, largest: int, seed: int | Sequence[int]
) -> dict[int, list[tuple[int, ...]]]:
    """For each k up to `largest`, so many random k-subsets of a sample's positions, or all."""
    random = np.random.default_rng(seed)
    return {
        k: list(combinations(range(size), k))
        if math.comb(size, k) <= tuples
        else [tuple(random.choice(size, k, replace=False).tolist()) for _ in range(tuples)]
        for k in range(largest + 1)
    }


class RandomTuples(Shattering):
    """An incomplete U-statistic: the share shattered among fixed random tuples of a sample.

    It is 0 for k over `largest`.
    """

    def __init__(
        self,
        points: Sequence[Point],
        tuples: int,
        seed: int | Sequence[int] = 0,
        largest: int = LARGEST_TUPLE,
    ) -> None:
        self._live = {
            k: [tuple(points[index] for index in subset) for subset in subsets]
            for k, subsets in random_positions(len(points), tuples, largest, seed).items()
        }
        self._drawn = {k: len(live) for k, live in self._live.items()}
        self._widest: VersionSpace | None = None
        self._tested: set[int] = set()  # The sizes whose live tuples `_widest` all shatters.

    def rho(self, space: VersionSpace, k: int) -> Fraction:
        """The share of the k-tuples that are shattered."""
        return self.rho_between(space, k, Fraction(0), Fraction(1))

    def rho_between(self, space: VersionSpace, k: int, low: Fraction, high: Fraction) -> Fraction:
        """Test tuples only until the share is known to be outside [low, high]."""
        drawn = self._drawn.get(k) or 1
        shattered, untested = list[tuple[Point, ...]](), list(self._live.get(k, ()))
        if space is self._widest and k in self._tested:
            return Fraction(len(untested), drawn)
        while untested and low * drawn - len(untested) <= len(shattered) <= high * drawn:
            if space.shatters(points := untested.pop()):
                shattered.append(points)
        if space is self._widest:
            self._live[k] = untested + shattered
            if not untested:
                self._tested.add(k)
        return Fraction(len(shattered), drawn)

    def narrow(self, space: VersionSpace) -> None:
        """Let tuples that this space does not shatter be dropped for good."""
        if space is not self._widest:
            self._widest, self._tested = space, set()
