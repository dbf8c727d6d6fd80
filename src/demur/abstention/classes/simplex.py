"""Linear separability in exact arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats

Exact = NDArray[Any]  # Of Python integers.


def separable(points: Floats, signs: Floats) -> bool:
    """By Gordan's theorem, it is unless some average of the vectors sign·(x, 1) is zero.

    Phase one of the simplex method looks for that average. The basis's inverse is held times its
    determinant, which keeps it whole.
    """
    if not len(points):
        return True
    vectors = np.column_stack([points * signs[:, None], signs, np.ones(len(signs))])
    columns = np.column_stack([_whole(coordinate) for coordinate in vectors.T])
    inverse, determinant = np.eye(columns.shape[1], dtype=object), 1
    artificial = np.ones(len(inverse), bool)
    while inverse[artificial, -1].any():
        gains = columns @ inverse[artificial].sum(0)
        if gains.max() <= 0:
            return True
        entering = inverse @ columns[gains.argmax()]
        row = _leaving(inverse, entering)
        pivoted = (inverse * entering[row] - np.outer(entering, inverse[row])) // determinant
        pivoted[row] = inverse[row]
        inverse, determinant, artificial[row] = pivoted, entering[row], False
    return False


def _whole(values: Floats) -> Exact:
    """The values, times the least power of two that makes them all integers."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    scale = max(denominator for _, denominator in ratios)
    return np.array([numerator * (scale // divisor) for numerator, divisor in ratios], object)


def _leaving(inverse: Exact, entering: Exact) -> int:
    """The lexicographic ratio test, under which no basis comes twice."""
    best, *others = np.flatnonzero(entering > 0).tolist()
    for row in others:
        if list(inverse[row, ::-1] * entering[best]) < list(inverse[best, ::-1] * entering[row]):
            best = row
    return best
