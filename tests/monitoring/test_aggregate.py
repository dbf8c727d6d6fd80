import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.monitoring.aggregate import Aggregate, SinglePass
from demur.monitoring.counts import proportion
from demur.monitoring.rows import RowPage
from demur.monitoring.summaries import as_json
from tests.monitoring.made_up import DAY, FRAUD, NONE, OK, OPTIONS, labels, rows
from tests.monitoring.made_up import summary as typed_summary

SILENCE = {"assume": "ok", "after": "10d"}


def summary(*parts, **options):
    return as_json(typed_summary(*parts, **options))


def payments(count=6000, days=12):
    random = np.random.default_rng(0)
    risk, weight = random.beta(0.3, 3, count), random.integers(1, 100, count)
    guess = 1 * (random.random(count) < 0.03)
    truth = np.where(random.random(count) < risk, 1 - guess, guess)
    times = np.sort(random.uniform(0, days * DAY, count))
    answered, audit = risk * weight < 25, random.random(count) < 0.02
    return rows(
        count,
        guess,
        truth,
        answered,
        audit & answered,
        risk,
        risk * weight,
        time=times,
        value=weight,
    )


def outcome(cases, reviewed):
    wrong, fraud = ~reviewed & (cases["guess"] != cases["truth"]), cases["truth"] == FRAUD
    masks = {"stopped": fraud & ~wrong, "missed": fraud & wrong, "false_declines": ~fraud & wrong}
    return {name: (own.sum(), cases["value"][own].sum()) for name, own in masks.items()}


def reported(found):
    names = "stopped", "missed", "false_declines"
    return {name: (found[name]["rows"], found[name]["value"]) for name in names}


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.integers(0, 6000), max_size=5))
def test_value_reviews_and_hindsight_match_a_literal_count(cuts):
    cases = payments()
    found = summary(*np.split(cases, sorted(cuts)), weight="amount", cost=[["fraud", 3]])["triage"]
    abstained, days = cases["reason"] != 0, (cases["time"] // DAY).astype(int)
    expected = outcome(cases, abstained)
    assert reported(found["outcome"]) == expected
    assert found["outcome"]["loss"] == 3 * expected["missed"][1] + expected["false_declines"][1]

    daily = np.bincount(days, abstained | cases["audit"])
    assert (found["reviews"]["mean"], found["reviews"]["most"]) == (daily.mean(), daily.max())
    assert [each["reviews_a_day"] for each in found["hindsight"]] == [50, 100, 200]
    for each in found["hindsight"]:
        reviewed = np.zeros(len(cases), bool)
        for day in set(days):
            own = sorted(np.flatnonzero(days == day), key=lambda row: -cases["priority"][row])
            reviewed[own[: each["reviews_a_day"]]] = True
        assert reported(each) == outcome(cases, reviewed)


def test_under_audits_the_value_missed_is_an_estimate_and_at_least_what_is_known():
    usual = rows(900, truth=NONE), rows(99, audit=True), rows(40, truth=FRAUD, answered=False)
    usual += (rows(1, truth=FRAUD, audit=True, value=7),)
    found = summary(*usual, weight="amount", feedback="reviewed")["triage"]
    assert found["estimated"] and reported(found["outcome"])["missed"] == (10, 70)
    found = summary(*usual, rows(30, truth=FRAUD, value=7), weight="x", feedback="reviewed")
    assert reported(found["triage"]["outcome"])["missed"] == (31, 217)


def reports(days=40):
    """Of each day's 100 answers, two are reported as fraud, and the rest stay silent."""
    truth = np.tile([FRAUD] * 2 + [NONE] * 98, days)
    return rows(len(truth), OK, truth, time=np.repeat(np.arange(days), 100) * DAY)


def test_matured_silence_is_a_label_and_young_rows_count_for_nothing():
    for parts in [reports()], np.split(reports(), 40):
        found = summary(*parts, **SILENCE)
        assert (found["error"]["count"], found["error"]["of"]) == (60, 3000)
        assert found["unchecked"]["answers"] == 1000
        assert found["maturing"] == {"rows": 1000, "labels": 20}
        assert found["targets"][0]["verdict"] == "met"


def test_one_stray_time_matures_nothing():
    cases = reports(days=8)
    cases["time"][[300, -1]] = 9000 * DAY
    found = summary(cases, **SILENCE)
    assert found["error"] is None and found["times"]["last"] == "1970-01-08"


def test_young_rows_count_if_no_row_is_silent():
    cases = reports(days=8)
    cases["label"] = np.maximum(cases["label"], OK)
    assert summary(cases, **SILENCE)["error"]["of"] == 800


def test_memory_grows_neither_with_the_rows_nor_with_the_square_of_the_labels():
    def size(days, names):
        counter = SinglePass(Aggregate(OPTIONS | SILENCE | {"weight": "amount"}, labels(["ok"])))
        for day in range(days):
            codes = np.arange(3000) % names
            counter.add(RowPage(rows(3000, codes, codes, time=day * DAY)))
        return len(pickle.dumps(counter))

    assert size(200, 2) < 1.01 * size(20, 2)
    assert size(20, 2000) - size(20, 1000) < 1.01 * (size(20, 1000) - size(20, 2))


def test_rows_go_on_maturing_after_the_clock_is_set_back():
    ahead, after = reports(days=2), reports(days=15)
    ahead["time"] += 9000 * DAY
    found = summary(ahead, after, **SILENCE)
    assert found["maturing"] == {"rows": 1000, "labels": 20} and found["error"]["of"] == 700


def test_an_audit_stands_for_the_rows_that_it_was_drawn_from():
    """Of 1,000 rows audited at 1 in 10, none is wrong. Of 100 that were all audited, half are."""
    rare = rows(890, truth=NONE), rows(10, truth=FRAUD, audit_probability=0.1)
    rare += (rows(100, audit=True, audit_probability=0.1),)
    all_audited = rows(50, audit=True), rows(50, truth=FRAUD, audit=True)
    error = summary(*rare, *all_audited, feedback="reviewed")["audited_error"]
    effective = 1100**2 / (100 * 10**2 + 100)
    assert error["rate"] == pytest.approx(50 / 1100) and error["of"] == round(effective)
    assert error["high"] == pytest.approx(proportion(effective * 50 / 1100, effective).high)
