"""Finds which whole numbers are ids, and which two columns hold ids of one population.

Both tests compare the history of a sampled value v with that of v + 1. A measurement's neighbour is
much like it, while an id's neighbour is a stranger, so the neighbour serves as a control.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Records
from demur.ensemble.history import columns, index
from demur.ensemble.history.columns import Columns

_LEAST_VALUES = 24  # In the sample.
_DISPERSED = 2.0  # The median of a chi-squared statistic with one degree of freedom is 0.45.
_LEAST_CONTRAST = 0.25  # With many rows, even the slope of a smooth density is significant.
_SIGNIFICANT = 3.5  # Standard errors.

Lookup = Callable[[Floats, int], NDArray[np.float64]]
"""Gives one field of the histories that these values have in the column at a slot, or 0."""


def lookup(known: index.Index, field: NDArray[np.generic]) -> Lookup:
    """Return a lookup of one field of the entries."""

    def values_of(numbers: Floats, slot: int) -> Floats:
        entries = [index.find(known, index.key_of(number, slot)) for number in numbers.tolist()]
        return np.array([field[entry] if entry >= 0 else 0 for entry in entries], float)

    return values_of


def find_ids(state: Columns, rows: Lookup) -> None:
    """Mark the columns in which neighbouring values' counts differ by more than Poisson noise."""
    for column in columns.chosen(state):
        values = _sampled(state, column)
        if not column["is_id"] and len(values) >= _LEAST_VALUES:
            # The sampled row itself is left out of its value's count.
            own, other = rows(values, column["slot"]) - 1, rows(values + 1, column["slot"])
            gaps, totals = abs(own - other), own + other + 2
            is_significant = np.median(gaps**2 / totals) > _DISPERSED
            column["is_id"] = is_significant and np.median(gaps / totals) > _LEAST_CONTRAST


def find_shared_ids(state: Columns, latest_time: Lookup) -> None:
    """Pair two entities if each one's values came in the other more lately than their neighbours.

    That is a sign test. At most one pair is found, such as a sender and a receiver.
    """
    found = columns.chosen(state)
    if (found["shared"] >= 0).any():
        return
    for pair in combinations([column for column in found if column["events"] >= 0], 2):
        signs = np.concatenate(
            [
                np.sign(latest_time(values, other["slot"]) - latest_time(values + 1, other["slot"]))
                for column, other in (pair, pair[::-1])
                for values in [_sampled(state, column)]
            ]
        )
        if signs.sum() > _SIGNIFICANT * np.sqrt(np.count_nonzero(signs)):
            for column, other in pair, pair[::-1]:
                column["partner"], column["is_id"] = other["slot"], True
                columns.add_features(state, column, "shared")
            return


def _sampled(state: Columns, column: Records) -> Floats:
    values = np.unique(state.sample[column["slot"]])
    return values[abs(values) < 2.0**52]
