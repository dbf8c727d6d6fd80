"""A finite class, written out."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Self

from demur.abstention.classes.space import Point, VersionSpace
from demur.errors import InputError


class Table(VersionSpace):
    """A finite class, given as one row of labels for each hypothesis, such as "0110".

    The point (i,) is column i.
    """

    def __init__(self, hypotheses: Sequence[Sequence[int] | str]) -> None:
        rows = sorted({tuple(map(int, row)) for row in hypotheses})
        if len({len(row) for row in rows}) != 1 or not set().union(*rows) <= {0, 1}:
            raise InputError("a table needs rows of 0s and 1s, all of one length")
        self.size = len(rows)
        # Sets of hypotheses are bit masks.
        self._alive = (1 << self.size) - 1
        self._positive = {
            (float(index),): sum(label << bit for bit, label in enumerate(column))
            for index, column in enumerate(zip(*rows, strict=True))
        }
        points: list[Point] = list(self._positive)
        self.vc_dimension = next(k for k in count() if not any(self.shattered(points, k + 1)))

    def restrict(self, x: Point, label: int) -> Self:
        if x not in self._positive:
            raise InputError(f"{x} is not one of the table's {len(self._positive)} points")
        return self._with(_alive=self._alive & (self._positive[x] if label else ~self._positive[x]))

    def is_empty(self) -> bool:
        return not self._alive

    def reduction_dimension(self, examples: int) -> int:
        # At most 2^size classes, and at most (2·points + 1)^l, on any n ≥ 2 points.
        return max(2, min(self.size, math.ceil(examples * math.log2(2 * len(self._positive) + 1))))
