import math

import pytest

from demur.errors import InputError
from demur.features.numbers import NumericEncoder
from tests.features.test_features import bits, by_row, by_table

pytestmark = pytest.mark.parametrize("encode", [by_row, by_table])


def test_columns_keep_the_first_rows_order_and_counters_stay(encode):
    first, resumed = NumericEncoder(allow_missing=False), NumericEncoder(allow_missing=False)
    found = encode(first, [{"n": 0, "a": 0.1}])
    resumed.restore(first.snapshot())
    found += encode(resumed, [{"A": "0.1", "n": row} for row in range(1, 99)])
    assert found == [bits([row, 0.1], [], []) for row in range(99)]


def test_missing_cells_are_counted_where_allowed(encode):
    encoder = NumericEncoder(allow_missing=True)
    assert encode(encoder, [{"a": 1}, {"a": math.inf}, {"a": "?"}])[1] == bits([math.nan], [], [])
    assert encoder.columns() == [("a", "number", 2)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1, "b": "red"}, "row 2, column 'b': .* only numbers, not 'red'"),
        ({"a": math.nan, "b": 1}, "row 2, column 'a': .* no missing values"),
        ({"a": 1}, "row 2 lacks the column 'b'"),
        ({"a": 1, "b": 2, "c": 3}, "row 2 has a new column 'c'"),
    ],
)
def test_a_refusal_names_the_place_and_changes_nothing(encode, row, message):
    encoder = NumericEncoder(allow_missing=False)
    encode(encoder, [{"a": 1, "b": 2}])
    before = encoder.snapshot()
    with pytest.raises(InputError, match=message):
        encode(encoder, [row])
    assert encoder.snapshot() == before
