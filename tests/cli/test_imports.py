"""Commands that only read a state start quickly, because they leave the compiler alone."""

import subprocess
import sys

import pytest

from tests.cli.harness import orders, write


@pytest.mark.parametrize("line", ["check s", "inspect s", "log s", "export s --out rows.csv"])
def test_reading_a_state_does_not_import_numba(demur, line):
    write("a.csv", orders(50))
    demur("run a.csv --label label --id id --state s")
    command = [sys.executable, "-X", "importtime", "-m", "demur", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert done.returncode == 0 and "demur.cli.app" in imported and "numba" not in imported
