import json

import numpy as np
import pytest

from demur.cli.simulate import drift
from demur.simulate.drift.streams import STREAMS, Band
from tests.cli.harness import refused, spawned


def test_every_stream_has_a_command():
    assert drift.STREAMS.keys() == STREAMS.keys()


def test_a_saved_stream_is_the_generated_one_and_can_be_run(demur, tmp_path):
    demur.text("simulate band --rounds 9000 --dimension 3 --seed 2 --save band.csv --with-clean")
    x, label, clean, _ = Band(dimension=3, seed=2).take(9000)
    saved = np.loadtxt(tmp_path / "band.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(saved, np.column_stack([x, label > 0, clean > 0]))

    run = "run band.csv --label label --ignore clean --learner"
    demur(f"{run} drift --out decisions.jsonl")
    decisions = map(json.loads, (tmp_path / "decisions.jsonl").read_text().splitlines())
    guesses = np.array([str(decision["guess"]) == "1" for decision in decisions])
    assert np.mean(guesses != (clean > 0)) < 0.02

    summary = demur.text(f"{run} drift-epochs --drift-rate 1e-7 --margin 0.1 --noise 0.2")
    assert "An epoch is 46,414 labelled rows" in summary


@pytest.mark.slow
def test_a_sweep_is_drawn_and_the_same_in_other_processes(demur, tmp_path):
    command = "simulate fade --drift-rate 1e-3 1e-2 --rounds 4000 --seeds 2 --learner drift"
    summary = demur(f"{command} --plot sweep.svg")
    assert spawned(f"{command} --jobs 2") == summary
    assert f"drift: slope {summary['learners'][0]['slope']:.2f}" in (
        tmp_path / "sweep.svg"
    ).read_text(encoding="utf-8")


def test_the_lower_bounds_run(demur):
    assert "Theorem 2.2's floor is 0.000128" in demur.text("simulate hidden-bits --seeds 3")
    assert "The instance is ours" in demur.text("simulate planted --seeds 2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate band --noise 0.5 --save out.csv", "noise must be at least 0 and below 0.5"),
        ("simulate band --rounds 0 --save out.csv", "rounds must be a whole number, at least 1"),
        ("simulate band --drift-rate 1e-3 1 --plot out.png", "drift rate must be above 0"),
        ("simulate band --plot out.txt", "must end in .png"),
        ("simulate ls --margin 0.1", "takes no --margin"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, command, message):
    assert message in refused(command)
    assert not any(tmp_path.iterdir())
