"""The base class of boxes and halfspaces."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from demur.abstention.classes.space import Example, Point, VersionSpace
from demur.errors import InputError


class Geometric(VersionSpace):
    """A version space that keeps all its examples, and has no closed form for its counts."""

    tuples: int = 32  # Enough for a share of 1 − θ to be three tuples.

    def __init__(self, width: int) -> None:
        if width < 1:
            raise InputError(f"this class needs at least one column, not {width}")
        self.width = width
        self._points = np.empty((0, width))
        self._positive = np.empty(0, bool)

    def restrict(self, x: Point, label: int) -> Self:
        return self.restrict_all([(x, label)])

    def restrict_all(self, examples: Sequence[Example]) -> Self:
        if not examples:
            return self
        points, labels = zip(*examples, strict=True)
        return self._with(
            _points=np.concatenate([self._points, points]),
            _positive=np.concatenate([self._positive, np.array(labels, bool)]),
        )
