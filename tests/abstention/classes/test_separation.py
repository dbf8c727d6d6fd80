"""Halfspaces are decided exactly, whatever the solver says."""

from fractions import Fraction
from itertools import product

import highspy
import numpy as np
import pytest

from demur.abstention.classes import Halfspaces
from demur.abstention.classes.separation import _surround_zero, margins, separate
from demur.abstention.classes.simplex import exact_separator
from tests.abstention import cases
from tests.abstention.cases import seeded

GRID = cases.halfspaces(None)
LABELLINGS = list(product((0, 1), repeat=len(GRID.points)))


def signs(labels):
    return 2.0 * np.array(labels) - 1


def fits(solver, points, sides):
    """Whether it finds a witness, which must put no point on the wrong side beyond rounding."""
    witness = solver(points, sides)
    assert witness is None or not (margins(witness, points, -sides) > 0).any()
    return witness is not None


def test_the_exact_simplex_finds_the_58_halfspaces_of_a_grid():
    points = np.array(GRID.points)
    assert [y for y in LABELLINGS if fits(exact_separator, points, signs(y))] == GRID.hypotheses
    assert len(GRID.hypotheses) == 58


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1, 2.0**50), ([2.0**-900, 2.0**900], 0), (2.0**1023, -1)]
)
def test_units_and_origin_change_no_prediction(scale, shift):
    points = (np.array(GRID.points) + shift) * scale
    assert [y for y in LABELLINGS if fits(separate, points, signs(y))] == GRID.hypotheses


@pytest.mark.slow
@pytest.mark.parametrize(
    "status", ["kUnknown", "kTimeLimit", "kSolveError", "kInfeasible", "kOptimal"]
)
def test_a_missing_or_false_prediction_is_not_believed(status, monkeypatch):
    claim = getattr(highspy.HighsModelStatus, status)
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda self: claim)
    points = np.array(GRID.points)
    assert [y for y in LABELLINGS if fits(separate, points, signs(y))] == GRID.hypotheses


@seeded(60)
def test_the_solver_and_the_exact_simplex_agree(random):
    width = random.integers(1, 6)
    points = random.normal(size=(random.integers(2, 60), width)).round(random.choice([0, 1, 9]))
    labels = (points @ random.normal(size=width) > 0) ^ (random.random(len(points)) < 0.03)
    assert fits(separate, points, signs(labels)) == fits(exact_separator, points, signs(labels))


@seeded(4)
def test_bisection_to_the_last_bit_never_rules_out_the_true_label(random):
    normal = random.integers(1, 100, 3).tolist()

    def label(x):
        return int(sum(a * Fraction(value) for a, value in zip(normal, x, strict=True)) >= 0)

    points = [tuple(x) for x in random.normal(size=(30, 3))]
    space = Halfspaces(3).restrict_all([(x, label(x)) for x in points])
    ends = {label(x): np.array(x) for x in points}
    for _ in range(60):
        x = tuple((ends[0] + ends[1]) / 2)
        assert space.allows(x, label(x))
        space, ends[label(x)] = space.restrict(x, label(x)), np.array(x)


@pytest.mark.parametrize("gap", [1e-9, 1e-10, 1e-11, 1e-13])
@seeded(10)
def test_a_gap_below_the_solvers_tolerance_still_separates(gap, random):
    normal, sides = np.array([2, 3, 6]) / 7, random.choice([-1.0, 1.0], 40)
    points = random.normal(size=(40, 3))
    points += np.outer(gap * sides - points @ normal, normal)
    assert fits(separate, points, sides)


@pytest.mark.parametrize(("nudge", "proved"), [(0.5, True), (1e-17, False), (-1e-9, False)])
def test_only_a_conflict_beyond_rounding_is_proved_in_floats(nudge, proved):
    assert _surround_zero(np.array([[1, -nudge], [-1, -nudge], [0, 1]])) == proved
