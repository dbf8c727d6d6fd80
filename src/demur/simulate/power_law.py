"""How fast a measured error grows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class PowerLaw(NamedTuple):
    exponent: float
    factor: float


def fit(sizes: Sequence[float], values: Sequence[float]) -> PowerLaw | None:
    """value ≈ factor·size^exponent, by least squares in logarithms. None if undetermined."""
    if len(values) < 2 or min(values) <= 0:
        return None
    slope, intercept = np.polyfit(np.log(sizes), np.log(values), 1)
    return PowerLaw(float(slope), float(np.exp(intercept)))


def exponent(sizes: Sequence[float], values: Sequence[float]) -> float | None:
    law = fit(sizes, values)
    return law.exponent if law else None
