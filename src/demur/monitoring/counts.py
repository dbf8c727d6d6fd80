"""Weighted counts in contingency tables, and the rates and intervals that follow from them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core.contract import Floats, Records
from demur.monitoring.rows import RIGHT, WRONG
from demur.monitoring.summaries import Rate

ROWS, WEIGHT, SQUARES = BASIC_SUMS = range(3)
"""What every table sums: the rows, their weights, and the squares of their weights."""

VALUE_UNIT = 1e-6
"""The unit in which the rows' values are summed."""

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


def values_of(rows: Records, weights: Floats) -> Floats:
    """Each row's weighted value, as a whole number of `VALUE_UNIT`."""
    return np.round(rows["value"] * weights / VALUE_UNIT)


def weighted(sign: int, weights: Floats) -> list[Floats]:
    """The amounts of the basic sums for rows of these weights. A `sign` of -1 takes them out."""
    return [np.full(len(weights), float(sign)), sign * weights, sign * weights**2]


def proportion(count: float, total: float, unit: float = 1.0) -> Rate | None:
    """A share with its Wilson score interval (Wilson, 1927), or None if the total is 0.

    With weighted rows, `unit` is their `weight_per_sample`.
    """
    if not total:
        return None
    count, total = float(count / unit), float(total / unit)
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(max(count * (total - count), 0) / total + _Z**2 / 4)
    low = max(0.0, (centre - spread) / (total + _Z**2)) if count else 0.0
    high = min(1.0, (centre + spread) / (total + _Z**2))
    return Rate(count / total, low, high, round(count), round(total))


def bounded_proportion(counts: Floats, totals: Floats, labelled: float) -> Rate | None:
    """A share that is partly estimated, from its counts in the best, likeliest and worst case.

    Its interval spans the Wilson intervals of all three. It rests on `labelled` rows.
    """
    best, likeliest, worst = map(proportion, counts, totals)
    if not (best and likeliest and worst):
        return None
    low, high = min(best.low, likeliest.low), max(worst.high, likeliest.high)
    return Rate(likeliest.rate, low, high, round(likeliest.rate * labelled), round(labelled))


def weight_per_sample(sums: Floats) -> Any:
    """What to divide weighted counts by to get Kish's effective sample size, (Σw)² / Σw² (1965)."""
    return np.maximum(sums[SQUARES], 1) / np.maximum(sums[WEIGHT], 1)


def error_rate(sums: Floats) -> Rate | None:
    """The weighted share of wrong guesses, from sums by outcome."""
    checked = sums[:, RIGHT] + sums[:, WRONG]
    return proportion(sums[WEIGHT, WRONG], checked[WEIGHT], weight_per_sample(checked))
