import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur
from demur.ensemble import hash_table
from demur.ensemble.hashing import mix
from demur.ensemble.history import columns, events, index, velocity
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


@pytest.mark.slow
def test_a_report_counts_against_its_shop_before_its_row_matures():
    """Each breach is over before the first of its rows matures."""
    rows, y = payments(24_000, breaches=100)
    reported = pa.array(rows["when"].to_numpy() + DAY // 4, mask=y == 0)
    model = demur.Classifier(time="when", assume=0, after="10d")
    decisions = model.replay(rows, pa.array(y, mask=y == 0), label_time=reported)
    assert precision_at_the_top(decisions[-6000:], y[-6000:]) > 0.6


def bursts(seconds_a_row):
    """A fraud is a card's third or later row in a burst. Nothing in the row itself shows it."""
    rng = np.random.default_rng(0)
    card, y = rng.integers(300, size=6000), np.zeros(6000, int)
    for start in range(0, 5950, 50):
        rows = start + np.sort(rng.choice(12, 5, replace=False))
        card[rows], y[rows[2:]] = card[rows[0]], 1
    when = np.datetime64("2000-01-01", "s") + seconds_a_row * np.arange(6000)
    return pa.table({"when": when, "card": [f"c{number}" for number in card]}), y


@pytest.mark.parametrize("seconds_a_row", [1, 40_000])
def test_a_burst_is_found_on_any_time_scale(seconds_a_row):
    rows, y = bursts(seconds_a_row)
    decisions = demur.Classifier(time="when").replay(rows, y, 100)
    assert precision_at_the_top(decisions[-2000:], y[-2000:]) > 0.9


def test_a_device_with_many_cards_is_found():
    """Each device serves one card, until it is taken over for a while and serves any."""
    rng = np.random.default_rng(0)
    device, row = rng.integers(60, size=8000), np.arange(8000)
    y = (rng.random((8, 60)) < 0.1)[row // 1000, device]
    card = np.where(y, rng.integers(60, size=8000), device)
    rows = {"when": np.datetime64("2026-01-01", "s") + 60 * row}
    rows |= {"device": [f"d{n}" for n in device], "card": [f"c{n}" for n in card]}
    model = demur.Classifier(time="when")
    decisions = model.replay(pa.table(rows), y.astype(int), 1000)
    assert precision_at_the_top(decisions[-3000:], y[-3000:]) > 0.9


def transfers(count, spell):
    """A fraud passes money on: its sender was the receiver of one of the last few rows."""
    rng = np.random.default_rng(0)
    (sender, receiver), y = rng.integers(3000, size=(2, count)), rng.random(count) < 0.15
    for row in np.flatnonzero(y):
        sender[row] = receiver[row - rng.integers(1, 5)]
    rows = {"when": np.datetime64("2026-01-01", "s") + 60 * np.arange(count)}
    rows |= {"sender": [*map(spell, sender)], "receiver": [*map(spell, receiver)]}
    return pa.table(rows), y.astype(int)


def test_an_id_in_two_columns_has_both_histories():
    rows, y = transfers(10_000, "account{}".format)
    decisions = demur.Classifier(time="when").replay(rows, y, 100)
    assert precision_at_the_top(decisions[-1500:], y[-1500:]) > 0.9


def test_measurements_and_unrelated_ids_are_not_linked():
    rng = np.random.default_rng(0)
    rows = {"when": np.datetime64("2026-01-01", "s") + 60 * np.arange(7000)}
    for name in "card", "shop":
        rows[name] = rng.choice(300, 7000, p=rng.dirichlet(np.ones(300)))
    rows["days"] = rng.lognormal(5, 0.9, 7000).astype(int)
    model = demur.Classifier(time="when", trees=False)
    model.replay(pa.table(rows), rng.integers(2, size=7000))
    found = {
        model.learner.encoder.names[each["slot"]]: (each["is_id"], each["events"] >= 0)
        for each in columns.chosen(model.learner.engine.state.panel.history.columns)
        if each["shared"] < 0
    }
    assert found == {"card": (1, True), "shop": (1, True), "days": (0, False)}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=20))
def test_velocities_are_those_of_the_rows(rows):
    own, gaps = np.zeros(1, velocity.VELOCITY)[0], np.zeros(velocity.RECENT - 1, np.float32)
    times, partners = np.cumsum([gap for gap, _ in rows]), [partner for _, partner in rows]
    out, now = np.zeros(velocity.FEATURES), times[-1] + 7

    def windows():  # A short one of 30, and a long one of 300.
        return np.array([(1, np.log(10), np.log(100))], velocity.WINDOWS)[0]

    for time, (gap, partner) in zip(times, rows, strict=True):
        velocity.record(own, gaps, windows(), time, gap, 2.0, partner)
    velocity.write_features(own, gaps, windows(), now, 7, 5.0, partners[-1], out)
    recent = [partner for partner in partners[-8:] if partner]
    short, long = (np.exp((times - now) / window).sum() for window in (30, 300))
    spans = [now - times[-back] if back <= len(rows) else events.NEVER for back in (2, 4, 8)]
    expected = [len(rows), now - times[0], *spans, long, 2 * short + 5, 2 * long + 5]
    assert out == pytest.approx([*expected, len(set(recent)), recent.count(partners[-1])], 1e-5)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 60).map(lambda number: 64 * number), max_size=120))
def test_the_index_finds_exactly_the_keys_that_it_holds(keys):
    """The keys share few buckets, and there are more of them than fit."""
    known, held = index.init(20), {}
    for key in keys:
        entry, is_reused = index.find_or_insert(known, key, 0)
        assert is_reused == (len(held) == 20 and key not in held.values())
        held[entry] = key
    expected = dict.fromkeys(keys, -1) | {key: entry for entry, key in held.items()}
    for each in known, index.grown(known):
        assert {key: index.find(each, key) for key in keys} == expected


def test_a_full_index_keeps_the_values_that_recur(monkeypatch):
    monkeypatch.setattr(index, "EPOCH_WRITES", 8)
    known = index.init(64)
    for number in range(1, 1000):
        index.find_or_insert(known, number, 0)
        assert not index.find_or_insert(known, 0, 0)[1]
    assert index.find(known, 1) < 0 <= index.find(known, 999)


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
