"""The adversaries, and the errors that the pool must stay within against them."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from demur import InputError
from demur.abstention import ABSTAIN, WindowPool
from demur.abstention.classes import Thresholds
from demur.abstention.pool import default_window
from demur.abstention.theory import pool_mistake_bound
from demur.simulate.abstention import SCENARIOS, Fixed, Rounds, play
from demur.simulate.abstention.adversary import errors_by_round
from demur.simulate.abstention.scenarios import bisection
from demur.simulate.abstention.sweep import BASELINES, Trial, build, growth, measure


def mean(scenario, seeds=10, **options):
    return measure([Trial(scenario, **options)], seeds)[0].mean


@pytest.mark.parametrize(
    ("scenario", "censored", "most"),
    [
        ("mixed", False, (15, 150)),
        ("mixed", True, (300, 130)),
        ("interval", False, (25, 300)),
        ("flood90", False, (10, 120)),
    ],
)
def test_errors_in_20000_rounds(scenario, censored, most):
    assert (mean(scenario, censored=censored) <= most).all()


def test_the_majority_halves_a_float_threshold_to_its_last_bit():
    mistakes, abstentions = mean("mixed", learner="majority")
    assert 10 < mistakes < 40 and abstentions == 0


def test_each_simple_baseline_fails_a_quarter_of_mixed():
    found = np.array([mean("mixed", learner=name) for name in BASELINES[1:]])
    assert found == pytest.approx(np.diag([5000, 5000]), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["mixed", "tree"])
def test_errors_grow_slowly(scenario):
    trials = [Trial(scenario, rounds=rounds) for rounds in (2_000, 20_000, 200_000)]
    assert growth(measure(trials, 2)) <= 0.6


def test_the_fit_finds_linear_growth():
    trials = [Trial("needle", "disagreement", rounds) for rounds in (100, 1000)]
    assert growth(measure(trials, 1)) == pytest.approx(1)


@pytest.mark.parametrize("name", ["needle", "mixed", "flood100", "blink", "tree", "interval"])
@pytest.mark.parametrize("deletions", [0, 3])
@pytest.mark.parametrize("horizon", [10_000, None])
def test_g1_and_g4(name, deletions, horizon):
    games = [SCENARIOS[name](10_000, np.random.default_rng(seed)) for seed in range(3)]
    pools = [WindowPool(game.space, horizon=horizon, deletions=deletions) for game in games]
    mistakes, abstentions = np.array(list(map(play, pools, games))).T
    d, size = games[0].space.vc_dimension, pools[0].experts
    window, layers = pools[0].window or size + 1, math.ceil(math.log2(size)) + 1
    assert mistakes.max() <= pool_mistake_bound(d, window, size)
    plain = window + d * size
    bound = 2 * plain + deletions * layers * math.log2(window + 2) if deletions else plain
    assert abstentions.mean() <= bound


@pytest.mark.slow
@pytest.mark.parametrize("name", ["replay", "ambush", "interval"])
@pytest.mark.parametrize("censored", [False, True])
def test_restricted_updates_keep_both_errors_near_the_root_of_the_rounds(name, censored):
    assert (mean(name, 2, update="restricted", censored=censored) < 10 * math.sqrt(20_000)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "most"),
    [("halfspace", (15, 150)), ("halfspace-white-box", (50, 300)), ("halfspace-replay", (5, 50))],
)
def test_the_vote_in_100000_rounds_and_20_dimensions(scenario, most):
    assert (mean(scenario, 1, learner="vote", rounds=100_000, dimension=20) <= most).all()


def test_seeing_the_hypotheses_causes_mistakes_at_the_margin():
    game = SCENARIOS["halfspace-white-box"](2000, np.random.default_rng(0))
    (points, labels, injected), vote = game.rounds, Trial("halfspace-white-box", "vote", 2000)
    wrong = errors_by_round(build(vote, game.space), game, False)[:, 0]
    assert wrong[injected].sum() > 5 + wrong[~injected].sum()
    gaps = points[injected & labels][:, None] - points[injected & ~labels]
    assert np.linalg.norm(gaps, axis=2).min() >= 0.02 - 1e-12
    assert np.linalg.norm(points, axis=1).max() <= 1 + 1e-12


def test_theorem_3_trades_one_error_for_the_other():
    rounds = 600
    found = np.array([mean("trap", rounds=rounds, window=window) for window in (5, 25, 125)])
    assert (found.prod(1) >= rounds / 64).all()
    assert (np.sign(np.diff(found, axis=0)) == (-1, 1)).all()


def test_knowing_the_distribution_makes_the_errors_logarithmic():
    mistakes, abstentions = mean("mixed", 2, learner="known-distribution", rounds=1000)
    assert mistakes <= 3 * math.log(1000) / math.log(1 / 0.6)
    assert abstentions <= 2


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "ambush"])
@pytest.mark.parametrize("rounds", [1, 2, 3, 150])
def test_the_class_fits_every_label(name, rounds):
    game = SCENARIOS[name](rounds, np.random.default_rng(rounds))
    points, labels = np.asarray(game.rounds.points).tolist(), np.asarray(game.rounds.labels, int)
    assert len(points) == rounds
    assert not game.space.restrict_all(
        list(zip(map(tuple, points), labels, strict=True))
    ).is_empty()


def test_bisection_outlasts_the_precision_of_floats():
    points, threshold = bisection(50_000, 0.0, 1.0, np.random.default_rng(0))
    low, high = 0.0, 1.0
    for x in points.tolist():
        assert low < x < high
        low, high = (x, high) if x <= threshold else (low, x)


def test_replay_repeats_clean_points():
    game = SCENARIOS["replay"](400, np.random.default_rng(0))
    (points, _, injected), window = game.rounds, default_window(400)
    needles = np.flatnonzero(injected & (points[:, 0] == 1))
    assert len(needles) > 50
    assert all(int(points[t, 1]) // window == t // window - 1 for t in needles)


def test_an_adversary_hears_the_outputs_and_only_clean_abstentions_count():
    class Listener:
        space, heard = Thresholds(), ()

        def moves(self):
            self.heard = yield Rounds([[1], [9], [0]], [1, 0, 1], [True, False, False])
            yield Rounds([[5]], [1], [True])

    adversary = Listener()
    assert play(WindowPool.baseline(Thresholds(), False), adversary) == (0, 1)
    assert adversary.heard.tolist() == [ABSTAIN, ABSTAIN, 1]
    assert play(WindowPool.baseline(Thresholds(), True), adversary) == (2, 0)


@pytest.mark.parametrize(
    "rounds", [Rounds([[1, 2]], [0], [0]), Rounds([[1]], [2], [0]), Rounds([[1]], [0], [])]
)
def test_malformed_rounds(rounds):
    with pytest.raises(InputError, match="each round needs 1 number"):
        play(WindowPool(Thresholds()), Fixed(Thresholds(), rounds))


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        (Trial("mxied"), "There are: needle"),
        (Trial("mixed", "best"), "There are: abstain-boost"),
        (Trial("tree", "known-distribution"), "no distribution"),
        (Trial("tree", "majority"), "cannot play tree"),
        (Trial("mixed", "vote"), "cannot play mixed"),
        (Trial("box", "vote", censored=True), "abstain for ever"),
        (Trial("box", "vote", epsilon=0.6), "epsilon must be"),
        (Trial("mixed", dimension=3), "takes no --dimension"),
        (Trial("halfspace", dimension=101), "at most 100"),
        (Trial("halfspace", rounds=10**6, dimension=100), "rounds × dimension"),
        (Trial("halfspace-white-box", margin=0), "margin must be"),
        (Trial("mixed", rounds=10**9), "rounds must be a whole number, at most 5,000,000"),
    ],
)
def test_bad_trials(trial, cause):
    with pytest.raises(InputError, match=cause):
        measure([trial], 1)


def test_the_example_of_a_users_class_and_adversary():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "own_class.py"))
    space, adversary = example["Shifts"](), example["NightShift"](rounds=200)
    assert space.count([(hour,) for hour in range(5)], space.vc_dimension) == math.comb(5, 3)
    assert space.count([(hour,) for hour in range(5)], space.vc_dimension + 1) == 0
    total = sum(play(WindowPool(space, horizon=200), adversary))
    assert all(total < sum(play(WindowPool.baseline(space, way), adversary)) for way in (0, 1))
