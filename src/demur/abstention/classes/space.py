"""The version-space contract."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, Self

from demur.abstention.learner import ABSTAIN, contradiction

Point = tuple[float, ...]
Example = tuple[Point, int]


class VersionSpace(ABC):
    """The hypotheses of a class that agree with some labelled points. It never changes.

    A class needs `vc_dimension`, `restrict` and `is_empty`. The other methods follow from those,
    and are worth overriding only for speed.
    """

    vc_dimension: int
    """The VC dimension of the whole class."""
    width: int = 1
    """How many numbers make a point."""
    tuples: int | None = None
    """If counting is too slow, how many random tuples of each size a pool should test instead."""
    restricted = False
    """Whether any label has cut the class down."""

    @abstractmethod
    def restrict(self, x: Point, label: int) -> Self:
        """The hypotheses here that give `x` this label."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Whether no hypothesis is left."""

    def reduction_dimension(self, examples: int) -> int | None:
        """A bound on D_l of Definition 3 for l = `examples`, or None if none is known."""
        return None

    def restrict_all(self, examples: Sequence[Example]) -> Self:
        """The hypotheses here that fit all these examples."""
        space = self
        for x, label in examples:
            space = space.restrict(x, label)
        return space

    def fit(self, x: Point, label: int, row: int) -> Self:
        """`restrict` by the true label of row number `row`, or raise if none gives it."""
        if not self.allows(x, label):
            raise contradiction(row)
        return self.restrict(x, label)

    def allows(self, x: Point, label: int) -> bool:
        """Whether some hypothesis gives `x` this label."""
        return not self.restrict(x, label).is_empty()

    def forced(self, x: Point) -> int:
        """The one label that `x` can still take. ABSTAIN if it can take both, or neither."""
        zero, one = self.allows(x, 0), self.allows(x, 1)
        return ABSTAIN if zero == one else int(one)

    def shatters(self, points: Sequence[Point]) -> bool:
        """Whether every labelling of the points occurs. Never, if a point is repeated."""
        if not points:
            return not self.is_empty()
        if len(points) == 1:
            return self.allows(points[0], 0) and self.allows(points[0], 1)
        return all(self.restrict(points[0], label).shatters(points[1:]) for label in (0, 1))

    def shattered(self, points: Sequence[Point], size: int) -> Iterator[tuple[Point, ...]]:
        """The shattered subsets of this size, among distinct points."""

        def extend(chosen: tuple[Point, ...], rest: Sequence[Point]) -> Iterator[tuple[Point, ...]]:
            if len(chosen) == size:
                yield chosen
                return
            viable = [x for x in rest if self.shatters((*chosen, x))]
            for index, x in enumerate(viable):
                yield from extend((*chosen, x), viable[index + 1 :])

        return iter(()) if self.is_empty() else extend((), points)

    def count(self, sample: Sequence[Point], size: int) -> int:
        """The number n_k of subsets of `size` positions in a sample that are shattered."""
        copies = Counter(sample)
        subsets = self.shattered(list(copies), size)
        return sum(math.prod(copies[x] for x in subset) for subset in subsets)

    def _with(self, **changes: Any) -> Self:
        """A restricted copy."""
        changed = copy(self)
        vars(changed).update(changes, restricted=True)
        return changed


def elementary_symmetric(values: Iterable[int], degree: int) -> int:
    """The elementary symmetric polynomial of this degree in the values.

    It counts the ways to take one item from each of `degree` groups, given the groups' sizes.
    """
    ways = [1] + [0] * degree
    for value in values:
        for size in range(degree, 0, -1):
            ways[size] += value * ways[size - 1]
    return ways[degree]
