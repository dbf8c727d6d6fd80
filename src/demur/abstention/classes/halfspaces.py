"""Halfspaces, by linear programming."""

from collections.abc import Sequence
from itertools import product

import highspy
import numpy as np
from numpy.typing import NDArray

from demur.abstention.classes.geometric import Geometric
from demur.abstention.classes.space import Point
from demur.core.contract import Floats
from demur.errors import InputError

_BATCH = 24  # Constraints added to a program at a time.
_REMEMBERED = 20_000
_ATTEMPTS = [("simplex", "off"), ("simplex", "on"), ("ipm", "on")]  # Solver and presolve.


class NoVerdictError(InputError):
    """HiGHS neither separated the points nor proved that nothing does."""


class Halfspaces(Geometric):
    """1[a·x ≥ b] in `width` dimensions.

    Its reduction dimension is O(width²·l) by Lemma 18, which gives no constant.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.vc_dimension = width + 1
        # The last halfspace found for each question. All restrictions share it, and check it first.
        self._witnesses: dict[object, Floats] = {}

    def is_empty(self) -> bool:
        return not self._fits((), ())

    def allows(self, x: Point, label: int) -> bool:
        return self._fits((x,), (label,))

    def shatters(self, points: Sequence[Point]) -> bool:
        return all(self._fits(points, labels) for labels in product((1, 0), repeat=len(points)))

    def _fits(self, extra: Sequence[Point], labels: tuple[int, ...]) -> bool:
        points = np.concatenate([self._points, np.reshape(extra, (-1, self.width))])
        positive = np.concatenate([self._positive, np.array(labels, bool)])
        if positive.all() or not positive.any():
            return True
        signs = np.where(positive, 1.0, -1.0)
        question = (*extra, labels)
        guess = self._witnesses.get(question, self._witnesses.get("latest"))
        witness = _separate(points, signs, guess)
        if witness is not None:
            if len(self._witnesses) > _REMEMBERED:
                self._witnesses.clear()
            self._witnesses[question] = self._witnesses["latest"] = witness
        return witness is not None


def _separate(points: Floats, signs: Floats, guess: Floats | None) -> Floats | None:
    """A halfspace with each point strictly on its sign's side, or None if there is none.

    It is a normal, an origin and an offset, end to end. Few constraints matter,
    so the program starts with the newest and takes in the worst violated until none is.
    """
    if guess is not None and (_margins(guess, points, signs) > 0).all():
        return guess
    chosen = np.arange(len(points))[-_BATCH:]
    while (witness := _solve(points[chosen], signs[chosen])) is not None:
        margins = _margins(witness, points, signs)
        violated = np.flatnonzero(~(margins > 0))
        if not len(violated):
            break
        chosen = np.concatenate([violated[np.argsort(margins[violated])[:_BATCH]], chosen])
    return witness


def _margins(witness: Floats, points: Floats, signs: Floats) -> Floats:
    width = points.shape[1]
    normal, origin, offset = witness[:width], witness[width:-1], witness[-1]
    return signs * ((points - origin) @ normal + offset)


def _solve(points: Floats, signs: Floats) -> Floats | None:
    # Separability ignores origin and units, but the solver's tolerances do not.
    origin = points[-1]
    spread = np.abs(points - origin)
    typical = np.sort(spread, 0)[len(points) // 2]
    unit = np.where(typical > 0, typical, np.where(spread.any(0), spread.max(0), 1.0))
    rows = np.column_stack([(points - origin) / unit, np.ones(len(points))]) * signs[:, None]
    rows /= np.abs(rows).max(1, keepdims=True)
    for solver, presolve in _ATTEMPTS:
        status, solution = _run(rows, solver, presolve)
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status == highspy.HighsModelStatus.kOptimal:
            witness = np.concatenate([solution[:-1] / unit, origin, solution[-1:]])
            if (_margins(witness, points, signs) > 0).all():
                return witness
    raise NoVerdictError(
        f"the linear program gave no usable verdict ({status.name}): "
        "some points are too close together, or too far apart, for it"
    )


def _run(rows: Floats, solver: str, presolve: str) -> tuple[highspy.HighsModelStatus, Floats]:
    """Look for w with rows·w ≥ 1. It starts cold, because warm starts often end with no verdict."""
    count, width = rows.shape
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("solver", solver)
    highs.setOptionValue("presolve", presolve)
    highs.addVars(width, np.full(width, -np.inf), np.full(width, np.inf))
    cells: NDArray[np.int32] = np.arange(rows.size, dtype=np.int32)
    bounds = np.ones(count), np.full(count, np.inf)
    highs.addRows(count, *bounds, rows.size, cells[::width].copy(), cells % width, rows.ravel())
    highs.run()
    return highs.getModelStatus(), np.array(highs.getSolution().col_value)
