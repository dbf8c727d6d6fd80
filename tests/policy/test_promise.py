"""The ledgers' promises, at every prefix, recomputed from the decisions alone."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur
from tests.ensemble.streams import error, flipped, halfspace

ROWS = 1500
cases = settings(max_examples=25, deadline=None, derandomize=True)
rates = st.sampled_from([0.01, 0.05, 0.2])
delays = st.sampled_from([0, 1, 7, 100])
seeds = st.integers(0, 2**20)

# Each sees the row's number, its natural label and the decision, and picks the label.
ADVERSARIES = {
    "coin": lambda t, y, decision, rng: int(rng.random() < 0.5),
    "flips": lambda t, y, decision, rng: y ^ (t // 300 % 2),
    "contrary": lambda t, y, decision, rng: y if t < 300 else 1 - decision.guess,
    # Looks flawless wherever the model abstains, so that nothing but the hard stop holds it back.
    "ambush": lambda t, y, decision, rng: y if decision.answer is None else 1 - decision.answer,
    "lure": lambda t, y, decision, rng: y if decision.answer is None or t % 8 else 1 - y,
}
adversaries = st.sampled_from(sorted(ADVERSARIES))


class Game:
    def __init__(self, adversary, delay, seed, scored=False, **options):
        options = {"max_miss": None, "seed": seed, "labels": [0, 1]} | options
        model = demur.Scored("a", **options) if scored else demur.Classifier(**options)
        rng = np.random.default_rng(seed)
        decisions, labels, waiting = [], [], deque()
        for t, x in enumerate(rng.normal(size=ROWS)):
            natural = int(x > 0)
            decisions.append(model.decide({"a": x + 2 * natural - 1}))
            labels.append(ADVERSARIES[adversary](t, natural, decisions[-1], rng))
            waiting.append((decisions[-1].id, labels[-1]))
            if len(waiting) > delay:
                model.label(*waiting.popleft())
        self.delay, self.labels = delay, np.array(labels)
        self.answers = np.array([-1 if d.answer is None else d.answer for d in decisions])
        self.audits = np.array([d.audit for d in decisions])
        self.probabilities = np.array([d.audit_probability for d in decisions], float)
        self.reasons = {d.reason for d in decisions}
        self.answered = self.answers >= 0
        self.wrong = self.answered & (self.answers != self.labels)

    def peak(self, chargeable):
        """The most answers that have awaited labels at once, up to each row."""
        return np.maximum.accumulate(np.convolve(chargeable, np.ones(self.delay + 1))[:ROWS])

    def slack(self, rate, trials, among, wrong, audit=1.0):
        spread = 2 * np.sqrt(rate * (1 - rate) * trials / audit)
        wide = np.sqrt(trials / audit) + self.peak(among) / audit
        return np.minimum(wide, spread + 3 * self.peak(wrong) / audit) + 1e-9

    def keeps(self, rate, among, audit=1.0, loose=False):
        wrong, rows = self.wrong & among, np.arange(1, ROWS + 1)
        slack = self.slack(rate, rows, among, wrong, audit)
        slack = np.sqrt(rows) + self.peak(among) if loose else slack
        return (np.cumsum(wrong) / audit <= rate * np.cumsum(among) / audit + slack).all()


@cases
@given(adversaries, rates, delays, seeds, st.booleans(), st.sampled_from(["all", "answered"]))
def test_error_among_answers(adversary, rate, delay, seed, scored, feedback):
    game = Game(adversary, delay, seed, scored, max_error=rate, feedback=feedback)
    assert game.keeps(rate, game.answered, loose=feedback == "answered")


@pytest.mark.slow
@cases
@given(adversaries, rates, delays, seeds)
def test_error_among_the_answers_of_one_label(adversary, rate, delay, seed):
    game = Game(adversary, delay, seed, max_error={None: 0.45, 1: rate})
    assert game.keeps(rate, game.answers == 1)
    assert game.keeps(0.45, game.answered)


@pytest.mark.slow
@cases
@given(adversaries, rates, delays, seeds, st.booleans())
def test_misses_of_one_label(adversary, rate, delay, seed, named):
    game = Game(adversary, delay, seed, max_error=0.45, max_miss={1: rate} if named else rate)
    of_class, missed = np.cumsum(game.labels == 1), (game.labels == 1) & (game.answers == 0)
    trials = of_class if named else np.arange(1, ROWS + 1)
    slack = game.slack(rate, trials, game.answers == 0, missed)
    assert (np.cumsum(missed) <= rate * of_class + slack).all()


@pytest.mark.slow
@cases
@given(adversaries, rates, delays, seeds, st.sampled_from([0.05, 0.5]))
def test_error_as_the_audits_estimate_it(adversary, rate, delay, seed, audit):
    game = Game(adversary, delay, seed, max_error=rate, feedback="reviewed", audit=audit)
    assert game.keeps(rate, game.audits, audit)


@pytest.mark.slow
@cases
@given(adversaries, rates, delays, seeds, st.sampled_from([0.05, 0.5]))
def test_error_where_only_audits_reveal_blocked_outcomes(adversary, rate, delay, seed, audit):
    game = Game(adversary, delay, seed, True, max_error=rate, blocking=1, audit=audit)
    blocked = game.answers == 1
    assert (game.probabilities[blocked] >= audit / 2).all()
    inverse = np.where(blocked, 1 / game.probabilities, 1.0)
    weights, trials = inverse * np.where(blocked, game.audits, game.answered), np.cumsum(inverse)
    excess = np.cumsum(weights * (game.wrong - rate))
    wide = np.sqrt(trials) + game.peak(weights)
    narrow = 2 * np.sqrt(rate * (1 - rate) * trials) + 3 * game.peak(weights * game.wrong)
    assert (excess <= np.minimum(wide, narrow) + 1e-9).all()


@pytest.mark.slow
@cases
@given(adversaries, rates, delays, seeds, st.sampled_from([0.02, 0.1]))
def test_error_against_noisy_labels(adversary, rate, delay, seed, noise):
    game = Game(adversary, delay, seed, max_error=rate, label_noise=noise)
    assert game.keeps(noise + (1 - 2 * noise) * rate, game.answered)


@pytest.mark.parametrize(
    "options",
    [
        {"max_error": 0.01, "feedback": "answered"},
        {"max_error": {None: 0.45, 1: 0.01}, "feedback": "answered"},
        {"max_error": 0.45, "max_miss": {1: 0.01}},
    ],
)
def test_the_ambush_does_reach_the_hard_stop(options):
    assert "over-budget" in Game("ambush", 0, 0, **options).reasons


@pytest.mark.slow
def test_declared_noise_aims_at_the_true_labels():
    X, y = halfspace(20_000)
    noisy = flipped(y, 0.1)
    decisions = demur.Classifier(0.03, label_noise=0.1).replay(X, noisy)
    assert decisions.answered.mean() > 0.7
    assert error(decisions, y) < 0.035
    assert demur.Classifier(0.03).replay(X, noisy).answered.mean() < 0.05


def test_audits_pick_their_share_of_the_answers_only():
    X, y = halfspace(10_000)
    decisions = demur.Classifier(feedback="reviewed", audit=0.1).replay(X, y)
    assert decisions.audit[decisions.answered].mean() == pytest.approx(0.1, abs=0.015)
    assert not decisions.audit[~decisions.answered].any()
