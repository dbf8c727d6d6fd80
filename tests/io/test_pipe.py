import os
import sys
import threading

import pyarrow as pa
import pytest

from demur import io
from demur.errors import InputError
from demur.io import lines
from tests.io.tables import contents


@pytest.fixture
def pipe(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield pipe


@pytest.mark.parametrize(
    ("first", "second"), [('a,b\n1,"x"\n', '2,"y\nz"\n'), ('{"a": 1}\n', '{"a": 2}\n')]
)
def test_a_pipe_gives_rows_as_they_arrive_and_can_be_stopped(pipe, first, second):
    pipe.write(first.encode())
    with io.read("-") as source:
        tables = iter(source)
        assert next(tables)["a"].to_pylist() == ["1"]
        pipe.write(second.encode() + b"half a row")
        assert next(tables)["a"].to_pylist() == ["2"]
        assert source.progress() is None
        threading.Timer(0.05, source.stop).start()
        assert list(tables) == []


CSV = b"a,b\n", b"1,x\n", b"2,y\n"
JSON = b'{"a": 0, "b": "w"}\n', b'{"a": 1, "b": "x"}\n', b'{"a": 2, "b": "y"}\n'
BAD_LINES = {
    "has 3 cells": (CSV, b"1,2,3"),
    "has 1 cell": (CSV, b"1"),
    "opens a quote": (CSV, b'1,"x'),
    "is not UTF-8 text": (CSV, b"1,\xe9"),
    "has a cell longer than": (CSV, b"1," + b"x" * 1_000_001),
    "is longer than": (CSV, b"x" * 4_000_000),
    "is not valid JSON": (JSON, b'{"a": '),
    "is not a JSON object": (JSON, b"[1]"),
    "is not UTF-8": (JSON, b'{"a": "\xe9"}'),
    "cannot be read: objects and lists are nested": (JSON, b'{"a":' + b"[" * 5000),
    "cannot be read: 'b' and 'B' name the same": (JSON, b'{"b": 1, "B": 2}'),
    "has a cell longer": (JSON, b'{"a": "' + b"x" * 1_000_001 + b'"}'),
    "is longer": (JSON, b"x" * 4_000_000),
}


@pytest.mark.parametrize("message", BAD_LINES)
def test_a_bad_line_is_reported_and_the_pipe_goes_on(pipe, monkeypatch, message):
    monkeypatch.setattr(lines, "MAX_LINE", 1_500_000)
    monkeypatch.setattr(lines, "BLOCK", 1 << 18)
    (head, before, after), bad = BAD_LINES[message]

    def write():
        with pipe:
            pipe.write(head + before + bad + b"\n" + after + bad + b"\n")

    threading.Thread(target=write).start()
    errors = []
    assert contents("-", on_bad_line=errors.append)[1][-2:] == [["1", "x"], ["2", "y"]]
    for number, error in zip((3, 5), errors, strict=True):
        assert str(error).startswith(f"standard input: line {number} {message}")


def test_an_open_quote_holds_up_few_rows(pipe):
    pipe.write(b'a,b\n0,"x\n' + b"1,y\n" * 20)
    errors = []
    with io.read("-", on_bad_line=errors.append) as source:
        assert len(next(iter(source))) == 20
    assert "line 2 opens a quote" in str(errors[0])


def test_a_bad_line_in_a_named_file_is_still_an_error(save):
    with pytest.raises(InputError, match="line 3 has 1 cell"):
        contents(save("a,b\n1,2\n3\n"), on_bad_line=print)


def test_a_first_line_with_only_an_id_and_a_label(pipe):
    pipe.write(b'{"id": 7, "label": "spam"}\n')
    with io.read("-", expected_columns=["amount"]) as source:
        assert next(iter(source)).to_pylist() == [{"id": "7", "label": "spam", "amount": None}]


def test_an_arrow_stream_is_read_as_it_arrives(pipe):
    table = pa.table({"a": [1.5]})
    with pa.ipc.new_stream(pipe, table.schema) as stream:
        stream.write(table)
        with io.read("-") as source:
            assert next(iter(source)) == table
