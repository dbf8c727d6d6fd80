"""What a state costs: a short command against a long record, recording a run, and many keys.

python -m benchmarks.record
"""

import resource
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
import pyarrow as pa

from benchmarks.keyed import keyed
from benchmarks.measure import print_table
from benchmarks.scale import blocks, command, measured, write
from demur import Scored, io

FEW, MANY, SHORT = 1000, 1_000_000, 100
KEYS, ADDRESS_SPACE = 15_000, 6 << 30
REPEATS = 3


def with_ids(rows: int, first: int = 0, labelled: bool = True) -> Iterator[pa.Table]:
    for table in blocks(rows):
        ids = np.arange(first, first := first + len(table))
        yield (table if labelled else table.drop_columns("label")).append_column("id", [ids])


def saved(folder: Path, name: str, tables: Iterator[pa.Table]) -> None:
    with io.write_decisions(folder / name) as file:
        for table in tables:
            file.write(table)


def short_commands(folder: Path) -> Iterator[list[str]]:
    """Each on a fresh copy of the state, so that no turn sees another's rows."""
    saved(folder, "short.csv", with_ids(SHORT, 2 * MANY, labelled=False))
    saved(folder, "start.csv", with_ids(FEW, MANY))
    for kind in ("remembered", "pending"):
        for size in (FEW, MANY):
            state = f"{kind}-{size}.demur"
            saved(folder, "past.csv", with_ids(size, labelled=kind == "remembered"))
            measured(folder, "run", "start.csv", "--label", "label", "--id", "id", "--state", state)
            measured(folder, "run", "past.csv", "--state", state)
        labelled = with_ids(SHORT, 2 * MANY if kind == "remembered" else FEW // 2)
        saved(folder, "labels.csv", labelled)
        costs: dict[tuple[str, int], list[tuple[float, float, float]]] = {}
        for size in (FEW, MANY) * REPEATS:
            shutil.copy(folder / f"{kind}-{size}.demur", folder / "m.demur")
            for name, file in ("run", "short.csv"), ("label", "labels.csv"):
                cost = measured(folder, name, file, "--state", "m.demur")
                costs.setdefault((name, size), []).append(cost)
        for name in ("run", "label"):
            few, many = (np.min(costs[name, size], axis=0) for size in (FEW, MANY))
            walls = [f"{cost[0]:.2f} s" for cost in (few, many)]
            memory = [f"{cost[2]:.0f} MB" for cost in (few, many)]
            yield [
                f"`{name}`, {kind}",
                *walls,
                f"{many[0] / few[0]:.2f}",
                *memory,
                f"{many[2] / few[2]:.2f}",
            ]


def recording(folder: Path) -> Iterator[list[str]]:
    write(with_ids(MANY), folder)
    for options in ((), ("--no-trees",)):
        bare = command(folder, "--id", "id", *options)
        kept = command(folder, "--id", "id", *options, "--state", "whole.demur")
        size = (folder / "whole.demur").stat().st_size / 2**20
        (folder / "whole.demur").unlink()
        times = [f"{wall:.1f} s ({cpu:.1f} s)" for wall, cpu, _ in (bare, kept)]
        yield [
            " ".join(options) or "defaults",
            *times,
            f"{kept[0] / bare[0]:.2f}",
            f"{size:.0f} MB",
        ]


def many_keys(folder: Path) -> Iterator[list[str]]:
    write(keyed(blocks(10 * KEYS), KEYS), folder)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))  # Commands inherit it.
    wall, _, peak = command(folder, "--key", "key", "--state", "keys.demur")
    size = (folder / "keys.demur").stat().st_size / 2**20
    yield [f"{KEYS:,}", f"{wall:.1f} s", f"{peak:.0f} MB", f"{size:.0f} MB"]


def paths() -> Iterator[list[str]]:
    """Deciding and recording rows singly and as a table, by how many come together."""
    table = next(blocks(FEW)).drop_columns("label")
    for size in (1, FEW):
        tables, seconds = [table[at : at + size] for at in range(0, FEW, size)], []
        for as_table in (False, True):
            model, rows = Scored(table.column_names[0]), table.to_pylist()
            model.decide(rows[0], "warm-up")
            started = time.process_time()
            with model.transaction():
                if as_table:
                    for at, some in enumerate(tables):
                        model.replay(some, ids=range(at * size, (at + 1) * size))
                else:
                    for at, row in enumerate(rows):
                        model.decide(row, at)
            seconds.append(time.process_time() - started)
        yield [f"{size:,}", *(f"{1e6 * each / FEW:.0f} µs" for each in seconds)]


def main(*parts: str) -> None:
    """Measure the cost of a state.

    Parameters
    ----------
    parts
        Any of short, recording, paths and keys. Default: all.
    """
    with TemporaryDirectory() as name:
        write(blocks(100), folder := Path(name))
        command(folder)  # Compiles.
        if not parts or "short" in parts:
            header = ["Command, rows", *[f"{FEW:,}", f"{MANY:,}", "Ratio"] * 2]
            print_table(f"{SHORT} rows: time, then memory", header, short_commands(folder))
        if not parts or "recording" in parts:
            header = ["Options", "No state (CPU)", "State (CPU)", "Ratio", "File"]
            print_table(f"{MANY:,} rows", header, recording(folder))
        if not parts or "paths" in parts:
            print_table("Time for each row", ["Rows together", "Singly", "As a table"], paths())
        if not parts or "keys" in parts:
            header = ["Keys", "Time", "Peak memory", "File"]
            print_table("Ten rows a key, in 6 GiB of address space", header, many_keys(folder))


if __name__ == "__main__":
    cyclopts.run(main)
