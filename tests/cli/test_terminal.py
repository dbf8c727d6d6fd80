import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from demur.cli import terminal
from demur.commands import demo
from tests.cli.harness import COMMAND, orders, write

ESCAPE = "\x1b]0;title\x07"
COMPILE = """
import sys, numba
from demur.cli import terminal

with terminal.working(bar=sys.argv[1] == "True") as progress:
    numba.njit(lambda: 1)()
    progress(1234, 0.5)
"""
DEMO = """
import sys, numba
from demur.cli import main
from demur.commands import run

run.run = lambda settings: sys.exit(numba.njit(lambda: 0)())
main()
"""


def on_a_terminal(command):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as screen, suppress(OSError):  # How Linux ends a terminal.
            while more := screen.read(4096):
                shown += more
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.mark.slow
def test_a_label_that_standard_output_cannot_encode_is_escaped():
    write("in.csv", [row | {"label": "да" if row["a"] > 0 else "нет"} for row in orders(50)])
    done = subprocess.run(
        [*COMMAND, "run", "in.csv", "--label", "label"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert done.returncode == 0 and rb"\u0434\u0430" in done.stdout


def test_escape_codes_reach_no_summary_or_message(demur):
    write("in.csv", orders(20))
    write("labels.csv", [{"id": f"x{ESCAPE}", "label": "ham"}])
    demur("run in.csv --label label --id id --state m.demur")
    for shown in demur.text("label labels.csv --state m.demur"), demur.refusal(f"inspect {ESCAPE}"):
        assert "title" in shown and "\x1b" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("bar", [False, True])
def test_compiling_shows_its_time_on_a_terminal_and_says_if_it_is_not_kept(bar):
    shown = on_a_terminal([sys.executable, "-c", COMPILE, str(bar)])
    assert ("1,234 rows" in shown) == bar and shown.count("Compiling") > 1
    assert "NUMBA_CACHE_DIR" in shown and "0:00:0" in shown


@pytest.mark.slow
def test_the_demo_says_that_it_compiles_during_its_first_run():
    done = subprocess.run([sys.executable, "-c", DEMO, "demo"], capture_output=True, check=True)
    assert b"Compiling this learner" in done.stderr


def test_a_suggested_command_can_be_copied(capfd):
    terminal.suggest("Try:", command := demo.command("my payments.csv", all_columns=True))
    assert capfd.readouterr().err == f"Try: {command}\n"
    assert len(command) > 100 and shlex.split(command)[2] == "my payments.csv"
