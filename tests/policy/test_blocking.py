"""Blocked outcomes: audits of blocking answers, actions, and what silence may label."""

import numpy as np
import pytest

import demur
from demur.core.contract import AS_DECIDED, REVIEW
from tests.policy.streams import DAY, ledger, part, reviewed, scores

OK, FRAUD = 0, 1
ROWS_A_DAY = 200


def stream(days, seed=0):
    """A fifth of the rows are frauds."""
    X, y = scores(days * ROWS_A_DAY, seed, centre=-3.5, spread=4.0)
    return X | {"at": 1_770_000_000 + np.arange(len(y)) * DAY // ROWS_A_DAY}, y


def model_with(**options):
    usual = {"positive": 1, "labels": [0, 1], "time": "at", "assume": 0, "after": "1d", "seed": 0}
    return demur.Scored("p", **usual | {"max_error": 0.1, "max_miss": None} | options)


def reports(y):
    return [label or None for label in y.tolist()]


def learned(model):
    """The count of each label that the gate has been given."""
    return model.learner.engine.state.gate.seen.tolist()


@pytest.mark.parametrize("review_delay", [None, "4h"])
def test_a_backtest_learns_a_blocked_row_only_from_its_audit(review_delay):
    X, y = stream(30)
    model = model_with(review_delay=review_delay, audit=0.2)
    decisions = model.replay(X, reports(y), delay="2h")
    model.decide({"p": 0.001, "at": int(X["at"][-1]) + 2 * DAY})
    declined, probability = decisions.answer == FRAUD, decisions.audit_probability
    assert (np.isnan(probability) == ~declined).all()
    assert probability[declined].min() >= 0.1
    assert probability[declined].mean() == pytest.approx(0.2, abs=0.03)
    assert decisions.audit[declined].mean() == pytest.approx(0.2, abs=0.05)
    assert learned(model) == np.bincount(y[~declined | decisions.audit]).tolist()
    weights = np.where(declined, decisions.audit / probability, 1) * decisions.answered
    assert ledger(model)["cases"] == round(weights.sum())
    assert ledger(model)["mistakes"] == round(weights[decisions.guess != y].sum())
    assert ledger(model)["awaiting_labels"] <= 1


def test_hidden_labels_change_no_decision():
    X, y = stream(20)
    first = model_with().replay(X, reports(y), delay="2h")
    hidden = (first.answer == FRAUD) & ~first.audit
    assert hidden.sum() > 100
    assert list(model_with().replay(X, reports(y ^ hidden), delay="2h")) == list(first)


@pytest.mark.parametrize(
    ("options", "blocks"),
    [
        ({}, [False, True]),
        ({"blocking": None}, [False, False]),
        ({"assume": None, "after": None}, [False, False]),
        ({"assume": None, "after": None, "blocking": 0}, [True, False]),
    ],
)
def test_which_labels_block(options, blocks):
    model = model_with(**options)
    X, y = stream(10)
    decisions = model.replay(X, y)
    assert [model.learner.blocks(code) for code in (OK, FRAUD)] == blocks
    assert [decisions.audit[decisions.answer == code].any() for code in (OK, FRAUD)] == blocks


def test_the_assumed_label_cannot_block():
    with pytest.raises(demur.InputError, match="assumed label cannot be blocking"):
        model_with(blocking=[0, 1])


def test_riskier_and_cheaper_declines_are_audited_more():
    X, y = stream(30)
    X["amount"] = np.where(np.arange(len(y)) % 2, 10.0, 100.0)
    decisions = model_with(weight="amount").replay(X, y)[3000:]
    probability, is_small = decisions.audit_probability, X["amount"][3000:] == 10
    means = [
        np.nanmean(probability[(is_small == small) & ((decisions.risk > 0.05) == risky)])
        for small, risky in [(True, True), (False, True), (False, False)]
    ]
    assert means == sorted(means, reverse=True)


def trained(**options):
    """A model with a history that has all matured, and the time of its next row."""
    X, y = stream(15)
    model, now = model_with(review_budget="20%", **options), int(X["at"][-1]) + 2 * DAY
    model.replay(X, y)
    model.label(model.decide({"p": 0.0, "at": now}).id, OK)
    model.learner.run_one({"p": 0.0}, now + DAY, 1.0, False, FRAUD)  # Blocked, so never learned.
    return model, now + DAY


@pytest.mark.parametrize("audit", [0.05, 1.0])
@pytest.mark.parametrize("with_row", [False, True])
@pytest.mark.parametrize(
    ("score", "action", "matures"),
    [
        (0.999, AS_DECIDED, False),
        (0.999, REVIEW, False),
        (0.999, FRAUD, False),
        (0.999, OK, True),
        (0.001, AS_DECIDED, True),
        (0.001, REVIEW, True),
        (0.001, FRAUD, False),
    ],
)
def test_silence_labels_a_row_only_if_it_was_let_through(audit, with_row, score, action, matures):
    model, now = trained(audit=audit)
    learner, before = model.learner, learned(model)
    given = action if with_row else AS_DECIDED
    number, guess, _, reason, *_ = learner.run_one({"p": score}, now, 1.0, False, given)
    assert (guess, reason) == (round(score), 0)
    assert with_row or learner.record_action(number, action)
    learner.run_one({"p": 0.5}, now + 2 * DAY, 1.0, False)
    assert learned(model) == [before[OK] + matures, before[FRAUD]]
    assert ledger(model)["awaiting_labels"] <= 1 and model.pending <= 1


@pytest.mark.parametrize(
    ("feedback", "action", "audit"),
    [
        ("all", OK, (False, np.nan)),
        ("all", REVIEW, (False, np.nan)),
        ("all", FRAUD, (False, 0.0)),
        ("reviewed", REVIEW, (True, 1.0)),
    ],
)
def test_an_action_given_with_the_row_replaces_the_draw(feedback, action, audit):
    model, now = trained(feedback=feedback, audit=0.5)
    _, _, _, reason, audited, _, probability = model.learner.run_one(
        {"p": 0.999}, now, 1.0, False, action
    )
    np.testing.assert_equal((reason, audited, probability), (0, *audit))


@pytest.mark.parametrize("with_row", [False, True])
def test_audits_and_the_callers_reviews_count_against_the_budget(with_row):
    X, y = stream(12)
    X["at"] -= X["at"][0] % DAY
    model = model_with(review_budget="20/day", review_delay="4h")
    history = model.replay(part(X, 0, 2000), y[:2000])
    assert history.audit.sum() >= 15
    assert reviewed(history).reshape(-1, ROWS_A_DAY).sum(axis=1).max() <= 20
    learner, forced = model.learner, 0
    for index in range(2000, 2000 + ROWS_A_DAY):
        action = REVIEW if index < 2012 else AS_DECIDED
        number, _, _, reason, audit, *_ = learner.run_one(
            {"p": X["p"][index]}, X["at"][index], 1.0, False, action if with_row else AS_DECIDED
        )
        learner.record_action(number, action)
        forced += bool(reason or audit or action == REVIEW)
    assert 16 <= forced <= 20


def test_a_report_revises_a_reviewers_mistaken_approval():
    model, now = trained()
    learner, before = model.learner, learned(model)
    number = learner.run_one({"p": 0.5}, now, 1.0, False)[0]
    assert learner.engine.deliver(number, OK, reviewed=True)
    assert learned(model) == [before[OK] + 1, before[FRAUD]]
    assert learner.engine.deliver(number, FRAUD)
    assert learned(model) == [before[OK], before[FRAUD] + 1]


def test_a_saved_state_keeps_each_pending_audits_weight(tmp_path):
    X, y = stream(20)
    whole, cut = model_with(review_delay="4h", audit=0.3), model_with(review_delay="4h", audit=0.3)
    expected = whole.replay(X, reports(y), delay="2h")
    cut.replay(part(X, 0, 2500), reports(y[:2500]), delay="2h", ids=range(2500))
    cut.save(tmp_path / "model.demur")
    cut = demur.load(tmp_path / "model.demur")
    later = cut.replay(part(X, 2500), reports(y[2500:]), delay="2h")
    assert [made[1:] for made in later] == [made[1:] for made in expected[2500:]]
    np.testing.assert_equal(later.audit_probability, expected.audit_probability[2500:])
    assert cut.facts()["ledgers"] == whole.facts()["ledgers"]
    np.testing.assert_equal(
        cut.recall(range(2500)).audit_probability, expected.audit_probability[:2500]
    )
