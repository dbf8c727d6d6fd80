"""Rows' sample weights, from the column that the option `weight` names."""

import math
from typing import Any

import numpy as np

from demur.core.contract import Floats

# The weight of a row without an amount is the mean of this many first amounts. It then stays fixed,
# so rows that are sent again later cannot change it.
SAMPLE = 1000


class Weights:
    """Turns amounts into weights, so that no row is refused for its amount.

    A negative amount, such as a refund, weighs its size. A missing or unreadable one is imputed by
    the mean of the earlier ones, which keeps expected losses right on average, or else weighs 1.
    """

    def __init__(self) -> None:
        self.negative = self.missing = 0
        """The rows of each kind since this object was made. They are not saved."""
        self._total, self._count = 0.0, 0

    def of_amount(self, amount: float) -> float:
        """The weight of the next row, whose amount is NaN if it has none."""
        if math.isnan(amount):
            self.missing += 1
            return self._total / self._count if self._count else 1.0
        self.negative += amount < 0
        if self._count < SAMPLE:
            self._total += abs(amount)
            self._count += 1
        return abs(amount)

    def of_amounts(self, amounts: Floats) -> Floats:
        """`of_amount` for each of many rows, in order."""
        weights, start = np.abs(amounts), 0
        while start < len(amounts) and self._count < SAMPLE:
            weights[start] = self.of_amount(float(amounts[start]))
            start += 1
        self.negative += int(np.count_nonzero(amounts[start:] < 0))
        for index in np.flatnonzero(np.isnan(weights)).tolist():
            weights[index] = self.of_amount(math.nan)
        return weights

    def notes(self, column: str | None) -> list[str]:
        """Sentences for a summary, on the rows whose amount is not their weight."""
        notes = []
        if self.negative:
            notes.append(
                f"Rows with a negative {column!r}: {self.negative:,}. Each weighed its size."
            )
        if self.missing:
            notes.append(
                f"Rows with a blank or unreadable {column!r}: {self.missing:,}. Each was given "
                "the mean weight of the first rows."
            )
        return notes

    def snapshot(self) -> list[Any]:
        """What the imputed weight comes from, as JSON values."""
        return [self._total, self._count]

    def restore(self, saved: list[Any]) -> None:
        """Go on from a snapshot."""
        self._total, self._count = saved
