import copy

import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.simulate.drift.streams import STREAMS
from tests.ensemble.streams import halfspace

X = np.random.default_rng(0).normal(size=(6000, 3))


def late_error(rows, y, **options):
    guesses = demur.Classifier(**options).replay(rows, y).guess
    return (guesses != np.asarray(y))[len(y) // 2 :].mean()


@pytest.mark.parametrize(
    "y",
    [
        X[:, 0] > X[:, 1],
        X[:, 0] * X[:, 1] > 0,
        np.hypot(X[:, 0], X[:, 1]) < 1.2,
        abs(X[:, 2] - 0.5) < 0.4,
        X[:, 0] * np.cos(np.arange(6000) / 500) + X[:, 1] * np.sin(np.arange(6000) / 500) > 0,
    ],
    ids=["halfspace", "xor", "disc", "band", "rotating"],
)
def test_learns_straight_curved_and_moving_boundaries(y):
    assert late_error(X, y) < 0.06


def test_the_units_of_a_column_do_not_matter():
    y = X[:, 0] > X[:, 1]
    assert late_error(X * [1e-9, 1e9, 1] + [0, 1e12, 0], y) < 0.02


def test_learns_from_categories_words_and_what_is_missing():
    a, b, c = (X > 0.8).T
    rows = {
        "country": np.where(a, "FR", "DE"),
        "note": np.where(b, "please WIN a prize now", "please call me back now"),
        "amount": np.where(c, np.nan, np.random.default_rng(1).normal(size=6000)),
    }
    assert late_error(pa.table(rows), a | b | c) < 0.005


@pytest.mark.slow
def test_is_not_misled_by_massart_noise():
    sample = STREAMS["arcs"](seed=0).take(60_000)
    guesses = demur.Classifier().replay(sample.x, sample.label).guess
    assert (guesses != sample.clean)[30_000:].mean() < 0.005


@pytest.mark.slow
@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e308, 1e90, 1e15])
@pytest.mark.parametrize("row", [0, 3, 500])
def test_a_wild_cell_harms_no_later_row(wild, row):
    rows, y = halfspace(3000, blur=0)
    rows[row, 0] = wild
    decisions = demur.Classifier().replay(rows, y)
    assert np.isfinite(decisions.risk[1:]).all()
    assert (decisions.guess != y)[1500:].mean() < 0.02


def test_risks_are_calibrated():
    rows, y = halfspace(40_000, blur=1.0)
    decisions = demur.Classifier().replay(rows, y)[5000:]
    wrong = decisions.guess != y[5000:]
    for tenth in np.array_split(np.argsort(decisions.risk), 10):
        assert wrong[tenth].mean() == pytest.approx(decisions.risk[tenth].mean(), abs=0.025)


def test_a_label_first_seen_late_is_learned():
    y = np.where(X[:, 0] > 0, "a", "b")
    y[3000:][X[3000:, 1] > 1] = "c"
    decisions = demur.Classifier().replay(X, y)
    assert "c" not in decisions.guess[:3000]
    assert (decisions.guess[4500:][y[4500:] == "c"] == "c").mean() > 0.9
    assert (decisions.guess != y)[3000:].mean() < 0.05


@pytest.mark.parametrize("trees", [True, False])
def test_the_first_day_after_instant_labels_does_not_lean_on_the_latest_one(trees):
    """Labels come in runs, which say nothing of the next day."""
    rng = np.random.default_rng(0)
    y = np.repeat(rng.integers(2, size=400), 25)
    rows = (y + rng.normal(size=len(y)))[:, None]
    model = demur.Classifier(trees=trees)
    assert (model.replay(rows[:7000], y[:7000]).guess != y[:7000]).mean() < 0.1
    day = model.replay(rows[7000:])
    assert (day.guess != y[7000:]).mean() < 0.36  # The column alone gives 0.31, the last label 0.5.
    assert day.risk.mean() > 0.22


def test_labels_that_nobody_asked_for_teach_the_experts_and_not_the_stacker():
    rows, y = halfspace(1500, blur=0.1)
    model = demur.Classifier(feedback="reviewed")
    model.replay(rows[:1400], y[:1400])
    decisions = [model.decide({f"x{i}": x for i, x in enumerate(row)}) for row in rows[1400:]]
    before = copy.deepcopy(model.learner.engine.state)
    unasked = [d for d in decisions if d.answer is not None and not d.audit]
    for decision in unasked:
        model.label(decision.id, 1 - decision.answer)
    after = model.learner.engine.state
    assert len(unasked) > 50
    assert (after.stacker.weights == before.stacker.weights).all()
    assert (after.panel.linear.weights != before.panel.linear.weights).any()


def test_many_labels():
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=4000)
    assert late_error(rng.normal(size=(12, 5))[y] + 0.2 * rng.normal(size=(4000, 5)), y) < 0.02


def test_past_ten_labels_a_pair_of_categories_can_decide():
    rng = np.random.default_rng(0)
    cells = rng.integers(15, size=(6, 6000))
    y = rng.integers(60, size=(15, 15))[cells[0], cells[1]]
    rows = {f"c{index}": np.char.add("v", each.astype(str)) for index, each in enumerate(cells)}
    assert late_error(pa.table(rows), y) < 0.2  # Either column alone gives over 0.8.


def test_past_ten_labels_a_grid_of_two_numbers_is_learned_among_noise():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 8))
    cells = np.digitize(rows[:, [2, 5]], [-1, -0.5, 0, 0.5, 1])
    assert late_error(rows, rng.integers(20, size=(6, 6))[cells[:, 0], cells[:, 1]]) < 0.2


def test_over_a_thousand_labels_are_refused():
    with pytest.raises(demur.InputError, match="right label column"):
        demur.Classifier().replay(X[:1001], range(1001))


def test_facts_give_the_ledger_and_what_decides():
    model = demur.Classifier()
    y = np.where(X[:, 1] > 0, "high", "low")
    decisions = model.replay(pa.table({"noise": X[:, 0], "amount": X[:, 1]}), y)
    ledger, top = (model.facts()[name][0] for name in ("ledgers", "influential_features"))
    assert ledger["cases"] == decisions.answered.sum()
    assert ledger["mistakes"] == (decisions.answered & (decisions.guess != y)).sum()
    assert (top["feature"], top["points_to"]) == ("amount", "high")


def test_facts_name_words_but_keep_no_phone_numbers():
    spam = X[:, 0] > 1
    notes = [f"call 0770090{row:04} {'prize' if y else 'back'} now" for row, y in enumerate(spam)]
    model = demur.Classifier()
    model.replay(pa.table({"note": notes}), np.where(spam, "spam", "ham"))
    top = model.facts()["influential_features"][:2]
    assert {(entry["feature"], entry["points_to"]) for entry in top} == {
        ("note: prize", "spam"),
        ("note: back", "ham"),
    }
    assert "0770090" not in str(model.learner.encoder.snapshot())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_error": 0.5}, "below 0.5"),
        ({"max_error": "5%"}, "below 0.5"),
        ({"max_miss": [0.1]}, "map labels to numbers"),
        ({"label_noise": -0.1}, "at least 0"),
        ({"label_noise": 0.1, "max_miss": {1: 0.1}}, "cannot be combined"),
        ({"feedback": "reviewed", "audit": 0}, "without audits"),
        ({"audit": 0.1}, "only to feedback 'reviewed'"),
        ({"feedback": "answered"}, "names of the labels"),
        ({"seed": -1}, "whole number"),
        ({"labels": "spam"}, "list of names, not 'spam'"),
        ({"labels": 2}, "list of names, not 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(demur.InputError, match=message):
        demur.Classifier(**options)
