"""Halfspaces."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from demur.abstention.classes.geometric import Geometric
from demur.abstention.classes.separation import separate
from demur.abstention.classes.space import Point
from demur.core.contract import Floats

_MAX_WITNESSES = 20_000  # In 100 dimensions they take 32 MB.


class Halfspaces(Geometric):
    """Halfspaces in `width` dimensions: 1[a·x ≥ b].

    The reduction dimension is O(width²·l) by Lemma 18, which gives no constant.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.vc_dimension = width + 1
        # A witness is the last separating halfspace found for some extra points and their labels.
        # All restrictions share the witnesses, and try one before they solve a linear program.
        self._witnesses: dict[object, Floats] = {}

    def is_empty(self) -> bool:
        return not self._fits((), ())

    def allows(self, x: Point, label: int) -> bool:
        return self._fits((x,), (label,))

    def shatters(self, points: Sequence[Point]) -> bool:
        if len(points) + self.restricted > self.vc_dimension:
            return False  # By Radon's theorem, on these points and any one example.
        return all(self._fits(points, labels) for labels in product((1, 0), repeat=len(points)))

    def _fits(self, extra: Sequence[Point], labels: tuple[int, ...]) -> bool:
        points = np.concatenate([self._points, np.reshape(extra, (-1, self.width))])
        positive = np.concatenate([self._positive, np.array(labels, bool)])
        if positive.all() or not positive.any():
            return True
        question = (*extra, labels)
        guess = self._witnesses.get(question, self._witnesses.get("latest"))
        witness = separate(points, np.where(positive, 1.0, -1.0), guess)
        if witness is None:
            return False
        if len(self._witnesses) > _MAX_WITNESSES:
            self._witnesses.clear()
        self._witnesses[question] = self._witnesses["latest"] = witness
        return True
