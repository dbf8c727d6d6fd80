"""Linear separability in exact arithmetic."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats

Exact = NDArray[Any]  # Of Python integers.


def exact_separator(points: Floats, signs: Floats) -> Floats | None:
    """The rounded normal, origin and offset of a separating hyperplane, or None if there is none.

    By Gordan's theorem there is one unless some average of the vectors sign·(x, 1) is zero. Phase
    one of the simplex method looks for that average, and its dual solution is the hyperplane. The
    basis's inverse is multiplied by its determinant, which keeps it in integers.
    """
    vectors = np.column_stack([points * signs[:, None], signs, np.ones(len(signs))])
    scaled, scales = zip(*map(_as_integers, vectors.T), strict=True)
    columns = np.column_stack(scaled)
    inverse, determinant = np.eye(columns.shape[1], dtype=object), 1
    artificial = np.ones(len(inverse), bool)
    while inverse[artificial, -1].any():
        dual = inverse[artificial].sum(0)
        gains = columns @ dual
        if gains.max() <= 0:
            return _rounded((-dual * np.array(scales, object))[:-1], points[-1])
        entering = inverse @ columns[gains.argmax()]
        row = _leaving(inverse, entering)
        pivoted = (inverse * entering[row] - np.outer(entering, inverse[row])) // determinant
        pivoted[row] = inverse[row]
        inverse, determinant, artificial[row] = pivoted, entering[row], False
    return None


def _as_integers(values: Floats) -> tuple[Exact, int]:
    """The values times the least power of two that makes them all integers, and that power."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    scale = max(denominator for _, denominator in ratios)
    return np.array([top * (scale // bottom) for top, bottom in ratios], object), scale


def _rounded(weights: Exact, origin: Floats) -> Floats:
    """A hyperplane in floats, from its weights on (x, 1)."""
    exact: list[Any] = [*weights[:-1], weights @ [*map(Fraction, origin.tolist()), 1]]
    largest = max(map(abs, exact))
    *normal, offset = (float(Fraction(value, largest)) for value in exact)
    return np.array([*normal, *origin, offset])


def _leaving(inverse: Exact, entering: Exact) -> int:
    """The lexicographic ratio test, under which no basis comes twice."""
    best, *others = np.flatnonzero(entering > 0).tolist()
    for row in others:
        if list(inverse[row, ::-1] * entering[best]) < list(inverse[best, ::-1] * entering[row]):
            best = row
    return best
