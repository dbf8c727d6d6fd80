"""`demur run --key`: the gain from a second job, and the memory and disk that each key takes.

python -m benchmarks.keyed
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
import pyarrow as pa

from benchmarks.measure import print_table
from benchmarks.scale import BLOCK, blocks, command, write

WORDS = 20
VOCABULARY = 50_000
FEW_KEYS, MANY_KEYS = 16, 1000
ROWS_A_KEY = 500


def messages(rows: int) -> Iterator[pa.Table]:
    """Text with Zipf's word frequencies, labelled by a noisy vote of its words."""
    random = np.random.default_rng(0)
    leaning = random.normal(size=VOCABULARY)
    spelled = np.array([f"w{word}" for word in range(VOCABULARY)], object)
    for start in range(0, rows, BLOCK):
        words = (VOCABULARY ** random.random((min(BLOCK, rows - start), WORDS))).astype(int)
        vote = leaning[words].sum(axis=1) + random.normal(size=len(words))
        text = [" ".join(message) for message in spelled[words]]
        yield pa.table({"text": text, "label": (vote > 0).astype(np.int8)})


def keyed(tables: Iterable[pa.Table], keys: int) -> Iterator[pa.Table]:
    random = np.random.default_rng(1)
    for table in tables:
        yield table.append_column("key", pa.array(random.integers(keys, size=len(table))))


STREAMS = {"20 words of text": messages, "8 numbers": blocks}
RACES = [
    ("20 words of text", 2_000_000, FEW_KEYS),
    ("8 numbers", 10_000_000, FEW_KEYS),
    ("8 numbers", 1_000_000, MANY_KEYS),
]


def jobs(folder: Path) -> Iterator[list[str]]:
    for name, rows, keys in RACES:
        write(keyed(STREAMS[name](rows), keys), folder)
        one, two = (command(folder, "--key", "key", "--jobs", count) for count in "12")
        times = [f"{wall:.1f} s ({cpu:.1f} s)" for wall, cpu, _ in (one, two)]
        yield [name, f"{rows:,}", f"{keys:,}", *times, f"{one[0] / two[0]:.2f}"]


def memory(folder: Path) -> Iterator[list[str]]:
    """What a run takes beyond the same rows under one key."""
    for name, stream in STREAMS.items():
        peaks, sizes = [], []
        for keys in (1, MANY_KEYS):
            write(keyed(stream(MANY_KEYS * ROWS_A_KEY), keys), folder)
            peaks.append(command(folder, "--key", "key")[2])
            command(folder, "--key", "key", "--state", "state.demur")
            sizes.append((folder / "state.demur").stat().st_size / 2**20)
            (folder / "state.demur").unlink()
        each = (f"{1024 * (many - one) / (MANY_KEYS - 1):.0f} kB" for one, many in (peaks, sizes))
        yield [name, f"{peaks[1]:.0f} MB", *each]


def main(*parts: str) -> None:
    """Measure what a second job gains, and what each key costs.

    Parameters
    ----------
    parts
        Any of jobs and memory. Default: both.
    """
    with TemporaryDirectory() as name:
        write(blocks(100), folder := Path(name))
        command(folder)  # Compiles.
        if not parts or "jobs" in parts:
            header = ["Columns", "Rows", "Keys", "One job (CPU)", "Two jobs (CPU)", "Gain"]
            print_table("A second job", header, jobs(folder))
        if not parts or "memory" in parts:
            header = ["Columns", "Peak memory", "Memory a key", "Disk a key"]
            print_table(f"{MANY_KEYS:,} keys of {ROWS_A_KEY} rows", header, memory(folder))


if __name__ == "__main__":
    cyclopts.run(main)
