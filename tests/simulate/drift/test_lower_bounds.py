import numpy as np
import pytest

from demur.simulate.drift import hidden_bits, planted
from demur.simulate.drift.hidden_bits import HiddenBits
from demur.simulate.drift.planted import Planted


def test_the_bits_stay_hidden_for_the_theorems_rounds_and_no_longer():
    hard = hidden_bits.experiment(HiddenBits(), 30)
    assert hard.bits_wrong == pytest.approx(0.5, abs=0.05)
    assert hard.excess > hard.floor and hard.trials_above_floor > 0.5
    assert hidden_bits.experiment(HiddenBits(stretch=300), 10).bits_wrong < 0.05


def test_hidden_bits_change_labels_no_faster_than_the_drift_rate():
    instance = HiddenBits(drift_rate=1e-3, stretch=100)
    rows = instance.sample(np.full(50_000, 199), np.random.default_rng(0))
    moved = np.mean(rows.clean > 0) * (1 - 2 * instance.noise)
    assert moved == pytest.approx(200 * 1e-3 * np.mean(instance.bits > 0), rel=0.05)


@pytest.mark.parametrize("null", [True, False])
def test_planting_keeps_the_labels_marginal_and_grows_by_the_drift_rate(null):
    instance = Planted(drift_rate=1e-3, dimension=11, null=null)
    rows = instance.sample(np.full(100_000, 119), np.random.default_rng(0))
    assert np.allclose(np.abs(rows.x), 11**-0.5)
    assert np.mean(rows.label < 0) == pytest.approx(1 / 3, abs=0.005)
    assert np.mean(rows.clean < 0) == pytest.approx(0 if null else 0.12, abs=0.005)


def test_planting_drifts_by_at_most_twice_the_drift_rate():
    instance, laws = Planted(drift_rate=1e-3, dimension=11), []
    for time in (100, 140):
        rows = instance.sample(np.full(100_000, time), np.random.default_rng(time))
        # Given its agreement with the hidden corner, a row is uniform.
        agreement = np.round(11 * (rows.x @ instance.target(0)[0] + 1)).astype(int)
        laws.append(np.bincount(agreement + (rows.label > 0), minlength=24) / 100_000)
    assert 0.02 < np.abs(laws[0] - laws[1]).sum() / 2 < 2 * 40 * 1e-3


def test_the_statistic_is_standard_under_the_null():
    instance, rng = Planted(drift_rate=1e-3, dimension=11, null=True), np.random.default_rng(0)
    values = [planted.statistic(instance.sample(np.arange(60), rng), 1 / 3) for _ in range(2000)]
    assert np.mean(values) == pytest.approx(0, abs=0.1)
    assert np.std(values) == pytest.approx(1, abs=0.1)


def test_a_long_drift_is_detected_by_the_statistic_and_through_the_reduction():
    instance = Planted(stretch=5)
    outcome = planted.experiment(instance, 10)
    assert outcome.advantage > 10
    assert outcome.detections["statistic"] == outcome.detections["oracle"] == 1
    assert max(outcome.false_alarms.values()) <= 0.2
