"""Whether a hyperplane puts each point on the side of its sign.

HiGHS only proposes: with its tolerances, it calls points inseparable once they are about 1e-10
apart. A verdict stands if its proof survives rounding error, and otherwise integers decide.
"""

import highspy
import numpy as np
from numpy.typing import NDArray

from demur.abstention.classes.simplex import separable
from demur.core.contract import Floats

_BATCH = 24  # Constraints added to a program at a time.
_ROUNDING = 16 * np.finfo(float).eps  # More than the relative error that one term adds to a sum.


@np.errstate(all="ignore")  # Whatever overflows fails the checks.
def separate(points: Floats, signs: Floats, guess: Floats | None) -> tuple[bool, Floats | None]:
    """The verdict, and maybe a witness: a normal, an origin and an offset, end to end.

    Few constraints matter, so the program starts with the newest and takes in the worst violated.
    """
    if guess is not None and (_margins(guess, points, signs) > 0).all():
        return True, guess
    chosen = np.arange(len(points))[-_BATCH:]
    while True:
        rows, origin, unit = _scaled(points[chosen], signs[chosen])
        solution, conflict = _solve(rows)
        if solution is None:
            suspects = chosen[conflict]
            if _surround_zero(rows[conflict]) or not separable(points[suspects], signs[suspects]):
                return False, None
            break
        witness = np.concatenate([solution[:-1] / unit, origin, solution[-1:]])
        margins = _margins(witness, points, signs)
        violated = np.flatnonzero(~(margins > 0))
        if not len(violated):
            return True, witness
        if not (margins[chosen] > 0).all():
            break
        chosen = np.concatenate([violated[np.argsort(margins[violated])[:_BATCH]], chosen])
    return separable(points, signs), None


def _margins(witness: Floats, points: Floats, signs: Floats) -> Floats:
    """How far each point is on its own side, at the least."""
    width = points.shape[1]
    shifted, normal, offset = points - witness[width:-1], witness[:width], witness[-1]
    doubt = width * _ROUNDING * (np.abs(shifted) @ np.abs(normal) + abs(offset))
    return signs * (shifted @ normal + offset) - doubt - np.finfo(float).tiny


def _scaled(points: Floats, signs: Floats) -> tuple[Floats, Floats, Floats]:
    """Constraints, with the origin and units that suit the solver's tolerances."""
    origin = points[-1]
    spread = np.abs(points - origin)
    typical = np.sort(spread, 0)[len(points) // 2]
    unit = np.where(typical > 0, typical, np.where(spread.any(0), spread.max(0), 1.0))
    rows = np.column_stack([(points - origin) / unit, np.ones(len(points))]) * signs[:, None]
    return rows / np.abs(rows).max(1, keepdims=True), origin, unit


def _solve(rows: Floats) -> tuple[Floats | None, NDArray[np.bool_]]:
    """Some w with rows·w ≥ 1, or else the rows said to conflict: none, if there is no verdict."""
    (count, width), nothing = rows.shape, np.zeros(len(rows), bool)
    if not np.isfinite(rows).all():
        return None, nothing
    highs = highspy.Highs()  # Cold, because warm starts often end with no verdict.
    highs.silent()
    highs.setOptionValue("solver", "simplex")
    highs.setOptionValue("presolve", "off")
    highs.addVars(width, np.full(width, -np.inf), np.full(width, np.inf))
    cells: NDArray[np.int32] = np.arange(rows.size, dtype=np.int32)
    bounds = np.ones(count), np.full(count, np.inf)
    highs.addRows(count, *bounds, rows.size, cells[::width].copy(), cells % width, rows.ravel())
    highs.run()
    status = highs.getModelStatus()
    if status == highspy.HighsModelStatus.kOptimal:
        return np.array(highs.getSolution().col_value), nothing
    if status == highspy.HighsModelStatus.kInfeasible:
        return None, highs.getDualRay()[2] != 0  # type: ignore[attr-defined]
    return None, nothing


def _surround_zero(rows: Floats) -> bool:
    """Whether the rows are a simplex with zero inside, by more than rounding could undo."""
    size = rows.shape[1] + 1
    if len(rows) != size:
        return False
    left, stretches, right = np.linalg.svd(np.vstack([rows.T, np.ones(size)]))
    weights = (left[-1] / stretches) @ right
    return bool(weights.min() * stretches[-1] > size**2 * _ROUNDING * np.abs(weights).sum())
