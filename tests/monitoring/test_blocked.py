"""The figures where outcomes are blocked, and where actions differ from decisions."""

import numpy as np
import pytest

import demur
import demur.report
from demur.core.contract import AS_DECIDED, REVIEW
from demur.monitoring.wording import headline
from tests.monitoring.made_up import DAY, FRAUD, NONE, OK, rows, summary

FRAUD_JOB = {"assume": "ok", "after": "1d", "blocking": "auto", "weight": "amount"}
APPROVED = rows(5000, truth=NONE, time=0), rows(20, truth=FRAUD, time=0)
LATER = rows(2, truth=NONE, time=2 * DAY)  # So the others have matured.


def judged(*parts, **options):
    return summary(*APPROVED, *parts, LATER, **FRAUD_JOB | options)


def declines(count, truth=NONE, probability=0.1, **fields):
    return rows(count, FRAUD, truth, time=0, audit_probability=probability, **fields)


def test_without_an_audit_false_declines_are_unknown():
    found = judged(declines(300), declines(4, OK))  # Four customers complained.
    false, stopped = found.triage.outcome.false_declines, found.triage.outcome.stopped
    assert (false.share, false.bounds.rows, stopped.bounds.rows) == (None, (4, 304), (0, 300))
    assert found.labels[FRAUD].error is None and found.labels[OK].missed is None
    assert found.error.high > 324 / 5324 and found.targets[0].reason == "blocked"
    assert "No audit shows how many declines were false" in headline(found)[1]


def test_few_audits_give_a_wide_interval():
    def audited(count):
        wrong, right = count // 5, count - count // 5
        sample = (
            declines(n, truth, count / 1000, audit=True)
            for n, truth in [(wrong, OK), (right, FRAUD)]
        )
        return judged(declines(1000 - count, probability=count / 1000), *sample)

    few, many = audited(10), audited(500)
    for found in few, many:
        assert found.triage.outcome.false_declines.rows == 200
        assert found.triage.outcome.stopped.rows == 800
        assert found.labels[FRAUD].error.rate == pytest.approx(0.2)
        assert found.labels[FRAUD].missed.rate == pytest.approx(20 / 820)
        assert found.labels[OK].missed.rate == pytest.approx(200 / 5200)
        assert found.error.rate == pytest.approx(220 / 6020)
    # The Wilson intervals of 2 in 10 and of 100 in 500.
    assert few.triage.outcome.false_declines.bounds.rows == (56, 510)
    assert many.triage.outcome.false_declines.bounds.rows == (167, 238)
    assert few.error.high > 530 / 6020 and many.error.high < 300 / 6020


def test_the_interval_covers_the_truth_when_risky_declines_are_audited_more():
    covered, errors = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        is_risky, value = random.random(600) < 0.2, random.lognormal(4, 0.7, 600)
        honest, probability = random.random(600) < 0.03 + 0.4 * is_risky, 0.05 + 0.25 * is_risky
        audit = random.random(600) < probability
        truth = np.where(audit, np.where(honest, OK, FRAUD), NONE)
        found = judged(declines(600, truth, probability, audit=audit, value=value))
        false = found.triage.outcome.false_declines
        ends = [(false.bounds.rows, honest.sum()), (false.bounds.value, value[honest].sum())]
        covered.append([low <= true <= high for (low, high), true in ends])
        errors.append(false.rows / honest.sum() - 1)
    assert np.mean(covered, axis=0).min() >= 0.9 and abs(np.mean(errors)) < 0.1


def test_audits_that_nobody_labels_and_declines_in_no_draw_widen_the_bounds():
    def most(*more):
        found = judged(declines(360), declines(40, FRAUD, audit=True), *more)
        return found.triage.outcome.false_declines.bounds.rows[1]

    assert most(declines(50, probability=0)) == most() + 50
    assert most(declines(10, audit=True)) > 0.2 * 410 > most()


@pytest.mark.parametrize(
    ("guess", "action", "options", "matures"),
    [
        (FRAUD, AS_DECIDED, {}, False),
        (FRAUD, REVIEW, {}, False),
        (FRAUD, OK, {}, True),
        (OK, FRAUD, {}, False),
        (OK, REVIEW, {}, True),
        (FRAUD, AS_DECIDED, {"blocking": None}, True),
    ],
)
def test_silence_labels_only_rows_that_went_through(guess, action, options, matures):
    found = judged(rows(7, guess, NONE, time=0, action=action), **options)
    assert found.labels[OK].rows == 5000 + 7 * matures


def test_a_backtest_is_scored_against_every_label_but_those_that_an_action_blocked():
    past = declines(30, backtest=True), declines(70, FRAUD, backtest=True)
    false = judged(*past).triage.outcome.false_declines
    assert false.rows == 30 and not false.bounds
    false = judged(*past, declines(5, NONE, 0, backtest=True, action=FRAUD)).triage.outcome
    assert false.false_declines.bounds.rows == (30, 35)


def test_a_history_that_lacks_only_the_labels_of_its_declines_has_no_young_rows():
    found = summary(
        rows(90, time=0, action=OK), rows(10, truth=NONE, time=0, action=FRAUD), **FRAUD_JOB
    )
    assert (found.maturing.rows, found.comparison.rows, found.comparison.unknown) == (0, 100, 10)


def test_the_comparison_matches_a_literal_count_and_its_bounds_hold_the_truth():
    random, count = np.random.default_rng(0), 4000
    chance, value = random.beta(0.2, 1.5, count), random.integers(1, 100, count)
    fraud, guess = random.random(count) < chance, 1 * (chance > 0.5)
    priority = 2.0 ** random.permutation(np.repeat(np.arange(20), 200))
    action = random.permutation(np.repeat([OK, FRAUD, REVIEW], [3300, 300, 400]))
    answered = priority < 2**19

    def compared(is_hidden):
        truth = np.where(fraud & ~is_hidden, FRAUD, np.where(is_hidden, NONE, OK))
        fields = {"priority": priority, "time": 0, "value": value, "action": action}
        return judged(rows(count, guess, truth, answered, **fields)).comparison

    exact, bounded = compared(np.zeros(count, bool)), compared(action == FRAUD)
    assert (exact.rows, exact.unknown, bounded.unknown) == (count, 0, 300)
    for name, acted in {
        "incumbent": action,
        "demur": np.where(answered, guess, REVIEW),
        "at_equal_reviews": np.where(priority < 2**18, guess, REVIEW),
    }.items():
        stopped, false = value[fraud & (acted != OK)].sum(), (~fraud & (acted == FRAUD)).sum()
        side, gain = getattr(exact, name), stopped - exact.incumbent.stopped.value
        assert side.reviews == (acted == REVIEW).sum()
        assert (side.stopped.value, side.false_declines.rows) == (stopped, false)
        ranged = getattr(bounded, name)
        for (low, high), true in [
            (ranged.stopped.bounds.value, stopped),
            (ranged.stopped.bounds.of_value, side.stopped.of_value),
            (ranged.false_declines.bounds.rows, false),
            (ranged.gain or (0, 0), gain),
        ]:
            assert low <= true <= high


def test_actions_that_carry_out_the_decisions_make_no_comparison():
    followed = declines(9, action=FRAUD), declines(1, audit=True, action=OK)
    assert judged(*followed, rows(3, answered=False, time=0, action=OK)).comparison is None


class Shop:
    """A served model whose declines are never charged back. Its score is the chance of fraud."""

    def __init__(self):
        options = {"positive": "fraud", "labels": ["ok", "fraud"], "time": "at", "seed": 0}
        self.model = demur.Scored(
            "p", max_error=0.1, max_miss=None, audit=0.2, **options, **FRAUD_JOB
        )
        self.random = np.random.default_rng(0)

    def day(self, reviews_audits=True, turned_honest=False):
        model, chance = self.model, self.random.choice([0.002, 0.97], 300, p=[0.8, 0.2])
        ids = model.rows + np.arange(300)
        fraud = self.random.random(300) < chance * (1 - 0.5 * turned_honest)
        table = {"p": chance, "at": 1.7e9 + ids * DAY / 300, "amount": np.ones(300)}
        made = model.replay(table, ids=ids.tolist())
        declined = made.answer == "fraud"
        told = ~made.answered | (made.audit & reviews_audits) | (fraud & ~declined)
        model.label_many(
            ids[told].tolist(), np.where(fraud, "fraud", "ok")[told].tolist(), force=True
        )
        return declined & ~fraud


def test_a_record_shows_false_declines_once_a_declined_kind_turns_honest(tmp_path):
    shop, page = Shop(), tmp_path / "page.html"

    def bounds():
        found = demur.report.write(shop.model, page)
        return found["triage"]["outcome"]["false_declines"]["bounds"]["rows"]

    false = [shop.day() for _ in range(8)]
    before = bounds()
    false += [shop.day(turned_honest=True) for _ in range(4)]
    low, high = bounds()
    assert before[0] < low <= np.sum(false[:-1]) <= high and "audits were wrong" in page.read_text()
    assert "answers-unchecked" not in str(demur.check(shop.model))


def test_ignored_audits_raise_an_alert():
    shop = Shop()
    for _ in range(8):
        shop.day(reviews_audits=False)
    alerts = {alert["kind"]: alert["message"] for alert in demur.check(shop.model)}
    assert "were marked for an audit" in alerts["answers-unchecked"]


def test_a_record_counts_a_hard_rules_reviews_and_labels_without_rows(tmp_path):
    shop, page = Shop(), tmp_path / "page.html"
    model = shop.model
    for _ in range(6):
        shop.day()
    row = {"p": 0.002, "at": 1.7e9 + 6 * DAY, "amount": 1}
    before = demur.report.write(model, page)["triage"]["reviews"]
    assert model.decide(row, id="with", action="review").answer == "ok"
    model.decide(row, id="after")
    model.record_action("after", "review")
    model.record_action("after", "ok")  # What the reviewer chose.
    model.label("no such row", "fraud")
    reviews = demur.report.write(model, page)["triage"]["reviews"]
    assert (reviews["total"], reviews["by_action"]) == (before["total"] + 2, 2)
    assert "still wait for a row with their id: 1." in page.read_text()
