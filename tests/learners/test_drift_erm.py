import numpy as np
import pytest

from demur import DriftERM, InputError
from demur.drift import classes
from demur.simulate.drift.streams import Circle, Thresholds


@pytest.mark.parametrize("refit_every", [3, 7, 20])
def test_predicts_with_the_fit_to_the_last_window(refit_every):
    x, labels, *_ = Thresholds(drift_rate=0.005).take(150)
    decisions = DriftERM(window=20, refit_every=refit_every).replay(x, labels)
    space, expected = classes.Thresholds(), []
    signs = np.where(labels == labels[0], -1.0, 1.0)  # The first label has the code 0.
    for time in range(refit_every, 150):
        end = time - time % refit_every
        window = slice(max(0, end - 20), end)
        score = space.score(space.best(x[window], signs[window]), x[time])
        expected.append(-labels[0] if score >= 0 else labels[0])
    assert decisions.answer.tolist() == [None] * refit_every + expected


def test_the_default_window_is_the_theorems():
    assert DriftERM("halfplanes", drift_rate=1e-4, noise=0.25).facts() == {
        "window": 200,
        "refit_every": 25,
    }


def test_a_finite_class_follows_a_change_of_hypothesis():
    table = np.array([["no", "yes", "yes"], ["yes", "no", "yes"], ["no", "no", "no"]])
    points = np.arange(200) % 3
    labels = table[np.arange(200) // 100, points]
    wrong = DriftERM(table, window=12).replay(points[:, None], labels).guess != labels
    assert wrong[100:112].any() and not wrong[10:100].any() and not wrong[112:].any()


def test_guesses_only_labels_that_were_delivered():
    model = DriftERM("halfplanes", refit_every=1)
    guesses = model.replay(Circle().take(40).x, ["a"] * 10 + ["b"] * 30, delay=5).guess
    assert guesses[:16].tolist() == [None] * 6 + ["a"] * 10


def test_a_first_fit_that_never_comes_is_reported():
    model, sample = DriftERM(drift_rate=1e-8), Thresholds().take(100)
    assert not model.replay(sample.x, sample.label).answered.any()
    assert "needs 2,283 labelled rows" in model.notes()[0]


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"hypotheses": "boxes"}, None, "thresholds, halfplanes"),
        ({"hypotheses": [[0, 1], [0]]}, None, "equally long"),
        ({"hypotheses": [[1, 1]]}, None, "two labels"),
        ({"hypotheses": [[0, 1, 2]]}, None, "one label too many"),
        ({"window": 0}, None, "window"),
        ({"drift_rate": 5e-324}, None, "over 10,000,000 rows"),
        ({"noise": "low"}, None, "noise"),
        ({}, [[1, 2], [3, 4]], r"one column, not 2 \(x0, x1\)"),
        ({"hypotheses": [[0, 1]]}, [[1], [-1]], "row 2: -1 is not a point from 0 to 1"),
    ],
)
def test_bad_input_is_named(options, rows, message):
    with pytest.raises(InputError, match=message):
        DriftERM(**options).replay(np.array(rows), [0, 1])
