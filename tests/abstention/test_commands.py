"""`demur simulate` and `demur run --learner abstain-boost`, each in a process of its own."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

RUN = "run --label y --learner abstain-boost"


@pytest.fixture
def demur(tmp_path):
    def call(line, code=0):
        command = [sys.executable, "-m", "demur", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stderr if code else done.stdout

    return call


def test_simulate_prints_the_learner_beside_the_baselines(demur, tmp_path):
    text = demur("simulate needle --learner abstain-boost --rounds 400 --seeds 2 --plot p.svg")
    rows = [line.split() for line in text.splitlines() if line.strip().startswith("400")]
    assert [row[1] for row in rows] == ["abstain-boost", "always-predict", "disagreement"]
    assert rows[2][2:4] == ["0", "400"]
    assert "<svg" in (tmp_path / "p.svg").read_text()


def test_processes_change_no_result(demur):
    line = "simulate mixed --rounds 200 800 --seeds 3 --feedback answered --json"
    alone = json.loads(demur(line))
    assert alone == json.loads(demur(f"{line} --jobs 2"))
    assert len(alone["results"]) == 6
    assert 0 < alone["growth_exponent"] < 1


def test_trade_off_draws_its_points(demur, tmp_path):
    found = json.loads(demur("simulate trade-off --rounds 200 --seeds 1 --json --plot t.png"))
    first, *_, last = (row for row in found["results"] if row["class"] == "tree")
    assert first["mis_err"] > last["mis_err"]
    assert first["abs_err"] < last["abs_err"]
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_bounds_says_that_they_are_empty(demur):
    assert "The bounds are empty: ε" in demur("simulate bounds --rounds 1e6")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mixed --learner enumeration --rounds 20 --window 20 --plot p.png", "L = 3,486,784,401"),
        ("mixed --plot p.txt", ".png, .svg or .pdf"),
    ],
)
def test_simulate_refuses(demur, tmp_path, line, cause):
    assert cause in demur(f"simulate {line}", code=1)
    assert not list(tmp_path.iterdir())


def test_a_run_split_in_two_equals_the_whole(demur, tmp_path):
    values = np.random.default_rng(0).random(400).tolist()
    lines = [f"{n},{x},{int(0.2 < x < 0.3)}" for n, x in enumerate(values)]
    for name, part in {"all": lines, "first": lines[:17], "rest": lines[17:]}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,x,y", *part]))
    demur(f"{RUN} all.csv --id id --class intervals --out all.out.csv")
    demur(f"{RUN} first.csv --id id --class intervals --state m --out first.out.csv")
    demur("run rest.csv --state m --out rest.out.csv")
    whole, first, rest = (
        list(csv.DictReader((tmp_path / f"{name}.out.csv").read_text().splitlines()))
        for name in ("all", "first", "rest")
    )
    assert whole == first + rest
    assert {row["answer"] for row in whole} == {"", "0", "1"}
    assert {(row["guess"], row["risk"]) for row in whole} == {("0", ""), ("1", "")}


@pytest.mark.parametrize(
    ("last", "options", "cause"),
    [
        ("2,0", "", "row 3 contradicts the class"),
        (",0", "", "row 3, column 'x'"),
        ("4,0", "--delay 2", "takes no delay"),
    ],
)
def test_run_refuses_and_writes_nothing(demur, tmp_path, last, options, cause):
    (tmp_path / "s.csv").write_text(f"x,y\n1,1\n3,1\n{last}\n")
    assert cause in demur(f"{RUN} s.csv --class boxes --out o.csv --state m {options}", code=1)
    assert not {"o.csv", "m"} & {path.name for path in tmp_path.iterdir()}
