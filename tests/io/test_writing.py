import os
import pty
import stat
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pytest

from demur import io
from demur.core.atomic import atomic
from demur.errors import InputError
from tests.io.tables import contents

IDS = ["007", "7", "12345678901234567890", "=1+1", "'=1", "-x", "'-1", 'a,"b"\n;=c', "é"]


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "jsonl", "jsonl.gz", "parquet", "xlsx"])
def test_ids_come_back_as_typed(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    with io.write_decisions(path) as writer:
        writer.write(pa.table({"id": IDS[:1], "answer": [None]}))
        writer.write(pa.table({"id": IDS[1:], "answer": ["@spam"] * 8}))
    with io.read(path) as source:
        table = pa.concat_tables(source)
    assert table["id"].to_pylist() == IDS
    assert table["answer"][1].as_py() == "@spam"


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_the_names_of_columns_come_back_as_typed(tmp_path, suffix):
    path, names = tmp_path / f"out.{suffix}", ["id", "@timestamp", "=1+1", "'=a", "'b"]
    with io.write_decisions(path) as writer:
        writer.write(pa.table({name: ["x"] for name in names}))
    with io.read(path) as source:
        assert source.columns == names


def test_a_sheet_takes_no_name_for_a_formula(tmp_path):
    with io.write_decisions(path := tmp_path / "out.xlsx") as writer:
        writer.write(pa.table({"=1+1": [1], "a\x1bb": [2]}))
    header = openpyxl.load_workbook(path).active[1]
    assert [(cell.value, cell.data_type) for cell in header] == [("=1+1", "s"), ("a\ufffdb", "s")]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"note": ["x" * 32_768]}, "32,767 characters"), (range(16_385), "16,384 columns")],
    ids=["cell", "columns"],
)
def test_what_a_sheet_cannot_hold_is_refused_and_not_cut(tmp_path, columns, message):
    table = pa.table(columns if isinstance(columns, dict) else {f"x{n}": [1] for n in columns})
    with pytest.raises(InputError, match=message), io.write_decisions(tmp_path / "o.xlsx") as file:
        file.write(table)
    assert not list(tmp_path.iterdir())


def test_csv_for_a_spreadsheet(capfd):
    table = {
        "id": ["=cmd()", "-2+3", "5"],
        "answer": pa.array(["-1", None, "+x"]).dictionary_encode(),
        "risk": [0.25, float("nan"), None],
        "audit": [True, False, False],
    }
    with io.write_decisions("-") as writer:
        writer.write(pa.table(table))
        assert capfd.readouterr().out.splitlines() == [
            "id,answer,risk,audit",
            "'=cmd(),-1,0.25,true",
            "'-2+3,,,false",
            "5,'+x,,false",
        ]


def test_no_rows_still_give_a_header(tmp_path):
    with io.write_decisions(tmp_path / "out.csv"):
        pass
    assert (tmp_path / "out.csv").read_text() == "id,answer,guess,risk,reason,audit\n"


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), io.write_decisions(path) as writer:
        writer.write(pa.table({"id": [1]}))
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_replacing_keeps_links_permissions_and_pipes(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with atomic(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with atomic(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.pdf", "choose from .csv"), ("no/out.csv", "folder does not exist"), ("..", "a folder")],
)
def test_refusals(tmp_path, name, message):
    with pytest.raises(InputError, match=message), io.write_decisions(tmp_path / name):
        pass


def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), os.listdir(tmp_path))))
    with atomic(tmp_path / "out"):
        pass
    assert os.path.samestat(synced[-1][0], tmp_path.stat()) and synced[-1][1] == ["out"]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_escape_codes_in_ids_and_names_do_not_reach_a_terminal(format):
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs):
        with io.write_decisions(os.ttyname(theirs), format=format) as writer:
            writer.write(pa.table({"id\x1b\x9b": ["a\x1b[2J\x9b"]}))
        shown = b""
        while b"2J" not in shown:
            shown += screen.read(1000)
    assert b"x1b[2J" in shown and b"\x1b" not in shown and b"\x9b" not in shown


FULL_DISK = """
import resource, sys
import pyarrow as pa
from demur import io

resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    with io.write_decisions(sys.argv[1]) as writer:
        writer.write(pa.table({"id": range(int(sys.argv[2]))}))
except OSError as error:
    sys.exit(error.strerror)
"""


@pytest.mark.parametrize(
    ("suffix", "rows"), [("xlsx", 1), ("xlsx", 60), ("xlsx", 5000), ("parquet", 5000)]
)
def test_a_full_disk_gives_one_error_and_no_file(tmp_path, suffix, rows):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / f"out.{suffix}", str(rows)]
    assert subprocess.run(command, capture_output=True, text=True).stderr == "File too large\n"
    assert not list(tmp_path.iterdir())


def test_the_caller_can_act_between_the_last_byte_and_the_rename(tmp_path):
    def fail():
        (temporary,) = tmp_path.iterdir()
        raise RuntimeError(contents(temporary))

    with (
        pytest.raises(RuntimeError, match="seven"),
        io.write_decisions(tmp_path / "out.parquet", before_replace=fail) as writer,
    ):
        writer.write(pa.table({"id": ["seven"]}))
    assert not list(tmp_path.iterdir())
