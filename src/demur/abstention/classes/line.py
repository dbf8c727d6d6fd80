"""Classes of VC dimension 2 on the real line."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Self

from demur.abstention.classes.space import Point, VersionSpace, elementary_symmetric

Hull = tuple[float, float]
_NOTHING = (math.inf, -math.inf)


def _widened(hull: Hull, x: Point) -> Hull:
    return min(hull[0], x[0]), max(hull[1], x[0])


class Rays(VersionSpace):
    """Thresholds with either side positive: 1[x ≤ τ] and 1[x ≥ τ]."""

    vc_dimension = 2
    _hulls = (_NOTHING, _NOTHING)  # Of the negatives and of the positives.

    def restrict(self, x: Point, label: int) -> Self:
        hulls = list(self._hulls)
        hulls[label] = _widened(hulls[label], x)
        return self._with(_hulls=tuple(hulls))

    def is_empty(self) -> bool:
        (low, high), (other_low, other_high) = self._hulls
        return low <= other_high and other_low <= high

    def count(self, sample: Sequence[Point], size: int) -> int:
        # One label is enough to rule out a labelling of every pair.
        if self.is_empty() or size > (2 if self._hulls == (_NOTHING, _NOTHING) else 1):
            return 0
        return elementary_symmetric(
            Counter(x for x in sample if self.shatters((x,))).values(), size
        )

    def reduction_dimension(self, examples: int) -> int:
        # The ranks of the hulls' four ends decide the class: at most 1 + 2·(2n + 2)^4 of them.
        return 7


class Intervals(VersionSpace):
    """Intervals, 1[a ≤ x ≤ b], and the zero function."""

    vc_dimension = 2
    _positives = _NOTHING
    _negatives: tuple[float, ...] = ()  # In order.

    def restrict(self, x: Point, label: int) -> Self:
        if label:
            return self._with(_positives=_widened(self._positives, x))
        if not self.allows(x, 1):
            return self
        place = bisect_left(self._negatives, x[0])
        return self._with(_negatives=(*self._negatives[:place], x[0], *self._negatives[place:]))

    def is_empty(self) -> bool:
        return self._has_negative(self._positives)

    def allows(self, x: Point, label: int) -> bool:
        if label:
            return not self._has_negative(_widened(self._positives, x))
        return not (self._positives[0] <= x[0] <= self._positives[1] or self.is_empty())

    def count(self, sample: Sequence[Point], size: int) -> int:
        if self.is_empty() or size > 2:
            return 0
        live = Counter(x[0] for x in sample if self.shatters((x,)))
        if size < 2:
            return live.total() if size else 1
        if self._positives != _NOTHING:
            left = sum(copies for x, copies in live.items() if x < self._positives[0])
            return left * (live.total() - left)
        gaps = defaultdict(list)
        for x, copies in live.items():
            gaps[bisect_left(self._negatives, x)].append(copies)
        return sum(elementary_symmetric(gap, 2) for gap in gaps.values())

    def reduction_dimension(self, examples: int) -> int:
        return rank_bound(1, examples)

    def _has_negative(self, hull: Hull) -> bool:
        place = bisect_left(self._negatives, hull[0])
        return place < len(self._negatives) and self._negatives[place] <= hull[1]


def rank_bound(width: int, examples: int) -> int:
    """A reduction dimension for a class that sees only the order in each coordinate.

    Our own, in place of Proposition 20, which is false. Each example is absent, 0 or 1, and has
    one of at most 2(n + l) ranks in each coordinate. For n ≥ D, 3 and 2(n + l) are below n².
    """
    return 2 * (width + 1) * examples
