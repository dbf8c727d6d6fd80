"""The threshold controller against its slow oracle, and on rows of known risk."""

from collections import deque

import numpy as np
import pytest

from demur.policy import controller, ledger
from demur.policy.ledger import ERROR, LABEL_ERROR, MISS, Target
from tests.oracles import controller as oracle


def blank(kind=ERROR, rate=0.05, named=True):
    return controller.init(1)[0], ledger.init([Target(kind, 1, rate, named)])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "named", "rate", "delay", "audit"),
    [
        (ERROR, True, 0.21, 0, 1.0),
        (ERROR, True, 0.11, 60, 1.0),
        (ERROR, True, 0.15, 30, 0.3),
        (LABEL_ERROR, True, 0.21, 30, 1.0),
        (MISS, True, 0.21, 30, 1.0),
        (MISS, False, 0.11, 0, 0.5),
    ],
)
def test_the_threshold_is_the_oracles(kind, named, rate, delay, audit):
    random = np.random.default_rng(delay + kind)
    (own, account), slow = blank(kind, rate, named), oracle.Controller(rate, kind == MISS, named)
    waiting, thresholds = deque(), set()
    for number in range(1, 1501):
        # The rows turn surer for a while, and part of that is a burst of mistakes.
        risk = float(np.float32(random.beta(0.3 if 900 < number < 1100 else 1.0, 2.5)))
        mistaken = bool(random.random() < (0.9 if 1000 < number < 1060 else risk))
        applies, flood = kind == ERROR or bool(random.random() < 0.7), 400 < number < 700
        answered = applies and controller.permits(own, account, risk)
        controller.record(own, account, risk, applies, answered, flood)
        slow.record(risk, applies, answered, flood)
        weight = (random.random() < audit) / audit if answered else 1.0
        waiting.append((oracle.Row(risk, applies, mistaken, weight), answered, flood))

        while len(waiting) > delay and not 1120 < number < 1310:  # There the labels stop.
            row, was_answered, was_flood = waiting.popleft()
            residual = row.weight * (row.mistaken - row.risk)
            controller.settle(own, account, residual, was_answered, was_flood)
            slow.settle(row, was_answered, was_flood)
            if row.weight and not was_flood:
                controller.observe(own, account, row.risk, row.applies, row.mistaken, row.weight)
                controller.close_block(own, account, number - delay, delay, 1.0)
                slow.observe(row, number - delay, delay)
        if number % 100 == 0:
            account["pending"], hidden = delay, 0.1
            controller.plan(own, account, number, delay, hidden)
            assert own["threshold"] == pytest.approx(slow.threshold(number, delay, hidden * delay))
            assert (own["credit"], own["overspent"]) == pytest.approx((slow.credit, slow.overspent))
            thresholds.add(own["threshold"])
    assert len(thresholds) > 3 and len(slow.closed) > 5


def test_the_bins_are_the_oracles():
    positions = [controller.bin_position(edge) for edge in oracle.EDGES]
    assert positions == list(range(1, controller.BINS + 1))
    assert [controller.bin_position(risk) for risk in (-0.1, 0.0, 1.0)] == [0, 0, controller.BINS]


def taught(own, account, risks, mistakes):
    """Show it rows that it did not answer, with their labels at once, and then plan."""
    for number, (risk, mistaken) in enumerate(zip(risks, mistakes, strict=True)):
        controller.record(own, account, risk, True, False, False)
        controller.observe(own, account, risk, True, mistaken, 1.0)
        controller.close_block(own, account, number, 0, 1.0)
    controller.plan(own, account, len(risks), 0, 0.0)


@pytest.mark.parametrize(("rows", "permitted"), [(39, False), (40, True)])
def test_a_threshold_needs_enough_labels_to_expect_two_mistakes(rows, permitted):
    own, account = blank()
    taught(own, account, [0.001] * rows, [False] * rows)
    assert controller.permits(own, account, 0.001) == permitted


@pytest.mark.parametrize(
    ("risks", "expected"),
    [
        ([0.001, 0.04, 0.07, 0.1], [True, True, True, False]),
        ([0.04, 0.07, 0.07], [True, False, False]),
        ([0.06], [False]),
    ],
)
def test_in_debt_the_answers_repay_it_and_none_is_far_over_the_target(risks, expected):
    own, account = blank()
    own["credit"] = -1e6
    taught(own, account, risks * 100, [False] * len(risks) * 100)
    assert [controller.permits(own, account, risk) for risk in risks] == expected


@pytest.mark.parametrize(
    ("clustered", "labels_stop", "permitted"),
    [(True, True, False), (True, False, True), (False, True, True)],
)
def test_a_surge_of_sure_rows_waits_for_labels_where_mistakes_cluster(
    clustered, labels_stop, permitted
):
    own, account = blank()
    rows = np.arange(4000)
    is_sure = rows % 5 < 2
    coin = rows // 40 % 2 if clustered else rows // 5 % 2
    taught(own, account, np.where(is_sure, 0.01, 0.5), ~is_sure & (coin == 1))
    for _ in range(6000):
        controller.record(own, account, 0.01, True, False, False)
    if not labels_stop:
        controller.observe(own, account, 0.01, True, False, 1.0)
    own["credit"] = 2000.0  # It covers the reserve for bursts.
    controller.plan(own, account, 10000, 6000.0, 0.0)
    assert controller.permits(own, account, 0.01) == permitted


def test_a_revised_label_counts_as_evidence():
    own, account = blank()
    taught(own, account, [0.01] * 200, [False] * 200)
    assert controller.permits(own, account, 0.01)
    controller.revise(own, account, 0.01, True, 20.0)
    controller.plan(own, account, 200, 0, 0.0)
    assert not controller.permits(own, account, 0.01)


def test_risky_rows_wait_for_safe_ones_once_the_answers_overspend():
    own, account = blank()
    own["threshold"] = controller.BINS
    answers = 0
    while controller.permits(own, account, 0.4):
        controller.record(own, account, 0.4, True, True, False)
        answers += 1
    assert answers == 7 and controller.permits(own, account, 0.01)
    for _ in range(5):
        controller.record(own, account, 0.01, True, True, False)
    assert controller.permits(own, account, 0.4)


@pytest.mark.parametrize(("weight", "keeps_answering"), [(20.0, True), (1.0, False)])
def test_mistakes_that_the_audits_noise_explains_do_not_stop_answers(weight, keeps_answering):
    own, account = blank()
    for _ in range(600):
        controller.record(own, account, 0.04, True, False, False)
    for number in range(round(600 / weight)):  # 40 mistakes where 24 were stated.
        controller.observe(own, account, 0.04, True, number * weight < 40, weight)
    controller.plan(own, account, 600, 0.0, 0.0)
    assert controller.permits(own, account, 0.04) == keeps_answering
