"""What trips other online learners, each case through the command in a process of its own."""

import json
import math
import zipfile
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


def test_odd_cells_are_missing_and_counted(demur):
    rows = orders()
    for name, cells in (("gaps", "1,,,,,2"), ("in", "1,nan,inf,,?,2")):
        odd = [row | {"a": cell} for row, cell in zip(rows[300:], cells.split(","), strict=False)]
        write(f"{name}.csv", rows[:300] + odd + rows[306:])
    demur("run gaps.csv --label label --id id --out expected.csv")
    assert missing(spawned(f"{RUN} --out out.csv")) == {"a": 4}
    assert read("out.csv") == read("expected.csv")
    assert all(math.isfinite(float(line["risk"])) for line in read("out.csv")[300:])


def test_a_late_fraction_and_a_late_gap_among_integers():
    lines = [f"{row % 7},{row % 5},{row % 2}\n" for row in range(199_999)]
    Path("in.csv").write_text("".join(["a,b,label\n", *lines, "2.5,n/a,1\n"]))
    assert missing(spawned("run in.csv --label label --delay 1 --state m.demur")) == {"b": 1}
    a, b = load("m.demur").engine.pending.numbers[0]  # The last row, whose label is not yet due.
    assert a == 2.5 and math.isnan(b)


def test_a_new_key_gets_a_finite_risk_in_any_order(demur):
    learned = [{"a": row["a"], "label": row["label"]} for row in orders(100)]
    write_lines("ab.jsonl", [*learned, {"a": 1, "b": 2}])
    write_lines("ba.jsonl", [*learned, {"b": 2, "a": 1}])
    demur("run ab.jsonl --label label --out ab.csv")
    spawned("run ba.jsonl --label label --out ba.csv")
    assert read("ab.csv") == read("ba.csv")
    assert math.isfinite(float(read("ba.csv")[-1]["risk"]))


def test_huge_rows_that_get_no_label_teach_nothing(trained):
    probes = without(orders(200, seed=1), "id", "label")
    before = load(trained).preview(probes)
    write("huge.csv", [row | {"a": 1e9} for row in without(orders(100, first=1000), "label")])
    assert spawned("run huge.csv --state m.demur")["state"]["pending"] == 100
    after = load(trained).preview(probes)
    assert after.guess.tolist() == before.guess.tolist()
    assert after.risk.tolist() == before.risk.tolist()


@pytest.mark.parametrize(
    "spellings",
    [
        {"ham": ["1"], "spam": ["2"]},
        {"ham": ["-1"], "spam": ["1"]},
        {"ham": ["ham", " HAM"], "spam": ["Spam ", "spam"]},
        {"ham": ["0", "0.0"], "spam": ["1", "1.0"]},
    ],
)
def test_the_spelling_of_labels_changes_no_decision(demur, spellings):
    write("in.csv", rows := orders())
    demur(f"{RUN} --out clean.csv")
    first = {"": ""}
    for number, row in enumerate(rows):
        spelled = spellings[row["label"]][number % len(spellings[row["label"]])]
        first.setdefault(row["label"], spelled.strip())
        row["label"] = spelled
    write("in.csv", rows)
    spawned(f"{RUN} --out out.csv")
    assert read("out.csv") == [
        line | {"answer": first[line["answer"]], "guess": first[line["guess"]]}
        for line in read("clean.csv")
    ]


def test_ids_are_text():
    ids = ["007", "7", "12345678901234567890"]
    write("in.csv", [{"id": id, "a": 1} for id in ids])
    assert spawned("run in.csv --id id --state m.demur --out out.csv")["state"]["pending"] == 3
    assert [line["id"] for line in read("out.csv")] == ids


def test_labels_come_in_any_order_and_are_learned_once(demur):
    write("in.csv", [{"id": id, "a": id} for id in (1, 2, 3)])
    demur("run in.csv --id id --state m.demur")
    Path("labels.csv").write_text("id,verdict\n3,spam\n1,ham\n1,ham\n99,ham\n")
    summary = spawned("label labels.csv --state m.demur --id id --label verdict")
    counts = {outcome: count for outcome, count in summary["outcomes"].items() if count}
    assert counts == {"learned": 2, "repeated": 1, "unknown": 1}
    assert summary["examples"] == {"repeated": ["1"], "unknown": ["99"]}
    assert summary["state"]["pending"] == 1


def test_text_that_looks_like_markup_is_one_row_of_text():
    note = 'win:9999 a|b, "quoted"\nand a second line'
    write("in.csv", [{"id": n, "note": note, "label": n % 2} for n in range(3)])
    summary = spawned(f"{RUN} --out out.csv")
    assert [line["id"] for line in read("out.csv")] == ["0", "1", "2"]
    assert summary["columns"][0] == {"name": "note", "role": "text", "missing": 0}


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
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


def make_newer(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"version": 2}')


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(truncate, "is damaged"), (flip_a_bit, "is damaged"), (make_newer, "version 2")],
)
def test_a_checkpoint_that_cannot_be_read_is_left_alone(trained, spoil, message):
    spoil(trained)
    before = files()
    assert message in refused(f"{RUN} --state m.demur --out out.csv")
    assert files() == before


def test_a_missing_column_or_a_contradiction_is_named(trained):
    write("short.csv", without(orders(first=1000), "b"))
    before = files()
    assert "needs the column 'b'" in refused("run short.csv --state m.demur")
    assert "--max-error contradicts" in refused("run in.csv --state m.demur --max-error 0.1")
    assert files() == before
