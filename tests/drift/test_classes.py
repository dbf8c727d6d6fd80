from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.drift.classes import Finite, Halfplanes, Thresholds
from tests.oracles.drift import sgn

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
signs = st.sampled_from([-1.0, 1.0])


def labelled(*cells):
    """Small whole coordinates, so that repeated, opposite and zero rows are common."""
    rows = st.lists(st.tuples(*cells, signs), min_size=1, max_size=15).map(np.array)
    return rows.map(lambda table: (table[:, :-1], table[:, -1]))


def mistakes(score, x, labels):
    return sum(sgn(score(row)) != label for row, label in zip(x, labels, strict=True))


def solved(space, x, labels):
    hypothesis = space.best(x, labels)
    return mistakes(lambda row: space.score(hypothesis, row), x, labels)


@quick
@given(labelled(st.integers(-4, 4)))
def test_threshold_equals_brute_force(rows):
    rules = product([-1, 1], np.arange(-4.5, 5))
    fewest = min(mistakes(lambda x, s=side, c=cut: s * (x[0] - c), *rows) for side, cut in rules)
    assert solved(Thresholds(), *rows) == fewest


def test_threshold_parts_adjacent_floats():
    x = np.array([[1.0], [np.nextafter(1, 2)]])
    assert solved(Thresholds(), x, np.array([-1.0, 1.0])) == 0
    assert solved(Thresholds(), x, np.array([1.0, -1.0])) == 0


@quick
@given(labelled(st.integers(-2, 2), st.integers(-2, 2)))
def test_halfplane_equals_brute_force(rows):
    # These whole normals give every line through such a row, and one in every gap between them.
    normals = [np.array(normal) for normal in product(range(-4, 5), repeat=2) if any(normal)]
    assert solved(Halfplanes(), *rows) == min(mistakes(normal.dot, *rows) for normal in normals)


def test_a_line_through_opposite_rows_calls_both_positive():
    x = np.array([[0.1, 0.7], [-0.2, -1.4], [1.0, 0.0]])
    assert solved(Halfplanes(), x, np.array([1.0, 1.0, -1.0])) == 0


@quick
@given(
    labelled(st.integers(0, 3)),
    st.sets(st.sampled_from(list(product([-1, 1], repeat=4))), min_size=1),
)
def test_finite_class_equals_brute_force(rows, table):
    fewest = min(mistakes(lambda x, h=h: h[int(x[0])], *rows) for h in table)
    assert solved(Finite(sorted(table)), *rows) == fewest
