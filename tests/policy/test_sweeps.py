"""How audits change the number of waiting rows that a sweep answers."""

import numpy as np

from demur import Classifier
from demur.policy import controller, sweeps

TARGET, AUDIT_WEIGHT = 0.05, 20.0
RISKS = np.linspace(0.001, 0.2, 1000)


def gate_after(labels, wrong_audits):
    """A gate whose tests on labelled rows bore out their risks, after 10 audits."""
    model = Classifier(TARGET, max_miss=None, feedback="reviewed", trees=False)
    model.decide({"a": 1.0})
    gate = model.learner.engine.state.gate
    gate.counts["labels"], gate.backlog.counts["safe"] = labels, 500
    for audit in range(10):
        is_wrong = audit < wrong_audits
        controller.observe(gate.controllers[0], gate.ledgers[0], 0.01, True, is_wrong, AUDIT_WEIGHT)
    return gate


def answered(labels, wrong_audits):
    return sweeps.affordable(gate_after(labels, wrong_audits), RISKS, len(RISKS))


def test_wrong_audits_lower_the_count_and_a_few_do_not_stop_the_sweeps():
    counts = [answered(100_000, wrong_audits) for wrong_audits in (0, 3, 5)]
    assert RISKS[: counts[0]].mean() < TARGET < RISKS[counts[0] - 1]
    assert counts[0] > counts[1] > counts[2] > 0


def test_while_the_queue_has_much_to_teach_a_few_wrong_audits_leave_the_surest_rows():
    surest = np.count_nonzero(RISKS + 1 / 500 <= TARGET / 2)
    assert answered(100, 0) == answered(100, 3) == surest


def test_nothing_is_answered_once_the_audits_put_every_row_over_the_target():
    assert answered(100_000, 10) == answered(100, 10) == 0
