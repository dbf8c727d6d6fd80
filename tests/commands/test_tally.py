import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.commands.tally import Tally
from tests.commands.made_up import DAY, FRAUD, NONE, OK, OPTIONS, labels, rows, summary

SILENCE = {"assume": "ok", "after": "10d"}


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
        weight=weight,
    )


def outcome(cases, reviewed):
    wrong, fraud = ~reviewed & (cases["guess"] != cases["truth"]), cases["truth"] == FRAUD
    masks = {"stopped": fraud & ~wrong, "missed": fraud & wrong, "false_declines": ~fraud & wrong}
    return {name: (own.sum(), cases["weight"][own].sum()) for name, own in masks.items()}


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
    usual += (rows(1, truth=FRAUD, audit=True, weight=7),)
    found = summary(*usual, weight="amount", feedback="reviewed")["triage"]
    assert found["estimated"] and reported(found["outcome"])["missed"] == (10, 70)
    found = summary(*usual, rows(30, truth=FRAUD, weight=7), weight="x", feedback="reviewed")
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
    cases["truth"] = np.maximum(cases["truth"], OK)
    assert summary(cases, **SILENCE)["error"]["of"] == 800


def test_memory_grows_neither_with_the_rows_nor_with_the_square_of_the_labels():
    def size(days, names):
        tally = Tally(OPTIONS | SILENCE | {"weight": "amount"}, labels(["ok"]), len)
        for day in range(days):
            codes = np.arange(3000) % names
            tally.add(rows(3000, codes, codes, time=day * DAY))
        return len(pickle.dumps(tally))

    assert size(200, 2) < 1.01 * size(20, 2)
    assert size(20, 1000) < size(20, 2) + 600_000
