"""The ledgers through changes of settings, corrected labels and saving."""

import numpy as np
import pytest

import demur
from demur.core.contract import NO_LABEL, Prediction
from demur.policy import gate, setup
from tests.policy.streams import ledger, part, payments, reviewed, scores

X, Y = scores(6000)


def decided(model, start, stop):
    return model.replay(part(X, start, stop), ids=range(start, stop))


def taught(model, start, stop):
    model.label_many(range(start, stop), Y[start:stop].tolist())


def counts(decisions, y, weights=1):
    wrong = decisions.guess != y
    return [
        round((weights * rows).sum()) for rows in (decisions.answered, decisions.answered & wrong)
    ]


def booked(model, label=None):
    return [ledger(model, label)[name] for name in ("cases", "mistakes")]


def test_a_changed_target_starts_a_period_and_the_others_go_on():
    model = demur.Scored("p", max_miss={1: 0.2}, labels=[0, 1])
    history = model.replay(part(X, 0, 3000), Y[:3000])
    waiting = decided(model, 3000, 4000)
    model.set(max_error=0.03)
    later = decided(model, 4000, 6000)
    taught(model, 3000, 6000)
    assert later[:100].answered.mean() > 0.1  # The evidence is kept.
    assert booked(model) == counts(later, Y[4000:])
    assert (ledger(model)["since_row"], ledger(model)["awaiting_labels"]) == (4000, 0)
    answers = np.concatenate([each.answer for each in (history, waiting, later)])
    assert booked(model, 1) == [Y.sum(), ((answers == 0) & (Y == 1)).sum()]


def test_pending_rows_keep_their_weight_when_feedback_and_audits_change():
    model = demur.Scored("p", max_miss=None)
    expected = np.array(counts(model.replay(part(X, 0, 3000), Y[:3000]), Y[:3000]))
    changes = [{"feedback": "reviewed", "audit": 0.5}, {"audit": 0.1}]
    for start, change in zip((3000, 4000, 5000), [{}, *changes], strict=True):
        model.set(**change) if change else None
        decisions = decided(model, start, start + 1000)
        weights = decisions.audit / change["audit"] if change else 1
        expected += counts(decisions, Y[start : start + 1000], weights)
    taught(model, 3000, 6000)
    assert booked(model) == expected.tolist()
    assert ledger(model)["awaiting_labels"] == model.facts()["unchecked"]["awaiting_labels"] == 0


def test_labels_that_nobody_asked_for_are_counted_apart():
    told, untold = (demur.Scored("p", feedback="reviewed", audit=0.2) for _ in range(2))
    for model in told, untold:
        model.replay(part(X, 0, 3000), Y[:3000])
        decisions = decided(model, 3000, 6000)
    unasked = np.flatnonzero(~reviewed(decisions) & (decisions.guess != Y[3000:])) + 3000
    told.label_many(unasked.tolist(), Y[unasked].tolist(), force=True)
    assert told.facts()["unasked"] == {"labels": len(unasked), "mistakes": len(unasked)} != {}
    assert len(unasked) > 5
    assert told.facts()["ledgers"] == untold.facts()["ledgers"]
    assert (
        told.learner.engine.state.gate.calibrator.weights
        == untold.learner.engine.state.gate.calibrator.weights
    ).all()


def test_amending_an_old_label_corrects_every_ledger():
    model = demur.Scored("p", {None: 0.1, 1: 0.1}, labels=[0, 1], feedback="reviewed", audit=0.25)
    decisions, truth = model.replay(X, Y), Y.copy()
    for index in range(0, len(Y), 3):
        truth[index] ^= 1
        prediction = Prediction(*decisions.predictions[index].item())
        gate.amend(model.learner.engine.state.gate, index + 1, prediction, Y[index], truth[index])
    weights = np.where(decisions.answered, 4 * decisions.audit, 1)
    overall, of_ones, *misses = model.facts()["ledgers"]
    assert [overall["cases"], overall["mistakes"]] == counts(decisions, truth, weights)
    ones = weights * (decisions.guess == 1)
    assert [of_ones["cases"], of_ones["mistakes"]] == counts(decisions, truth, ones)
    for label, each in enumerate(misses):
        assert each["cases"] == weights[truth == label].sum()
        assert each["mistakes"] == counts(decisions, truth, weights * (truth == label))[1]


def test_a_report_after_silence_was_assumed_corrects_the_ledgers():
    rows, y, days = payments([1500] * 12)
    model = demur.Scored("p", positive=1, labels=[0, 1], time="at", assume=0, after="2d")
    wait = np.where(np.arange(len(y)) % 2, 1, 3).astype("timedelta64[D]")
    labels = [label or None for label in y.tolist()]
    decisions = model.replay(rows, labels, label_time=rows["at"] + wait)
    now = rows["at"][-1]
    matured = rows["at"] + np.timedelta64(2, "D") <= now
    known = y * (rows["at"] + wait <= now)
    assert booked(model) == counts(decisions, known, matured)
    assert booked(model, 1) == [
        (known * matured).sum(),
        counts(decisions, known, matured * known)[1],
    ]
    assert decisions.answered[days > 6].mean() > 0.3


def test_the_unchecked_answers_and_their_expected_error():
    model = demur.Scored("p")
    model.replay(part(X, 0, 3000), Y[:3000])
    answers, mistakes = counts(decided(model, 3000, 6000), Y[3000:])
    found = model.facts()["unchecked"]
    assert found["answers"] == found["awaiting_labels"] == answers > 1000
    assert found["expected_error"] == pytest.approx(mistakes / answers, abs=0.015)
    taught(model, 3000, 6000)
    assert model.facts()["unchecked"] == {
        "answers": 0,
        "awaiting_labels": 0,
        "expected_error": None,
    }


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("counts", "labels", 7),
        ("counts", "awaited", -1),
        ("counts", "newest_labelled", 10**9),
        ("ledgers", "mistakes", 1e9),
        ("ledgers", "pending", -3),
        ("ledgers", "since", 10**9),
        ("controllers", "threshold", np.nan),
        ("regimes", "audit", 0),
        ("regimes", "feedback", 3),
        ("calibrator.weights", ..., np.inf),
    ],
)
def test_a_damaged_count_is_refused(name, field, value):
    model = demur.Scored("p")
    model.replay(X, Y)
    saved = setup.arrays(model.learner.engine.state.gate)
    setup.restored(model.learner.build_gate(None, 2), saved)
    saved[name][field] = value
    with pytest.raises(ValueError, match="mismatch"):
        setup.restored(model.learner.build_gate(None, 2), saved)


def test_a_label_for_an_expired_row_counts_as_if_it_had_come_in_time():
    late, timely = (demur.Scored("p", labels=[0, 1], max_pending=most) for most in (10, 10**6))
    for model in late, timely:
        model.replay(part(X, 0, 3000), Y[:3000])
        decisions = decided(model, 3000, 3100)
    taught(timely, 3000, 3090)
    for index, fields in enumerate(decisions.predictions[:90].tolist(), 3000):
        gate.amend(
            late.learner.engine.state.gate, index + 1, Prediction(*fields), NO_LABEL, Y[index]
        )
    assert late.expired == 90
    assert late.facts()["ledgers"] == timely.facts()["ledgers"]
    assert late.facts()["unchecked"]["answers"] == timely.facts()["unchecked"]["answers"]
    credits = [model.learner.engine.state.gate.controllers["credit"] for model in (late, timely)]
    assert credits[0] == pytest.approx(credits[1], abs=1e-4)


def test_a_ledger_that_lost_labels_before_counting_them_restores_and_comes_right():
    """0.2.0 amended the ledgers for reports that had yet to mature."""
    rows, _, days = payments([200] * 12)
    cut, silent = int(np.searchsorted(days, 9)), [None] * len(days)
    options = {"positive": 1, "labels": [0, 1], "time": "at", "assume": 0, "after": "1d"}
    locked, sound = (demur.Scored("p", **options) for _ in range(2))
    for model in locked, sound:
        decisions = model.replay(part(rows, 0, cut), silent[:cut], ids=range(cut))
    for index in np.flatnonzero(decisions.answered)[-3:].tolist():
        locked.label(index, 1)
        prediction = Prediction(*decisions.predictions[index].item())
        gate.amend(locked.learner.engine.state.gate, index + 1, prediction, 1, 0)
    assert booked(locked)[1] == -3
    state = locked.learner.engine.state.gate
    restored = setup.restored(locked.learner.build_gate(None, 2), setup.arrays(state))
    assert restored.ledgers.tolist() == state.ledgers.tolist()
    for model in locked, sound:
        model.replay(part(rows, cut, cut + 250), silent[:250])
    assert booked(locked) == booked(sound)


def test_the_wide_slack_ends_with_exploring():
    model = demur.Scored("p", feedback="answered", labels=[0, 1], max_miss=None)
    model.replay(part(X, 0, 3000), Y[:3000])
    model.set(feedback="all")
    later = model.replay(part(X, 3000), Y[3000:])
    assert not model.learner.engine.state.gate.ledgers["loose"].any()
    assert (ledger(model)["since_row"], booked(model)) == (3000, counts(later, Y[3000:]))
