"""Power laws fitted to measured errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class PowerLaw(NamedTuple):
    """The law value = factor·size^exponent."""

    exponent: float
    factor: float


def fit(sizes: Sequence[float], values: Sequence[float]) -> PowerLaw | None:
    """The power law that fits best by least squares in logarithms, or None if undetermined."""
    if len(values) < 2 or min(values) <= 0:
        return None
    slope, intercept = np.polyfit(np.log(sizes), np.log(values), 1)
    return PowerLaw(float(slope), float(np.exp(intercept)))


def exponent(sizes: Sequence[float], values: Sequence[float]) -> float | None:
    """The exponent that `fit` finds, or None."""
    law = fit(sizes, values)
    return law.exponent if law else None
