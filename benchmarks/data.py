"""Labelled streams, read from CSV files."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv

LABEL = "label"


class Stream(NamedTuple):
    """A named table of rows in order, with their labels."""

    name: str
    rows: pa.Table
    labels: pa.Array

    @property
    def delay(self) -> int:
        """The rows by which its labels are late in the benchmarks: 2%, and at most 1,000."""
        return min(round(0.02 * len(self.rows)), 1000)

    def head(self, count: int) -> "Stream":
        return Stream(self.name, self.rows[:count], self.labels[:count])


def read(path: Path) -> Stream:
    try:
        table = csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True))
    except (OSError, pa.ArrowInvalid) as error:
        sys.exit(f"cannot read {path}: {error}")
    if LABEL not in table.column_names:
        sys.exit(f"{path} has no column named {LABEL!r}")
    table = table.combine_chunks()
    return Stream(_name(path), table.drop_columns(LABEL), table[LABEL].chunk(0))


def read_folder(folder: Path, names: Iterable[str] = ()) -> list[Stream]:
    """The named streams, or else all, each from NAME.csv or NAME.csv.gz."""
    paths = {
        _name(path): path for path in sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    }
    names = list(names) or list(paths)
    if not names:
        sys.exit(f"{folder} holds no .csv or .csv.gz file")
    if missing := [name for name in names if name not in paths]:
        sys.exit(f"{folder} lacks {', '.join(missing)}: see docs/explanation/benchmarks.md")
    return [read(paths[name]) for name in names]


def _name(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".csv")
