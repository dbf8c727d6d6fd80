import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.core.contract import NO_LABEL, PREDICTION, Feedback, Reason
from demur.monitoring.histograms import Histograms
from demur.monitoring.periods import find_periods
from demur.monitoring.rows import decided_rows
from demur.report import charts, tradeoff
from tests.monitoring import made_up


def decisions(risk, answer_below=0.1, seed=0):
    """Guesses of 0 that are wrong exactly as often as their risk says."""
    random = np.random.default_rng(seed)
    predictions = np.zeros(len(risk), PREDICTION)
    predictions["audit_probability"] = np.nan
    predictions["risk"] = risk
    predictions["reason"] = np.where(risk < answer_below, Reason.ANSWERED, Reason.UNCERTAIN)
    predictions["audit"] = (risk < answer_below) & (random.random(len(risk)) < 0.1)
    return predictions, (random.random(len(risk)) < risk).astype(np.int16)


def counted(predictions, truth, feedback=Feedback.ALL, cuts=(), **fields):
    parts, histograms = (
        np.split(decided_rows(predictions, truth, **fields), sorted(cuts)),
        Histograms(),
    )
    return histograms, made_up.summary(
        *parts, histograms=histograms, feedback=feedback.name.lower()
    )


def uniform_risks(rows=100_000):
    """Answering the share s of these rows makes an error of 0.2·s."""
    return np.random.default_rng(1).uniform(0, 0.4, rows)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(1, 120_000), st.lists(st.integers(0, 120_000), max_size=4))
def test_bins_hold_their_own_rows_however_the_run_is_cut(rows, cuts):
    predictions, truth = decisions(uniform_risks(rows))
    edges, counts = counted(predictions, truth, cuts=cuts)[0].over_time(64)
    answered = predictions["reason"] == Reason.ANSWERED
    wrong, checked = counts.checked(Reason.ANSWERED)
    assert len(edges) <= 65 and (edges[0], edges[-1]) == (0, rows)
    assert counts.rows().tolist() == np.diff(edges).tolist()
    assert checked.tolist() == np.add.reduceat(answered * 1, edges[:-1]).tolist()
    assert wrong.tolist() == np.add.reduceat(answered * truth, edges[:-1]).tolist()


def test_a_new_models_mistakes_before_any_row_matures_are_no_drift():
    risk = np.repeat([0.01, 0.08, 0.01], [2000, 1000, 5000])
    histograms, times = Histograms(), np.arange(len(risk)) * made_up.DAY / 1000
    rows = decided_rows(*decisions(risk), time=times)
    summary = made_up.summary(rows, histograms=histograms, assume="ok", after="3d")
    assert [len(find_periods(histograms, summary, is_new)) for is_new in (False, True)] == [1, 0]


@pytest.mark.parametrize(("after", "periods"), [("1d", 2), ("3d", 1)])
def test_drift_that_returns_before_the_model_can_learn_is_one_period(after, periods):
    risk = np.repeat([0.01, 0.08, 0.0, 0.08, 0.01], [4000, 1000, 1500, 1000, 2000])
    histograms, times = Histograms(), np.arange(len(risk)) * made_up.DAY / 1000
    rows = decided_rows(*decisions(risk), time=times)
    summary = made_up.summary(rows, histograms=histograms, assume="ok", after=after)
    assert len(find_periods(histograms, summary)) == periods


def test_the_histograms_do_not_grow_with_the_rows():
    short, long = (counted(*decisions(uniform_risks(rows)))[0] for rows in (100, 1_000_000))
    assert len(pickle.dumps(long)) <= len(pickle.dumps(short)) + 16


def test_injected_rows_do_not_shift_the_row_numbers():
    injected = np.arange(200) % 2 == 1
    histograms, _ = counted(*decisions(uniform_risks(200)), cuts=[51], injected=injected)
    edges, counts = histograms.over_time()
    assert edges.tolist() == [0, 25, 50, 75, 100]
    assert counts.rows().tolist() == [50] * 4


@pytest.mark.parametrize("feedback", [Feedback.ALL, Feedback.REVIEWED])
def test_the_curve_finds_what_other_targets_give(feedback):
    predictions, truth = decisions(uniform_risks())
    if feedback == Feedback.REVIEWED:
        unaudited = (predictions["reason"] == Reason.ANSWERED) & ~predictions["audit"]
        truth[unaudited & (truth == 0)] = NO_LABEL  # Only complaints come back.
    curve = tradeoff.curve(*counted(predictions, truth, feedback))
    assert curve.best(0.1) == pytest.approx(0.5, abs=0.03)
    assert curve.best(0.15) == pytest.approx(0.75, abs=0.03)
    assert curve.best(0.3) == 1


def test_the_curve_says_nothing_of_abstentions_without_labels():
    predictions, truth = decisions(uniform_risks())
    truth[predictions["reason"] != Reason.ANSWERED] = NO_LABEL
    curve = tradeoff.curve(*counted(predictions, truth, Feedback.ANSWERED))
    assert curve.answered[-1] == pytest.approx(0.25, abs=0.01)
    assert curve.best(0.03) == pytest.approx(0.15, abs=0.03)
    assert curve.best(0.1) is None


def test_a_few_flawless_labels_do_not_vouch_for_a_strict_target():
    curve = tradeoff.curve(*counted(*decisions(np.zeros(150))))
    assert curve.best(0.01) is None
    assert curve.best(0.05) == 1


def test_there_is_no_curve_without_risks():
    predictions, truth = decisions(uniform_risks(1000))
    predictions["risk"] = np.nan
    assert tradeoff.curve(*counted(predictions, truth)) is None


@pytest.mark.slow
@pytest.mark.parametrize("error", [0.002, 0.05, 0.3])
def test_a_steady_stream_has_no_periods(error):
    for seed in range(20):
        assert find_periods(*counted(*decisions(np.full(20_000, error), seed=seed))) == []


def test_drift_and_an_attack_are_found_where_they_are():
    risk = np.full(20_000, 0.05)
    risk[5000:6000] = 0.3
    risk[12_000:15_000] = 0.2  # The attack's own doing, so no drift.
    predictions, truth = decisions(risk)
    predictions["reason"][12_000:15_000:4] = Reason.SUSPECT
    drift, attack = find_periods(*counted(predictions, truth))
    assert drift.kind == "drift"
    assert (drift.first, drift.last) == pytest.approx((5000, 6000), abs=100)
    assert (drift.rate, drift.before) == pytest.approx((0.3, 0.05), rel=0.15)
    assert (attack.kind, attack.first, attack.last) == ("attack", 12_001, 15_000)


def test_with_a_clock_periods_and_charts_have_dates():
    predictions, truth = decisions(np.repeat([0.02, 0.4, 0.02], [30_000, 10_000, 20_000]))
    times = np.arange(60_000) * 86.4
    histograms, summary = counted(predictions, truth, cuts=range(0, 60_000, 9000), time=times)
    (period,) = find_periods(histograms, summary)
    assert (period.start, period.end) == ("1970-01-31", "1970-02-10")
    edges, counts = histograms.over_time(charts.MAX_BARS)
    ticks = charts.answered(edges, counts, histograms.times_at(edges)).x_ticks
    assert (ticks[0], ticks[-1]) == ((0, "1 Jan"), (60_000, "1 Mar"))


def test_a_slow_start_is_not_drift():
    assert find_periods(*counted(*decisions(np.linspace(0.4, 0.02, 20_000)))) == []


def test_nothing_is_claimed_of_rows_without_labels():
    predictions, truth = decisions(np.repeat([0.02, 0.3], [5000, 15_000]), answer_below=1)
    truth[8000:16_000] = NO_LABEL
    histograms, summary = counted(predictions, truth)
    spans = [(period.first, period.last) for period in find_periods(histograms, summary)]
    assert len(spans) == 2 and spans[0][1] <= 8000 and spans[1][0] > 16_000

    edges, counts = histograms.over_time(charts.MAX_BARS)
    chart = charts.error(edges, *counts.checked(Reason.ANSWERED), None)
    before, after = (path for kind, path in chart.shapes if kind == "line")
    assert before.split()[-1].startswith("40.0,") and after.startswith("M80.0,")
