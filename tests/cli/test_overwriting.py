import subprocess
from pathlib import Path

import pytest

from tests.cli.harness import COMMAND, files, orders, write


@pytest.mark.parametrize(
    ("line", "stream"), [("- --out a.csv", "stdin"), ("a.csv --out -", "stdout")]
)
def test_a_redirected_input_is_not_written_to(line, stream):
    write("a.csv", orders(20))
    before = files()
    with open("a.csv", "rb" if stream == "stdin" else "ab") as file:
        command = [*COMMAND, "run", *line.split(), "--label", "label"]
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **{stream: file})
    assert done.returncode == 1 and "--out would overwrite the input" in done.stderr
    assert files() == before


def test_decisions_do_not_join_the_parts_that_are_read(demur):
    Path("parts").mkdir()
    assert "overwrite the input" in demur.refusal("run parts --label y --out parts/0.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_the_demo_replaces_only_its_own_file(demur, name):
    demur.text(f"demo --save {name}")
    demur.text(f"demo --save {name}")
    for contents in (b"a,b\n1,2\n", b"\0\1\2", Path(name).read_bytes()[:-200]):
        Path(name).write_bytes(contents)
        assert "holds something else" in demur.refusal(f"demo --save {name}")
        assert files() == {name: contents}
