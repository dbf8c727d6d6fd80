"""What trips other online learners, each case through the command in a process of its own."""

import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from demur import load
from tests.cli.harness import files, orders, read, refused, spawned, without, write

RUN = "run in.csv --label label --id id"


def missing(summary):
    return {column["name"]: column["missing"] for column in summary["columns"] if column["missing"]}


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def trained(demur):
    write("in.csv", orders())
    demur(f"{RUN} --state m.demur")
    return Path("m.demur")


@pytest.mark.slow
def test_odd_cells_are_missing_and_counted(demur):
    rows = orders()
    for name, cells in (("gaps", "1,,,,,2"), ("in", "1,nan,inf,,?,2")):
        odd = [row | {"a": cell} for row, cell in zip(rows[300:], cells.split(","), strict=False)]
        write(f"{name}.csv", rows[:300] + odd + rows[306:])
    demur("run gaps.csv --label label --id id --out expected.csv")
    assert missing(spawned(f"{RUN} --out out.csv")) == {"a": 4}
    assert read("out.csv") == read("expected.csv")
    assert all(math.isfinite(float(line["risk"])) for line in read("out.csv")[300:])


@pytest.mark.slow
def test_a_late_fraction_and_a_late_gap_among_integers():
    lines = [f"{row % 7},{row % 5},{row % 2}\n" for row in range(199_999)]
    Path("in.csv").write_text("".join(["a,b,label\n", *lines, "2.5,n/a,1\n"]))
    assert missing(spawned("run in.csv --label label --delay 1 --state m.demur")) == {"b": 1}
    last = load("m.demur").export().slice(199_999).to_pylist()
    assert [(row["a"], row["b"]) for row in last] == [("2.5", "n/a")]


@pytest.mark.slow
def test_ids_and_labels_never_become_formulas(demur):
    write("in.csv", [r | {"id": f"={r['id']}", "label": f"={r['label']}"} for r in orders(50)])
    spawned(f"{RUN} --out out.csv")
    last = read("out.csv")[-1]
    assert last["id"] == "'=r50" and last["guess"] in ("'=ham", "'=spam")
    demur(f"{RUN} --out out.xlsx")
    id, _, guess, *_ = list(openpyxl.load_workbook("out.xlsx").active.rows)[-1]
    assert (id.value, id.data_type, guess.data_type) == ("=r50", "s", "s")


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b'"kind":') + 2] ^= 4
    path.write_bytes(data)


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 4")


def make_foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE notes (text)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (truncate, "is damaged"),
        (flip_a_bit, "is damaged"),
        (make_newer, "Upgrade"),
        (make_foreign, "not a demur state"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_is_left_alone(trained, spoil, message):
    spoil(trained)
    before = files()
    assert message in refused(f"{RUN} --state m.demur --out out.csv")
    assert files() == before


@pytest.mark.slow
def test_a_missing_column_or_a_contradiction_is_named(trained):
    write("short.csv", without(orders(first=1000), "b"))
    before = files()
    assert "needs the column 'b'" in refused("run short.csv --state m.demur")
    assert "--max-error contradicts" in refused("run in.csv --state m.demur --max-error 0.1")
    assert files() == before
