"""`demur run --learner abstain-boost`."""

import numpy as np
import pytest

from tests.cli.harness import read, refused, spawned

RUN = "run --label y --learner abstain-boost"


@pytest.mark.slow
def test_a_run_split_in_two_equals_the_whole(tmp_path):
    values = np.random.default_rng(0).random(400).tolist()
    lines = [f"{n},{x},{int(0.2 < x < 0.3)}" for n, x in enumerate(values)]
    for name, part in {"all": lines, "first": lines[:17], "rest": lines[17:]}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,x,y", *part]))
    spawned(f"{RUN} all.csv --id id --class intervals --out all.out.csv")
    spawned(f"{RUN} first.csv --id id --class intervals --state m --out first.out.csv")
    spawned("run rest.csv --state m --out rest.out.csv")
    whole, first, rest = (read(f"{name}.out.csv") for name in ("all", "first", "rest"))
    assert whole == first + rest
    assert {row["answer"] for row in whole} == {"", "0", "1"}
    assert {(row["guess"], row["risk"]) for row in whole} == {("0", ""), ("1", "")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last", "options", "cause"),
    [
        ("2,0", "", "row 3 contradicts the class"),
        (",0", "", "row 3, column 'x'"),
        ("4,0", "--delay 2", "takes no delay"),
    ],
)
def test_run_refuses_and_writes_nothing(tmp_path, last, options, cause):
    (tmp_path / "s.csv").write_text(f"x,y\n1,1\n3,1\n{last}\n")
    assert cause in refused(f"{RUN} s.csv --class boxes --out o.csv --state m {options}")
    assert not {"o.csv", "m"} & {path.name for path in tmp_path.iterdir()}
