"""Formats whose rows name their own cells, and models that read only some columns."""

import json
import random
from pathlib import Path

import pytest

from tests.cli.harness import orders, read, without, write


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def word_counts(count):
    """Each row has a few of 50,000 indices, and one that tells its label."""
    draw = random.Random(0)
    for _ in range(count):
        label = draw.randrange(2)
        yield label, [1 + 2 * label + draw.randrange(2), *sorted(draw.sample(range(5, 50_000), 10))]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["svm", "jsonl"])
def test_a_wide_sparse_file_is_learned_and_resumes_as_if_unbroken(demur, kind):
    lines = [
        " ".join([str(label), *(f"{index}:1" for index in indices)])
        if kind == "svm"
        else json.dumps({"label": label} | {f"w{index}": 1 for index in indices})
        for label, indices in word_counts(830)
    ]
    for name, part in (("all", lines), ("first", lines[:800]), ("rest", lines[800:])):
        Path(f"{name}.{kind}").write_text("\n".join(part))
    assert demur(f"run all.{kind} --label label --out whole.csv")["guess_error"]["rate"] < 0.1
    demur(f"run first.{kind} --label label --state m.demur --out 1.csv")
    assert not demur(f"run rest.{kind} --state m.demur --out 2.csv")["notes"]
    assert read("1.csv") + read("2.csv") == read("whole.csv")


def test_a_day_may_lack_an_optional_key_but_not_one_that_every_row_had(demur):
    rows = orders(700)
    for row in rows[:600:50] + rows[650::10]:
        row["coupon"] = "SAVE"
    parts = {"all": rows, "1": rows[:600], "2": rows[600:650], "3": rows[650:]}
    for name, part in (parts | {"short": without(rows[600:], "a")}).items():
        write_lines(f"{name}.jsonl", part)
    demur("run all.jsonl --label label --id id --out whole.csv")
    demur("run 1.jsonl --label label --id id --state m.demur --out 1.csv")
    assert "needs the column 'a'" in demur.refusal("run short.jsonl --state m.demur")
    for day in "23":
        demur(f"run {day}.jsonl --state m.demur --out {day}.csv")
    assert read("1.csv") + read("2.csv") + read("3.csv") == read("whole.csv")


def test_an_ignored_key_stays_ignored_when_it_first_comes_far_down(demur):
    rows = orders(4300)
    rows[0]["secret"] = rows[-1]["secret"] = "x"
    write_lines("1.jsonl", rows[:100])
    write_lines("2.jsonl", rows[100:])
    demur("run 1.jsonl --label label --id id --ignore secret --state m.demur")
    demur("run 2.jsonl --state m.demur")
    assert {column["name"] for column in demur("inspect m.demur")["columns"]} == {"a", "b", "kind"}


def test_a_saved_model_of_scores_needs_no_other_column(demur):
    write("past.csv", orders())
    write("today.csv", without(orders(50, first=601), "b", "kind", "label"))
    demur("run past.csv --label label --id id --score a --state m.demur")
    assert demur("run today.csv --state m.demur")["rows"] == 50
    for clash in ("--score label", "--score a --ignore a", "--score a --key a"):
        assert "holds the scores" in demur.refusal(f"run past.csv --label label {clash}")


def test_a_saved_label_key_that_first_comes_far_down_is_no_feature(demur):
    rows = orders(4400)
    write_lines("past.jsonl", rows[:200])
    write_lines("today.jsonl", without(rows[200:4300], "label") + rows[4300:])
    demur("run past.jsonl --label label --id id --state m.demur")
    assert demur("run today.jsonl --state m.demur")["guess_error"]["of"] == 100
    assert "label" not in {column["name"] for column in demur("inspect m.demur")["columns"]}
