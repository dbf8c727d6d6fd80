import json
import math
import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.errors import InputError
from demur.features.frames import as_table
from demur.features.profiling import ROWS
from demur.features.roles import ROLES
from demur.features.slots import MAX_SLOTS
from demur.features.table_encoder import TableEncoder, snapshot_without_columns
from demur.features.tokens import token
from tests.features.paths import bits, by_row, by_table


def roles_of(rows, roles=None):
    encoder = TableEncoder(roles)
    by_table(encoder, rows)
    return {column.name: column.role for column in encoder.columns()}


ODD = [None, "", "?", "n/a", math.nan, math.inf, "-inf", 1e300, "1e999", 10**40, True, "FALSE", 0]
ODD += [-0.0, "+3", " 4 ", "1,5", "$1,200", "1_0", "0x1f", "two words", "2020-01-05", "7:15 pm"]
ODD += [Decimal("1.25"), np.float32(0.1), date(2020, 1, 1), ["a", "b"], b"raw", timedelta(hours=1)]
ODD += [
    "007",
    "07",
    "1.10",
    2**63 + 1,
    "6200000000000000008",
    9.1e15,
    "R$ 1,50",
    [38.5],
    [2**60, 1],
]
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
    lambda rng, row: f"{rng.randrange(150):03}",
    lambda rng, row: rng.choices([38, 40, 38.5], [20, 20, 1], k=rng.choice([2] * 9 + [1, 3])),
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
    if role == "number":  # Which refuses lists of several lengths.
        rows = [{k: v for k, v in row.items() if k != "c0" or type(v) is not list} for row in rows]
    expected = by_row(TableEncoder(roles), rows)

    encoder, found = TableEncoder(roles), []
    for start, stop in pairwise([0, *sorted(cuts), len(rows)]):
        part = [{f" {k.upper()}": row[k] for k in reversed(row)} for row in rows[start:stop]]
        part = [{k.rstrip(): v for k, v in row.items()} for row in part]
        found += rng.choice([by_table, by_table, by_row])(encoder, part)
        saved, encoder = json.dumps(encoder.snapshot(), allow_nan=False), TableEncoder(roles)
        encoder.restore(json.loads(saved))
    assert found == expected


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.text("0123456789.,-+eE infa_x", max_size=7), max_size=4))
def test_arrow_and_python_read_the_same_numbers(cells):
    rows = [{"a": cell} for cell in ["0.5"] * 40 + cells]
    assert by_table(TableEncoder(), rows) == by_row(TableEncoder(), rows)


def test_a_number_is_the_same_as_text_or_float():
    values = np.random.default_rng(0).normal(size=100).tolist()
    texts = [repr(value) for value in values]
    assert by_table(TableEncoder(), {"a": values}) == by_table(TableEncoder(), {"a": texts})


@pytest.mark.parametrize("encode", [by_row, by_table])
def test_odd_cells_are_missing_and_counted(encode):
    encoder = TableEncoder()
    cells = ["1", "nan", "inf", "", "?", "2"] * 20
    expected = [bits([value], [], []) for value in [1, *[math.nan] * 4, 2]]
    assert encode(encoder, [{"amount": cell} for cell in cells])[:6] == expected
    assert encoder.columns() == [("amount", "number", 80)]


def test_a_late_fraction_or_gap_in_whole_numbers_is_read_as_it_is():
    whole = ["3"] * 200_000
    *_, last = TableEncoder().encode(pa.table({"a": [*whole, "2.5"], "b": [*whole, "n/a"]}))
    np.testing.assert_array_equal(last.numbers[-1], [2.5, math.nan])


def test_slots_are_given_at_the_first_number_in_order_of_name():
    encoder = TableEncoder()
    assert encoder.encode_row({"z": 1, "m": None})[0] == [1]
    assert encoder.encode_row({"m": 2, "B": 3, " Z": 4})[0] == [4, 3, 2]
    assert encoder.names == ["z", "B", "m"]


def test_two_spellings_of_a_column_in_one_row_are_refused():
    with pytest.raises(InputError, match="'T' and 't' name the same column"):
        TableEncoder().encode_row({"T": 1, "t": 2})


def test_a_timestamp_gives_its_hour_and_a_date_nothing():
    def tokens(cell):
        return TableEncoder().encode_row({"at": cell})[1]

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
    assert by_row(TableEncoder(), rows)[-1] == bits([math.nan] * 2, [], [])


def test_roles_override():
    roles = {"N": "number", "zip": "category", "secret": "ignore", "epoch": "time"}
    rows = [{"n": row, "zip": 1234, "secret": 1, "epoch": 7200} for row in range(50)]
    tokens = TableEncoder().encode_row({"epoch": "02:30"})[1]
    tokens += TableEncoder(roles).encode_row({"zip": "1234.0"})[1]
    category = token("", "1234")  # With a clock, a value has one hash in every column.
    assert by_table(TableEncoder(roles), rows)[-1] == bits([2, 3, 49, category], tokens, [1, 1])
    assert list(roles_of(rows, roles).values()) == ["number", "category", "ignored", "time"]
    with pytest.raises(InputError, match="role of 'a' must be one of number"):
        TableEncoder({"a": "numeric"})


def test_wide_sparse_rows_stay_small_and_every_key_counts():
    rng = random.Random(0)
    rows = [{f"w{rng.randrange(50_000)}": 1 for _ in range(20)} for _ in range(400)]
    assert as_table(rows).nbytes < 30 * 20 * 400
    encoder = TableEncoder()
    encoded = by_table(encoder, rows)
    assert encoded == by_row(TableEncoder(), rows)
    assert len(encoder.names) == MAX_SLOTS
    assert [len(tokens) for _, tokens, _ in encoded[ROWS:]] == [len(row) for row in rows[ROWS:]]


def test_dense_columns_past_the_last_slot_become_weighted_tokens():
    array = np.random.default_rng(0).normal(size=(ROWS + 20, MAX_SLOTS + 5))
    encoded = by_table(TableEncoder(), array)
    assert encoded == by_row(TableEncoder(), as_table(array).to_pylist())
    assert len(encoded[-1][1]) == 5


def test_a_category_gets_a_slot_for_its_hash_and_free_text_one_for_its_presence():
    rows = [
        {
            "shop": ["Ann's", None, "B"][row % 3],
            "note": "ok" if row % 5 == 0 else "it came a day late",
        }
        for row in range(90)
    ]
    encoder = TableEncoder()
    values = np.concatenate([piece.numbers for piece in encoder.encode(as_table(rows))][-1:])[
        -3:, 1
    ]
    assert (encoder.names, encoder.kinds) == (["note", "shop"], ["text", "category"])
    np.testing.assert_array_equal(values, [token("shop", "ann's"), math.nan, token("shop", "b")])


def test_a_timestamp_fills_two_slots():
    encoder = TableEncoder()
    assert encoder.encode_row({"at": "2024-03-01 14:05"})[0] == [14, 4]
    assert (encoder.names, encoder.kinds) == (["at (hour)", "at (weekday)"], ["time", "time"])
    np.testing.assert_array_equal(encoder.encode_row({"at": "01/03/2024 9:00"})[0], [9, math.nan])


@pytest.mark.parametrize("spell", [int, "C{}".format])
@pytest.mark.parametrize("customers", [5000, 200_000])
def test_customers_reach_the_model_though_the_first_never_return(spell, customers):
    drawn = np.random.default_rng(0).integers(customers, size=customers // 4).tolist()
    ids = [*range(10**6, 10**6 + 40), *drawn]
    encoder = TableEncoder()
    table = pa.table({"customer_id": [*map(spell, ids)], "row": [*map(spell, range(len(ids)))]})
    *_, last = encoder.encode(table)
    found = dict(zip(encoder.names, last.numbers[-1], strict=True))
    assert not math.isnan(found["customer_id"])
    assert math.isnan(found["row"])


def test_a_few_repeated_rows_leave_an_id_an_id():
    assert roles_of([{"ref": f"T{row - (row % 200 == 199)}"} for row in range(5000)]) == {
        "ref": "id"
    }


@pytest.mark.parametrize("count", [10, 100])
def test_a_snapshot_holds_no_cell(count):
    encoder = TableEncoder()
    card, note = 4111111111110000, "my name is Zebedee, obviously"
    rows = [
        {"ref": f"QX{row}z", "card": card + row, "note": note, "city": "Ulm"}
        for row in range(count)
    ]
    by_table(encoder, rows)
    saved = json.dumps(encoder.snapshot()).lower()
    assert [cell for cell in ("qx", "411111111", "zebedee", "ulm") if cell in saved] == []
    assert encoder.terms(rows[0])[token("note", "zebedee")] == ("note", "zebedee")


def test_a_snapshot_of_the_first_release_goes_on_with_its_slots_and_ids():
    tally = dict.fromkeys(["number", "category", "text", "time", "missing"], 0)
    ids = {"ref": [f"T{row}" for row in range(32)]}
    encoder = TableEncoder()
    encoder.restore(
        {
            "names": ["x"],
            "probation": {"rows_left": 0, "sample": {}, "dense": {"x": True}, "ids": ids},
            "tallies": [["x", tally | {"number": 50}], ["a", tally | {"category": 50}]],
            "plain_rows": 0,
            "vocabulary": {"a": [[token("a", "red"), "red"]]},
        }
    )
    red = token("a", "red")
    assert encoder.encode_row({"a": "red", "ref": "T99", "x": 2}) == ([2, red], [red], [1])
    assert "red" not in json.dumps(encoder.snapshot())
    assert "T1" not in json.dumps(encoder.snapshot())


@pytest.mark.parametrize("encode", [by_row, by_table])
def test_a_column_can_be_ignored_and_used_again(encode):
    rows = [{"x": row / 7, "shop": "ab"[row % 2]} for row in range(50)]
    encoder, found = TableEncoder(), []
    for roles in ({"shop": "ignore", "x": "ignore"}, None, None):
        found.append(encode(encoder, rows)[-1])
        saved, encoder = encoder.snapshot(), TableEncoder(roles)
        encoder.restore(saved)
    assert found[1] == bits([math.nan] * 2, [], [])
    assert found[2] == found[0]


@pytest.mark.parametrize("role", [None, "category", "text"])
def test_arrow_types_are_read_as_their_stored_values(role):
    when = [datetime(2024, 3, 1, 9, 30, tzinfo=UTC) + timedelta(hours=row) for row in range(60)]
    columns = {
        "at": pa.array(when, pa.timestamp("ns", "Asia/Tokyo")),
        "day": pa.array([each.date() for each in when]),
        "code": pa.array([row % 3 for row in range(60)], pa.int8()).dictionary_encode(),
        "ratio": pa.array([row / 7 for row in range(60)], pa.float32()),
        "vector": pa.array([[row / 7, 0.1] for row in range(60)], pa.list_(pa.float32(), 2)),
        "tags": pa.array([[row, 7][: 1 + row % 2] for row in range(60)]),
        "items": pa.array([[{"sku": "a", "n": None}, {"sku": "b", "n": 2}]] * 60),
    }
    table, roles = pa.table(columns), role and dict.fromkeys(columns, role)
    stored = json.loads(json.dumps(table.to_pylist(), default=lambda cell: cell.isoformat()))
    assert by_table(TableEncoder(roles), table) == by_row(TableEncoder(roles), stored)


DEEP = {"x": 1}
for _ in range(40):
    DEEP = {"a": DEEP}


@pytest.mark.parametrize("encode", [by_row, by_table])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"z": "a" * 1_000_001}, "row .*, column 'z': a cell is longer"),
        ({"v": [0.5] * 70}, "row .*, column 'v': this list's length is 70, and .* ones 80"),
        ({"z": [0.5] * 9000}, "may hold 8,192 numbers"),
        ({"z": 1, "Z": 2}, "name the same column"),
        ({"z": DEEP}, "nested more than 32"),
        ({"z": [DEEP]}, "nested more than 32"),
    ],
)
def test_a_refusal_changes_nothing(encode, cells, message):
    rows = [{"a": row, "note": "fine", "v": [0.5, row] * 40} for row in range(50)]
    encoder = TableEncoder()
    encode(encoder, rows[:5])
    before = encoder.snapshot()
    with pytest.raises(InputError, match=message):
        encode(encoder, [*rows[: 40 * (encode is by_table)], rows[0] | {"b": 1} | cells])
    assert encoder.snapshot() == before


@pytest.mark.parametrize("encode", [by_row, by_table])
@pytest.mark.parametrize("spell", [list, tuple, np.array, json.dumps, lambda v: str(np.array(v))])
def test_lists_of_floats_are_numbers(encode, spell):
    vectors = [[0.5, -2.0, 3.25], [0.0, 0.0, 0.0], [1.5, math.nan, 1e300]] * 20
    encoder = TableEncoder()
    found = encode(encoder, [*({"v": spell(vector)} for vector in vectors), {"v": None}])
    assert (encoder.names, encoder.kinds) == (["v[0]", "v[1]", "v[2]"], ["number"] * 3)
    expected = [*vectors[:2], [1.5, math.nan, math.nan], [math.nan] * 3]
    assert found[-4:] == [bits(vector, [], []) for vector in expected]


def test_long_lists_are_embeddings_and_whole_numbers_are_codes():
    encoder = TableEncoder()
    tokens = encoder.encode_row({"v": [0.5] * 100, "tags": [3, 17]})[1]
    assert encoder.kinds == ["embedding"] * 100
    assert tokens == TableEncoder().encode_row({"tags": "3 17"})[1]
    assert TableEncoder({"v": "number"}).encode_row({"v": [3, 17]})[0] == [3, 17]


ACCOUNTS = [6_200_000_000_000_000_000 + index for index in range(4)]


@pytest.mark.parametrize("encode", [by_row, by_table])
@pytest.mark.parametrize("role", [None, "category", "text"])
@pytest.mark.parametrize(
    "codes",
    [
        ACCOUNTS,
        [*map(str, ACCOUNTS)],
        [*map(Decimal, ACCOUNTS)],
        [-account for account in ACCOUNTS],
        [10**40 + index for index in range(4)],
        [[account, None] for account in ACCOUNTS],
        ["7", "007", "0007", "00007"],
    ],
)
def test_codes_that_a_float_would_merge_stay_apart(encode, role, codes):
    found = encode(TableEncoder(role and {"a": role}), [{"a": code} for code in codes * 20])
    assert len({tuple(tokens) for _, tokens, _ in found[-4:]}) == 4


def test_a_category_stays_as_typed_but_for_how_programs_print_a_number():
    def tokens(cell):
        return tuple(TableEncoder({"a": "category"}).encode_row({"a": cell})[1])

    assert len({*map(tokens, ["7", "07", "+7", "3.1", "3.10", "12e3", "12000"])}) == 7
    assert tokens(7) == tokens("7.0") == tokens(" 7")
    assert tokens(1e-05) == tokens("0.00001") == tokens("1e-5")
    assert tokens(ACCOUNTS[1]) == tokens(str(ACCOUNTS[1]))


@pytest.mark.parametrize("role", [None, "number"])
def test_a_padded_number_keeps_its_size(role):
    assert TableEncoder(role and {"at": role}).encode_row({"at": "0930"})[0] == [930]


def test_long_serial_numbers_are_ids():
    assert roles_of([{"a": ACCOUNTS[0] + row} for row in range(3000)]) == {"a": "id"}


@pytest.mark.parametrize("encode", [by_row, by_table])
@pytest.mark.parametrize("place", [0, 1, 200])
@pytest.mark.parametrize("odd", [[38.5], [38.5, 40], [38.5] * 70])
def test_one_list_with_a_fraction_leaves_a_column_of_codes_as_it_is(encode, place, odd):
    rng = random.Random(0)
    rows = [{"sizes": rng.choices([38, 40, 42], k=rng.randrange(1, 4))} for _ in range(500)]
    clean = encode(TableEncoder(), rows)
    found = encode(TableEncoder(), [*rows[:place], {"sizes": odd}, *rows[place:]])
    for (_, tokens, _), (_, expected, _) in zip(found[-300:], clean[-300:], strict=True):
        assert set(tokens) >= set(expected)  # A long list is text, and so adds n-grams.


def test_one_short_list_leaves_a_column_of_vectors_as_it_is():
    rows = [{"v": [0.5, row]} for row in range(50)]
    assert by_table(TableEncoder(), [*rows, {"v": [0.5]}, *rows])[-50][0].startswith(
        np.float64([0.5, 0]).tobytes()
    )


@pytest.mark.parametrize("after", [None, *ROLES])
@pytest.mark.parametrize("before", [None, *ROLES])
def test_a_role_changed_on_a_snapshot_reads_cells_as_a_new_encoder_would(before, after):
    def filled(encoder, encoded):
        numbers = zip(encoder.names, encoder.kinds, np.frombuffer(encoded[0]), strict=True)
        found = {(name, kind): value for name, kind, value in numbers if not math.isnan(value)}
        found.pop(("a", "text"), None)  # It goes with n-grams, which go on once they have begun.
        return found

    cells = ["it came a day late"] * 4 + [[0.5, 2], "red", "2024-03-01 14:05"]
    old = [{"a": cell} for cell in cells * 6]
    new = [{"a": cell} for cell in [12, "red", "2024-03-01 14:05"] * 40]
    first, results = TableEncoder(before and {"a": before}), []
    by_table(first, old)
    for encode in (by_row, by_table):
        changed = TableEncoder(after and {"a": after})
        changed.restore(first.snapshot())
        results.append(encode(changed, new))
    assert results[0] == results[1]
    fresh = TableEncoder(after and {"a": after})
    # How categories are hashed is settled when an encoder is made, and no role changes it.
    fresh.restore(fresh.snapshot() | {"shares_hashes": first.snapshot()["shares_hashes"]})
    for found, expected in zip(results[0][-3:], by_row(fresh, new)[-3:], strict=True):
        assert filled(changed, found) == filled(fresh, expected)
        assert set(found[1]) >= set(expected[1])


@pytest.mark.parametrize("count", [10, 100])
def test_forgotten_columns_leave_a_snapshot_and_no_slot_moves(count):
    rows = [
        {"a": 0.5, "m": {"Ann": 1, "Bob": f"C{row}", "Cyd": [0.5, 1], "Dee": "red"}, "z": row / 7}
        for row in range(count)
    ]
    encoder, after = TableEncoder(), TableEncoder()
    by_table(encoder, rows)
    saved = snapshot_without_columns(encoder.snapshot(), ["m.ann", "m.Bob", "m.Cyd", "m.Dee"])
    assert "m." not in json.dumps(saved)
    after.restore(saved)
    assert after.kinds == encoder.kinds
    assert [column.name for column in after.columns()] == ["a", "z"]
    assert by_row(after, [{"a": 1, "z": 2}]) == by_row(encoder, [{"a": 1, "z": 2}])
