"""Classes of VC dimension 1: the paths from the root of a tree."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Self

from demur.abstention.classes.space import Point, VersionSpace
from demur.errors import InputError


class Tree(VersionSpace):
    """The paths from a tree's root: each hypothesis is 1 on one path, which may be empty.

    A point is a node, written (first, last): its own place in a depth-first walk, and that of its
    last descendant. So the tree need not be known in advance. `Tree.nodes` numbers a given one.
    """

    vc_dimension = 1
    width = 2
    _empty = False
    _deepest = (-math.inf, math.inf)  # The lowest positive node.
    _negatives: tuple[tuple[float, float], ...] = ()  # Disjoint subtrees, in order.

    @staticmethod
    def nodes(parents: Sequence[int]) -> list[Point]:
        """The point of each node, given each node's parent: an earlier node, or -1 for none."""
        if any(not -1 <= parent < node for node, parent in enumerate(parents)):
            raise InputError("each node's parent must be an earlier node, or -1")
        sizes = [1] * (len(parents) + 1)
        for node in reversed(range(len(parents))):
            sizes[parents[node]] += sizes[node]
        free, points = {-1: 0}, list[Point]()
        for node, parent in enumerate(parents):
            first = free[parent]
            free[parent], free[node] = first + sizes[node], first + 1
            points.append((first, first + sizes[node] - 1))
        return points

    def subtree(self, x: Point) -> tuple[float, float]:
        """The range that a node and its descendants cover."""
        return x[0], x[1]

    def allows(self, x: Point, label: int) -> bool:
        first, last = self.subtree(x)
        top, end = self._deepest
        if first <= top <= last or self._empty:
            return bool(label) and not self._empty
        before = bisect_right(self._negatives, (first, math.inf))
        under_negative = before > 0 and first <= self._negatives[before - 1][1]
        return not label or (top < first <= end and not under_negative)

    def restrict(self, x: Point, label: int) -> Self:
        if not self.allows(x, label):
            return self._with(_empty=True)
        if not self.allows(x, 1 - label):
            return self
        first, last = self.subtree(x)
        if label:
            return self._with(_deepest=(first, last))
        left = self._negatives[: bisect_left(self._negatives, (first, -math.inf))]
        right = self._negatives[bisect_right(self._negatives, (last, math.inf)) :]
        return self._with(_negatives=(*left, (first, last), *right))

    def is_empty(self) -> bool:
        return self._empty

    def count(self, sample: Sequence[Point], size: int) -> int:
        if size == 1:
            return sum(self.shatters((x,)) for x in sample)
        return int(size == 0 and not self._empty)

    def reduction_dimension(self, examples: int) -> int:
        # Proposition 19 counts at most 1 + 6·(2n)^l classes, which is below n^D from n = D on.
        return 2 * examples + 2


class Thresholds(Tree):
    """Thresholds, 1[x ≤ τ], under which small values are positive. Their tree is a path."""

    width = 1

    def subtree(self, x: Point) -> tuple[float, float]:
        return x[0], math.inf

    @property
    def undecided(self) -> tuple[float, float]:
        """The greatest positive and the least negative, between which τ lies."""
        return self._deepest[0], self._negatives[0][0] if self._negatives else math.inf


class Singletons(Tree):
    """Singletons, 1[x = a], and the zero function. Their tree is a star."""

    width = 1

    def subtree(self, x: Point) -> tuple[float, float]:
        return x[0], x[0]
