"""Memory and the cost of checkpoints, with millions of cards and devices."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import cyclopts
import numpy as np
import psutil
import pyarrow as pa
from numpy.typing import NDArray

import demur
from benchmarks.measure import print_table

COLUMNS = ("card", "device", "email", "address", "phone")
_CHUNK = 20_000


def main(values: int = 5_000_000, checkpoints: int = 8, rows_between: int = 10_000) -> None:
    """Fill the histories, save them, and then save again after each few rows of known values.

    Parameters
    ----------
    values
        How many distinct values to give the histories, over five columns.
    checkpoints
        How many later checkpoints to average over.
    rows_between
        The rows before each of those.
    """
    roles = dict.fromkeys(COLUMNS, "category")
    model = demur.Classifier(time="time", roles=roles, trees=False, seed=0)
    random, rows = np.random.default_rng(0), values // len(COLUMNS)
    _replay(model, 0, np.arange(_CHUNK))  # Compiles, and fills the other experts' tables.
    memory = psutil.Process().memory_info
    before = memory().rss
    for start in range(_CHUNK, rows, _CHUNK):
        _replay(model, start, np.arange(start, min(start + _CHUNK, rows)))
    held = model.learner.engine.state.panel.history.known.counts[0]["used"]
    lines = [
        ["Values held", f"{held:,}"],
        ["MB that they take", f"{(memory().rss - before) / 1e6:.0f}"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "entities.demur"
        model.save(path)
        del model
        first, later = _checkpoint_bytes(path), []
        for start in range(rows, rows + checkpoints * rows_between, rows_between):
            with demur.open(path) as model:
                _replay(model, start, random.integers(rows, size=rows_between))
            later.append(_checkpoint_bytes(path))
    for title, size in ("the first checkpoint", first), ("a later one, on average", np.mean(later)):
        lines.append([f"MB written by {title}", f"{size / 1e6:.1f}"])
    print_table("Histories of many values", ["Measure", "Result"], lines)


def _replay(model: demur.Classifier, start: int, ids: NDArray[np.int64]) -> None:
    random = np.random.default_rng(start)
    table = {name: np.char.add(name[0], ids.astype(str)) for name in COLUMNS}
    table["time"] = np.datetime64("2026-01-01", "s") + start + np.arange(len(ids))
    table["amount"] = random.lognormal(3, 1, len(ids)).round(2)
    model.replay(pa.table(table), random.random(len(ids)) < 0.01)


def _checkpoint_bytes(path: Path) -> int:
    """Return the bytes that the latest checkpoint added to the snapshots."""
    latest = "(SELECT max(event) FROM snapshots)"
    with closing(sqlite3.connect(path)) as database:
        sql = f"SELECT sum(length(data)) FROM snapshots WHERE event = {latest}"
        return database.execute(sql).fetchone()[0]


if __name__ == "__main__":
    cyclopts.run(main)
