"""Probabilities and reasons, in the output and from a state."""

import pytest

from demur import Classifier, load
from tests.cli.harness import orders, read, without, write


def three_labels(count=900):
    return [row | {"label": "junk"} if row["b"] > 1 else row for row in orders(count)]


@pytest.mark.parametrize("options", ["", "--state m.demur", "--key kind"])
def test_each_label_gets_a_column_of_probabilities(demur, options):
    write("in.csv", three_labels())
    demur(f"run in.csv --label label --id id --probabilities {options} --out out.csv")
    lines = read("out.csv")
    assert [name for name in lines[0] if name.startswith("p_")] == ["p_ham", "p_junk", "p_spam"]
    for line in lines[300:]:
        chances = {name[2:]: float(cell) for name, cell in line.items() if name.startswith("p_")}
        assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
        assert chances[line["guess"]] == pytest.approx(1 - float(line["risk"]), abs=1e-5)
    if "--state" in options:
        demur("run in.csv --state m.demur --probabilities --out again.csv")
        assert read("again.csv")[300:] == lines[300:]


def test_python_gives_the_same_probabilities():
    rows = three_labels()
    X, y = without(rows, "id", "label"), [row["label"] for row in rows]
    model, whole = Classifier(), Classifier().replay(X, y, probabilities=True)
    model.replay(X[:-1], y[:-1])
    assert model.decide(X[-1], probabilities=True).probabilities == whole[-1].probabilities


def test_an_explanation_describes_the_decision_as_it_was_made(demur):
    rows = three_labels()
    row = {"id": "new", "a": -0.2, "b": 2.5, "kind": "y"}
    write("past.csv", rows)
    write("today.csv", [row])
    demur("run past.csv --label label --id id --state m.demur")
    demur("run today.csv --state m.demur --explain --out out.csv")
    found = demur("explain m.demur new")
    assert found["likeliest"][0]["label"] == found["guess"] == "junk"
    assert found["reasons"][0]["column"] == "b"
    assert read("out.csv")[0]["explanation"].startswith(found["reasons"][0]["text"])
    assert [similar["label"] for similar in found["similar"]] == ["junk"] * 3

    write("later.csv", [row | {"id": f"copy{number}", "label": "ham"} for number in range(200)])
    demur("run later.csv --state m.demur")
    assert demur("explain m.demur new") == found == load("m.demur").explain("new")
    assert found["reasons"][0]["text"] in demur.text("explain m.demur new")
    assert "no remembered row has the id 'old'" in demur.refusal("explain m.demur old")


def test_a_backtest_gives_the_reasons_that_a_state_keeps(demur):
    write("in.csv", three_labels())
    for name, options in ("bare", ""), ("kept", "--state m.demur"):
        demur(f"run in.csv --label label --id id --delay 9 --explain {options} --out {name}.csv")
    assert read("bare.csv") == read("kept.csv") and read("bare.csv")[-1]["explanation"]
