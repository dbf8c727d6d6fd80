import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import demur

ROWS = 200


def cells():
    random, start = np.random.default_rng(0), datetime.datetime(2024, 1, 1, 1)
    amount = random.normal(size=ROWS).tolist()
    return {
        "amount": amount,
        "count": [None if row % 7 == 0 else row % 4 for row in range(ROWS)],
        "flag": [None if row % 9 == 0 else row % 2 == 0 for row in range(ROWS)],
        "country": [None if row % 11 == 0 else ["FR", "DE", "ES"][row % 3] for row in range(ROWS)],
        "note": [f"order number {row % 5} of the day" for row in range(ROWS)],
        "when": [start + datetime.timedelta(hours=row % 20, days=row) for row in range(ROWS)],
        "label": [None if -0.05 < x < 0.05 else "high" if x > 0 else "low" for x in amount],
        "id": [f"r{row}" for row in range(ROWS)],
    }


FRAMES = {
    "pandas": lambda: pd.DataFrame(cells(), index=range(ROWS, 0, -1)),
    "pandas, nullable": lambda: pd.DataFrame(cells()).convert_dtypes(),
    "pandas, Arrow": lambda: pd.DataFrame(cells()).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, categories": lambda: pd.DataFrame(cells()).astype(
        {"country": "category", "label": "category"}
    ),
    "Polars": lambda: pl.DataFrame(cells()),
    "Polars, categories": lambda: pl.DataFrame(cells()).cast(
        {"country": pl.Categorical, "label": pl.Enum(["low", "high"])}
    ),
}


@pytest.mark.parametrize("remembered", [False, True])
@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_replayed_as_its_rows_are(kind, remembered):
    columns, frame = cells(), FRAMES[kind]()
    labels, ids = columns.pop("label"), columns.pop("id")
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    expected = demur.Classifier().replay(rows, labels, 3, ids if remembered else None)
    found = demur.Classifier().replay(
        frame[list(columns)], frame["label"], 3, frame["id"] if remembered else None
    )
    assert list(found) == list(expected)
    assert found.answered.any()


def test_a_polars_struct_is_its_fields():
    nested = pl.DataFrame({"user": [{"country": "FR", "age": 3}, {"country": "DE", "age": 5}] * 30})
    model = demur.Classifier()
    model.replay(nested, [0, 1] * 30, ids=range(60))
    assert {column.name for column in model.columns()} == {"user.country", "user.age"}
