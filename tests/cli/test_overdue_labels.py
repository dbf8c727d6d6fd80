"""What the commands say when the labels of wrong answers are held back."""

from pyarrow import csv

from tests.cli.harness import read, write
from tests.commands.scores import payments


def test_no_target_is_met_until_the_labels_of_wrong_answers_have_come(demur):
    csv.write_csv(payments(6000), "in.csv")
    demur("run in.csv --label label --id id --score score --state m.demur")
    today = payments(1500, first=6000)
    csv.write_csv(today.drop_columns("label"), "today.csv")
    demur("run today.csv --state m.demur --out decisions.csv")
    labels = today.select(["id", "label"]).to_pylist()
    pairs = list(zip(labels, read("decisions.csv"), strict=True))
    write("right.csv", [row for row, decided in pairs if decided["answer"] in ("", row["label"])])
    write("all.csv", labels)

    for line in ("label right.csv --state m.demur", "report m.demur --out page.html"):
        summary = demur(line)
        found = {(each["verdict"], each["reason"]) for each in summary["targets"]}
        assert found == {("unknown", "overdue")}
        assert summary["unchecked"]["expected_error"] > 0.5
    assert "held back" in " ".join(demur.text("label right.csv --state m.demur").split())
    assert {each["reason"] for each in demur("label all.csv --state m.demur")["targets"]} == {None}
