"""Pending rows as training data, where a label's delay depends on the label."""

import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.ensemble.trees import soft_labels

START, DAY = np.datetime64("2026-01-01", "s"), 86400


def bookings(count, seed, cancelled_early=True):
    """Forty a day. A stay is known on arrival, and a cancellation at any time before it."""
    rng = np.random.default_rng(seed)
    booked, lead, price = np.arange(count) / 40, rng.uniform(1, 90, count), rng.normal(size=count)
    cancelled = price + 0.5 * rng.normal(size=count) > 0.5
    wait = lead * np.where(cancelled & cancelled_early, rng.random(count) / 2, 1)
    times, label_times = (START + (DAY * days).astype(int) for days in (booked, booked + wait))
    rows = pa.table({"at": times, "arrival": booked + lead, "price": price})
    return rows, cancelled.astype(int), label_times


def replayed(rows, labels, label_times):
    model = demur.Classifier(time="at")
    return model, model.replay(rows, labels, label_time=label_times)


def sample_of(model):
    return model.learner.engine.state.panel.trees.soft_labels


@pytest.mark.parametrize("seed", range(2))
def test_early_cancellations_do_not_make_every_new_booking_look_cancelled(seed, monkeypatch):
    stream = bookings(8000, seed)
    error = (replayed(*stream)[1].guess != stream[1])[4000:].mean()
    monkeypatch.setattr(soft_labels, "_depends_on_label", lambda waits: False)
    error_without = (replayed(*stream)[1].guess != stream[1])[4000:].mean()
    assert error < 0.22 < 0.3 < error_without


def test_the_pending_cancellations_go_to_the_rows_that_look_like_them():
    rows, labels, label_times = bookings(6000, 0)
    trees = replayed(rows, labels, label_times)[0].learner.engine.state.panel.trees
    places, truths, weights = soft_labels.for_fit(trees.soft_labels, 2, trees.forest)
    assert labels[label_times.argmin()] == 1  # So the cancellations are class 0.
    to_come = labels[trees.soft_labels.rows["number"][places] - 1]
    stay, cancellation = (
        np.average(truths == 0, weights=weights * (to_come == label)) for label in (0, 1)
    )
    assert cancellation > 2 * stay


def test_waits_that_do_not_depend_on_the_label_add_no_training_rows():
    rows, labels, _ = bookings(4000, 0)
    waits = np.random.default_rng(1).integers(30 * DAY, size=len(labels))
    soft = sample_of(replayed(rows, labels, rows["at"].to_numpy() + waits)[0])
    assert soft.counts[0]["rows"] > 0
    assert not soft.rows["fit_weight"].any() and not soft.counts[0]["is_biased"]


def test_labels_that_come_in_order_store_no_pending_rows():
    rows, labels, _ = bookings(2000, 0)
    model = demur.Classifier(time="at")
    model.replay(rows, labels, delay="10d")
    assert sample_of(model).counts[0]["rows"] == 0


def test_the_trees_learn_a_kind_of_row_that_is_always_reported_after_it_matures():
    early, late = np.random.default_rng(0).normal(size=(2, 6000))
    is_early, times = early > 1.3, START + np.arange(6000) * DAY // 100
    is_reported = is_early | (late > 1.3)
    model = demur.Classifier(time="at", assume=0, after="2d", blocking=None, max_miss=None)
    decisions = model.replay(
        pa.table({"at": times, "early": early, "late": late}),
        pa.array(np.ones(6000, int), mask=~is_reported),
        label_time=pa.array(times + np.where(is_early, DAY, 5 * DAY), mask=~is_reported),
    )[3000:]
    is_late, is_honest = (is_reported & ~is_early)[3000:], ~is_reported[3000:]
    assert decisions.risk[is_late].mean() > 10 * decisions.risk[is_honest].mean()


def test_a_save_at_any_point_changes_no_decision(tmp_path):
    rows, labels, label_times = bookings(3000, 0)
    expected, model, risks = replayed(rows, labels, label_times)[1], demur.Classifier(time="at"), []
    for start in range(0, 3000, 250):
        part = slice(start, start + 250)
        risks.append(model.replay(rows[part], labels[part], label_time=label_times[part]).risk)
        model.save(tmp_path / f"{start}.demur")
        model = demur.load(tmp_path / f"{start}.demur")
    assert sample_of(model).counts[0]["is_biased"]
    np.testing.assert_array_equal(np.concatenate(risks), expected.risk)


@pytest.mark.parametrize("lost", [0.0, 0.6])
def test_soft_labels_are_the_labels_that_pending_rows_later_get(lost):
    rng, count = np.random.default_rng(0), 200_000
    truth = (rng.random(count) < 0.3).astype(int)
    wait = rng.exponential(np.where(truth, 2000, 10_000))
    wait[rng.random(count) < lost] = np.inf
    is_known = np.arange(count) + wait < count
    bins = (2 * np.log2(1 + wait[is_known])).astype(int)
    waits = np.zeros((48, 2))
    np.add.at(waits, (bins, truth[is_known]), 1)
    shares = soft_labels.labels_to_come(waits, count)
    for index in 10, 20, 24:
        later = wait > 2 ** ((index + 0.5) / 2) - 1
        expected = [(np.isfinite(wait) & (truth == label))[later].mean() for label in (0, 1)]
        assert shares[index] == pytest.approx(expected, abs=0.02)


def test_the_sample_is_bounded_and_stands_for_every_pending_row():
    soft, cells = soft_labels.init(1, 0, 2), np.zeros(2, np.float32)
    soft.counts["is_out_of_order"] = True
    for number in range(1, 30_001):
        soft_labels.record(soft, number, cells, 2)
        if soft_labels.is_full(soft):
            soft = soft_labels.with_room(soft, 2)
    assert len(soft.rows) < 5000
    assert soft.rows["weight"].sum() == pytest.approx(30_000, rel=0.1)
