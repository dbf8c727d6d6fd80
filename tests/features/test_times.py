"""The clock and the time features read one instant from each way of writing it."""

import time
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur import InputError
from demur.features.cells import fold
from demur.features.table_encoder import TableEncoder
from demur.features.times import BadTime, TimeParser, seconds_in
from demur.features.timestamps import Time, as_iso_text, parse_time, time_since_1970, to_hours
from demur.features.zones import DAY, zone_named
from tests.features.paths import by_row, by_table

APRIL_2 = datetime(2026, 4, 2, 15, 4, tzinfo=UTC).timestamp()
ZONED = [
    "2026-04-02T17:04:00+02:00",
    "2026-04-02T15:04:00.000Z",
    "20260402T170400+0200",
    "2026-04-02 23:04 UTC+8",
    "2026-04-02 20:34 GMT+5:30",
    "2026-04-02 11:04:00 America/New_York",
    "Thu, 02 Apr 2026 10:04:00 -0500",
    "02/Apr/2026:15:04:00 +0000",
    # JavaScript
    "Thu Apr 02 2026 10:04:00 GMT-0500",
    "Thu Apr 02 2026 17:04:00 GMT+0200 (Central European Summer Time)",
    "Fri Apr 03 2026 00:04:00 GMT+0900 (日本標準時)",
    # Go
    "2026-04-02 11:04:00.000000001 -0400 EDT m=+0.000012",
    "2026-04-02 15:04:00 +0000 UTC",
    "2026-04-02 23:04:00 +0800 CST",
    "2026-04-02 12:04:00 -0300 -03",
    "Thu Apr  2 08:04:00 PDT 2026",
    "Thursday, 02-Apr-26 17:04:00 CEST",
    # Java
    "Thu Apr 02 11:04:00 EDT 2026",
    "Thu Apr 02 23:04:00 GMT+08:00 2026",
    "2026-04-02T17:04+02:00[Europe/Paris]",
    "2026-04-02T15:04Z[UTC]",
]
NAIVE = [
    ("2026-04-02 15:04", None),
    ("2026/04/02 15:04", None),
    ("2 Apr 2026 3:04 PM", None),
    ("Apr 2, 2026, 3:04:00\u202fPM", None),
    ("Thu Apr  2 15:04:00 2026", None),
    ("3:04 PM, 2 April 2026", None),
    ("15:04 02/04/2026", "dmy"),
    ("02/04/2026 15:04", "dmy"),
    ("02.04.26 15:04:00", "dmy"),
    ("4/2/2026 3:04 PM", "mdy"),
    ("202604021504", None),
    ("20260402150400", None),
    (20260402150400, None),
    (20260402150400000, None),
    ("02042026 1504", "%d%m%Y %H%M"),
    (46114 + 904 / 1440, "spreadsheet"),
    (datetime(2026, 4, 2, 15, 4), None),
    (np.datetime64("2026-04-02T15:04").item(), None),
]


@pytest.fixture(params=["UTC", "America/Chicago", "Asia/Kolkata"])
def machine_zone(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def read(cell, time_format=None, zone="UTC"):
    """A cell's instant, which must be the same alone and in a column."""
    alone = TimeParser(time_format).of_cell(cell, zone_named(zone))
    column = TimeParser(time_format).of_column(pa.array([cell, None]), zone_named(zone))
    np.testing.assert_equal(column, [alone, np.nan])
    return alone


def test_a_time_that_names_its_zone_is_one_instant_everywhere(machine_zone):
    others = [APRIL_2, str(int(APRIL_2 * 1000)), "10:04 AM GMT-0500, 2 April 2026"]
    for cell in ZONED + others:
        assert read(cell) == read(cell, zone="Asia/Tokyo") == APRIL_2, cell


@pytest.mark.parametrize("cell", ZONED)
def test_its_features_are_those_of_the_states_zone(cell):
    assert parse_time(fold(cell)).in_zone(zone_named("Asia/Tokyo")) == Time(0, 4)
    assert parse_time(fold(cell)).in_zone(zone_named("-05:00")) == Time(10, 3)


def test_numbers_have_features_too():
    tokyo = zone_named("Asia/Tokyo")
    assert time_since_1970(APRIL_2 * 1000).in_zone(tokyo) == Time(0, 4)
    assert time_since_1970(20260402150400.0).in_zone(tokyo) == Time(15, 3)


@pytest.mark.parametrize(("cell", "time_format"), NAIVE)
def test_a_time_that_names_no_zone_is_in_the_states(cell, time_format):
    assert read(cell, time_format) == APRIL_2
    assert read(cell, time_format, "Europe/Berlin") == APRIL_2 - 2 * 3600


def test_an_ambiguous_abbreviation_needs_the_states_zone(machine_zone):
    for cell in (
        "Thu Apr 02 20:34:00 IST 2026",
        "Thu Apr 02 23:04:00 CST 2026",
        "9:00 IST 2 Apr 2026",
    ):
        with pytest.raises(BadTime, match="ambiguous or unknown"):
            read(cell)
    assert read("Thu Apr 02 20:34:00 IST 2026", zone="Asia/Kolkata") == APRIL_2
    assert read("Thu Apr 02 23:04:00 CST 2026", zone="Asia/Shanghai") == APRIL_2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("02/04/2026", "dmy or --time-format mdy"),
        ("15:04 02/04/2026", "dmy or --time-format mdy"),
        ("20260402", "could be seconds"),
        ("2026040215", "could be seconds"),
        ("46114", "could be seconds"),
        ("15:04", "not a time"),
        ("Apr 2 15:04", "not a time"),
        ("2026-02-31 15:04", "not a time"),
        ("2026-04-02 15:04 +99", "not a time|unknown"),
        ("2026-04-02 15:04 Mars/Olympus", "unknown"),
        (1e25, "out of range"),
    ],
)
def test_what_is_in_doubt_is_refused(cell, message):
    with pytest.raises(BadTime, match=message):
        read(cell)


def test_one_day_past_the_twelfth_settles_the_order():
    parser = TimeParser()
    assert parser.of_column(["02/04/2026 15:04", "13/04/2026"])[0] == APRIL_2
    with pytest.raises(BadTime, match="not a time"):
        parser.of_cell("04/13/2026")


def test_milliseconds_that_look_compact_can_be_declared():
    assert read(202604021504, "seconds") == 202604021.504


def test_durations():
    texts = ("90s", "30m", "1.5h", "7 days")
    assert [seconds_in(text) for text in texts] == [90, 1800, 5400, 7 * DAY]


def test_zones_are_named_by_region_or_offset():
    names = ["asia/tokyo", "+9", "UTC+09:00", "GMT-0530", "utc"]
    expected = ["Asia/Tokyo", "UTC+09:00", "UTC+09:00", "UTC-05:30", "UTC"]
    assert [zone_named(name).name for name in names] == expected
    for name in ("Tokyo", "localtime", "../../etc/passwd", "+25", "", 9):
        with pytest.raises(InputError, match="timezone must be"):
            zone_named(name)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    region=st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"]),
    # Around the two days on which New York's clocks change.
    start=st.sampled_from([datetime(2026, 3, 8, tzinfo=UTC), datetime(2026, 11, 1, tzinfo=UTC)]),
    seconds=st.lists(st.integers(0, 600).map(lambda n: 450 * n), min_size=1, max_size=20),
    written=st.integers(-11, 12),
)
def test_zones_agree_with_zoneinfo(region, start, seconds, written):
    zone, moments = zone_named(region), [start + timedelta(seconds=each) for each in seconds]
    local = [moment.astimezone(ZoneInfo(region)) for moment in moments]
    instants = np.array([moment.timestamp() for moment in moments])
    assert zone.offsets(instants).tolist() == [each.utcoffset().total_seconds() for each in local]
    naive = [str(each.replace(tzinfo=None)) for each in local]
    first = [each.replace(fold=0).timestamp() for each in local]
    assert TimeParser().of_column(naive, zone).tolist() == first

    texts = [each.astimezone(timezone(timedelta(hours=written))).isoformat() for each in moments]
    expected = [parse_time(text) for text in naive]
    for cells in (texts, to_hours(pa.chunked_array([texts]), zone).to_pylist()):
        assert [parse_time(fold(cell)).in_zone(zone) for cell in cells] == expected


@pytest.mark.parametrize("role", [None, "time"])
def test_the_encoder_gives_one_instant_the_same_features_by_every_route(role):
    moments = [datetime(2026, 3, 7, tzinfo=UTC) + timedelta(seconds=1350 * n) for n in range(300)]

    def encoded(cells, route=by_table):
        encoder = TableEncoder({"at": role} if role else None)
        encoder.use_zone(zone_named("America/New_York"))
        return route(encoder, [{"at": cell} for cell in cells])

    local = [each.astimezone(ZoneInfo("America/New_York")) for each in moments]
    expected = encoded([str(each.replace(tzinfo=None)) for each in local])
    kathmandu = [each.astimezone(ZoneInfo("Asia/Kathmandu")) for each in moments]
    javascript = "%a %b %d %Y %H:%M:%S GMT%z (The Longest Name Of A Standard Time)"
    typed = as_iso_text(pa.chunked_array([pa.array(local)])).to_pylist()
    for cells in (moments, kathmandu, typed, [each.strftime(javascript) for each in local]):
        assert encoded(cells) == encoded(cells, by_row) == expected
    if role:
        milliseconds = [int(1000 * each.timestamp()) for each in moments]
        compact = [int(f"{each:%Y%m%d%H%M%S}") for each in local]
        for cells in (milliseconds, list(map(str, milliseconds)), compact):
            assert encoded(cells) == encoded(cells, by_row) == expected
