"""Axis-aligned boxes."""

from collections.abc import Sequence

import numpy as np

from demur.abstention.classes.geometric import Geometric
from demur.abstention.classes.line import rank_bound
from demur.abstention.classes.space import Point
from demur.core.contract import Floats


class Boxes(Geometric):
    """Axis-aligned boxes, 1[a ≤ x ≤ b] in each of `width` coordinates, and the zero function.

    All negatives are kept. Contrary to Proposition 20, they do not reduce to a range for each side.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.vc_dimension = 2 * width

    def is_empty(self) -> bool:
        return not self.shatters(())

    def shatters(self, points: Sequence[Point]) -> bool:
        # Smaller boxes exclude more, so only the labellings with at most one 0 can fail.
        inside = np.concatenate(
            [np.reshape(points, (-1, self.width)), self._points[self._positive]]
        )
        if _encloses(inside, self._points[~self._positive]):
            return False
        return not any(_encloses(np.delete(inside, i, 0), inside[[i]]) for i in range(len(points)))

    def reduction_dimension(self, examples: int) -> int:
        return rank_bound(self.width, examples)


def _encloses(inside: Floats, others: Floats) -> bool:
    """Whether the smallest box around `inside` holds any of the others."""
    low, high = inside.min(0, initial=np.inf), inside.max(0, initial=-np.inf)
    return bool(((low <= others) & (others <= high)).all(1).any())
