import json
import math

import numpy as np
import pyarrow as pa
import pytest

from demur.encoding.labels import Labels
from demur.errors import InputError


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "1.0", "", "2,0"],
        [-1, 1, -1.0, math.nan, "+1"],
        ["ham", "Spam ", "HAM", "n/a", "spam"],
        [False, np.int64(1), "-0", None, "TRUE"],
        ["-", "+", "-", "?", "+"],
        ["none", "café", "None", " ", "cafe\u0301"],
    ],
)
def test_spellings_share_a_code(labels):
    assert list(map(Labels(2).code, labels)) == [0, 1, 0, -1, 1]
    assert Labels(2).codes(labels).tolist() == [0, 1, 0, -1, 1]


def test_a_name_is_spelled_as_the_first_row_spells_it_even_after_a_restore():
    labels, restored = Labels(3), Labels(3)
    labels.reserve("SPAM")
    labels.code(np.int64(0))
    restored.restore(json.loads(json.dumps(labels.snapshot())))
    assert [restored.code(label) for label in ("Spam ", "spam", "0.0")] == [0, 0, 1]
    assert restored.names == ["Spam", 0]


def test_a_column_of_too_many_labels_is_refused_whole():
    labels = Labels(2)
    with pytest.raises(InputError, match=r"'c' is one label too many.*right label column"):
        labels.codes(pa.array(["a", "b", "c"]))
    assert labels.names == []
