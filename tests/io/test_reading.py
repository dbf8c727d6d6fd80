import bz2
import csv
import gzip
import json
import lzma
import math
import sys
import zipfile
from datetime import datetime
from io import StringIO

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur import io
from demur.errors import InputError
from demur.features.frames import dicts_of
from demur.features.table_encoder import TableEncoder
from demur.io import jsonl, lines
from tests.io.tables import contents

CLEAN = "id,amount,place,label\n007,1.5,Orléans,ham\n7,2.25,Besançon,spam\n"
ROWS = [["007", "1.5", "Orléans", "ham"], ["7", "2.25", "Besançon", "spam"]]


def numbers(path, **options):
    encoder = TableEncoder()
    with io.read(path, **options) as source:
        found = [row for t in source for rows in encoder.encode(t) for row in rows.numbers.tolist()]
    return [
        [n for n, kind in zip(row, encoder.kinds, strict=False) if kind == "number"]
        for row in found
    ]


@pytest.mark.parametrize("label", [None, " LABEL"])
@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in (",", ";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n  \n", ",\n", "\n,,,\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        gzip.compress(CLEAN.encode(), mtime=0),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
        pa.compress(CLEAN.encode(), "zstd", asbytes=True),
        CLEAN.rstrip(),
        CLEAN.replace("Orléans", ' "Orléans"'),
        CLEAN.replace("\n7", "\nid,amount,place,label\n7"),
        CLEAN.replace("\n7", "\n\ufeffid,amount,place,label\n7"),
        CLEAN.replace("\n7", "\nID,Amount ,Place,Label\n7"),
        "Report, March\n\n" + CLEAN,
        "Report,,,\n,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_ways_of_saving_a_csv(save, saved, label):
    assert contents(save(saved), label=label) == (["id", "amount", "place", "label"], ROWS)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.lists(st.text('ab"\n,|: é', max_size=5), min_size=2, max_size=2), max_size=8),
    block=st.sampled_from([1, 7, 4096]),
)
def test_any_text_survives_any_cut_into_blocks(tmp_path_factory, rows, block):
    rows = [[str(index), *row] for index, row in enumerate(rows)]
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([["id", "text", "label"], *rows])
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK", block)
        assert contents(path, label="label")[1] == rows


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-16-le", "utf-32"])
def test_a_named_encoding(save, encoding):
    assert contents(save(CLEAN.encode(encoding)), encoding=encoding)[1] == ROWS


def test_a_byte_order_mark_overrides_the_named_encoding(save):
    assert contents(save(CLEAN.encode("utf-8-sig")), encoding="cp1252")[1] == ROWS


def test_a_file_that_a_browser_unpacked_may_keep_its_name(save):
    assert contents(save(CLEAN, "data.csv.gz"))[1] == ROWS


def test_a_zip_file_with_one_table(tmp_path):
    def zipped(members):
        with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "data.zip"

    extras = {"d/": "", "README.md": "Orders", "__MACOSX/d/._a.csv": "\0"}
    assert contents(zipped({"d/a.csv": CLEAN} | extras))[1] == ROWS
    pq.write_table(pa.table({"a": [1]}), packed := pa.BufferOutputStream())
    assert contents(zipped({"a.parquet": packed.getvalue().to_pybytes()})) == (["a"], [[1]])
    with pytest.raises(InputError, match=r"one table, and this has 2 files: a\.csv, b\.csv"):
        contents(zipped({"a.csv": CLEAN, "b.csv": CLEAN}))


def test_joined_files_with_a_column_that_has_no_heading(save):
    assert contents(save(",y\n0,a\n,y\n1,b\n"))[1] == [["0", "a"], ["1", "b"]]


def test_a_row_that_looks_like_a_header_of_numbers_is_data(save):
    assert contents(save("0,1\n0,1\n1,0\n"))[1] == [["0", "1"], ["1", "0"]]


def test_one_empty_cell_among_numbers(save):
    path = save("a,b\n" + "1.5,2\n" * 100 + ",2\n" + "1.5,2\n" * 100)
    assert [math.isnan(a) for a, _ in numbers(path)] == [False] * 100 + [True] + [False] * 100


def test_a_label_needs_no_decimal_mark(save):
    assert contents(save('a,y\n1,"1,000"\n'), label="y")[1] == [["1", "1,000"]]


def test_text_with_markup_quotes_and_a_line_break_is_one_row(save):
    path = save('text,label\n"win:9999 a|b ""now""\nreally",spam\n')
    assert contents(path)[1] == [['win:9999 a|b "now"\nreally', "spam"]]


def test_stray_quotes_in_a_tab_separated_file_swallow_no_row(save):
    path = save('ham\t"never closed\nspam\tplain\nham\tsix feet 2"\nham\t"Hi" he said\n', "sms")
    columns, rows = contents(path, header=False)
    assert columns == ["column1", "column2"]
    assert [row[0] for row in rows] == ["ham", "spam", "ham", "ham"]
    assert io.read(path, header=False).resolve("1") == "column1"


def test_names_stand_in_for_a_header(save):
    assert contents(save("1,2\n"), names=["a", "b"]) == (["a", "b"], [["1", "2"]])
    assert contents(save("x,y\n1,2\n"), names=["a", "b"], header=True)[1] == [["1", "2"]]


def test_columns_without_a_heading(save):
    assert contents(save('"a","y"\n"1",5,0\n"2",6,1\n'))[0] == ["row.names", "a", "y"]
    assert contents(save(",y\n0,1\n1,1\n"))[0] == ["column1", "y"]


def test_a_class_given_as_the_label_column_is_not_taken_for_the_header(save):
    source = io.read(save("text,label\na,spam\nb,ham\nc,spam\n"), label="spam")
    with pytest.raises(InputError, match=r"no column 'spam'\. Its columns are 'text', 'label'"):
        source.resolve("spam")


def test_decimal_commas_are_read_as_numbers_and_left_as_typed(save):
    path = save("a;b;c\n1,234;1.000;1.250\n0,5;2.000,5;0.25\n")
    assert numbers(path) == [[1.234, 1000, 1.25], [0.5, 2000.5, 0.25]]
    assert contents(path)[1][0] == ["1,234", "1.000", "1.250"]


def test_numbers_in_doubt_need_the_decimal_mark(save):
    path = save("a;b\n1,234;7\n")
    with pytest.raises(InputError, match=r"column 'a' holds '1,234'.*--decimal"):
        numbers(path)
    assert numbers(path, decimal=",") == [[1.234, 7]]
    assert numbers(path, decimal=".") == [[1234, 7]]


def test_json_lines_keep_numbers_as_typed_and_take_new_keys(save):
    text = '{"id": 12345678901234567890, "u": {"age": 1.50}}\n\n{"ID": "007", "tags": ["a", true]}'
    rows = [["12345678901234567890", "1.50", None], ["007", None, "a true"]]
    assert contents(save(text, "data")) == (["id", "u.age", "tags"], rows)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_a_json_array_reads_as_json_lines_do(save, monkeypatch, indent, block):
    monkeypatch.setattr(lines, "BLOCK", block)
    rows = [{"a": number, "u": {"note": "}, ]"}} for number in range(5)]
    expected = contents(save("\n".join(map(json.dumps, rows)), "lines"))
    assert contents(save(json.dumps(rows, indent=indent), "array")) == expected


def test_an_array_on_one_line_has_a_limit_of_its_own(save, monkeypatch):
    path = save(json.dumps([{"a": math.nan}] * 50), "data.json")
    monkeypatch.setattr(lines, "MAX_LINE", 20)
    assert contents(path)[1] == [["NaN"]] * 50
    monkeypatch.setattr(jsonl, "MAX_ARRAY", 20)
    with pytest.raises(InputError, match="save it as JSON Lines"):
        contents(path)


def test_json_at_the_limit_of_nesting_is_read(save):
    assert contents(save('{"a":' + "[" * 31 + "1" + "]" * 31 + "}"))[1] == [["1"]]
    assert contents(save('{"a":' * 32 + "1" + "}" * 32))[1] == [["1"]]


def test_json_lists_of_floats_stay_lists_and_others_are_text(save):
    cells = ["[3, 17]", "[0.5, 1]", "[0, 1]", "null", '"none"', '["0.5"]', "[1e3]"]
    path = save("".join(f'{{"id": 1, "v": {cell}}}\n' for cell in cells))
    expected = ["[3, 17]", [0.5, 1], [0, 1], None, "none", "0.5", [1000]]
    assert contents(path) == (["id", "v"], [["1", cell] for cell in expected])


def test_half_a_surrogate_pair_in_json_is_no_fault(save):
    assert contents(save(r'{"a\ud83d": "b\ud83d"}')) == (["a?"], [["b?"]])


def test_libsvm_has_zeros_and_stays_sparse_when_wide(save):
    narrow = save("+1 1:0.5 3:2 # note\n-1 2:1\n", "data.txt")
    assert contents(narrow)[1] == [["+1", "0.5", "0", "2"], ["-1", "0", "1", "0"]]
    wide = save("".join(f"1 {row}:1 {10**6 + row}:2\n" for row in range(2000)), "wide.txt")
    (table,) = io.read(wide)
    assert table.nbytes < 200_000
    assert next(dicts_of(table)) == {"label": "1", "x0": "1", "x1000000": "2"}


def test_a_workbook_is_read_from_the_sheet_that_has_the_label(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Title"], [], ["a", "at", "label"], [1.125, datetime(2024, 1, 1, 9), 1], []]:
        sheet.append(row)
    for text in ["0,5", "1.000,5", "2.000"]:
        sheet.append([text, None, 0])
    book.save(path := tmp_path / "data.xlsx")
    assert numbers(path, label="label") == [[1.125, 1], [0.5, 0], [1000.5, 0], [2000, 0]]
    assert contents(path, sheet="data") == contents(path, sheet=2) == contents(path, label="label")
    expected = contents(path, label="label")
    sheet["XFD1000000"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    assert contents(path, label="label") == expected
    sheet["XFD1000000"] = "far away"
    book.save(path)
    with pytest.raises(InputError, match="spans over 50,000,000 cells"):
        io.read(path)


def test_a_missing_extra_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r'pip install "\.\[xlsx\]"'):
        io.read(save(b"PK\3\4"))


REFUSALS = {
    "it is empty": " \n",
    "line 5 has 3 cells where the table has 2": 'a,b\n"1\n1",2\n\n1,2,3\n',
    "line 600002 has 1 cell": "a,b\n" + "1,2\n" * 600_000 + "1\n",
    "line 2 has 3 cells": "a,b\n1,2,3\n",
    "line 2 opens a quote": 'a,b\n"x,1\n"y",0\n',
    "more than one column is named 'a'": "a,A \n1,2\n",
    "line 3 is not UTF-8": "a,b\né,1\n".encode() + b"\x81\xff\x8d,2\n",
    "line 2 is not valid JSON": '{"a": 1}\n{"a": \n',
    "item 2 of its array is not an object": '[{"a": 1},\n7]',
    "line 3 is not valid JSON": '[\n{"a":\n}\n]',
    "line 1 is not valid JSON": '[{"a": 1},',
    "line 2 is not a label followed by": "1 1:2\n1 2\n",
    "cannot be unpacked: .*ended before": gzip.compress(CLEAN.encode())[:-12],
    "cannot read .*Parquet": b"PAR1 and no more",
    "not a spreadsheet": b"PK\3\4 and no more",
    "line 2 is not UTF-8 text.*--encoding cp1252": CLEAN.encode("cp1252"),
    "line 1 is not UTF-8": "zażółć,b\n1,2\n".encode("cp1250"),
    "line 4 is not UTF-8": 'a,b\nrefusé,1\n"x\n'.encode() + b'\xe9",2\n',
    "line 3 is not UTF-16": "a,b\n1,2\n".encode("utf-16") + b"\0\xdc,\0",
    "line 2 is not UTF-8": b'[{"a": 1},\n{"a": "\xe9"}]',
    "If it is text, give its --encoding": CLEAN.encode("utf-32"),
    "line 3 repeats the header with the columns in another": "a,b,c\n1,2,3\nb,a,c\n2,1,3\n",
    "line 1 cannot be read: .*nested more than 32": '{"a":' + "[" * 32 + "]" * 32 + "}",
    "line 2 cannot be read: .*nested more than 32": '{"a":1}\n' + '{"a":' * 33 + "1" + "}" * 33,
    "nested more than 32 deep": '{"a":' + "[" * 100_000,
    "holds units": "a,y\nkg,\n" + "1,2\n" * 9,
    "holds totals": "id,a\nx,1\ny,2\nTotal,3\n",
    "50,001 columns": ",".join(map(str, range(50_001))),
    "row 201, column 'b': the cell is longer": "a,b\n" + "1,2\n" * 200 + "1," + "x" * 1_000_001,
    "line 2 is longer": "a,b\n" + "x" * 17_000_000,
}


def test_totals_are_refused_before_a_caller_can_stumble_on_their_blank_cells(save):
    with pytest.raises(InputError, match="holds totals"):
        next(iter(io.read(save("id,time,a\nx,2026-01-01,1\ny,2026-01-02,2\nTotal,,3\n"))))


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(save, message):
    with pytest.raises(InputError, match=message) as error:
        list(io.read(save(REFUSALS[message])))
    assert "data.csv" in str(error.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*nowhere.csv: No such file"):
        io.read(tmp_path / "nowhere.csv")


def test_money_takes_the_decimal_mark_of_its_file(save):
    with io.read(save("amount;label\nR$ 12,50;a\nR$ 1.234;b\n1.500 kr;a\n")) as source:
        (rows,) = TableEncoder().encode(next(iter(source)).select(["amount"]))
    assert rows.numbers.tolist() == [[12.5], [1234], [1500]]
