"""Risk, and the probabilities that go with it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur
from demur.policy import memos, probabilities
from tests.ensemble.streams import halfspace
from tests.policy.streams import scores


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from([2, 3, 5, 40, 1000]), st.floats(1e-7, 1.0), st.integers(0, 999))
def test_probabilities_agree_with_the_risk_and_the_guess(labels, risk, seed):
    odds = np.random.default_rng(seed).lognormal(0, 4, labels)
    guess, found, memo = seed % labels, np.zeros(labels), np.zeros(memos.SIZE, np.float32)
    probabilities.share_risk(guess, risk, True, odds, found, memo)
    assert found.sum() == pytest.approx(1) and found.min() > 0 and found.argmax() == guess
    assert 1 - found[guess] == pytest.approx(min(risk, 1 - 1 / labels), rel=1e-3)
    noted = np.array([memos.probability(memo, guess, label) for label in range(labels)])
    likeliest = np.argsort(-found)[: 5 if labels <= 5 else 4]
    assert noted[likeliest] == pytest.approx(found[likeliest], abs=1e-6)
    assert noted.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("feedback", "seed"), [("all", 0), ("all", 4), ("reviewed", 0)])
def test_a_history_of_runs_of_one_label_does_not_carry_the_first_day(feedback, seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(rng.integers(0, 2, 200), 50)
    X = rng.normal(size=(len(y), 2)) + 0.5 * y[:, None]
    model = demur.Classifier(max_miss=None, feedback=feedback)
    history = model.replay(X[:8000], y[:8000])
    day = model.replay(X[8000:], ids=range(8000, len(y)))
    assert history[4000:].answered.mean() > 0.7
    assert day.risk.mean() > 2 * history[4000:].risk.mean()
    assert day.answered.mean() < 0.05


def test_risk_rises_when_the_rows_look_new_before_any_label_says_so():
    X, y = halfspace(9000, width=8)
    risks = []
    for shift in (0.0, 3.0):
        X[8000:, 2:] += shift  # These columns have no bearing on the label.
        decisions = demur.Classifier().replay(X, y, delay=1000)
        risks.append(np.median(decisions.risk[8100:8600]))
    assert risks[1] > 1.5 * risks[0]


def test_reports_after_maturity_raise_the_stated_rate():
    """Two in five frauds are reported only after their rows were taken for honest."""
    X, y = scores(40_000, centre=-3.0, spread=1.0)
    X["at"] = np.datetime64("2026-01-01", "s") + 864 * np.arange(len(y))
    waits = np.where(np.random.default_rng(1).random(len(y)) < 0.4, 15, 2).astype("timedelta64[D]")
    model = demur.Scored("p", time="at", assume=0, after="5d", blocking=None)
    decisions = model.replay(X, [1 if each else None for each in y], label_time=X["at"] + waits)
    stated = np.where(decisions.guess == 1, 1 - decisions.risk, decisions.risk)
    assert stated[20_000:].mean() == pytest.approx(y[20_000:].mean(), rel=0.15)


def test_rows_that_wait_to_mature_are_not_taken_for_overdue():
    """Reviewed rows get their labels first, which must not make the silent ones look wrong."""
    X, y = scores(6000, centre=-4.0, spread=3.0)
    X["at"] = np.datetime64("2026-01-01", "s") + 86 * np.arange(len(y))
    options = {"time": "at", "assume": 0, "after": "30d", "review_delay": "1h"}
    model = demur.Scored("p", positive=1, review_budget="100/day", **options)
    decisions = model.replay(X, y, delay="10d")
    assert decisions.audit.sum() > 10
    assert model.learner.accounts()["hidden_mistakes"] == 0
