"""How often `demur check` is quiet on real streams, and whether it catches a broken column."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import demur
from benchmarks import data
from benchmarks.data import Stream
from benchmarks.measure import print_table

DAYS, HISTORY = 20, 0.2
FAULTY_DAYS = (1, 9, 17)
KINDS = {"Any": "any", "Target": "target", "Labels": "labels", "Columns": "columns"}


def main(folder: Path, *names: str, shuffle: bool = False) -> None:
    """Run the daily loop on each stream, and check the state after each day's decisions.

    The first fifth is labelled history. On three of the 20 days, copies of the state get the day's
    rows with one column blank, and with one column of amounts times 100.

    Parameters
    ----------
    folder
        Holds the streams, as NAME.csv or NAME.csv.gz.
    names
        The streams to run. By default, all.
    shuffle
        Shuffle each stream, which makes it steady.
    """
    streams = data.read_folder(folder, names)
    print_table(
        f"Days of {DAYS} with an alert, and faults whose column was named on their first day",
        ["Stream", *KINDS, "Blank", "Times 100"],
        (_line(_shuffled(stream) if shuffle else stream) for stream in streams),
    )


def _shuffled(stream: Stream) -> Stream:
    order = np.random.default_rng(0).permutation(len(stream.rows))
    return Stream(stream.name, stream.rows.take(order), stream.labels.take(order))


def _line(stream: Stream) -> list[str]:
    model, counts = demur.Classifier(), Counter[str]()
    edges = np.linspace(HISTORY * len(stream.rows), len(stream.rows), DAYS + 1).astype(int).tolist()
    model.replay(stream.rows[: edges[0]], stream.labels[: edges[0]], ids=range(edges[0]))
    for day in range(DAYS):
        ids = range(edges[day], edges[day + 1])
        rows = stream.rows[ids.start : ids.stop]
        for fault, name, broken in faults(rows, day) if day in FAULTY_DAYS else ():
            copy = deepcopy(model)
            copy.replay(broken, ids=ids)
            counts[fault] += any(name in alert["columns"] for alert in demur.check(copy))
            counts[f"{fault} tried"] += 1
        model.replay(rows, ids=ids)
        kinds = {alert["kind"].partition("-")[0] for alert in demur.check(model)}
        counts.update(kinds and kinds | {"any"})
        model.label_many(ids, stream.labels[ids.start : ids.stop], force=True)
    caught = (f"{counts[fault]} of {counts[f'{fault} tried']}" for fault in ("blank", "units"))
    return [stream.name, *(str(counts[kind]) for kind in KINDS.values()), *caught]


def faults(rows: pa.Table, seed: int) -> Iterator[tuple[str, str, pa.Table]]:
    """Each in a column picked at random. Amounts are numbers of which few are 0 or alike."""

    def replaced(name: str, cells: Any) -> pa.Table:
        return rows.set_column(rows.column_names.index(name), name, cells)

    random = np.random.default_rng(seed)
    name = str(random.choice(rows.column_names))
    yield "blank", name, replaced(name, pa.nulls(len(rows), rows[name].type))
    amounts = [
        field.name
        for field in rows.schema
        if (pa.types.is_floating(field.type) or pa.types.is_integer(field.type))
        and len(rows[field.name].unique()) > 12
        and pc.mean(pc.not_equal(rows[field.name], 0)).as_py() > 0.5
    ]
    if amounts:
        name = str(random.choice(amounts))
        yield "units", name, replaced(name, pc.multiply(rows[name], 100))


if __name__ == "__main__":
    cyclopts.run(main)
