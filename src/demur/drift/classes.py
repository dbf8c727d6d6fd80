"""Hypothesis classes on which empirical risk minimisation (ERM) can be solved exactly."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demur.core.contract import Floats
from demur.errors import InputError


class Solvable(Protocol):
    """A hypothesis class with an exact ERM solver.

    A hypothesis is an array of `size` numbers, so that it can be saved.
    """

    width: int
    size: int
    vc_dimension: int

    def best(self, x: Floats, labels: Floats) -> Floats:
        """A hypothesis with the fewest mistakes on these rows, whose labels are ±1."""

    def score(self, hypothesis: Floats, x: Floats) -> float:
        """A number whose sign is the hypothesis's label for a row. Zero counts as positive."""


class Thresholds:
    """Decision stumps on one column. A hypothesis is (side, cut)."""

    width, size, vc_dimension = 1, 2, 2

    def best(self, x: Floats, labels: Floats) -> Floats:
        """The best stump, by one pass over the sorted values."""
        values, groups = np.unique(x[:, 0], return_inverse=True)
        leads = _net_correct(np.bincount(groups, labels))[:-1]
        gap = np.abs(leads).argmax()
        if gap == 0:
            return np.array([math.copysign(1, leads[gap]), -math.inf])
        low, high = values[gap - 1 : gap + 1]
        cut = max(low / 2 + high / 2, np.nextafter(low, high))
        return np.array([math.copysign(1, leads[gap]), cut])

    def score(self, hypothesis: Floats, x: Floats) -> float:
        """The hypothesis's label for a row, as ±1."""
        side, cut = hypothesis
        return side if x[0] >= cut else -side


class Halfplanes:
    """Lines through the origin, on two columns. A hypothesis is the line's normal."""

    width, size, vc_dimension = 2, 2, 2

    def best(self, x: Floats, labels: Floats) -> Floats:
        """The best line, by one pass over the rows in order of angle."""
        x, labels = x[x.any(axis=1)], labels[x.any(axis=1)]  # The origin is always positive.
        if not len(x):
            return np.array([1.0, 0.0])
        # Mirrored into the upper half plane, the rows are in order of angle and a line cuts them.
        mirror = np.sign(np.where(x[:, 1] == 0, x[:, 0], x[:, 1]))
        x = x * mirror[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            order = -x[:, 0] / np.abs(x[:, 1])  # Unlike an angle, equal for all collinear rows.
        _, firsts, groups = np.unique(order, return_index=True, return_inverse=True)
        leads = _net_correct(np.bincount(groups, mirror * labels))
        gap = np.abs(leads[:-1]).argmax()

        # A line through rows calls them positive on both sides of the origin, which no gap can.
        beside = (leads[:-1] + leads[1:]) / 2
        through = np.abs(beside) + np.bincount(groups, labels)
        if through.max() > abs(leads[gap]):
            along, lead = x[firsts[through.argmax()]], beside[through.argmax()]
        else:
            angles = np.arctan2(np.abs(x[firsts, 1]), x[firsts, 0])
            angle = (angles[gap] + (angles[gap - 1] if gap else angles[-1] - math.pi)) / 2
            along, lead = np.array([math.cos(angle), math.sin(angle)]), leads[gap]
        return math.copysign(1, lead) * np.array([-along[1], along[0]])

    def score(self, hypothesis: Floats, x: Floats) -> float:
        """The dot product of the normal and the row."""
        # A dot product may fuse its operations, and then miss 0 for a row on the line.
        return hypothesis[0] * x[0] + hypothesis[1] * x[1]


class Finite:
    """A finite class, as a table of ±1 that is hypothesis × point.

    A row holds the index of a point, and a hypothesis holds its index in the table.
    """

    width, size = 1, 1

    def __init__(self, table: ArrayLike) -> None:
        self.table = np.array(table, np.float64)
        self.vc_dimension = max(1, len(self.table).bit_length() - 1)  # An upper bound.

    def best(self, x: Floats, labels: Floats) -> Floats:
        """The best hypothesis, by trying all."""
        votes = np.bincount(x[:, 0].astype(int), labels, self.table.shape[1])
        return np.array([(self.table @ votes).argmax()], np.float64)

    def score(self, hypothesis: Floats, x: Floats) -> float:
        """The table's entry for a hypothesis and a row."""
        if not (0 <= x[0] < self.table.shape[1] and x[0] % 1 == 0):
            raise InputError(f"{x[0]:g} is not a point from 0 to {self.table.shape[1] - 1}")
        return self.table[int(hypothesis[0]), int(x[0])]


def _net_correct(votes: NDArray[Any]) -> Floats:
    """Right answers less wrong ones, if the groups from each one on are called positive."""
    return votes.sum() - 2 * np.append(0, np.cumsum(votes))
