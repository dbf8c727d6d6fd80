"""Feature selection for the values' label rates.

A rate drifts as labels accumulate. Where it tells nothing that its column does not, as with ages or
a dozen categories, trees fitted with it measured worse.
"""

import numpy as np

from demur.core.contract import Floats, Floats32, Integers
from demur.ensemble.trees.fitting import MOST_BINS

_BINS = 48  # Of a column's distinct values.
_EVIDENCE = 4.0  # Standard errors,
_EVIDENCE_IF_NEW = 14.0  # or so many if values seldom recur, as with measurements:
_MOST_NEW = 1 / 3  # in more than this share of rows, a value has no label yet.
_ROWS = 8000  # The latest of the sample, whose rates rest on the most labels.


def is_informative(cells: Floats32, rates: Floats32, truths: Integers, weights: Floats) -> bool:
    """Return whether the rate predicts the label, by a score test within bins of the column."""
    values, ranks = np.unique(cells[-_ROWS:], return_inverse=True)
    if len(values) <= MOST_BINS:  # Trees can tell so many apart by themselves.
        return False
    bins, weights = ranks * _BINS // len(values), weights[-_ROWS:]
    totals, products = np.bincount(bins, weights), weights
    for each in (rates[-_ROWS:], truths[-_ROWS:] > 0):
        products = products * (each - (np.bincount(bins, each * weights) / totals)[bins])
    needed = _EVIDENCE_IF_NEW if (rates[-_ROWS:] == 0).mean() > _MOST_NEW else _EVIDENCE
    return bool(products.sum() > needed * np.sqrt(np.square(products).sum()))
