import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur
from demur.ensemble import hash_table
from demur.ensemble.hashing import mix
from demur.ensemble.history import events
from tests.ensemble.streams import payments

DAY = np.timedelta64(86400, "s")


def precision_at_the_top(decisions, y):
    """Among as many of the likeliest frauds as there are frauds."""
    chances = np.where(decisions.guess == 1, 1 - decisions.risk, decisions.risk)
    return y[np.argsort(-chances)[: y.sum()]].mean()


@pytest.mark.parametrize("clock", [None, "when"])
def test_an_amount_is_judged_against_its_own_cards(clock):
    rows, y = payments(16_000, spikes=0.03)
    decisions = demur.Classifier(time=clock).replay(rows, y, 200)
    assert precision_at_the_top(decisions[-4000:], y[-4000:]) > 0.85


def test_a_report_counts_against_its_shop_before_its_row_matures():
    """Each breach is over before the first of its rows matures."""
    rows, y = payments(24_000, breaches=100)
    reported = pa.array(rows["when"].to_numpy() + DAY // 4, mask=y == 0)
    model = demur.Classifier(time="when", assume=0, after="10d")
    decisions = model.replay(rows, pa.array(y, mask=y == 0), label_time=reported)
    assert precision_at_the_top(decisions[-6000:], y[-6000:]) > 0.6


def test_a_pair_of_values_can_decide():
    rng = np.random.default_rng(0)
    a, b = rng.integers(25, size=(2, 8000))
    y = rng.integers(2, size=(25, 25))[a, b]
    guesses = demur.Classifier(trees=False).replay({"a": a, "b": b}, y, 100).guess
    assert (guesses != y)[-1000:].mean() < 0.02


def test_a_run_goes_by_the_times_of_its_rows_and_not_of_its_labels():
    past, counts = np.zeros(1, events.EVENTS)[0], [0, 0]
    for time, second in [(1, False), (12, True), (10, True), (5, False), (11, True)]:
        events.learn(past, time, second, counts[second], counts[not second])
        counts[second] += 1
    assert past[["run", "onset", "second_side"]].tolist() == (3, 10, 12)
    events.learn(past, 13, False, *counts)
    assert past[["run", "onset"]].tolist() == (-1, 13)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 2**32 - 1), max_size=16, unique_by=lambda key: key % 2**31))
def test_a_table_keeps_its_contents_as_it_grows(keys):
    own, contents = hash_table.init(), np.zeros(hash_table.WAYS, np.int64)
    for key in keys:
        contents[hash_table.find_or_insert(own, key)[0]] = key
    for _ in range(3):
        own, contents = hash_table.grown(own, contents)
        hash_table.check(own, contents)
        assert [contents[hash_table.find(own, key)] for key in keys] == keys


def test_a_full_table_forgets_the_stalest_values_first():
    own, regular = hash_table.init(64, most=64), mix(-1, 0)
    for number in range(1000):
        hash_table.find_or_insert(own, mix(number, 0))
        assert hash_table.find_or_insert(own, regular)[1] == (number == 0)
    assert not hash_table.is_crowded(own)
    assert hash_table.find(own, mix(0, 0)) < 0 <= hash_table.find(own, mix(999, 0))
