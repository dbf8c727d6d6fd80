import numpy as np
import pytest

from demur.core.contract import PREDICTION, Feedback, Reason
from demur.metrics import Metrics, proportion


def figures(predictions, truth, cuts=(), feedback=Feedback.ALL):
    metrics = Metrics()
    for rows in np.split(np.arange(len(truth)), cuts):
        metrics.add(predictions[rows], truth[rows])
    return metrics.figures(["a", "b", "c"], feedback)


@pytest.fixture
def decided():
    random, predictions = np.random.default_rng(0), np.zeros(4000, PREDICTION)
    truth = random.integers(3, size=4000).astype(np.int16)
    predictions["guess"] = np.where(random.random(4000) < 0.8, truth, random.integers(3, size=4000))
    predictions["reason"] = np.where(random.random(4000) < 0.3, Reason.UNCERTAIN, Reason.ANSWERED)
    predictions["audit"] = (random.random(4000) < 0.2) & (predictions["reason"] == Reason.ANSWERED)
    return predictions, truth


def test_wilsons_interval():
    found = proportion(10, 100)
    assert (found["low"], found["high"]) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert proportion(0, 5)["low"] == 0 and proportion(0, 0) is None


def test_batches_change_no_figure(decided):
    assert figures(*decided, cuts=[0, 1, 999, 1500, 1501]) == figures(*decided)


def test_a_line_may_stand_for_many_rows(decided):
    predictions, truth = decided
    repeats, metrics = np.arange(len(truth)) % 3, Metrics()
    metrics.add(predictions, truth, repeats)
    expected = figures(predictions.repeat(repeats), truth.repeat(repeats)) | {"worst_window": None}
    assert metrics.figures(["a", "b", "c"]) == expected


def test_with_labels_only_from_reviews_the_audits_stand_for_all_answers(decided):
    predictions, truth = decided
    audit, abstained = predictions["audit"], predictions["reason"] != Reason.ANSWERED
    censored = np.where(audit | abstained, truth, -1)
    found, full = figures(predictions, censored, feedback=Feedback.REVIEWED), figures(*decided)
    assert found["error"] is found["guess_error"] is found["worst_window"] is None
    assert found["audited_error"]["rate"] == np.mean((predictions["guess"] != truth)[audit])
    for estimate, true in zip(found["labels"], full["labels"], strict=True):
        assert estimate["missed"]["low"] < true["missed"]["rate"] < estimate["missed"]["high"]
