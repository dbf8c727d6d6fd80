"""How much gets answered, within the promise."""

import numpy as np
import pytest

import demur
from tests.ensemble.streams import error, flipped, halfspace
from tests.policy.streams import part, scores


@pytest.mark.parametrize("target", [0.02, 0.05, 0.1])
def test_a_hard_stream_ends_just_under_the_target(target):
    X, y = halfspace(30_000, blur=1.0)
    assert 0.85 * target < error(demur.Classifier(target).replay(X, y), y) <= target


@pytest.mark.parametrize("blur", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("feedback", ["all", "reviewed"])
def test_answers_resume_after_a_late_flip_with_late_labels(blur, feedback):
    X, y = halfspace(112_000, blur=blur)
    y[100_000:] ^= 1
    decisions = demur.Classifier(feedback=feedback).replay(X, y, delay=1000)
    before, after = decisions[98_000:100_000], decisions[108_000:110_000]
    assert after.answered.mean() > 0.4 * before.answered.mean() > 0.1
    assert (decisions.guess != y)[104_000:106_000].mean() < 0.5
    assert error(after, y[108_000:110_000]) < 0.07


def test_debt_is_repaid_where_no_row_has_a_tiny_risk():
    X, y = halfspace(20_000, blur=0)
    y = flipped(y, 0.035)
    y[2000:] ^= 1
    assert demur.Classifier().replay(X, y, delay=200)[12_000:].answered.mean() > 0.5


def test_an_easy_stretch_buys_no_answers_on_coin_flips():
    X, y = halfspace(60_000, blur=0)
    y[50_000:] = flipped(y[50_000:], 0.5)
    answered = demur.Classifier().replay(X, y).answered
    assert answered[:50_000].mean() > 0.98
    assert answered[50_000:].sum() < 100


@pytest.mark.parametrize("blur", [0.2, 0.4, 0.6])
def test_unlabelled_rows_are_answered_at_the_same_rate(blur):
    X, y = halfspace(10_000, blur=blur)
    decisions = demur.Classifier().replay(X, [*y[:5000], *[None] * 5000])
    rates = decisions[1000:5000].answered.mean(), decisions[5000:].answered.mean()
    assert rates[1] == pytest.approx(rates[0], abs=0.07)
    assert error(decisions[5000:], y[5000:]) < 0.065


def test_answers_wait_for_two_labels():
    X, y = halfspace(400, blur=0)
    assert set(demur.Classifier().replay(X[y == 1][:100], [1] * 100).reason) == {"warming-up"}


def test_twice_as_many_answers_may_await_labels_as_guesses_were_checked():
    X, y = scores(5000, spread=8.0)
    model = demur.Scored("p", positive=1)
    model.replay(part(X, 0, 1000), y[:1000])
    decisions = model.replay(part(X, 1000), ids=range(4000))
    assert decisions.answered.sum() == pytest.approx(2000, abs=10)
    assert decisions.reason[-1] == "awaiting-labels"


def test_labelled_abstentions_count_as_evidence():
    X, y = scores(20_000, spread=8.0)
    decisions = demur.Scored("p", positive=1).replay(X, y, delay=5000)
    assert not decisions.answered[:10_000].any()  # The first guesses' labels come at 10,000.
    assert decisions.answered[11_000:15_000].mean() > 0.6


def test_many_short_streams_hold_the_target_together():
    runs = [(demur.Scored("p").replay(X, y), y) for X, y in (scores(200, s) for s in range(60))]
    wrong = np.concatenate([(d.guess != y)[d.answered] for d, y in runs])
    assert len(wrong) > 300 and wrong.mean() < 1.1 * 0.05


def test_a_stream_whose_mistakes_come_in_bursts_keeps_a_reserve():
    X, y = scores(60_000, spread=5.0)
    y[np.arange(len(y)) % 5000 >= 4900] ^= 1
    decisions = demur.Scored("p", max_miss=None).replay(X, y, delay=1000)
    wrong = (decisions.answered & (decisions.guess != y)).cumsum()
    assert (wrong <= 0.05 * decisions.answered.cumsum())[15_000:].all()
    assert decisions.answered.mean() > 0.25


def test_a_target_under_one_in_a_thousand_is_answered():
    X, y = scores(100_000, spread=12.0)
    decisions = demur.Scored("p", 0.0005).replay({"p": np.log(X["p"] / (1.0001 - X["p"]))}, y)
    assert np.nanmin(decisions.risk) < 1e-4
    assert decisions.answered[50_000:].mean() > 0.4
    assert error(decisions, y) < 0.0005


def test_one_label_alone_is_answered_in_the_end():
    X, _ = halfspace(2000)
    assert demur.Classifier().replay(X, ["ok"] * 2000)[1100:].answered.mean() > 0.95


def test_labels_for_answers_only_never_stall():
    X, y = halfspace(30_000)
    y[10_000:] ^= 1
    decisions = demur.Classifier(feedback="answered", labels=[0, 1]).replay(X, y, delay=48)
    assert decisions[5000:10_000].answered.mean() > 0.8
    assert np.diff(np.flatnonzero(decisions.answered)).max() < 100
    assert decisions[27_000:].answered.mean() > 0.5
    assert error(decisions, y) < 0.06


def test_a_limit_on_misses_protects_a_rare_label():
    X, _ = halfspace(30_000)
    y = (X[:, 0] + 0.5 * np.random.default_rng(5).normal(size=len(X)) > 2).astype(int)
    usual, limited = (demur.Classifier(max_miss=m).replay(X, y) for m in (None, {1: 0.05}))
    assert (usual.answer[y == 1] == 0).mean() > 0.2
    assert (limited.answer[y == 1] == 0).mean() <= 0.05
    assert limited.answered.mean() > 0.6


def test_a_target_for_a_label_that_never_comes_blocks_nothing():
    X, y = halfspace(3000)
    limited = demur.Classifier({"other": 0.01}, max_miss={"other": 0.01}).replay(X, y)
    assert (limited.answer == demur.Classifier().replay(X, y).answer).all()


def test_a_few_sure_rows_among_hopeless_ones_repay_a_debt():
    rng = np.random.default_rng(0)
    y, sure = rng.integers(2, size=40_000), rng.random(40_000) < 0.06
    rows = np.column_stack([sure * (2.0 * y - 1), rng.normal(size=len(y))])
    y[np.flatnonzero(sure)[100:120]] ^= 1
    decisions = demur.Classifier(max_miss=None).replay(rows, y, delay=500)
    assert (decisions.answered & (decisions.guess != y))[:3000].sum() > 10
    assert decisions.answered[30_000:][sure[30_000:]].mean() > 0.5
