"""Rows' times and weights: what the first rows settle, and what stands in for a blank."""

import json
import math
import time

import numpy as np
import pyarrow as pa
import pytest

from demur import InputError
from demur.features.zones import DAY
from demur.learners import weights
from demur.learners.clock import Clock

MARCH_3 = 1772496000.0  # Midnight UTC.


def by_each_route(options, rows, now=math.nan):
    """Times and weights, which must be equal singly, in one table and across a restore."""
    whole = Clock(dict(options))
    plan = whole.plan(pa.Table.from_pylist(rows), live=True, now=now)
    singly, saved = [], Clock(dict(options)).snapshot()
    for row in rows:
        clock = Clock(dict(options))
        clock.restore(json.loads(json.dumps(saved)))
        singly.append(clock.of_row(row, now))
        now, saved = np.fmax(now, singly[-1][0]), clock.snapshot()
    np.testing.assert_equal(singly, plan[["time", "sample_weight"]].tolist())
    assert saved == whole.snapshot()
    return whole, plan


def test_the_first_time_gives_the_zone_of_later_ones_without_any():
    cells = ["2026-03-03T09:00+09:00", "2026-03-03T01:00Z", "2026-03-03 11:00"]
    clock, plan = by_each_route({"time": "at"}, [{"at": cell} for cell in cells])
    assert clock.zone.name == clock.feature_zone.name == "UTC+09:00"
    assert (plan["time"] - MARCH_3).tolist() == [0, 3600, 7200]


def test_without_a_clock_any_column_gives_the_zone():
    rows = [{"x": 1, "seen": f"2026-03-03T09:00{offset}"} for offset in ("-05:00", "Z")]
    assert by_each_route({}, rows)[0].zone.name == "UTC-05:00"


def test_the_option_overrules_the_first_time_and_a_snapshot():
    clock, _ = by_each_route({"time": "at"}, [{"at": "2026-03-03T09:00+09:00"}])
    told = Clock({"time": "at", "timezone": "europe/berlin"})
    told.restore(clock.snapshot())
    assert told.of_row({"at": "2026-03-03 01:00"})[0] == MARCH_3
    assert told.feature_zone.name == "Europe/Berlin"


def test_a_preview_or_a_refused_row_settles_nothing():
    clock = Clock({"time": "at", "weight": "w"})
    blank = clock.snapshot()
    clock.preview_plan(pa.table({"at": ["13/03/2026 09:00 +0900"], "w": [5]}))
    with pytest.raises(InputError):
        clock.of_row({"at": "2026-02-31 09:00 +0900"})
    assert clock.snapshot() == blank


@pytest.mark.parametrize("is_retained", [True, False])
def test_a_state_of_0_2_0_keeps_its_hours_and_its_days(is_retained):
    clock, tokyo = Clock({"time": "at"}), {"at": "2026-03-03T09:00+09:00"}
    clock.restore_format2("dmy", [{"at": None}, tokyo] if is_retained else [])
    clock.of_row({"at": "2026-03-03T00:00Z"} if is_retained else tokyo)
    assert (clock.zone.name, clock.feature_zone.name) == ("UTC", "UTC+09:00")
    assert clock.of_row({"at": "04/03/2026"})[0] == MARCH_3 + DAY


def test_a_blank_time_does_not_take_an_old_state_to_the_present():
    rows = [{"at": None}, {"at": "2026-03-03 01:00"}, {"at": ""}]
    _, plan = by_each_route({"time": "at"}, rows, now=MARCH_3)
    assert (plan["time"] - MARCH_3).tolist() == [0, 3600, 3600]


@pytest.mark.parametrize("behind", [math.nan, DAY])
def test_a_new_or_current_state_follows_the_wall_clock_even_after_a_pause(behind):
    clock, before = Clock({"time": "at"}), time.time()
    assert clock.of_row({}, before - behind)[0] >= before
    assert clock.of_row({}, before - 30 * DAY)[0] >= before


def test_refunds_weigh_their_size_and_blanks_the_mean(monkeypatch):
    monkeypatch.setattr(weights, "SAMPLE", 3)
    cells = [None, "10", "-30", "", "$20.00", "-1000", "n/a", "free"]
    clock, plan = by_each_route({"weight": "w"}, [{"w": cell} for cell in cells])
    assert plan["sample_weight"].tolist() == [1, 10, 30, 20, 20, 1000, 20, 20]
    assert (clock.weights.negative, clock.weights.missing) == (2, 4)


def test_a_label_dated_on_its_rows_own_local_day_is_not_early():
    clock = Clock({"time": "at", "timezone": "-05:00"})
    evening = np.array([MARCH_3 + 3600])  # 2 March, 20:00.
    assert clock.label_times(["2026-03-02"], evening, 1).tolist() == evening.tolist()
    with pytest.raises(InputError, match="2026-03-01, before the row itself at 2026-03-02 20:00"):
        clock.label_times(["2026-03-01"], evening, 1)
