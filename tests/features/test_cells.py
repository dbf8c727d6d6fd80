import math
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pytest

from demur.errors import InputError
from demur.features.cells import MAX_CELL, parse
from demur.features.timestamps import Time

SPELLINGS = [
    (
        1234.5,
        ["1234.5", " 1.2345E3 ", "1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "$1,234.50"],
    ),
    (-12.0, [-12, "−12", "(12)", "12-", "-$12", "-１２", Decimal("-12"), np.int8(-12), "-12,0 €"]),
    (12.5, ["R$ 12,50", "12.50 USD", "CHF 12.50", "US$12.50", "EUR12,50", "12,50 zł", "kr. 12,50"]),
    (
        12.5,
        ["$12.50 USD", "USD $12.50", "₩12.5", "12.5円", "TRY 12.50", "12,50\u00a0Kč", "+ $12.50"],
    ),
    (-12.5, ["$ (12.50)", "(R$ 12,50)", "-R$ 12,50", "CHF -12.50", "(12.50) USD", "12,50- EUR"]),
    (1234.0, ["JPY 1,234", "1 234 kr", "CHF 1'234.00", "R$ 1.234,00", "1234EUR"]),
    (1234567.0, ["1,234,567", "1.234.567", "12,34,567"]),
    (0.5, ["0,5", ".5", "50%", "0,500", np.float32(0.5)]),
    (1.0, [True, "TRUE", np.True_]),
    (None, [None, "", " ", "NA", "N/A", "null", "None", "?", "-", "#DIV/0!", "\\N", "NaT"]),
    (None, [math.nan, -math.inf, "Infinity", "1e999", 1e308, 10**400, np.datetime64("NaT")]),
    (Time(14, 2), ["2024-01-31T14:05:00Z", "2024-01-31 14:05:00.123+01:00", "31.01.2024 14:05"]),
    (Time(14, 2), ["Wed, 31 Jan 2024 14:05:00 GMT", "31/Jan/2024:14:05:00 +0000"]),
    (Time(14, 2), ["20240131T140500Z", "1/31/2024 2:05 PM", datetime(2024, 1, 31, 14)]),
    (Time(14), ["14:05", time(14), "1/31/24 2:05 PM", "02/03/2024 14:05", "2024-02-31 14:05"]),
    (Time(0, 2), ["2024-01-31 00:00:01", "1/31/2024 12:30 am"]),
    (Time(0), ["00:00"]),
    (Time(None, 2), ["2024-01-31", "31/01/2024", "January 31, 2024", "31-Jan-24", "2024年1月31日"]),
    (Time(None, 2), [datetime(2024, 1, 31), "2024-01-31 00:00:00.000+01:00", date(2024, 1, 31)]),
    (Time(None), ["Jan 31", "03.04.2024", "Jan 31st"]),
    ("café", ["Café ", "cafe\u0301", "ＣＡＦÉ", "café\0"]),
]


@pytest.mark.parametrize(("meaning", "spellings"), SPELLINGS)
def test_spellings(meaning, spellings):
    cells = [parse(spelling) for spelling in spellings]
    as_written = [cell.in_zone(None) if isinstance(cell, Time) else cell for cell in cells]
    assert as_written == [meaning] * len(spellings)


@pytest.mark.parametrize(
    "text",
    ["1_000", "1,2,3", "192.168.100.200", "1.2.3", "555-0100", "may", "(12", "12 kg", "win:9"],
)
def test_near_misses_stay_text(text):
    assert parse(text) == text


@pytest.mark.parametrize(
    "text", ["top 10", "php 8", "inr1042", "cad-17", "abc 12.50", "$ (12", "r12.50", "usd 1 to 5"]
)
def test_what_only_looks_like_money_stays_text(text):
    assert parse(text) == text


def test_a_cell_past_the_limit_is_refused():
    with pytest.raises(InputError, match="longer than 1,000,000"):
        parse("a" * (MAX_CELL + 1))
