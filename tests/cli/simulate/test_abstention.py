import pytest

from demur.cli.simulate import abstention
from demur.simulate.abstention import SCENARIOS
from tests.cli.harness import refused, spawned


def test_every_scenario_has_a_command():
    assert abstention.SCENARIOS.keys() == {*SCENARIOS, "trap"}


@pytest.mark.slow
def test_simulate_prints_the_learner_beside_the_baselines(demur, tmp_path):
    text = demur.text("simulate needle --learner abstain-boost --rounds 400 --seeds 2 --plot p.svg")
    rows = [line.split() for line in text.splitlines() if line.strip().startswith("400")]
    assert [row[1] for row in rows] == [
        "abstain-boost",
        "majority",
        "always-predict",
        "disagreement",
    ]
    assert rows[3][2:4] == ["0", "400"]
    assert "<svg" in (tmp_path / "p.svg").read_text()


def test_a_long_game_for_the_vote_leaves_out_the_slow_baselines(demur):
    text = demur.text("simulate halfspace --learner vote --rounds 3000 --dimension 4 --epsilon 0.2")
    rows = [line.split() for line in text.splitlines() if line.strip().startswith("3,000")]
    assert [row[1] for row in rows] == ["vote", "majority"]
    assert float(rows[0][2]) < float(rows[1][2])
    assert "cannot play this game: always-predict, disagreement" in text


@pytest.mark.slow
def test_processes_change_no_result(demur):
    line = "simulate mixed --rounds 200 800 --seeds 3 --feedback answered"
    alone = demur(line)
    assert alone == spawned(f"{line} --jobs 2")
    assert len(alone["results"]) == 8
    assert 0 < alone["growth_exponent"] < 1


@pytest.mark.slow
def test_trade_off_draws_its_points(demur, tmp_path):
    found = demur("simulate trade-off --rounds 200 --seeds 1 --plot t.png")
    first, *_, last = (row for row in found["results"] if row["class"] == "tree")
    assert first["mis_err"] > last["mis_err"]
    assert first["abs_err"] < last["abs_err"]
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_bounds_says_that_they_are_empty(demur):
    assert "The bounds are empty: ε" in demur.text("simulate bounds --rounds 1e6")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mixed --learner enumeration --rounds 20 --window 20 --plot p.png", "L = 3,486,784,401"),
        ("mixed --epsilon 0.2", "abstain-boost takes no --epsilon"),
        ("mixed --plot p.txt", ".png, .svg or .pdf"),
    ],
)
def test_simulate_refuses(tmp_path, line, cause):
    assert cause in refused(f"simulate {line}")
    assert not list(tmp_path.iterdir())
