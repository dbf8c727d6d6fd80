"""Run each command again and again, killed at a random moment, and check what it leaves.

It forks, so that no run pays for imports. The test that runs it writes the files that it needs.
"""

import gc
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import demur
import demur.cli.app
import demur.cli.terminal
import demur.commands.edit
import demur.commands.run
from demur.cli import main

FORMAT_1 = Path(__file__).parents[1] / "checkpoints" / "v1" / "score.demur"
COMMANDS = [
    ("old.demur", "run in.csv --state {} --out {}.csv"),
    ("old.demur", "label more-labels.csv --state {}"),
    ("old.demur", "undo {}"),
    ("old.demur", "set {} --max-error 0.1 --keep 2000"),
    ("old.demur", "forget {} --ids labels.csv"),
    ("old.demur", "run - --state {}"),
    (FORMAT_1, "set {} --max-error 0.1"),
]


def forked(start, line, path, seconds=None):
    shutil.copy(start, path)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.close(writing)
        os.dup2(reading, 0)
        os.dup2(os.open(f"{path}.out", os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.argv = ["demur", *line.format(path, path).split()]
        try:
            main()
        finally:
            os._exit(0)
    lines, began = Path("in.csv").read_bytes().splitlines(True)[:40], time.perf_counter()
    while lines and line.startswith("run -") and time.perf_counter() - began < (seconds or 9):
        os.write(writing, lines.pop(0))
        time.sleep(0.003)
    os.close(writing)
    if seconds is not None:
        time.sleep(max(seconds - (time.perf_counter() - began), 0))
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(reading)
    return time.perf_counter() - began


def contents(path):
    model = demur.load(path)
    probes = [{"a": a / 10, "x": a / 10} for a in range(10)]
    return model.export().to_pydict(), model.options, model.pending, list(model.preview(probes))


def given_out(path):
    """The ids in the whole lines of the output."""
    text = "".join(p.read_text() for p in (Path(f"{path}.csv"), Path(f"{path}.out")) if p.exists())
    return {line.split(",")[0] for line in text.split("\n")[:-1] if line.startswith("r")}


if __name__ == "__main__":
    gc.freeze()  # So that no child copies the imported modules in order to collect garbage.
    moments, kills = random.Random(0), 0
    for number, (start, line) in enumerate(COMMANDS):
        before = contents(start)
        length = forked(start, line, f"whole{number}.demur")
        after = contents(f"whole{number}.demur")
        assert after != before, line
        for _ in range(int(sys.argv[1])):
            kills += 1
            forked(start, line, path := f"killed{kills}.demur", moments.uniform(0.3, 1.1) * length)
            found = contents(path)
            assert line.startswith("run -") or found in (before, after), line
            assert given_out(path) <= set(found[0]["id"]), line
    print(kills, "kills")
