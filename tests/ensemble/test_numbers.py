"""Easy rules over awkward numbers. Nearly all of the last rows must be answered, and rightly."""

import numpy as np
import pandas as pd
import pytest

import demur
from tests.ensemble.streams import error, halfspace


def assert_learned(rows, y, delay=0, **options):
    last = demur.Classifier(**options).replay(rows, y, delay)[-1000:]
    assert last.answered.mean() >= 0.9
    assert error(last, np.asarray(y)[-1000:]) < 0.06


@pytest.fixture(params=[True, False], ids=["trees", "no-trees"])
def trees(request):
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "factor"), [(10, 1), (1000, 1), (0, 100), (0, 0.001)])
def test_columns_that_all_move_are_answered_again(shift, factor, trees):
    X, y = halfspace(30_000 if factor < 1 else 9000, blur=0, width=3)
    X[5000:] = X[5000:] * factor + shift
    assert_learned(X, y, trees=trees)


def test_a_move_under_late_labels():
    X, y = halfspace(10_000, blur=0, width=3)
    X[5000:] += 10
    assert_learned(X, y, delay=200)


@pytest.mark.parametrize("rows", [[3, 7], [0, 1, 2, 4, 9], slice(5, None, 25)], ids=str)
def test_sentinels(rows, trees):
    X, y = halfspace(4000, blur=0, width=3)
    X[rows, 0] = 999999
    assert_learned(X, y, trees=trees)


def test_heavy_tails(trees):
    X, y = halfspace(4000, blur=0, width=3)
    assert_learned(np.exp(3 * X), y, trees=trees)


@pytest.mark.parametrize("form", [np.asarray, pd.Categorical])
@pytest.mark.parametrize("labels", [2, 5])
def test_integer_codes_that_decide_the_label(form, labels, trees):
    rng = np.random.default_rng(0)
    codes = rng.integers(500, size=6000)
    rows = pd.DataFrame({"merchant": form(codes), "noise": rng.normal(size=len(codes))})
    assert_learned(rows, rng.integers(labels, size=500)[codes], trees=trees)


def test_a_list_of_floats():
    X, y = halfspace(3000, blur=0, width=16)
    assert_learned([{"vector": row} for row in X.tolist()], y)
