import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.commands.cases import cases_of
from demur.core.contract import NO_LABEL, PREDICTION, Feedback, Reason
from demur.metrics import Metrics
from demur.report import charts, periods, tradeoff
from demur.report.trace import Trace


def decisions(risk, answer_below=0.1, seed=0):
    """Guesses of 0 that are wrong exactly as often as their risk says."""
    random = np.random.default_rng(seed)
    verdicts = np.zeros(len(risk), PREDICTION)
    verdicts["risk"] = risk
    verdicts["reason"] = np.where(risk < answer_below, Reason.ANSWERED, Reason.UNCERTAIN)
    verdicts["audit"] = (risk < answer_below) & (random.random(len(risk)) < 0.1)
    return verdicts, (random.random(len(risk)) < risk).astype(np.int16)


def traced(verdicts, truth, feedback=Feedback.ALL, cuts=(), injected=None):
    trace, metrics = Trace(), Metrics()
    for part in np.split(np.arange(len(truth)), sorted(cuts)):
        if len(part):
            fields = {} if injected is None else {"injected": injected[part]}
            trace.add(cases_of(verdicts[part], truth[part], **fields))
    metrics.add(verdicts, truth)
    options = {"feedback": feedback.name.lower()}
    return trace, metrics.figures(["a", "b"], feedback) | {"options": options}


def uniform_risks(rows=100_000):
    """Answering the share s of these rows makes an error of 0.2·s."""
    return np.random.default_rng(1).uniform(0, 0.4, rows)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(1, 120_000), st.lists(st.integers(0, 120_000), max_size=4))
def test_bins_hold_their_own_rows_however_the_run_is_cut(rows, cuts):
    verdicts, truth = decisions(uniform_risks(rows))
    edges, counts = traced(verdicts, truth, cuts=cuts)[0].over_time(64)
    answered = verdicts["reason"] == Reason.ANSWERED
    wrong, checked = counts.checked(Reason.ANSWERED)
    assert len(edges) <= 65 and (edges[0], edges[-1]) == (0, rows)
    assert counts.rows().tolist() == np.diff(edges).tolist()
    assert checked.tolist() == np.add.reduceat(answered * 1, edges[:-1]).tolist()
    assert wrong.tolist() == np.add.reduceat(answered * truth, edges[:-1]).tolist()


def test_a_long_trace_is_no_larger_than_a_short_one():
    short, long = (traced(*decisions(uniform_risks(rows)))[0] for rows in (100, 1_000_000))
    assert len(pickle.dumps(long)) <= len(pickle.dumps(short)) + 16


def test_injected_rows_do_not_shift_the_row_numbers():
    injected = np.arange(200) % 2 == 1
    trace, _ = traced(*decisions(uniform_risks(200)), cuts=[51], injected=injected)
    edges, counts = trace.over_time()
    assert edges.tolist() == [0, 25, 50, 75, 100]
    assert counts.rows().tolist() == [50] * 4


@pytest.mark.parametrize("feedback", [Feedback.ALL, Feedback.REVIEWED])
def test_the_curve_finds_what_other_targets_give(feedback):
    verdicts, truth = decisions(uniform_risks())
    if feedback == Feedback.REVIEWED:
        unaudited = (verdicts["reason"] == Reason.ANSWERED) & ~verdicts["audit"]
        truth[unaudited & (truth == 0)] = NO_LABEL  # Only complaints come back.
    curve = tradeoff.curve(*traced(verdicts, truth, feedback))
    assert curve.best(0.1) == pytest.approx(0.5, abs=0.03)
    assert curve.best(0.15) == pytest.approx(0.75, abs=0.03)
    assert curve.best(0.3) == 1


def test_the_curve_says_nothing_of_abstentions_without_labels():
    verdicts, truth = decisions(uniform_risks())
    truth[verdicts["reason"] != Reason.ANSWERED] = NO_LABEL
    curve = tradeoff.curve(*traced(verdicts, truth, Feedback.ANSWERED))
    assert curve.answered[-1] == pytest.approx(0.25, abs=0.01)
    assert curve.best(0.03) == pytest.approx(0.15, abs=0.03)
    assert curve.best(0.1) is None


def test_a_few_flawless_labels_do_not_vouch_for_a_strict_target():
    curve = tradeoff.curve(*traced(*decisions(np.zeros(150))))
    assert curve.best(0.01) is None
    assert curve.best(0.05) == 1


def test_there_is_no_curve_without_risks():
    verdicts, truth = decisions(uniform_risks(1000))
    verdicts["risk"] = np.nan
    assert tradeoff.curve(*traced(verdicts, truth)) is None


@pytest.mark.parametrize("error", [0.002, 0.05, 0.3])
def test_a_steady_stream_has_no_periods(error):
    for seed in range(20):
        assert periods.find(*traced(*decisions(np.full(20_000, error), seed=seed))) == []


def test_drift_and_an_attack_are_found_where_they_are():
    risk = np.full(20_000, 0.05)
    risk[5000:6000] = 0.3
    risk[12_000:15_000] = 0.2  # The attack's own doing, so no drift.
    verdicts, truth = decisions(risk)
    verdicts["reason"][12_000:15_000:4] = Reason.SUSPECT
    drift, attack = periods.find(*traced(verdicts, truth))
    assert drift.kind == "drift"
    assert (drift.first, drift.last) == pytest.approx((5000, 6000), abs=100)
    assert (drift.rate, drift.before) == pytest.approx((0.3, 0.05), rel=0.15)
    assert attack[:3] == ("attack", 12_001, 15_000)


def test_with_a_clock_periods_and_charts_have_dates():
    verdicts, truth = decisions(np.repeat([0.02, 0.4, 0.02], [30_000, 10_000, 20_000]))
    trace, summary = Trace(), traced(verdicts, truth)[1]
    for part in np.array_split(cases_of(verdicts, truth, time=np.arange(60_000) * 86.4), 7):
        trace.add(part)
    (period,) = periods.find(trace, summary)
    assert (period.start, period.end) == ("1970-01-31", "1970-02-10")
    edges, counts = trace.over_time(charts.MAX_BARS)
    ticks = charts.answered(edges, counts, trace.times_at(edges)).x_ticks
    assert (ticks[0], ticks[-1]) == ((0, "1 Jan"), (60_000, "1 Mar"))


def test_a_slow_start_is_not_drift():
    assert periods.find(*traced(*decisions(np.linspace(0.4, 0.02, 20_000)))) == []


def test_nothing_is_claimed_of_rows_without_labels():
    verdicts, truth = decisions(np.repeat([0.02, 0.3], [5000, 15_000]), answer_below=1)
    truth[8000:16_000] = NO_LABEL
    trace, summary = traced(verdicts, truth)
    spans = [(period.first, period.last) for period in periods.find(trace, summary)]
    assert len(spans) == 2 and spans[0][1] <= 8000 and spans[1][0] > 16_000

    edges, counts = trace.over_time(charts.MAX_BARS)
    chart = charts.error(edges, *counts.checked(Reason.ANSWERED), None)
    before, after = (path for kind, path in chart.shapes if kind == "line")
    assert before.split()[-1].startswith("40.0,") and after.startswith("M80.0,")
