"""Labels whose delay depends on whether the answer was wrong."""

import numpy as np
import pytest

import demur
from tests.policy.streams import part, scores

HISTORY, BATCH = 3000, 100


@pytest.fixture(params=range(2))
def seed(request):
    return request.param


def run(X, y, delays, max_error=0.05):
    """After a labelled history, give each label after the delay that `delays(wrong)` draws."""
    model = demur.Scored("p", max_error, positive=1, max_miss=None)
    model.replay(part(X, 0, HISTORY), y[:HISTORY])
    due, answered, wrong = np.full(len(y), np.inf), np.zeros(len(y), bool), np.zeros(len(y), bool)
    for start in range(HISTORY, len(y), BATCH):
        rows = slice(start, start + BATCH)
        decisions = model.replay(part(X, start, rows.stop), ids=range(start, rows.stop))
        answered[rows] = decisions.answered
        wrong[rows] = decisions.answered & (decisions.guess != y[rows])
        due[rows] = rows.stop + delays(wrong[rows])
        ids = np.flatnonzero(due <= rows.stop)
        due[ids] = np.inf
        model.label_many(ids.tolist(), y[ids].tolist(), force=True)
    return model, answered[HISTORY:], wrong[HISTORY:], decisions


def half_flipped(rows, seed):
    X, y = scores(HISTORY + rows, seed, spread=8.0)
    y[HISTORY:] ^= np.random.default_rng(seed + 10).random(rows) < 0.5
    return X, y


@pytest.mark.parametrize("shuffled", [False, True])
def test_withheld_mistakes_raise_the_expected_error(seed, shuffled):
    X, y = half_flipped(2000, seed)
    model = demur.Scored("p", positive=1)
    model.replay(part(X, 0, HISTORY), y[:HISTORY])
    decisions = model.replay(part(X, HISTORY), ids=range(2000))
    ids = np.flatnonzero(~decisions.answered | (decisions.guess == y[HISTORY:]))
    ids = np.random.default_rng(seed).permutation(ids) if shuffled else ids
    model.label_many(ids.tolist(), y[HISTORY:][ids].tolist())
    assert model.facts()["unchecked"]["expected_error"] > 0.7  # Every one of them is wrong.


@pytest.mark.slow
@pytest.mark.parametrize("wait", [3000, np.inf])
def test_answers_stop_while_the_labels_of_wrong_ones_are_held_back(seed, wait):
    X, y = half_flipped(6000, seed)
    _, _, wrong, last = run(X, y, lambda wrong: np.where(wrong, wait, 0))
    assert wrong.sum() < 0.1 * len(wrong)  # Of the half that answering everything would give.
    assert last.risk.min() > 0.02


@pytest.mark.slow
def test_mistakes_that_are_always_late_are_expected_among_the_pending_answers(seed):
    X, y = scores(HISTORY + 20_000, seed)
    model, answered, wrong, _ = run(X, y, lambda wrong: np.where(wrong, 4000, 200))
    unchecked = model.facts()["unchecked"]
    pending = wrong[-4000:].sum()
    assert unchecked["expected_error"] * unchecked["answers"] == pytest.approx(pending, rel=0.5)
    assert wrong.sum() < 1.1 * 0.05 * answered.sum() and answered.mean() > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("max_error", [0.01, 0.05])
@pytest.mark.parametrize("kind", ["lost", "jittered", "wrong-first"])
def test_delays_that_hide_no_mistakes_cost_few_answers(seed, kind, max_error):
    X, y = scores(HISTORY + 15_000, seed, spread=5.0)
    random = np.random.default_rng(seed)
    delays = {
        "lost": lambda wrong: np.where(random.random(BATCH) < 0.3, np.inf, 500),
        "jittered": lambda wrong: random.exponential(500, BATCH),
        "wrong-first": lambda wrong: np.where(wrong, 0, 500),
    }
    steady = run(X, y, lambda wrong: 500, max_error)[1]
    model, answered, _, _ = run(X, y, delays[kind], max_error)
    assert answered.mean() > 0.9 * steady.mean() > 0.3
    assert model.facts()["unchecked"]["expected_error"] < 2 * max_error


def test_a_young_stream_whose_rows_are_mostly_overtaken_waits_for_their_labels(seed):
    X, y = scores(1500, seed, spread=8.0)
    model = demur.Scored("p", positive=1)
    model.replay(part(X, 0, 20), y[:20])
    model.replay(part(X, 20, 1020), ids=range(20, 1020))
    model.label_many(range(20, 1020, 4), y[20:1020:4].tolist())
    assert set(model.replay(part(X, 1020, 1100)).reason) == {"awaiting-labels"}
    rest = [id for id in range(20, 1020) if id % 4]
    model.label_many(rest, y[rest].tolist())
    assert set(model.replay(part(X, 1100)).reason) == {None, "uncertain"}
