from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from demur.errors import InputError
from demur.features.dicts import expanded, is_within
from demur.features.frames import as_column, as_table, dicts_of, without_columns
from demur.features.table_encoder import TableEncoder
from tests.features.test_features import by_row, by_table

COLUMNS = {
    "x0": [1.5, None, 3.0] * 20,
    "x1": ["a", "b", None] * 20,
    "x2": [datetime(2024, 1, 1, 5), None, datetime(2024, 1, 2)] * 20,
    "x3": [True, None, False] * 20,
}
LISTS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
DICTS = [dict(zip(COLUMNS, row, strict=True)) for row in LISTS]
FRAME = pd.DataFrame(COLUMNS, index=[f"r{index}" for index in range(60)])


@pytest.mark.parametrize(
    "rows",
    [
        COLUMNS,
        LISTS,
        DICTS,
        np.array(LISTS, object),
        FRAME,
        FRAME.astype(object),
        FRAME.astype("category"),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.assign(x2=FRAME.x2.dt.tz_localize("Asia/Tokyo").dt.as_unit("ns")),
        FRAME.assign(x0=["1.5", pd.NA, 3] * 20),
        FRAME.to_records(index=False),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"x1": pl.Categorical, "x0": pl.Float32}),
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
    ],
)
def test_every_container_gives_the_same_rows(rows):
    assert by_table(TableEncoder(), rows) == by_row(TableEncoder(), DICTS)


@pytest.mark.parametrize("kind", ["f8", "f4", "f2", ">f8", "i1", "u8", "U3", "g"])
def test_arrays_of_any_type(kind):
    array = np.arange(120).reshape(60, 2) % 7
    assert by_table(TableEncoder(), array.astype(kind)) == by_table(TableEncoder(), array.tolist())


@pytest.mark.parametrize("rows", [[{}] * 40, np.empty((40, 0))])
def test_rows_without_cells_are_still_rows(rows):
    assert len(by_table(TableEncoder(), rows)) == 40


@pytest.mark.parametrize(
    "values",
    [
        ["a", None],
        iter(["a", None]),
        np.array([["a"], [None]]),
        pd.Series(["a", None], index=[7, 3], dtype="category"),
        pd.DataFrame({"y": ["a", None]}),
        pl.Series(["a", None], dtype=pl.Categorical),
        pa.chunked_array([["a"], [None]], pa.string()),
    ],
)
def test_columns(values):
    assert as_column(values).equals(pa.array(["a", None]))


@pytest.mark.parametrize("values", [[1, 0, np.nan], pd.Series([1, 0, None], dtype=object)])
def test_gaps_do_not_turn_numbers_into_text(values):
    assert as_column(values).to_pylist() == [1, 0, None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros(3), r"two dimensions.*\(3,\)"),
        (pd.Series([1.0]), "two dimensions"),
        ([[1, 2], [3]], "row 2 has 1 cells, row 1 has 2"),
        ([1, 2], "row 1 is 1"),
        ({"a": [1], "b": [1, 2]}, "column 'b' has 2 rows"),
        ({"a": 1.0}, "one value a row"),
        ("file.csv", "not str"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "name the same column"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(InputError, match=message):
        by_table(TableEncoder(), rows)


def test_a_struct_that_0_2_0_saved_by_name_stands_for_its_fields():
    seen = ["a", "a.b", "User.age", "User.home.zip"]
    assert expanded(["a", "user", "new"], seen) == ["a", "User.age", "User.home.zip", "new"]


def test_dropping_an_object_drops_its_rare_keys_too():
    rows = [{"a": row, "secret": {f"key{row}": 1}, "m": {f"key{row}": 2}} for row in range(40)]
    table = without_columns(as_table(rows), lambda name: is_within(name, {"secret"}))
    assert list(dicts_of(table)) == [{"a": row, f"m.key{row}": "2"} for row in range(40)]
