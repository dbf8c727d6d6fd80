"""Hypothesis classes on which the fewest mistakes can be found exactly."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demur.core.contract import Floats
from demur.errors import InputError


class Solvable(Protocol):
    """A hypothesis is an array of `size` numbers, so that it can be saved."""

    width: int
    size: int
    vc_dimension: int

    def best(self, x: Floats, labels: Floats) -> Floats:
        """A hypothesis with the fewest mistakes on these rows, whose labels are ±1."""

    def score(self, hypothesis: Floats, x: Floats) -> float:
        """Its sign is the row's label. Zero counts as positive."""


class Thresholds:
    """One column, cut in two with either side positive. A hypothesis is (side, cut)."""

    width, size, vc_dimension = 1, 2, 2

    def best(self, x: Floats, labels: Floats) -> Floats:
        values, groups = np.unique(x[:, 0], return_inverse=True)
        leads = _leads(np.bincount(groups, labels))[:-1]
        gap = np.abs(leads).argmax()
        if gap == 0:
            return np.array([math.copysign(1, leads[gap]), -math.inf])
        low, high = values[gap - 1 : gap + 1]
        cut = max(low / 2 + high / 2, np.nextafter(low, high))
        return np.array([math.copysign(1, leads[gap]), cut])

    def score(self, hypothesis: Floats, x: Floats) -> float:
        side, cut = hypothesis
        return side if x[0] >= cut else -side


class Halfplanes:
    """Two columns, parted by a line through the origin. A hypothesis is its normal."""

    width, size, vc_dimension = 2, 2, 2

    def best(self, x: Floats, labels: Floats) -> Floats:
        x, labels = x[x.any(axis=1)], labels[x.any(axis=1)]  # The origin is always positive.
        if not len(x):
            return np.array([1.0, 0.0])
        # Mirrored into the upper half plane, the rows are in order of angle and a line cuts them.
        mirror = np.sign(np.where(x[:, 1] == 0, x[:, 0], x[:, 1]))
        x = x * mirror[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            order = -x[:, 0] / np.abs(x[:, 1])  # Unlike an angle, equal for all collinear rows.
        _, firsts, groups = np.unique(order, return_index=True, return_inverse=True)
        leads = _leads(np.bincount(groups, mirror * labels))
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
        # A dot product may fuse its operations, and then miss 0 for a row on the line.
        return hypothesis[0] * x[0] + hypothesis[1] * x[1]


class Finite:
    """A table of ±1, hypothesis × point. A row is a point's index, and a hypothesis is its own."""

    width, size = 1, 1

    def __init__(self, table: ArrayLike) -> None:
        self.table = np.array(table, np.float64)
        self.vc_dimension = max(1, len(self.table).bit_length() - 1)  # An upper bound.

    def best(self, x: Floats, labels: Floats) -> Floats:
        votes = np.bincount(x[:, 0].astype(int), labels, self.table.shape[1])
        return np.array([(self.table @ votes).argmax()], np.float64)

    def score(self, hypothesis: Floats, x: Floats) -> float:
        if not (0 <= x[0] < self.table.shape[1] and x[0] % 1 == 0):
            raise InputError(f"{x[0]:g} is not a point from 0 to {self.table.shape[1] - 1}")
        return self.table[int(hypothesis[0]), int(x[0])]


def _leads(votes: NDArray[Any]) -> Floats:
    """Right answers less wrong ones, if the groups from each one on are called positive."""
    return votes.sum() - 2 * np.append(0, np.cumsum(votes))
