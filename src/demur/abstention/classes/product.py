"""Products of classes on disjoint domains."""

from collections.abc import Sequence
from typing import Self

from demur.abstention.classes.space import Point, VersionSpace
from demur.errors import InputError


class Product(VersionSpace):
    """The product of classes on disjoint domains: one hypothesis from each factor.

    The point (i, *x) is the point x of factor i. Pad the points of a narrower factor with zeros.
    """

    def __init__(self, *factors: VersionSpace) -> None:
        if not factors:
            raise InputError("a product needs at least one factor")
        self.factors = factors
        self.vc_dimension = sum(factor.vc_dimension for factor in factors)
        self.width = 1 + max(factor.width for factor in factors)
        self.tuples = max(factor.tuples or 0 for factor in factors) or None

    def restrict(self, x: Point, label: int) -> Self:
        part, inner = self._split(x)
        factors = list(self.factors)
        factors[part] = factors[part].restrict(inner, label)
        return self._with(factors=tuple(factors))

    def is_empty(self) -> bool:
        return any(factor.is_empty() for factor in self.factors)

    def shatters(self, points: Sequence[Point]) -> bool:
        return all(factor.shatters(own) for factor, own in self._points_by_factor(points))

    def count(self, sample: Sequence[Point], size: int) -> int:
        counts = [1] + [0] * size
        for factor, own in self._points_by_factor(sample):
            ways = [factor.count(own, k) for k in range(size + 1)]
            counts = [sum(counts[j] * ways[k - j] for j in range(k + 1)) for k in range(size + 1)]
        return counts[size]

    def reduction_dimension(self, examples: int) -> int | None:
        bounds = [factor.reduction_dimension(examples) for factor in self.factors]
        return None if None in bounds else sum(filter(None, bounds))

    def _split(self, x: Point) -> tuple[int, Point]:
        if x[0] not in range(len(self.factors)):
            raise InputError(f"{x} does not start with a factor's number")
        return int(x[0]), x[1 : 1 + self.factors[int(x[0])].width]

    def _points_by_factor(self, points: Sequence[Point]) -> list[tuple[VersionSpace, list[Point]]]:
        shares = [(factor, list[Point]()) for factor in self.factors]
        for part, inner in map(self._split, points):
            shares[part][1].append(inner)
        return shares
