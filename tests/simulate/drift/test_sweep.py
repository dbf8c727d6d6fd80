import pytest

from demur.errors import InputError
from demur.simulate.drift.streams import Arcs, Band, Circle, Fade, LongServedio, Thresholds
from demur.simulate.drift.sweep import Run, measure, sweep, theorem_rate
from demur.simulate.power_law import exponent

RATES = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]


@pytest.mark.slow
def test_the_realizable_variant_has_the_square_root_rate():
    [curve] = sweep([Fade(drift_rate=rate, noise=0) for rate in RATES], ["realizable"])
    assert 0.45 <= curve.slope <= 0.57


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Thresholds, Circle])
def test_erm_has_the_square_root_rate(kind):
    # ERM runs in Python, so the slow rates are left to the benchmark, and the bounds are wider.
    runs = [
        Run("drift-erm", kind(drift_rate=rate), rounds)
        for rate, rounds in [(1e-5, 30_000), (1e-3, 5000)]
    ]
    slope = exponent([1e-5, 1e-3], [measure(run).excess for run in runs])
    assert 0.4 <= slope <= 0.6


@pytest.mark.slow
def test_the_papers_learner_follows_its_theorems_rate():
    streams = [Fade(drift_rate=rate) for rate in RATES[2:]]
    [curve] = sweep(streams, ["theorem"], rounds=600_000, iterates=32)
    assert curve.slope == pytest.approx(exponent(RATES[2:], theorem_rate(RATES[2:])), abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stream", "most"),
    [
        (Arcs(), 0.005),
        (LongServedio(), 0.01),
        (LongServedio(seed=1), 0.01),
        (Band(margin=0.02, drift_rate=1e-5), 0.004),
    ],
)
@pytest.mark.parametrize("learner", ["drift", "default"])
def test_the_clean_labels_are_found(learner, stream, most):
    assert measure(Run(learner, stream, 200_000)).disagreement <= most


def test_searching_for_the_noise_does_as_well_as_knowing_it():
    stream = Band(margin=0.02, drift_rate=1e-5)
    known, searched = sweep([stream], ["drift-epochs", "noise-search"], rounds=200_000)
    assert searched.points[0].excess < 1.2 * known.points[0].excess < 0.02


def test_excess_weighs_each_mistake_by_its_noise():
    point = measure(Run("drift-epochs", Band(noise=0.3), 20_000))
    assert point.excess == pytest.approx(0.4 * point.disagreement) and point.excess > 0


def test_an_epoch_longer_than_the_run_is_reported():
    [curve] = sweep([Band(drift_rate=1e-6)], ["theorem"], rounds=1000)
    assert "276,310 rows" in curve.notes[0]


def test_the_theorems_constants_do_no_better_than_guessing_on_a_fast_rotation():
    assert measure(Run("theorem", Band(), 100_000)).disagreement > 0.5


@pytest.mark.parametrize(
    ("stream", "learner", "message"),
    [
        (Band(), "drift-erm", "thresholds and circle"),
        (Circle(), "theorem", "need a margin"),
        (Band(), "realizable", "without noise"),
        (Band(), "best", "There are: drift"),
    ],
)
def test_a_learner_that_does_not_fit_is_refused(stream, learner, message):
    with pytest.raises(InputError, match=message):
        sweep([stream], [learner])
