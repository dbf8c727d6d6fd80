import json
import math

import numpy as np
import pyarrow as pa
import pytest

from demur.errors import InputError
from demur.features.labels import Labels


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


@pytest.mark.parametrize(
    "labels",
    [
        ["2.1", "2.10", "2,1"],
        ["1", "01", "001", "1,000", "1.000", "1000", "1e3", "1e0"],
        ["1" * 40, "1" * 39 + "2"],
        ["..", "...", "1.2", "1.2."],
    ],
)
def test_labels_that_may_differ_stay_apart(labels):
    assert Labels(10).codes(labels).tolist() == list(range(len(labels)))


def test_whole_numbers_as_programs_write_them_are_one_label():
    spellings = ["1", "1.", "1.00", "1.000000", "1.000000000000000000e+00", "1,0", " TRUE"]
    assert Labels(1).codes(spellings).tolist() == [0] * 7


def test_notes_list_what_was_merged_or_read_as_blank():
    labels = Labels(3)
    labels.codes(["0", "1", "", None])
    assert labels.notes() == []
    labels.codes(["1.0", "true", "NA", "?"])
    assert labels.notes() == [
        "Spellings read as one label: '1' = '1.0' = 'true'.",
        "Labels read as blank: 'NA', '?'.",
    ]


@pytest.mark.parametrize("rows", [["EU", "NA"], ["NA", "EU"], ["dns", "NAT"], ["1", "na", "x"]])
def test_na_among_words_is_refused_in_any_order_and_across_a_restore(rows):
    with pytest.raises(InputError, match="--na label or --na blank"):
        (whole := Labels(5)).codes(rows)
    assert whole.names == []
    first, second = Labels(5), Labels(5)
    first.codes(rows[:-1])
    second.restore(json.loads(json.dumps(first.snapshot())))
    for labels in (first, second):
        with pytest.raises(InputError, match="could be a label or a blank"):
            labels.code(rows[-1])


@pytest.mark.parametrize(("meaning", "code"), [("label", 1), ("blank", -1)])
def test_na_is_settled_either_way_and_true_gaps_stay_blank(meaning, code):
    labels, restored = Labels(5), Labels(5)
    labels.code("NA")
    labels.settle_na(meaning)
    restored.restore(labels.snapshot())
    rows = ["EU", "NA", None, math.nan, "NaN", "n/a", " na"]
    assert list(map(restored.code, rows)) == [0, code, -1, -1, -1, -1, code]


def test_an_option_makes_a_label_of_a_word_for_a_gap():
    labels = Labels(5)
    assert [labels.reserve(name) for name in ("EU", "NA", "nan")] == [0, 1, 2]
    assert list(map(labels.code, ["na", "nan", math.nan, None])) == [1, 2, -1, -1]
    with pytest.raises(InputError, match="cannot be blank"):
        labels.settle_na("blank")


def test_find_changes_nothing():
    labels = Labels(2)
    labels.reserve(1)
    before = labels.snapshot()
    assert list(map(labels.find, ["1.0", "2", "NA", None])) == [0, None, -1, -1]
    assert labels.snapshot() == before and labels.notes() == []


def test_names_saved_by_the_first_release_keep_their_codes():
    names, labels = ["01", "2.10", "1,000.5", "0,0", "spam.", 7.5], Labels(6)
    labels.restore({"names": names, "unseen": []})
    assert list(map(labels.code, names)) == list(range(6)) and labels.names == names


def test_a_column_of_ids_is_refused_below_the_limit_unless_they_are_named():
    ids, labels = pa.array([f"T{row}" for row in range(300)]), Labels(1000)
    with pytest.raises(InputError, match="look like ids: 300 are new, such as 'T0'"):
        labels.codes(ids)
    assert not labels.names
    assert len(Labels(1000).codes(pa.concat_arrays([ids, ids[:30]]))) == 330
    for name in ids.to_pylist():
        labels.reserve(name)
    assert labels.codes(ids).tolist() == list(range(300))
