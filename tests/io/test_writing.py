import os
import stat

import pyarrow as pa
import pytest

from demur import io
from demur.errors import InputError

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
    with io.atomic(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with io.atomic(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.pdf", "choose from .csv"), ("no/out.csv", "folder does not exist"), ("..", "a folder")],
)
def test_refusals(tmp_path, name, message):
    with pytest.raises(InputError, match=message), io.write_decisions(tmp_path / name):
        pass
