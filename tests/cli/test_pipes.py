import json
import signal
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from demur import load
from tests.cli.harness import COMMAND, orders, read, write

OPTIONS = "--label label --id id --delay 5"


@pytest.fixture
def expected(demur):
    """The output for the same rows in a file. Making it also compiles."""
    write("in.csv", orders(100))
    demur(f"run in.csv {OPTIONS} --out expected.csv")
    return Path("expected.csv").read_text().splitlines(keepends=True)


@contextmanager
def piped(options=""):
    command = [*COMMAND, "run", "-", *f"{OPTIONS} --state m.demur {options}".split()]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


def converse(process, count, as_json=False):
    """Send each row only after the decision about the last has come back."""
    lines = []
    for number, row in enumerate(orders(count)):
        if number == 0 and not as_json:
            print(*row, sep=",", file=process.stdin)
        print(*([json.dumps(row)] if as_json else row.values()), sep=",", file=process.stdin)
        lines += [process.stdout.readline() for _ in range(1 if number else 2)]
    return lines


@pytest.mark.parametrize(("as_json", "number"), [(False, signal.SIGINT), (True, signal.SIGTERM)])
def test_rows_are_decided_as_they_come_and_a_signal_keeps_them(demur, expected, as_json, number):
    with piped() as process:
        assert converse(process, 40, as_json) == expected[:41]
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert f"by {number.name}" in process.stderr.read()
    write("rest.csv", orders(100)[40:])
    demur("run rest.csv --state m.demur --out rest-out.csv")
    assert read("rest-out.csv") == read("expected.csv")[40:]


def test_a_closed_pipe_ends_quietly(expected):
    with piped() as process:
        converse(process, 10)
        process.stdout.close()
        print(*orders(11)[-1].values(), sep=",", file=process.stdin)
        assert process.wait() == 0 and not process.stderr.read()
    assert load("m.demur").rows == 11


def test_a_bad_row_keeps_those_already_answered(expected):
    with piped("--key kind") as process:
        converse(process, 10)
        print("1,2", file=process.stdin)
        assert process.wait() == 1 and "line 12" in process.stderr.read()
    assert sum(load("m.demur", key).rows for key in {row["kind"] for row in orders(10)}) == 10
