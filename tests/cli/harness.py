"""Running the command, and small files to run it on."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

COMMAND = [sys.executable, "-m", "demur"]


def spawned(line, **options):
    """The JSON summary of a command run in a process of its own."""
    done = subprocess.run([*COMMAND, *line.split(), "--json"], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def refused(line):
    """The message of a command that must fail, run in a process of its own."""
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True)
    assert done.returncode == 1 and not done.stdout
    assert done.stderr.startswith("demur: ") and done.stderr.count("\n") == 1
    return done.stderr


def orders(count=600, seed=0, first=1):
    """Rows whose label follows `a` and `kind`, with a little noise."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(first, first + count):
        a, b, noise = random.normal(size=3).round(4).tolist()
        kind = "xyz"[random.integers(3)]
        label = "spam" if a + (kind == "x") + noise / 10 > 0.5 else "ham"
        rows.append({"id": f"r{number}", "a": a, "b": b, "kind": kind, "label": label})
    return rows


def without(rows, *names):
    return [{name: cell for name, cell in row.items() if name not in names} for row in rows]


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def files():
    """The contents of the working folder, locks aside."""
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}
