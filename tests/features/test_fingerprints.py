import pyarrow as pa
import pytest

from demur.features import fingerprints
from demur.features.frames import as_table
from demur.features.serialization import cells_from, cells_of_row, cells_of_table

ACCOUNT = 6_200_000_000_000_000_008
ROWS = [
    {"a": ACCOUNT, "b": "x"},
    {"a": "007", "b": 1.5},
    {"a": "R$ 12,50", "b": "$3"},
    {"a": [38], "b": 10**40},
    {"a": "2024-03-01 14:05", "b": {"c": True}},
]
STRUCTS = {
    "u": [{"age": 3, "home": {"zip": "x"}}, None, {"age": None, "home": {"zip": "y"}}],
    "n": ["007", "7", "1"],
}


def test_legacy_fingerprints_are_those_that_0_2_0_computed():
    saved = [12501304793988324577, 16731137167217836963, 9739579320257625488]
    saved += [11403896154505344435, 15382944618193245895]
    assert fingerprints.of_rows(ROWS, legacy=True).tolist() == saved
    assert fingerprints.of_table(as_table(ROWS), legacy=True).tolist() == saved
    saved = [8422107466052730869, 2622765381562892325, 1347904025306340366]
    assert fingerprints.of_table(as_table(pa.table(STRUCTS)), legacy=True).tolist() == saved


@pytest.mark.parametrize(
    "codes",
    [
        [ACCOUNT, ACCOUNT + 1],
        [str(ACCOUNT), str(ACCOUNT + 1)],
        [10**40, 10**40 + 1],
        [[ACCOUNT, None], [ACCOUNT + 1, None]],
        ["007", "7"],
    ],
)
def test_codes_keep_their_digits_in_fingerprints_and_in_the_record(codes):
    rows = [{"a": code} for code in [*codes, None]]
    expected = fingerprints.of_rows(rows).tolist()
    assert len({*expected}) == 3
    assert fingerprints.of_rows(rows[:2]).tolist() == expected[:2]
    assert fingerprints.of_table(as_table(rows)).tolist() == expected
    for texts in (cells_of_table(as_table(rows), ()), [cells_of_row(row, ()) for row in rows]):
        assert fingerprints.of_rows([*map(cells_from, texts)]).tolist() == expected


def test_a_struct_has_the_fingerprint_of_its_dicts():
    table = pa.table(STRUCTS)
    assert fingerprints.of_table(table).tolist() == fingerprints.of_rows(table.to_pylist()).tolist()
