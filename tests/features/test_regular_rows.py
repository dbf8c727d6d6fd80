"""The fast path for regular rows gives the same features and counts as the general one."""

import pickle
import random
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.errors import InputError
from demur.features.cells import MAX_CELL
from demur.features.profiling import ROWS
from demur.features.regular_rows import RegularRows
from demur.features.roles import ROLES
from demur.features.table_encoder import TableEncoder
from tests.features.paths import bits, by_row
from tests.features.test_features import MAKERS, ODD


def in_general(encoder, row):
    encoder.row_encoder.regular = None
    return encoder.encode_row(row)


def outcome(encode, encoder, row):
    try:
        return bits(*encode(encoder, row))
    except InputError as error:
        return str(error)


def tallies(encoder):
    """The snapshot, with the count that all numbers share added to each column's own."""
    saved = encoder.snapshot()
    shared = saved.pop("plain_rows")
    numbers = {name for name, part, _ in saved["slots"] if part == "number"}
    for name, kinds in saved["tallies"]:
        kinds["number"] += shared * (name in numbers)
    return saved


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    makers=st.lists(st.sampled_from(MAKERS), min_size=1, max_size=6),
    dirt=st.sampled_from([0, 0.01, 0.1]),
    roles=st.dictionaries(st.sampled_from(["c0", "c1"]), st.sampled_from(ROLES)),
    seed=st.integers(0, 1000),
)
def test_both_paths_agree(makers, dirt, roles, seed):
    rng, fast, general = random.Random(seed), TableEncoder(roles), TableEncoder(roles)
    for index in range(130):
        row = {
            f"c{at}": rng.choice([*ODD, {"nested": 1}]) if rng.random() < dirt else make(rng, index)
            for at, make in enumerate(makers)
        }
        assert outcome(TableEncoder.encode_row, fast, row) == outcome(in_general, general, row)
    assert tallies(fast) == tallies(general)


def payments(count):
    return [
        {"ref": f"T{at}", "amount": at / 7, "shop": "ab"[at % 2], "at": f"2026-03-01 {at % 24}:30"}
        for at in range(count)
    ]


def test_rows_with_ids_numbers_categories_and_times_take_the_fast_path(monkeypatch):
    taken, encode = [], RegularRows.encode
    monkeypatch.setattr(RegularRows, "encode", lambda *x: taken.append(encode(*x)) or taken[-1])
    by_row(TableEncoder(), payments(100))
    assert len(taken) == 100 - ROWS - 1
    assert all(taken)


def test_a_refused_row_changes_nothing():
    encoder, rows = TableEncoder(), payments(100)
    by_row(encoder, rows)
    before = encoder.snapshot()
    with pytest.raises(InputError, match="row 101, column 'at'"):
        encoder.encode_row(rows[0] | {"at": "x" * (MAX_CELL + 1)})
    assert encoder.snapshot() == before


def test_equal_numbers_that_are_written_differently_stay_different_categories():
    encoder = TableEncoder({"a": "category"})
    *_, plain, padded = by_row(encoder, [{"a": 1}] * 50 + [{"a": Decimal("1.00")}])
    assert plain != padded


def test_a_pickle_holds_no_cached_cell():
    encoder = TableEncoder()
    by_row(encoder, [{"shop": "confidential"}] * 50)
    assert encoder.row_encoder.regular
    assert b"confidential" not in pickle.dumps(encoder)
