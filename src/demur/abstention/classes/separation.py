"""An exact test of linear separability, by linear programming.

The solver HiGHS only proposes an answer: with its tolerances, it calls points inseparable once they
are about 1e-10 apart. Its answer stands if its certificate survives rounding error. Otherwise a
simplex method in integers decides.
"""

import highspy
import numpy as np
from numpy.typing import NDArray

from demur.abstention.classes.simplex import exact_separator
from demur.core.contract import Floats
from demur.core.jit import kernel
from demur.core.steps import step

_BATCH = 24  # The fewest constraints added at a time. Below this, HiGHS's set-up is the whole cost.
_ROUNDING = 16 * np.finfo(float).eps  # More than the relative error that one term adds to a sum.
_TINY = np.finfo(float).tiny  # More than the error of an underflow.


@np.errstate(all="ignore")  # Whatever overflows fails the checks.
def separate(points: Floats, signs: Floats, guess: Floats | None = None) -> Floats | None:
    """A witness that the points can be separated, or None if they cannot.

    A witness is a separating hyperplane, rounded to floats: its normal, an origin and its value
    there, end to end. This is a cutting-plane method, which starts with the newest points.
    """
    if guess is not None and (margins(guess, points, signs) > 0).all():
        return guess
    chosen = np.arange(len(points))[-_BATCH:]
    while (witness := _separate_all(points[chosen], signs[chosen])) is not None:
        found = margins(witness, points, signs)
        found[chosen] = np.inf
        doubtful = np.flatnonzero(~(found > 0))
        if not len(doubtful):
            break
        worst = doubtful[np.argsort(found[doubtful])[: max(_BATCH, len(chosen) // 4)]]
        chosen = np.concatenate([worst, chosen])
    return witness


@step
def margin(witness: Floats, x: Floats, sign: float) -> float:
    """A lower bound on the signed margin of x under a witness, allowing for all rounding error."""
    width, value, size, doubt = len(x), witness[-1], abs(witness[-1]), _TINY
    for column in range(width):
        shifted = x[column] - witness[width + column]
        value += witness[column] * shifted
        size += abs(witness[column] * shifted)
        doubt += _TINY * max(abs(shifted), 1.0)
    return sign * value - width * _ROUNDING * size - doubt


@kernel
def margins(witness: Floats, points: Floats, signs: Floats) -> Floats:
    """`margin` for each point."""
    found = np.empty(len(points))
    for row in range(len(points)):
        found[row] = margin(witness, points[row], signs[row])
    return found


def _separate_all(points: Floats, signs: Floats) -> Floats | None:
    rows, origin, unit = _scaled(points, signs)
    solution, conflict = _solve(rows)
    if solution is not None:
        witness = np.concatenate([solution[:-1] / unit, origin, solution[-1:]])
        if (margins(witness, points, signs) > 0).all():
            return witness
    elif conflict.any() and (
        _surround_zero(rows[conflict]) or exact_separator(points[conflict], signs[conflict]) is None
    ):
        return None
    return exact_separator(points, signs)


def _scaled(points: Floats, signs: Floats) -> tuple[Floats, Floats, Floats]:
    """Constraints, with the origin and units that suit the solver's tolerances."""
    origin = points[-1]
    spread = np.abs(points - origin)
    typical = np.sort(spread, 0)[len(points) // 2]
    unit = np.where(typical > 0, typical, np.where(spread.any(0), spread.max(0), 1.0))
    rows = np.column_stack([(points - origin) / unit, np.ones(len(points))]) * signs[:, None]
    return rows / np.abs(rows).max(1, keepdims=True), origin, unit


def _solve(rows: Floats) -> tuple[Floats | None, NDArray[np.bool_]]:
    """Some w with rows·w ≥ 1, or else the rows that the solver's dual ray says conflict.

    If the solver reaches no result, it gives neither.
    """
    (count, width), nothing = rows.shape, np.zeros(len(rows), bool)
    if not np.isfinite(rows).all():
        return None, nothing
    highs = highspy.Highs()  # Cold, because warm starts often end with no result.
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
