from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.drift.erm import FiniteClass, WindowedERM, best_halfplane, best_threshold
from demur.errors import InputError
from demur.simulate.drift.players import driven
from demur.simulate.drift.streams import Thresholds
from tests.oracles.drift import sgn

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
signs = st.sampled_from([-1.0, 1.0])


def labelled(*cells):
    """Small whole coordinates, so that repeated, opposite and zero rows are common."""
    rows = st.lists(st.tuples(*cells, signs), min_size=1, max_size=15).map(np.array)
    return rows.map(lambda table: (table[:, :-1], table[:, -1]))


def mistakes(hypothesis, x, labels):
    return sum(sgn(hypothesis(row)) != label for row, label in zip(x, labels, strict=True))


@quick
@given(labelled(st.integers(-4, 4)))
def test_threshold_equals_brute_force(rows):
    fewest = min(mistakes(lambda x, cut=cut: x[0] - cut, *rows) for cut in range(-4, 6))
    assert mistakes(best_threshold(*rows), *rows) == fewest


def test_threshold_parts_adjacent_floats():
    rows = np.array([[1.0], [np.nextafter(1, 2)]]), np.array([-1.0, 1.0])
    assert mistakes(best_threshold(*rows), *rows) == 0


@quick
@given(labelled(st.integers(-2, 2), st.integers(-2, 2)))
def test_halfplane_equals_brute_force(rows):
    angles = np.radians(np.arange(1, 360, 7))  # Directions of these rows are over 18° apart.
    normals = np.column_stack([np.cos(angles + 0.001), np.sin(angles + 0.001)])
    fewest = min(mistakes(normal.dot, *rows) for normal in normals)
    assert mistakes(best_halfplane(*rows), *rows) == fewest


@quick
@given(
    labelled(st.integers(0, 3)),
    st.sets(st.sampled_from(list(product([-1, 1], repeat=4))), min_size=1),
)
def test_finite_class_equals_brute_force(rows, table):
    fewest = min(mistakes(lambda x, h=h: h[int(x[0])], *rows) for h in table)
    assert mistakes(FiniteClass(sorted(table))(*rows), *rows) == fewest


@pytest.mark.parametrize("refit_every", [1, 7, 20])
def test_predicts_with_the_fit_to_the_last_window(refit_every):
    x, labels, *_ = sample = Thresholds(drift_rate=0.005).take(150)
    expected = [True] * refit_every
    for time in range(refit_every, 150):
        end = time - time % refit_every
        window = slice(max(0, end - 20), end)
        expected.append(best_threshold(x[window], labels[window])(x[time]) >= 0)
    assert driven(WindowedERM(best_threshold, 1, 20, refit_every), 1)(sample).tolist() == expected


def test_bad_input_is_named():
    with pytest.raises(InputError, match="1 and -1"):
        FiniteClass([[0, 1]])
    with pytest.raises(InputError, match="not a point from 0 to 1"):
        FiniteClass([[1, -1]])(np.array([[-1.0]]), np.ones(1))
    with pytest.raises(InputError, match="window"):
        WindowedERM(best_threshold, 1, 0)
