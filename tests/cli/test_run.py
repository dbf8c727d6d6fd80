import gzip
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

from demur import Classifier
from tests.cli.harness import files, orders, read, refused, without, write

RUN = "run in.csv --label label --id id"


@pytest.fixture(autouse=True)
def rows(demur):
    write("in.csv", made := orders(1500))
    return made


def test_the_decisions_are_those_of_the_library(demur, rows):
    demur(f"{RUN} --delay 7 --seed 3 --max-error 10% --ignore b --out out.csv")
    features, labels = without(rows, "id", "b", "label"), [row["label"] for row in rows]
    expected = Classifier(0.1, seed=3).replay(features, labels, delay=7)
    lines = read("out.csv")
    assert list(lines[0]) == ["id", "answer", "guess", "risk", "reason", "audit"]
    assert [line["id"] for line in lines] == [row["id"] for row in rows]
    for field in ("answer", "guess", "reason"):
        assert [line[field] or None for line in lines] == getattr(expected, field).tolist()


def test_the_summary_counts_what_the_output_shows(demur, rows):
    summary = demur(f"{RUN} --out out.csv")
    pairs = [
        (line["answer"], row["label"]) for line, row in zip(read("out.csv"), rows, strict=True)
    ]
    wrong = [answer != label for answer, label in pairs if answer]
    assert (summary["rows"], summary["answered"]) == (1500, len(wrong))
    assert (summary["error"]["count"], summary["error"]["of"]) == (sum(wrong), len(wrong))
    assert sum(summary["abstentions"].values()) == 1500 - len(wrong)
    worst = max(sum(wrong[start : start + 1000]) for start in range(len(wrong) - 999))
    assert summary["worst_window"] == worst / 1000
    spam = next(entry for entry in summary["labels"] if entry["label"] == "spam")
    assert spam["missed"]["count"] == pairs.count(("ham", "spam"))
    assert spam["error"]["count"] == pairs.count(("spam", "ham"))
    roles = {column["name"]: column["role"] for column in summary["columns"]}
    assert roles == {"a": "number", "b": "number", "kind": "category", "label": "label", "id": "id"}


def test_the_summary_ends_with_the_verdict(demur):
    assert demur.text(RUN).splitlines()[-1].startswith("Target met: error among answers is")


def test_a_label_cannot_drive_the_terminal(demur, rows):
    write("in.csv", [row | {"label": f"\x1b[2J[red]{row['label']}"} for row in rows])
    text = demur.text(RUN)
    assert "\x1b" not in text and "[red]spam" in text


def test_gzip_and_parquet_give_the_same_decisions(demur):
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("in.csv"), "in.parquet")
    for name in ("csv", "csv.gz", "parquet"):
        demur(f"run in.{name} --label label --out {name}.csv")
    assert read("csv.csv") == read("csv.gz.csv") == read("parquet.csv")


def test_unlabelled_rows_are_answered_with_more_caution_and_counted_apart(demur):
    rows = orders(10_000)
    write("in.csv", rows[:5000] + [row | {"label": ""} for row in rows[5000:]])
    summary = demur(f"{RUN} --out out.csv")
    answered = [bool(line["answer"]) for line in read("out.csv")]
    assert summary["unverified"] == sum(answered[5000:])
    assert 0.8 < sum(answered[5000:]) / sum(answered[:5000]) < 1  # The model grows stale.


@pytest.mark.parametrize("feedback", ["reviewed", "answered"])
def test_labels_that_the_feedback_hides_change_no_decision(demur, rows, feedback):
    run = f"{RUN} --feedback {feedback}"
    full = demur(f"{run} --out full.csv")
    for row, line in zip(rows, read("full.csv"), strict=True):
        reviewed = not line["answer"] or line["audit"] == "true"
        if not (reviewed if feedback == "reviewed" else line["answer"]):
            row["label"] = ""
    write("in.csv", rows)
    censored = demur(f"{run} --out censored.csv")
    assert read("censored.csv") == read("full.csv") and full["answered"] > 500
    if feedback == "reviewed":
        assert censored["audited_error"] == full["audited_error"] is not None
        assert censored["error"] is None and full["error"]["of"] == full["answered"]


def test_each_target_gets_a_verdict(demur):
    summary = demur(f"{RUN} --max-error spam=0.2 --max-miss spam=0.2 --max-miss phishing=0.1")
    assert [(t["kind"], t["label"], t["verdict"]) for t in summary["targets"]] == [
        ("error", None, "met"),
        ("error", "spam", "met"),
        ("miss", "spam", "met"),
        ("miss", "phishing", "never-appeared"),
    ]


def test_injected_rows_are_reported_apart_and_not_written(demur):
    summary = demur(f"{RUN} --inject junk --inject-rate 0.2 --out out.csv")
    assert (summary["clean"]["rows"], summary["injected"]["rows"]) == (1500, 250)
    assert sum(bool(line["answer"]) for line in read("out.csv")) == summary["clean"]["answered"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.csv --label label", "absent.csv: No such file"),
        ("run empty.csv --label label", "empty.csv: it is empty"),
        ("run header.csv --label label", "a header but no rows"),
        ("run ragged.csv --label label --out old.csv", "line 1502 has 2 cells"),
        ("run in.csv", "--label"),
        ("run in.csv --label lable", "'id', 'a', 'b', 'kind', 'label'. Did you mean 'label'?"),
        ("run in.csv --label a --out old.csv", "Is this the right label column?"),
        ("run in.csv --label id --id id", "both the label and the id"),
        (f"{RUN} --ignore a --ignore b --ignore kind", "no column is left"),
        (f"{RUN} --max-error 0", "--max-error must be above 0 and below 0.5"),
        (f"{RUN} --max-error 0.5", "--max-error must be above 0 and below 0.5"),
        (f"{RUN} --max-error some", "a rate such as 0.05 or 5%"),
        (f"{RUN} --delay -1", "at least 0"),
        (f"{RUN} --feedback reviewed --audit 0", "audit must be above 0"),
        (f"{RUN} --audit 0.1", "only to feedback 'reviewed'"),
        (f"{RUN} --learner drift --max-error 0.1", "does not take --max-error"),
        (f"{RUN} --learner abstain-boost --positive spam --delay 1", "takes no delay"),
        (f"{RUN} --learner oracle", "no learner is called 'oracle'"),
        (f"{RUN} --inject junk --weight b --ignore b", "an ignored --weight"),
        (f"{RUN} --inject-rate 0.1", "needs --inject"),
        (f"{RUN} --inject junk --state new.demur", "would poison"),
        (f"{RUN} --out ./in.csv", "would overwrite the input"),
        (f"{RUN} --out nowhere/out.csv --state new.demur", "folder does not exist"),
        (f"{RUN} --state old.csv", "not a demur state"),
        (f"{RUN} --jobs 2", "needs --key"),
        (f"{RUN} --key kind --jobs 0", "1 or more"),
        (f"{RUN} --key kind --inject junk", "cannot go with --key"),
        (f"{RUN} --key label", "both the label and the key"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(demur, line, message):
    Path("empty.csv").touch()
    Path("header.csv").write_text("a,label\n")
    Path("ragged.csv").write_text(Path("in.csv").read_text() + "1,2\n")
    Path("old.csv").write_text("yesterday's decisions")
    before = files()
    assert message in demur.refusal(line)
    assert files() == before


@pytest.mark.slow
def test_a_refusal_is_one_line_without_a_traceback():
    assert "has no column 'nope'" in refused("run in.csv --label nope")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "demur", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--max-error" in done.stdout and "cyclopts" in imported
    assert not imported & {"numba", "numpy", "pyarrow"}


@pytest.mark.slow
def test_only_the_first_run_says_that_it_compiles(tmp_path):
    line = "run in.csv --label label --learner drift --ignore id --ignore kind"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "demur", *line.split()]
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    )
    assert first.startswith("Compiling") and not second
