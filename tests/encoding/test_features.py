import json
import math
import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.encoding import features
from demur.encoding.frames import as_table
from demur.encoding.profiling import ROWS
from demur.encoding.roles import ROLES
from demur.encoding.slots import MAX_SLOTS
from demur.errors import InputError

Features = partial(features.Features, all_slots=True)


def bits(numbers, tokens, weights):
    return np.float64(numbers).tobytes(), list(tokens), np.float32(weights).tobytes()


def by_row(encoder, rows):
    return [bits(*encoder.encode_row(row)) for row in rows]


def by_table(encoder, rows):
    encoded = []
    for piece in encoder.encode(as_table(rows)):
        assert piece.numbers.flags.c_contiguous
        assert piece.numbers.flags.writeable
        for numbers, (start, stop) in zip(piece.numbers, pairwise(piece.starts), strict=True):
            encoded.append(bits(numbers, piece.tokens[start:stop], piece.weights[start:stop]))
    return encoded


def roles_of(rows, roles=None):
    encoder = Features(roles)
    by_table(encoder, rows)
    return {column.name: column.role for column in encoder.columns()}


ODD = [None, "", "?", "n/a", math.nan, math.inf, "-inf", 1e300, "1e999", 10**40, True, "FALSE", 0]
ODD += [-0.0, "+3", " 4 ", "1,5", "$1,200", "1_0", "0x1f", "two words", "2020-01-05", "7:15 pm"]
ODD += [Decimal("1.25"), np.float32(0.1), date(2020, 1, 1), ["a", "b"], b"raw", timedelta(hours=1)]
ODD += [[3, 17, 5], [], "ok 👍 see you at 5", "อาหารอร่อยมาก", "lone \ud800 half", "- - - -"]
START = datetime(2024, 3, 1)
MAKERS = [
    lambda rng, row: rng.gauss(0, 1),
    lambda rng, row: repr(rng.gauss(0, 1e6)),
    lambda rng, row: rng.randrange(3),
    lambda rng, row: rng.randrange(2**62),
    lambda rng, row: rng.random() < 0.5,
    lambda rng, row: row,
    lambda rng, row: str(row % 45),
    lambda rng, row: f"C-{row % 50}",
    lambda rng, row: rng.choice(["red", "Green ", "sky blue"]),
    lambda rng, row: " ".join(rng.choices(["to", "be", "or", "not", "that", "is", "it"], k=6)),
    lambda rng, row: START + timedelta(minutes=47 * row),
    lambda rng, row: (START + timedelta(minutes=47 * row)).replace(tzinfo=UTC).isoformat(),
    lambda rng, row: rng.random() if row > 60 else None,
    lambda rng, row: {"inner": rng.random(), "tag": rng.choice("ab")},
    lambda rng, row: rng.choice(["yes", "no way", "yes", "a longer answer than most"]),
    lambda rng, row: f"C{rng.randrange(300)}",
    lambda rng, row: rng.choice(ODD),
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    makers=st.lists(st.sampled_from(MAKERS), min_size=1, max_size=5),
    dirt=st.sampled_from([0, 0, 0.02, 0.3]),
    role=st.sampled_from([None, None, None, *ROLES]),
    cuts=st.lists(st.integers(0, 130), max_size=3),
    seed=st.integers(0, 1000),
)
def test_encoding_depends_on_neither_cuts_nor_order_nor_path(makers, dirt, role, cuts, seed):
    rng = random.Random(seed)
    rows = [
        {
            f"c{index}": rng.choice(ODD) if rng.random() < dirt else make(rng, row)
            for index, make in enumerate(makers)
            if rng.random() >= dirt
        }
        for row in range(130)
    ]
    roles = role and {"c0": role}
    expected = by_row(Features(roles), rows)

    encoder, found = Features(roles), []
    for start, stop in pairwise([0, *sorted(cuts), len(rows)]):
        part = [{f" {k.upper()}": row[k] for k in reversed(row)} for row in rows[start:stop]]
        part = [{k.rstrip(): v for k, v in row.items()} for row in part]
        found += rng.choice([by_table, by_table, by_row])(encoder, part)
        saved, encoder = json.dumps(encoder.snapshot(), allow_nan=False), Features(roles)
        encoder.restore(json.loads(saved))
    assert found == expected


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.text("0123456789.,-+eE infa_x", max_size=7), max_size=4))
def test_arrow_and_python_read_the_same_numbers(cells):
    rows = [{"a": cell} for cell in ["0.5"] * 40 + cells]
    assert by_table(Features(), rows) == by_row(Features(), rows)


def test_a_number_is_the_same_as_text_or_float():
    values = np.random.default_rng(0).normal(size=100).tolist()
    texts = [repr(value) for value in values]
    assert by_table(Features(), {"a": values}) == by_table(Features(), {"a": texts})


@pytest.mark.parametrize("encode", [by_row, by_table])
def test_odd_cells_are_missing_and_counted(encode):
    encoder = Features()
    cells = ["1", "nan", "inf", "", "?", "2"] * 20
    expected = [bits([value], [], []) for value in [1, *[math.nan] * 4, 2]]
    assert encode(encoder, [{"amount": cell} for cell in cells])[:6] == expected
    assert encoder.columns() == [("amount", "number", 80)]


def test_a_late_fraction_or_gap_in_whole_numbers_is_read_as_it_is():
    whole = ["3"] * 200_000
    *_, last = Features().encode(pa.table({"a": [*whole, "2.5"], "b": [*whole, "n/a"]}))
    np.testing.assert_array_equal(last.numbers[-1], [2.5, math.nan])


def test_slots_are_given_at_the_first_number_in_order_of_name():
    encoder = Features()
    assert encoder.encode_row({"z": 1, "m": None})[0] == [1]
    assert encoder.encode_row({"m": 2, "B": 3, " Z": 4})[0] == [4, 3, 2]
    assert encoder.names == ["z", "B", "m"]


def test_two_spellings_of_a_column_in_one_row_are_refused():
    with pytest.raises(InputError, match="'T' and 't' name the same column"):
        Features().encode_row({"T": 1, "t": 2})


def test_a_timestamp_gives_its_hour_and_a_date_nothing():
    def tokens(cell):
        return Features().encode_row({"at": cell})[1]

    assert len(tokens("2024-03-01 14:05")) == 1
    assert tokens("2024-03-01 14:05") == tokens(datetime(1999, 9, 9, 14)) != tokens("15:05")
    assert tokens("2024-03-01") == []


def test_ids_are_told_from_measurements_categories_and_text():
    rng = random.Random(0)
    rows = [
        {
            "counter": row + 1000,
            "code": f"TX-{rng.randrange(10**9)}",
            "uuid": str(uuid.UUID(int=rng.getrandbits(128))),
            "order_id": rng.randrange(10**7),
            "epoch": 1_700_000_000 + 61 * row,
            "cents": rng.randrange(10**7),
            "odometer": 5000 + 37 * row + rng.randrange(30),
            "minute": row % 60,
            "level": row + 0.5,
            "merchant": f"M{rng.randrange(5000)}",
            "note": f"parcel {row} was left at the door",
            "at": START + timedelta(minutes=row),
            "nothing": None,
        }
        for row in range(3000)
    ]
    assert roles_of(rows) == {
        **dict.fromkeys(["counter", "code", "uuid", "order_id", "epoch"], "id"),
        **dict.fromkeys(["cents", "odometer", "minute", "level"], "number"),
        "merchant": "category",
        "note": "text",
        "at": "time",
        "nothing": "empty",
    }


def test_an_id_keeps_its_slot_and_gives_nothing():
    rows = [{"n": row, "code": f"a{row}"} for row in range(ROWS + 1)]
    assert by_row(Features(), rows)[-1] == bits([math.nan] * 2, [], [])


def test_roles_override():
    roles = {"N": "number", "zip": "category", "secret": "ignore", "epoch": "time"}
    rows = [{"n": row, "zip": 1234, "secret": 1, "epoch": 7200} for row in range(50)]
    tokens = Features().encode_row({"epoch": "02:30"})[1]
    tokens += Features(roles).encode_row({"zip": "1234.0"})[1]
    assert by_table(Features(roles), rows)[-1] == bits([2, 3, 49, tokens[1]], tokens, [1, 1])
    assert list(roles_of(rows, roles).values()) == ["number", "category", "ignored", "time"]
    with pytest.raises(InputError, match="role of 'a' must be one of number"):
        Features({"a": "numeric"})


def test_wide_sparse_rows_stay_small_and_every_key_counts():
    rng = random.Random(0)
    rows = [{f"w{rng.randrange(50_000)}": 1 for _ in range(20)} for _ in range(400)]
    assert as_table(rows).nbytes < 30 * 20 * 400
    encoder = Features()
    encoded = by_table(encoder, rows)
    assert encoded == by_row(Features(), rows)
    assert len(encoder.names) == MAX_SLOTS
    assert [len(tokens) for _, tokens, _ in encoded[ROWS:]] == [len(row) for row in rows[ROWS:]]


def test_dense_columns_past_the_last_slot_become_weighted_tokens():
    array = np.random.default_rng(0).normal(size=(ROWS + 20, MAX_SLOTS + 5))
    encoded = by_table(Features(), array)
    assert encoded == by_row(Features(), as_table(array).to_pylist())
    assert len(encoded[-1][1]) == 5
