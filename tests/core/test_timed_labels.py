"""When the driver delivers labels by the clock: stray times, pauses, replaced labels and limits."""

import numpy as np
import pytest

from demur.core import pending
from demur.core.batch import batch_of, plan_of
from demur.core.clock import CONFIRMING_ROWS
from demur.core.contract import NO_LABEL, Feedback, Prediction, numeric_rows
from demur.core.engine import Engine

HOUR, DAY, YEAR = 3600.0, 86400.0, 365 * 86400.0
OK, FRAUD = 0, 1


class Listener:
    """Answers every row, and notes each label that it hears of with the clock at that moment."""

    def __init__(self):
        self.events = []

    def predict(self, row, memo):
        return Prediction(OK, 0.1, 0, False)

    def record(self, row, context):
        pass

    def update(self, row, context, label):
        self.events.append(("update", int(row.numbers[0]), label, context.now))

    def notice(self, row, context, label):
        self.events.append(("notice", int(row.numbers[0]), label, context.now))

    def forget(self, context):
        self.events.append(("forget",))


def engine_for(assume=OK, after=2 * DAY, limit=None):
    return Engine(Listener(), pending.init(limit, Feedback.ALL.value, True, assume, after), 1, 0)


def run(engine, times, **fields):
    """Each row's one cell is its number."""
    rows = numeric_rows(engine.rows + 1 + np.arange(len(times))[:, None])
    engine.run(batch_of(rows, plan_of(len(times), time=times, **fields)))
    return engine


def learned_at(engine):
    return {row: now for verb, row, _, now in engine.state.events if verb == "update"}


def hourly(count, start=56 * YEAR):
    return start + HOUR * np.arange(count)


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("error", [36 * YEAR, -27 * YEAR])
@pytest.mark.parametrize("place", [60, 200])
def test_rows_mature_by_the_streams_clock_whatever_stray_times_say(count, error, place):
    true = np.insert(hourly(200), place, [hourly(200)[place - 1]] * count)
    written = true.copy()
    written[place : place + count] += error
    expected = {
        row: time + 2 * DAY for row, time in enumerate(true, 1) if time + 2 * DAY <= true[-1]
    }
    assert learned_at(run(engine_for(), written)) == expected


@pytest.mark.parametrize("error", [36 * YEAR, -27 * YEAR])
def test_stray_first_times_make_no_row_mature_early(error):
    times = hourly(200)
    written = np.append(times[:12] + error, times[12:])
    learned = learned_at(run(engine_for(), written))
    assert learned.keys() >= set(range(13, 150))
    assert all(2 * DAY <= now - times[row - 1] <= 3 * DAY for row, now in learned.items())


def test_the_rows_that_confirm_a_long_pause_wait_their_full_time():
    times = np.append(hourly(50), hourly(150, 57 * YEAR))
    learned, confirmed = learned_at(run(engine_for(), times)), times[49 + CONFIRMING_ROWS]
    assert {learned[row] for row in range(3, 51)} == {confirmed}
    assert {learned[row] for row in range(51, 51 + CONFIRMING_ROWS)} == {confirmed + 2 * DAY}


@pytest.mark.parametrize("stray", [0, 1, 40])
@pytest.mark.parametrize("error", [10 * YEAR, -10 * YEAR, -HOUR / 2])
def test_a_stray_time_brings_no_other_label_early(stray, error):
    true = hourly(100)
    times = true + error * (np.arange(100) == stray)
    learned = learned_at(run(engine_for(NO_LABEL), times, label=FRAUD, due_time=times + DAY))
    waits = [now - true[row - 1] for row, now in learned.items() if row - 1 != stray]
    assert len(waits) >= 75 and set(waits) <= {DAY, DAY + HOUR}


def test_a_clock_saved_among_stray_rows_goes_on_as_it_would_have():
    times = np.append(hourly(50), hourly(150, 57 * YEAR))
    first, second = run(engine_for(), times[:60]), engine_for()
    pending.restore_progress(second.pending, pending.progress(first.pending))
    second.admit([first.release()])
    run(second, times[60:])
    assert first.state.events + second.state.events == run(engine_for(), times).state.events


def test_a_label_dated_far_ahead_can_be_sent_again_and_again():
    times = hourly(30)
    engine = run(engine_for(NO_LABEL), times[:2])
    for days in range(2000):  # More timers than the heap has room for.
        assert engine.deliver(1, OK, times[0] + 36 * YEAR + days * DAY)
    assert engine.deliver(1, FRAUD, times[20])
    assert run(engine, times[2:]).state.events == [("update", 1, FRAUD, times[20])]


def test_a_report_that_waits_to_mature_can_be_corrected():
    times = hourly(49)
    engine = run(engine_for(), times[:2])
    engine.deliver(1, FRAUD)
    assert engine.pending.entries["label"][:2].tolist() == [FRAUD, NO_LABEL]
    engine.deliver(1, OK)
    heard = [event[:3] for event in run(engine, times[2:]).state.events]
    assert heard == [("notice", 1, FRAUD), ("notice", 1, OK), ("update", 1, OK)]
    assert pending.find(engine.pending, 1) == -1


def test_a_limit_on_pending_rows_expires_no_silent_row():
    times, labels = hourly(200), np.where(np.arange(200) % 10, NO_LABEL, FRAUD)
    limited, free = (
        run(engine_for(limit=limit), times, label=labels, due_time=times + HOUR).state.events
        for limit in (5, None)
    )
    assert limited == free and ("forget",) not in limited
