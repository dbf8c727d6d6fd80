import subprocess
import sys
from pathlib import Path

import pytest

from demur import Classifier, checkpoint, load
from tests.cli.harness import files, orders, read, spawned, without, write


@pytest.fixture
def state(demur):
    """A trained model, and a day of rows for it to decide."""
    write("past.csv", orders())
    demur("run past.csv --label label --id id --state m.demur")
    write("today.csv", without(orders(50, seed=1, first=601), "label"))
    return Path("m.demur")


def labelled(*pairs):
    write("labels.csv", [{"id": id, "label": label} for id, label in pairs])


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--id id", "--ignore id --feedback reviewed --audit 0.3"])
@pytest.mark.parametrize("cut", [1, 31, 32, 333])
def test_a_run_split_with_labels_pending_equals_an_unbroken_one(demur, cut, options):
    rows, options = orders(), f"--label label --delay 20 --seed 5 {options}"
    for name, part in (("all", rows), ("first", rows[:cut]), ("rest", rows[cut:])):
        write(f"{name}.csv", part)
    demur(f"run all.csv {options} --out whole.csv")
    assert demur(f"run first.csv {options} --state m.demur --out 1.csv")["state"]["pending"]
    resume = spawned if cut == 333 else demur
    resume("run rest.csv --state m.demur --out 2.csv")
    assert read("1.csv") + read("2.csv") == read("whole.csv")


def test_a_day_through_the_commands_equals_the_same_day_in_python(demur, state):
    model, day = load(state), orders(50, seed=1, first=601)
    guesses = [model.decide(*without([row], "id", "label"), row["id"]).guess for row in day]
    for row in reversed(day):
        model.label(row["id"], row["label"])

    demur("run today.csv --state m.demur --out out.csv")
    lines = read("out.csv")
    write(
        "reviewed.csv", [a | {"verdict": b["label"]} for a, b in zip(lines, day, strict=True)][::-1]
    )
    summary = demur("label reviewed.csv --state m.demur --label verdict")
    assert [line["guess"] for line in lines] == guesses
    wrong = sum(guess != row["label"] for guess, row in zip(guesses, day, strict=True))
    assert (summary["guess_error"]["count"], summary["guess_error"]["of"]) == (wrong, 50)
    probes = without(orders(20, seed=2), "id", "label")
    assert list(load(state).preview(probes)) == list(model.preview(probes))
    assert demur("label reviewed.csv --state m.demur")["outcomes"]["repeated"] == 50


def test_a_row_sent_again_with_its_label_is_learned_and_keeps_its_decision(demur, state):
    demur("run today.csv --state m.demur --out 1.csv")
    write("again.csv", orders(50, seed=1, first=601))
    found = demur("run again.csv --state m.demur --out 2.csv")["state"]
    assert (found["rows"], found["pending"], found["outcomes"]) == (650, 0, {"learned": 50})
    assert read("1.csv") == read("2.csv")


def test_a_conflicting_label_is_reported_and_the_first_stands(demur, state):
    demur("run today.csv --state m.demur")
    labelled(("r601", "ham"), ("r601", "spam"), ("r602", ""))
    text = demur.text("label labels.csv --state m.demur")
    assert (
        "already had another label, which stands without --correct: r601" in text
        and "still wait: r602" in text
    )
    decisions = load(state).recall(["r601"])
    assert decisions.labels[decisions.truth[0]] == "ham"


@pytest.mark.slow
@pytest.mark.parametrize("naming", ["--id id", "--ignore id"])
def test_a_file_run_again_is_not_learned_again(demur, naming):
    rows, probes = orders(900), without(orders(20, seed=2), "id", "label")
    write("log.csv", rows[:600])
    demur(f"run log.csv --label label {naming} --state m.demur --out 1.csv")
    before = list(load("m.demur").preview(probes))
    assert demur("run log.csv --state m.demur --out 2.csv")["state"]["decided_before"] == 600
    assert read("1.csv") == read("2.csv") and list(load("m.demur").preview(probes)) == before

    write("log.csv", rows)
    assert demur("run log.csv --state m.demur --out grown.csv")["state"]["rows"] == 900
    demur(f"run log.csv --label label {naming} --out whole.csv")
    assert read("grown.csv") == read("whole.csv")


def test_rows_past_the_cap_expire_and_are_counted(demur):
    write("in.csv", without(orders(50), "label"))
    state = demur("run in.csv --id id --state m.demur --max-pending 30")["state"]
    assert (state["pending"], state["expired"]) == (30, 20)
    labelled(("r20", "ham"), ("r21", "ham"))
    summary = demur("label labels.csv --state m.demur")
    assert summary["examples"] == {"expired": ["r20"]} and summary["outcomes"]["learned"] == 1


def test_inspect(demur, state):
    demur("run today.csv --state m.demur")
    before = files()
    found = demur("inspect m.demur")
    assert (found["state"]["rows"], found["state"]["pending"]) == (650, 50)
    assert found["options"]["max_error"] == 0.05 and found["run"] == {"label": "label", "id": "id"}
    assert found["facts"]["ledgers"][0]["cases"] > 0
    assert "a" in [entry["feature"] for entry in found["facts"]["influential_features"][:3]]
    assert "Influential features" in demur.text("inspect m.demur") and files() == before


def test_columns_may_be_reordered_respelled_or_added(demur, state):
    saved = state.read_bytes()
    demur("run today.csv --state m.demur --out plain.csv")
    state.write_bytes(saved)
    rows = [{f" {k.upper()}": v for k, v in reversed(row.items())} for row in read("today.csv")]
    write("today.csv", [row | {"extra": number} for number, row in enumerate(rows)])
    summary = demur("run today.csv --state m.demur --out other.csv")
    assert read("other.csv") == read("plain.csv") and "'extra'" in summary["notes"][-1]


def test_a_model_saved_from_python_runs_from_the_command_line(demur):
    rows, model = orders(), Classifier()
    model.replay(without(rows[:500], "id", "label"), [row["label"] for row in rows[:500]])
    model.save("m.demur")
    write("today.csv", without(rows[500:], "label"))
    demur("run today.csv --id id --state m.demur --out out.csv")
    expected = model.replay(without(rows[500:], "id", "label")).guess.tolist()
    assert [line["guess"] for line in read("out.csv")] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run today.csv --state new.demur", "name an --id column"),
        ("run reused.csv --state m.demur --out out.csv", "id 'r1' already belongs to a row"),
        ("run nameless.csv --state m.demur", "row 2 has an empty id"),
        ("run today.csv --state m.demur --delay 3", "--delay contradicts"),
        ("run today.csv --state m.demur --learner drift", "--learner contradicts"),
        ("run today.csv --state m.demur --ignore a", "--ignore contradicts"),
        ("run today.csv --state m.demur --key kind", "--key contradicts"),
        ("run today.csv --state m.demur --out m.demur", "would overwrite the state"),
        ("label past.csv --state new.demur", "there is no state"),
        ("label today.csv --state m.demur", "name the label column"),
        ("label past.csv --state m.demur --label kind", "given 'kind' as a feature"),
        ("label ragged.csv --state m.demur", "line 3"),
        ("inspect m.demur --key x", "holds a single model"),
    ],
)
def test_a_refusal_changes_no_file(demur, state, line, message):
    write("reused.csv", orders(5, seed=9))
    write("nameless.csv", [*orders(1, first=700), orders(1)[0] | {"id": " "}])
    Path("ragged.csv").write_text("id,label\nr1,ham\nr2,ham,spam\n")
    before = files()
    assert message in demur.refusal(line)
    assert files() == before


@pytest.mark.slow
def test_a_state_in_use_is_refused(demur, state):
    with checkpoint.locked(state):
        command = [sys.executable, "-m", "demur", "run", "today.csv", "--state", "m.demur"]
        other = subprocess.run(command, capture_output=True, text=True)
    assert other.returncode == 1 and "in use by another demur" in other.stderr
    assert demur("run today.csv --state m.demur")["state"]["rows"] == 650
