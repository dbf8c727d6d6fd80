"""Weighted counts in contingency tables, and the rates and intervals that follow from them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core.contract import Floats
from demur.monitoring.rows import RIGHT, WRONG
from demur.monitoring.summaries import Rate

ROWS, WEIGHT, SQUARES = BASIC_SUMS = range(3)
"""What every table sums: the rows, their weights, and the squares of their weights."""

_Z = 1.959964  # The normal quantile of a two-sided 95% interval.


class Table:
    """A contingency table whose axes grow as needed. `sums` has a first axis for what is summed.

    Callers add only multiples of a fixed unit. Floating-point sums of those are exact, so the order
    of the rows does not matter, and subtracting a row leaves no trace of it.
    """

    def __init__(self, *shape: int, sums: int = len(BASIC_SUMS)) -> None:
        self.sums = np.zeros((sums, *shape))

    def add(self, index: Sequence[Any], amounts: Sequence[Floats]) -> None:
        """Add rows, given each one's index along every axis and its amount for every sum."""
        self.grow(*(1 + int(np.max(axis, initial=0)) for axis in index))
        cells = np.zeros(len(amounts[0]), np.intp)
        for axis, size in zip(index, self.sums.shape[1:], strict=True):
            if size > 1:
                cells *= size
                cells += axis
        for sums, amount in zip(self.sums, amounts, strict=True):
            np.add.at(sums.reshape(-1), cells, amount)

    def grow(self, *shape: int) -> None:
        """Make each axis at least this long."""
        missing = np.maximum(np.subtract(shape, self.sums.shape[1:]), 0)
        if missing.any():
            self.sums = np.pad(self.sums, [(0, more) for more in (0, *missing)])


def proportion(count: float, total: float, unit: float = 1.0) -> Rate | None:
    """A share with its Wilson score interval (Wilson, 1927), or None if the total is 0.

    With weighted rows, `unit` is their `weight_per_sample`.
    """
    if not total:
        return None
    count, total = float(count / unit), float(total / unit)
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    low = max(0.0, (centre - spread) / (total + _Z**2)) if count else 0.0
    high = min(1.0, (centre + spread) / (total + _Z**2))
    return Rate(count / total, low, high, round(count), round(total))


def weight_per_sample(sums: Floats) -> Any:
    """What to divide weighted counts by to get Kish's effective sample size, (Σw)² / Σw² (1965)."""
    return np.maximum(sums[SQUARES], 1) / np.maximum(sums[WEIGHT], 1)


def error_rate(sums: Floats) -> Rate | None:
    """The weighted share of wrong guesses, from sums by outcome."""
    checked = sums[:, RIGHT] + sums[:, WRONG]
    return proportion(sums[WEIGHT, WRONG], checked[WEIGHT], weight_per_sample(checked))
