"""Start-up, time and peak memory of `demur run` as files grow.

python -m benchmarks.scale [ROWS ...]
"""

import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
import pyarrow as pa

import demur
from demur import io

WIDTH = 8
BLOCK = 100_000

# A child's peak memory counts its parent's too, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def blocks(rows: int) -> Iterator[pa.Table]:
    """Numbers labelled by a slowly turning halfspace, with noise."""
    random = np.random.default_rng(0)
    for start in range(0, rows, BLOCK):
        X = random.normal(size=(min(BLOCK, rows - start), WIDTH)).round(5)
        angle = (start + np.arange(len(X))) / 200_000
        score = np.cos(angle) * X[:, 0] + np.sin(angle) * X[:, 1] + random.normal(0, 0.3, len(X))
        columns = {f"x{index}": X[:, index] for index in range(WIDTH)}
        yield pa.table(columns | {"label": (score > 0).astype(np.int8)})


def write(tables: Iterable[pa.Table], folder: Path) -> None:
    with io.write_decisions(folder / "in.csv") as file:
        for table in tables:
            file.write(table)


def command(folder: Path, *options: str) -> tuple[float, float, float]:
    """The cost of a run on the file written."""
    return measured(folder, "run", "in.csv", "--label", "label", "--out", "out.csv", *options)


def measured(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """A command's wall seconds, CPU seconds and largest process's peak megabytes."""
    run = [sys.executable, "-m", "demur", *arguments]
    output = subprocess.check_output([sys.executable, "-c", _MEASURE, *run], cwd=folder)
    wall, cpu, peak = map(float, output.split())
    return wall, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10)


def replay_seconds(rows: int) -> float:
    model, seconds = demur.Classifier(), 0.0
    for table in blocks(rows):
        start = time.process_time()
        model.replay(table.drop_columns("label"), table["label"])
        seconds += time.process_time() - start
    return seconds


def main(*sizes: int) -> None:
    """Measure on files of these numbers of rows: by default a million and ten million."""
    replay_seconds(100)
    with TemporaryDirectory() as folder:
        write(blocks(100), Path(folder))
        command(Path(folder))
        print(f"\n{'rows':>12} {'wall s':>8} {'CPU s':>8} {'replay s':>9} {'peak MB':>8}")
        for rows in (100, *(sizes or (1_000_000, 10_000_000))):
            write(blocks(rows), Path(folder))
            wall, cpu, peak = command(Path(folder))
            print(f"{rows:12,} {wall:8.2f} {cpu:8.2f} {replay_seconds(rows):9.2f} {peak:8.0f}")


if __name__ == "__main__":
    cyclopts.run(main)
