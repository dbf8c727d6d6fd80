import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from demur.storage.rows import RowQueries
from tests.cli.harness import read, write
from tests.commands.scores import payments

RUN = "run in.csv --label label --id id --score score"


def verdicts(summary):
    return {(each["kind"], each["label"]): each for each in summary["targets"]}


def day(demur, first, count=1000):
    rows = payments(count, first=first)
    csv.write_csv(rows.drop_columns("label"), "today.csv")
    csv.write_csv(rows.select(["id", "label"]), "labels.csv")
    return demur.text("run today.csv --state m.demur")


@pytest.mark.slow
def test_the_daily_loop_is_judged_by_the_ledgers_without_a_scan(demur, monkeypatch):
    csv.write_csv(payments(3000), "in.csv")
    first = demur(f"{RUN} --state m.demur")
    with monkeypatch.context() as patch:
        patch.delattr(RowQueries, "decision_columns")
        assert "Target met so far: error among answers" in day(demur, 3000)
        assert "but only" in " ".join(day(demur, 4000, 3000).split())
        taught = demur("label labels.csv --state m.demur")
    whole = demur("report m.demur --out page.html")
    assert 900 < taught["unchecked"]["answers"] == whole["unchecked"]["answers"]
    assert len(verdicts(taught)) == len(verdicts(first)) == 3
    for name, target in verdicts(taught).items():
        assert target["verdict"] == "met"
        assert target["measured"]["count"] == verdicts(whole)[name]["measured"]["count"]
    assert "Target met so far" in demur.text("label labels.csv --state m.demur")
    assert demur("check m.demur")["alerts"] == []


def test_a_report_judges_each_target_since_it_was_set(demur):
    csv.write_csv(payments(2000), "in.csv")
    demur(f"{RUN} --state m.demur")
    demur("set m.demur --max-error 4%")
    day(demur, 2000)
    taught = demur("label labels.csv --state m.demur")
    found = verdicts(demur("report m.demur --out page.html"))
    assert found["error", None]["measured"] == taught["error"]
    assert found["error", None]["since_batch"] and not found["miss", "ok"]["since_batch"]
    assert found["miss", "ok"]["measured"]["of"] > 2000


@pytest.mark.slow
def test_figures_that_include_the_rows_before_any_had_matured_say_so(demur):
    rows = payments(3000)
    reports = np.where(rows["label"].to_numpy() == "fraud", "fraud", "")
    csv.write_csv(rows.drop_columns("label").append_column("label", [reports]), "in.csv")
    run = "run in.csv --label label --id id --time time --assume ok --review-budget 5% --no-trees"
    (advice,) = demur(f"{run} --after 1d --state m.demur")["advice"]
    assert "include the model's first 1d" in advice
    assert demur("report m.demur")["advice"] == [advice]
    assert demur("report m.demur --since 4d")["advice"] == []
    assert demur(f"{run} --after 6h")["advice"] == []


def test_reports_of_one_class_need_assume_and_then_mature(demur):
    rows = payments(8000)
    reports = np.where(rows["label"].to_numpy() == "fraud", "fraud", "")
    csv.write_csv(rows.drop_columns("label").append_column("label", [reports]), "in.csv")
    assert "--assume LABEL --after" in demur(RUN)["advice"][0]

    run = f"{RUN} --time time --assume ok --after 2d --weight amount"
    found = demur(f"{run} --blocking none --state m.demur")
    assert (found["maturing"]["rows"], found["advice"]) == (1000, [])
    assert sum(label["rows"] for label in found["labels"]) == 7000
    again = demur("report m.demur --out page.html")
    for name in ("error", "maturing", "triage", "targets", "times"):
        assert again[name] == found[name]

    # A backtest knows that a silent decline was honest, and so does its record.
    true = demur(f"{run} --seed 0 --state blocking.demur")["triage"]["outcome"]["false_declines"]
    assert "bounds" not in true and true["rows"] > 0
    assert demur("report blocking.demur")["triage"]["outcome"]["false_declines"] == true


def test_a_result_that_rests_on_instant_labels_or_order_says_so(demur):
    rows = payments(4000)
    csv.write_csv(rows, "in.csv")
    honest = demur(RUN)
    assert honest["advice"] == [] and honest["backtest"]["late_labels"]["delay"] == 80

    csv.write_csv(rows.sort_by("label"), "in.csv")
    found = demur(RUN)
    assert "sorted by label. Shuffled" in found["advice"][0]
    shuffled = found["backtest"]["late_labels"]["late"]["guess_error"]
    assert shuffled["low"] < honest["guess_error"]["rate"] < shuffled["high"]

    # Long runs of one label, which only the latest labels can show.
    runs = np.random.default_rng(0).integers(2, size=100).repeat(40)
    csv.write_csv(pa.table({"x": rows["score"], "label": runs}), "in.csv")
    found = demur("run in.csv --label label --no-trees")
    assert "rests on labels that come at once" in found["advice"][0]
    late = demur("run in.csv --label label --no-trees --delay 80")
    tried = found["backtest"]["late_labels"]["late"]["guess_error"]
    assert tried["low"] < late["guess_error"]["rate"] < tried["high"]
    assert late["backtest"]["late_labels"] is None


def test_a_result_that_rests_on_repeated_rows_says_so(demur):
    random = np.random.default_rng(0)
    rows = pa.table({"word": [f"w{n}" for n in range(400)], "label": random.integers(2, size=400)})
    csv.write_csv(rows.take(np.tile(np.arange(400), 8)), "in.csv")
    found = demur("run in.csv --label label --no-trees")
    assert "rests on repeated rows: 88% of the first 3,200" in found["advice"][0]


def test_reports_are_counted_but_are_no_estimate_of_the_error(demur):
    csv.write_csv(payments(3000), "in.csv")
    demur(f"{RUN} --feedback reviewed --state m.demur")
    csv.write_csv(payments(500, first=3000).drop_columns("label"), "today.csv")
    demur("run today.csv --state m.demur --out out.csv")
    unasked = [x for x in read("out.csv") if x["answer"] == "ok" and x["audit"] == "false"][:10]
    write("labels.csv", [{"id": row["id"], "label": "fraud"} for row in unasked])
    before, taught = (
        demur("run today.csv --state m.demur"),
        demur("label labels.csv --state m.demur"),
    )
    assert (taught["wrong_answers"], taught["error"]) == (10, None)
    assert taught["unasked"] == {"labels": 10, "mistakes": 10}
    assert [t["measured"] for t in taught["targets"]] == [
        t["measured"] for t in before["state"]["targets"]
    ]
