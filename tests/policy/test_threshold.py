"""How much gets answered, within the promise. Each property must hold at several seeds."""

import numpy as np
import pytest

import demur
from tests.ensemble.streams import error, flipped, halfspace
from tests.policy.streams import part, scores


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.02, 0.05, 0.1])
def test_a_hard_stream_ends_just_under_the_target(target, seed):
    X, y = halfspace(30_000, seed, blur=1.0)
    assert 0.85 * target < error(demur.Classifier(target).replay(X, y), y) <= target


@pytest.mark.slow
@pytest.mark.parametrize("blur", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("feedback", ["all", "reviewed"])
def test_answers_resume_after_a_late_flip_with_late_labels(blur, feedback, seed):
    X, y = halfspace(112_000, seed, blur=blur)
    y[100_000:] ^= 1
    decisions = demur.Classifier(feedback=feedback).replay(X, y, delay=1000)
    before, after = decisions[98_000:100_000], decisions[108_000:110_000]
    assert (decisions.guess != y)[104_000:106_000].mean() < 0.5
    assert error(after, y[108_000:110_000]) < 0.07
    assert after.answered.mean() > 0.4 * before.answered.mean() > 0.1


@pytest.mark.slow
def test_debt_is_repaid_where_no_row_has_a_tiny_risk(seed):
    X, y = halfspace(20_000, seed, blur=0)
    y = flipped(y, 0.035, seed + 10)
    y[2000:] ^= 1
    assert demur.Classifier().replay(X, y, delay=200)[12_000:].answered.mean() > 0.5


@pytest.mark.slow
def test_an_easy_stretch_buys_no_answers_on_coin_flips(seed):
    X, y = halfspace(60_000, seed, blur=0)
    y[50_000:] = flipped(y[50_000:], 0.5, seed + 10)
    answered = demur.Classifier().replay(X, y).answered
    assert answered[:50_000].mean() > 0.98
    assert answered[50_000:].sum() < 100


@pytest.mark.slow
@pytest.mark.parametrize("blur", [0.2, 0.4, 0.6])
def test_unlabelled_rows_are_answered_at_the_same_rate(blur):
    """On average: one run's stale risks rest on a few hundred rehearsals, and are noisy."""
    rates = []
    for seed in range(4):
        X, y = halfspace(10_000, seed, blur=blur)
        decisions = demur.Classifier().replay(X, [*y[:5000], *[None] * 5000])
        rates.append([decisions[1000:5000].answered.mean(), decisions[5000:].answered.mean()])
        assert error(decisions[5000:], y[5000:]) < 0.065
    labelled, unlabelled = np.mean(rates, axis=0)
    assert unlabelled == pytest.approx(labelled, abs=0.07)


def test_answers_wait_for_two_labels(seed):
    X, y = halfspace(400, seed, blur=0)
    assert set(demur.Classifier().replay(X[y == 1][:100], [1] * 100).reason) == {"warming-up"}


def test_twice_as_many_answers_may_await_labels_as_guesses_were_checked(seed):
    X, y = scores(5000, seed, spread=8.0)
    model = demur.Scored("p", positive=1)
    model.replay(part(X, 0, 1000), y[:1000])
    decisions = model.replay(part(X, 1000), ids=range(4000))
    assert decisions.answered.sum() == pytest.approx(2000, abs=10)
    assert decisions.reason[-1] == "awaiting-labels"


def test_labelled_abstentions_count_as_evidence(seed):
    X, y = scores(20_000, seed, spread=8.0)
    decisions = demur.Scored("p", positive=1).replay(X, y, delay=5000)
    assert not decisions.answered[:10_000].any()  # The first guesses' labels come at 10,000.
    assert decisions.answered[11_000:15_000].mean() > 0.6


def test_risk_has_no_floor_that_would_rule_out_a_tiny_target(seed):
    X, y = scores(100_000, seed, spread=12.0)
    decisions = demur.Scored("p", 0.0005).replay({"p": np.log(X["p"] / (1.0001 - X["p"]))}, y)
    assert np.nanmin(decisions.risk) < 1e-4
    assert decisions.answered[50_000:].any()


def test_one_label_alone_is_answered_in_the_end(seed):
    X, _ = halfspace(2000, seed)
    assert demur.Classifier().replay(X, ["ok"] * 2000)[1100:].answered.mean() > 0.95


@pytest.mark.slow
def test_labels_for_answers_only_never_stall(seed):
    X, y = halfspace(30_000, seed)
    y[10_000:] ^= 1
    decisions = demur.Classifier(feedback="answered", labels=[0, 1]).replay(X, y, delay=48)
    assert decisions[5000:10_000].answered.mean() > 0.8
    assert np.diff(np.flatnonzero(decisions.answered)).max() < 100
    assert decisions[27_000:].answered.mean() > 0.5
    assert error(decisions, y) < 0.06


@pytest.mark.slow
def test_a_limit_on_misses_protects_a_rare_label(seed):
    X, _ = halfspace(30_000, seed)
    y = (X[:, 0] + 0.5 * np.random.default_rng(seed + 10).normal(size=len(X)) > 2).astype(int)
    usual, limited = (demur.Classifier(max_miss=m).replay(X, y) for m in (None, {1: 0.05}))
    assert (usual.answer[y == 1] == 0).mean() > 0.2
    assert (limited.answer[y == 1] == 0).mean() <= 0.05
    assert limited.answered.mean() > 0.6


def test_a_target_for_a_label_that_never_comes_blocks_nothing(seed):
    X, y = halfspace(3000, seed)
    limited = demur.Classifier({"other": 0.01}, max_miss={"other": 0.01}).replay(X, y)
    assert (limited.answer == demur.Classifier().replay(X, y).answer).all()
