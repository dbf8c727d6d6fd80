"""Slips of the hand in options and verdicts, and what the command makes of them."""

from pathlib import Path

import pytest

from demur import InputError
from demur.commands.settings import Settings
from tests.cli.harness import orders, without, write

RUN = "run in.csv --label label --id id"


@pytest.fixture(autouse=True)
def table(demur):
    write("in.csv", orders())
    write("today.csv", without(orders(50, seed=1, first=601), "label"))


def test_every_rate_may_be_a_percentage(demur):
    found = demur(f"{RUN} --feedback reviewed --audit 10% --label-noise 1.1% --max-error 5.7%")
    rates = [found["options"][name] for name in ("audit", "label_noise", "max_error")]
    assert rates == [0.1, 0.011, 0.057]
    attack = f"{RUN} --inject junk --inject-rate"
    assert demur(f"{attack} 20%")["injected"] == demur(f"{attack} 0.2")["injected"]
    assert "--audit takes a rate" in demur.refusal(f"{RUN} --feedback reviewed --audit x")


def test_a_target_names_its_label_in_any_spelling_but_only_once(demur):
    demur(f"{RUN} --max-miss spam=0.2 --state m.demur")
    demur("run today.csv --max-miss SPAM=20% --state m.demur")
    assert "max_miss=[spam=0.2]" in demur.text("inspect m.demur")
    assert "contradicts" in demur.refusal("run today.csv --max-miss ham=0.2 --state m.demur")
    assert "twice" in demur.refusal(f"{RUN} --max-miss spam=0.1 --max-miss Spam=0.2")


def test_a_mistyped_label_in_an_option_is_pointed_out(demur):
    assert "labels that options name" in demur.refusal(f"{RUN} --score a --positive spma")
    assert "nearest is 'spma'" in demur.refusal(f"{RUN} --labels ham,spma")
    (note,) = demur(f"{RUN} --labels spma")["notes"]
    assert note.endswith("none has: spma.")


def test_a_verdict_that_is_new_to_a_saved_model_is_pointed_out(demur):
    assert not demur(f"{RUN} --state m.demur")["notes"]
    demur("run today.csv --state m.demur")
    write("labels.csv", [{"id": "r601", "label": "sapm"}, {"id": "r602", "label": "HAM"}])
    assert "among its labels: sapm." in demur.text("label labels.csv --state m.demur")
    write("more.csv", [orders(1, first=700)[0] | {"label": "hma"}])
    assert "among its labels: hma." in demur.text("run more.csv --state m.demur")


def test_a_run_learns_from_the_column_that_the_label_command_was_given(demur):
    demur("run today.csv --id id --state m.demur")
    write("labels.csv", [{"id": "r601", "label": "ham"}])
    demur("label labels.csv --label label --state m.demur")
    assert demur("run in.csv --state m.demur")["guess_error"]["of"] > 590


def test_a_model_that_waits_for_labels_of_its_answers_says_so(demur):
    write("in.csv", orders(40))
    write("today.csv", without(orders(3000, seed=1, first=601), "label"))
    demur(f"{RUN} --max-error 0.3 --state m.demur")
    (note,) = demur("run today.csv --state m.demur")["notes"]
    assert "still await their labels" in note


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_past_the_limit_is_refused_with_its_place(demur, quote):
    Path("in.csv").write_text(f"id,note,label\n1,a,x\n2,{quote}{'a' * 1_000_001}{quote},y\n")
    assert "row 2, column 'note'" in demur.refusal(RUN)


def test_options_may_name_a_negative_label(demur):
    write("in.csv", [row | {"label": 1 if row["label"] == "ham" else -1} for row in orders()])
    found = demur(f"{RUN} --labels -1,1 --max-miss -1=0.2 --max-error -1=0.1")
    assert [target["label"] for target in found["targets"]] == [None, "-1", "-1"]


@pytest.mark.parametrize("option", ["state", "out"])
def test_an_empty_path_does_not_pass_for_none(option):
    with pytest.raises(InputError, match=f"--{option} is empty"):
        Settings("in.csv", label="label", **{option: ""})


def test_labels_without_a_header_teach_a_model_without_one(demur):
    lines = Path("in.csv").read_text().splitlines()[1:]
    Path("day.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    Path("labels.csv").write_text("r1,ham\nr2,spam\n")
    demur("run day.csv --no-header --id 1 --state m.demur")
    taught = demur("label labels.csv --no-header --id 1 --label 2 --state m.demur")
    assert taught["outcomes"]["learned"] == 2
    assert demur("run day.csv --state m.demur")["state"]["decided_before"] == 600


def test_an_option_for_labels_does_not_swallow_the_next_flag(demur):
    assert "--labels lacks its value" in demur.refusal(f"{RUN} --labels --json")


def test_an_attack_that_never_began_is_not_taken_for_one_withstood(demur):
    assert not demur(f"{RUN} --inject junk")["notes"]
    write("in.csv", orders(400))
    assert "Nothing was injected" in demur.text(f"{RUN} --inject junk")


def test_a_cost_for_a_mistyped_label_is_pointed_out(demur):
    write("in.csv", orders(50))
    assert not demur("run in.csv --label label --cost Spam=5")["notes"]
    (note,) = demur("run in.csv --label label --cost spma=5")["notes"]
    assert "no effect for spma" in note
