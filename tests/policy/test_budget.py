"""The review budget, costs and priorities."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import demur
from demur.policy import zones
from tests.policy.streams import part, payments, reviewed, scores


def fraud_model(**options):
    return demur.Scored("p", positive=1, labels=[0, 1], time="at", weight="amount", **options)


@pytest.mark.parametrize("feedback", ["all", "reviewed"])
def test_no_day_exceeds_the_budget_however_the_traffic_moves(feedback):
    X, y, days = payments([2000] * 5 + [300, 0, 12_000, 2000, 20, 2000])
    decisions = fraud_model(review_budget="40/day", feedback=feedback).replay(X, y, delay=100)
    by_day = np.bincount(days, reviewed(decisions))
    assert by_day.max() == 40
    assert by_day[1:5].min() >= 36
    assert decisions.audit.any() == (feedback == "reviewed")


def test_reviews_go_to_the_highest_expected_loss():
    X, y, days = payments([3000] * 12)
    decisions = fraud_model(review_budget="60/day").replay(X, y)
    loss = X["amount"] * np.minimum(X["p"], 1 - X["p"])
    hindsight = sum(np.sort(loss[days == day])[-60:].sum() for day in range(2, 12))
    assert loss[reviewed(decisions) & (days >= 2)].sum() > 0.9 * hindsight


def test_a_daily_batch_with_one_time_is_paced_at_any_hour():
    X, y, days = payments([2000] * 8)
    hours = 24 * days + np.array([9, 9, 23, 1, 9, 15, 23, 0])[days]
    X["at"] = np.datetime64("2026-03-02T00:00:00") + hours.astype("timedelta64[h]")
    decisions = fraud_model(review_budget="50/day").replay(X, y)
    halves = reviewed(decisions).reshape(8, 2, -1).sum(axis=2)[2:]
    assert halves.sum(axis=1).max() <= 50
    assert halves.min() >= 12


@pytest.mark.parametrize("feedback", ["all", "reviewed"])
def test_a_share_of_the_rows_holds_after_every_row(feedback):
    X, y = scores(20_000)
    model = demur.Scored("p", positive=1, review_budget="2%", feedback=feedback)
    spent = np.cumsum(reviewed(model.replay(X, y)))
    assert (spent <= 0.02 * np.arange(1, len(y) + 1) + 1e-9).all()
    assert spent[-1] > 0.9 * 400


def test_audits_keep_a_share_of_the_budget_and_still_estimate_the_error():
    X, y, _ = payments([3000] * 20)
    model = fraud_model(max_error=0.05, review_budget="300/day", feedback="reviewed")
    decisions = model.replay(X, y)
    assert decisions.audit.sum() == pytest.approx(20 * 30, rel=0.4)
    (ledger,) = model.facts()["ledgers"]
    assert ledger["cases"] == pytest.approx(decisions.answered.sum(), rel=0.15)


def test_a_budget_replaces_default_targets_and_overrules_given_ones():
    X, y = scores(5000, spread=1.0)
    alone, both = (demur.Scored("p", rate, review_budget="5%") for rate in (None, 0.01))
    assert list(alone.replay(X, y)) == list(both.replay(X, y))
    assert alone.facts()["ledgers"] == []
    (ledger,) = both.facts()["ledgers"]
    assert ledger["mistakes"] > 0.2 * ledger["cases"] > 900


def test_before_any_label_has_matured_the_largest_amounts_are_reviewed():
    X, y, days = payments([2000] * 4)
    model = fraud_model(review_budget="40/day", assume=0, after="30d")
    decisions = model.replay(X, [label or None for label in y.tolist()], delay="1d")
    assert np.bincount(days, reviewed(decisions)).max() <= 40
    assert set(decisions.guess) == {0}
    amounts = X["amount"][reviewed(decisions) & (days > 0)]
    assert np.median(amounts) > np.quantile(X["amount"], 0.97)


def test_a_smaller_budget_counts_the_reviews_already_made_that_day():
    X, y, _ = payments([2000] * 3)
    model = fraud_model(review_budget="100/day")
    before = reviewed(model.replay(part(X, 0, 5000), y[:5000]))[4000:].sum()
    model.set(review_budget="70/day")
    assert before + reviewed(model.replay(part(X, 5000), y[5000:])).sum() in range(60, 71)


def test_a_preview_of_another_day_changes_no_decision():
    X, y, _ = payments([2000] * 4)
    peeking, plain = (fraud_model(review_budget="40/day") for _ in range(2))
    for start in range(0, 6000, 150):
        peeking.preview(part(X, 7990))
        rows = part(X, start, start + 150), y[start : start + 150]
        assert list(peeking.replay(*rows)) == list(plain.replay(*rows))


def test_the_guess_has_the_least_expected_loss_and_that_is_the_priority():
    X, y, _ = payments([5000])
    decisions = fraud_model(cost={1: 9}).replay(X, y, probabilities=True)[100:]
    honest, fraud = decisions.probabilities.T.astype(float)
    assert (decisions.guess == (9 * fraud > honest)).all()
    assert ((decisions.guess == 1) & (fraud < 0.5)).sum() > 50
    assert decisions.risk == pytest.approx(np.where(decisions.guess == 1, honest, fraud), abs=1e-6)
    least = X["amount"][100:] * np.minimum(9 * fraud, honest)
    assert decisions.priority == pytest.approx(least, rel=1e-4)


def test_priority_is_the_risk_by_default_and_is_never_missing():
    decisions = demur.Scored("p").replay(*scores(100))
    assert decisions.priority[0] == 1
    assert (decisions.priority[1:] == decisions.risk[1:]).all()


@pytest.mark.parametrize(
    "budget", [0, 150, 0.02, "150", "0/day", "0%", "-1/day", "101%", "1.5/day", "9/month", "nan%"]
)
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(demur.InputError, match="review_budget"):
        demur.Classifier(review_budget=budget)


@pytest.mark.parametrize(
    "cost", [5, {"a": 0}, {"a": -1}, {"a": "x"}, {"a": float("nan")}, {"a": 1, "A": 2}, {None: 2}]
)
def test_a_bad_cost_is_refused(cost):
    with pytest.raises(demur.InputError, match="cost"):
        demur.Classifier(cost=cost)


@pytest.mark.parametrize("years", [-27, 36])
def test_stray_times_do_not_renew_the_budget(years):
    X, y, days = payments([500] * 4)
    for start in range(600, 2000, 100):
        X["at"][start : start + 12] += np.timedelta64(365 * years, "D")
    decisions = fraud_model(review_budget="10/day").replay(X, y)
    assert np.bincount(days, reviewed(decisions)).max() == 10


def test_the_first_day_after_a_long_pause_keeps_to_the_budget():
    X, y, days = payments([500, 500, 40] + [0] * 200 + [500])
    X["amount"][1040:1070] *= 1000
    kept = (days != 2) | (np.arange(len(y)) < 1005)  # The day before the pause has reviews left.
    X, y, days = {name: cells[kept] for name, cells in X.items()}, y[kept], days[kept]
    decisions = fraud_model(review_budget="20/day").replay(X, y)
    assert np.bincount(days, reviewed(decisions))[-1] == 20


@pytest.mark.parametrize("name", ["America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"])
def test_the_table_of_offsets_follows_daylight_saving(name):
    zone, table = ZoneInfo(name), zones.utc_offsets(ZoneInfo(name))
    changes = table[1:, 0]
    for time in [*changes, *(changes - 1), *np.linspace(0, 4e9, 300)]:
        offset = datetime.fromtimestamp(time, zone).utcoffset().total_seconds()
        assert zones.offset_at(table, time) == offset


def test_a_budgets_day_begins_at_local_midnight(tmp_path):
    X, y, _ = payments([1000] * 10)  # Clocks go forward on 8 March.
    zone, instants = ZoneInfo("America/Los_Angeles"), X["at"].astype(int) - 4 * 3600
    X["at"] = instants
    model = fraud_model(review_budget="20/day", timezone=zone.key)
    first = reviewed(model.replay(part(X, 0, 4500), y[:4500]))
    model.save(tmp_path / "model.demur")
    rest = reviewed(demur.load(tmp_path / "model.demur").replay(part(X, 4500), y[4500:]))
    local = np.array([datetime.fromtimestamp(time, zone).toordinal() for time in instants])
    by_day = np.bincount(local - local[0], np.append(first, rest))
    assert by_day.max() == 20 and by_day[2:-1].min() >= 17
