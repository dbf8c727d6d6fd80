"""Subsets of bounded size."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from demur.abstention.classes.space import Point, VersionSpace, elementary_symmetric
from demur.errors import InputError


class Subsets(VersionSpace):
    """Small sets: 1[x ∈ S] for every set S of at most `size` numbers."""

    _positives: frozenset[Point] = frozenset()
    _negatives: frozenset[Point] = frozenset()

    def __init__(self, size: int) -> None:
        if size < 1:
            raise InputError(f"subsets need a size of at least 1, not {size}")
        self.vc_dimension = size

    def restrict(self, x: Point, label: int) -> Self:
        if label:
            return self._with(_positives=self._positives | {x})
        return self._with(_negatives=self._negatives | {x})

    def is_empty(self) -> bool:
        return self._room < 0 or not self._positives.isdisjoint(self._negatives)

    def count(self, sample: Sequence[Point], size: int) -> int:
        if self.is_empty() or size > self._room:
            return 0
        live = Counter(x for x in sample if x not in self._positives and x not in self._negatives)
        return elementary_symmetric(live.values(), size)

    def reduction_dimension(self, examples: int) -> int:
        # As in Proposition 21. Each example is absent, a positive elsewhere, or a test point with a
        # label: at most (2n + 2)^l classes, and 2n + 2 ≤ n² from n = 3 on.
        return 2 * examples + 1

    @property
    def _room(self) -> int:
        return self.vc_dimension - len(self._positives)
