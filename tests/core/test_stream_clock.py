"""The stream's clock under stray times, real gaps and sparse rows."""

import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.core import clock
from demur.core.clock import CONFIRMING_ROWS, StreamClock

HOUR, DAY, YEAR = 3600.0, 86400.0, 365 * 86400.0
START = 56 * YEAR


def hourly(count, start=START):
    return start + HOUR * np.arange(count)


@pytest.mark.parametrize("count", [1, 2, 12, CONFIRMING_ROWS - 1])
@pytest.mark.parametrize("error", [36 * YEAR, YEAR, -YEAR, -27 * YEAR, -10 * DAY])
@pytest.mark.parametrize("place", [40, 100])
def test_a_few_stray_times_leave_the_clock_as_it_was(count, error, place):
    times, stream = hourly(100), StreamClock()
    shown = stream.follow(np.insert(times, place, hourly(count, times[place - 1] + error)))
    assert shown.tolist() == np.insert(times, place, [times[place - 1]] * count).tolist()
    assert not stream.jumped


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("error", [36 * YEAR, -27 * YEAR])
def test_stray_first_times_give_way_once_they_are_outnumbered(count, error):
    shown = StreamClock().follow(np.append(hourly(count, START + error), hourly(50)))
    assert shown[2 * count :].tolist() == hourly(50)[count:].tolist()


@pytest.mark.parametrize(("days", "rows"), [(5, 2), (14, 5), (400, CONFIRMING_ROWS)])
def test_a_longer_gap_takes_more_rows_to_confirm(days, rows):
    stream = StreamClock()
    before = stream.follow(hourly(100))[-1]
    after = hourly(50, before + days * DAY)
    seen = [(stream.tick(time), stream.jumped) for time in after]
    assert [now for now, _ in seen] == [before] * (rows - 1) + after[rows - 1 :].tolist()
    assert [row for row, (_, jumped) in enumerate(seen, 1) if jumped] == [rows]


@pytest.mark.parametrize("days", [7, 30, 91])
@pytest.mark.parametrize("dense_rows", [1, 100])
def test_a_sparse_stream_is_followed_from_its_third_row_and_still_ignores_a_wrong_year(
    days, dense_rows
):
    stream = StreamClock()
    times = stream.follow(hourly(dense_rows))[-1] + days * DAY * np.arange(1, 40)
    assert stream.follow(times)[2:].tolist() == times[2:].tolist()
    assert stream.follow(times[-1] + YEAR + np.arange(2)).tolist() == [times[-1]] * 2


steps = st.sampled_from([0, HOUR, -HOUR, DAY, 2 * DAY, 7 * DAY, 40 * DAY, YEAR, -YEAR, np.nan])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(steps, st.sampled_from([1, 2, 35])), max_size=10), st.integers(0, 99))
def test_any_chunks_and_a_snapshot_give_what_single_rows_give(runs, cut):
    gaps = np.array([gap for first, rows in runs for gap in [first] + [60.0] * (rows - 1)])
    times = np.where(np.isnan(gaps), np.nan, START + np.nancumsum(gaps))
    single, first, second = StreamClock(), StreamClock(), StreamClock()
    expected = [(single.tick(time), single.jumped) for time in times]
    with mock.patch.object(clock, "_BLOCK_ROWS", 8):
        early = first.follow(times[:cut])
        second.restore(json.loads(json.dumps(first.snapshot(), allow_nan=False)))
        late = second.follow(times[cut:])
    np.testing.assert_equal(np.append(early, late), [now for now, _ in expected])
    assert second.jumped == any(jumped for _, jumped in expected[cut:])
    assert second.snapshot() == single.snapshot()
