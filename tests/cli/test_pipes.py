import json
import signal
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from demur import load
from tests.cli.harness import COMMAND, orders, read, without, write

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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--key kind"])
def test_a_bad_line_is_reported_and_the_pipe_goes_on(demur, options):
    rows = orders(30)
    lines = [",".join(map(str, row.values())) for row in [*rows[:10], rows[3] | {"a": 9}]]
    lines += ["1,2", *(",".join(map(str, row.values())) for row in rows[10:])]
    with piped(options) as process:
        out, errors = process.communicate("\n".join([",".join(rows[0]), *lines, ""]))
    assert process.returncode == 1 and "line 13" in errors and "Traceback" not in errors
    assert "row 11: " in errors and "id 'r4' already belongs" in errors
    assert [line.split(",")[0] for line in out.splitlines()[1:]] == [row["id"] for row in rows]
    assert demur("inspect m.demur")["state"]["rows"] == 30


@pytest.mark.slow
def test_what_was_printed_survives_a_kill_and_can_be_read_meanwhile(demur, expected):
    with piped() as process:
        converse(process, 25)
        assert demur("inspect m.demur")["state"]["rows"] == 25
        assert demur("export m.demur --out so-far.csv")["rows"] == 25
    write("rest.csv", orders(100)[25:])
    demur("run rest.csv --state m.demur --out rest-out.csv")
    assert read("rest-out.csv") == read("expected.csv")[25:]


@pytest.mark.slow
@pytest.mark.parametrize("as_json", [False, True])
def test_a_line_with_only_an_id_and_a_label_teaches(demur, as_json):
    rows = orders(5)
    lines = [*without(rows, "label"), *({"id": row["id"], "label": row["label"]} for row in rows)]
    lines.append({"id": "nobody", "label": "ham"})
    lines.append({"id": "r1", "label": {"ham": "spam", "spam": "ham"}[rows[0]["label"]]})
    text = [json.dumps(line) for line in lines]
    if not as_json:
        text = [",".join(rows[0]), *(",".join(str(x.get(c, "")) for c in rows[0]) for x in lines)]
    with piped() as process:
        out, errors = process.communicate("\n".join([*text, ""]))
    assert len(out.splitlines()) == 6 and "'r1' was not learned" in errors
    found = demur("inspect m.demur")
    assert found["outcomes"] == {"learned": 5, "held": 1, "conflicting": 1}
    assert found["state"]["pending"] == 0
