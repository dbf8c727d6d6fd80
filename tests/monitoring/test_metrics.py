import numpy as np
import pytest

from demur.core.contract import PREDICTION, Feedback, Reason
from demur.monitoring.counts import proportion
from demur.monitoring.rows import decided_rows
from demur.monitoring.summaries import as_json
from tests.monitoring.made_up import summary


def figures(predictions, truth, cuts=(), feedback=Feedback.ALL):
    parts = np.split(decided_rows(predictions, truth), cuts)
    return as_json(summary(*parts, names="abc", feedback=feedback.name.lower()))


@pytest.fixture
def decided():
    random, predictions = np.random.default_rng(0), np.zeros(4000, PREDICTION)
    predictions["audit_probability"] = np.nan
    truth = random.integers(3, size=4000).astype(np.int16)
    predictions["guess"] = np.where(random.random(4000) < 0.8, truth, random.integers(3, size=4000))
    predictions["reason"] = np.where(random.random(4000) < 0.3, Reason.UNCERTAIN, Reason.ANSWERED)
    predictions["audit"] = (random.random(4000) < 0.2) & (predictions["reason"] == Reason.ANSWERED)
    return predictions, truth


def test_wilsons_interval():
    found = proportion(10, 100)
    assert (found.low, found.high) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert proportion(0, 5).low == 0 and proportion(0, 0) is None


def test_batches_change_no_figure(decided):
    assert figures(*decided, cuts=[0, 1, 999, 2500, 2501]) == figures(*decided)


def test_with_labels_only_from_reviews_the_audits_stand_for_all_answers(decided):
    predictions, truth = decided
    audit, abstained = predictions["audit"], predictions["reason"] != Reason.ANSWERED
    censored = np.where(audit | abstained, truth, -1)
    found, full = figures(predictions, censored, feedback=Feedback.REVIEWED), figures(*decided)
    assert found["error"] is found["guess_error"] is found["worst_window"] is None
    assert found["audited_error"]["rate"] == np.mean((predictions["guess"] != truth)[audit])
    for estimate, true in zip(found["labels"], full["labels"], strict=True):
        assert estimate["missed"]["low"] < true["missed"]["rate"] < estimate["missed"]["high"]
