"""Why encoding and tokenising each have two paths: their speed ratios, in processor time."""

import random
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import cyclopts
import pyarrow as pa

from benchmarks.measure import best_in_turns, print_table, processor_seconds
from demur.features.table_encoder import TableEncoder
from demur.features.texts import TextBatch
from demur.features.tokens import tokenize


def main(*, rows: int = 20_000, repeats: int = 3) -> None:
    """Time the encoder's two paths and the tokeniser's, on generated rows.

    Parameters
    ----------
    rows
        The length of each table.
    repeats
        Runs of each, of which the fastest counts.
    """
    rng = random.Random(0)
    words = [f"word{index}" for index in range(2000)]
    tables: dict[str, list[dict[str, Any]]] = {
        "20 numbers": [{f"x{at}": rng.random() for at in range(20)} for _ in range(rows)],
        "10 categories": [{f"c{at}": rng.choice("abcde") for at in range(10)} for _ in range(rows)],
        "20 words of text": [{"note": " ".join(rng.choices(words, k=20))} for _ in range(rows)],
    }
    lines = []
    for name, dicts in tables.items():
        table = pa.Table.from_pylist(dicts)
        by_row = partial(_by_row, dicts)
        lines.append([name, _ratio(by_row, partial(_by_column, table), repeats)])
    print_table("Encoding a table: time by row over time by column", ["Row", "Ratio"], lines)

    cells = [row["note"] for row in tables["20 words of text"]]
    short = [f"{first} {second}" for first, second in pairwise(words)]
    lines = [
        [
            "A column of texts",
            _ratio(partial(_in_python, cells), lambda: TextBatch("note", cells).words(), repeats),
        ],
        [
            "One short cell at a time",
            _ratio(partial(_in_python, short), partial(_compiled_singly, short), repeats),
        ],
    ]
    print_table("Tokenising: time in Python over time compiled", ["Input", "Ratio"], lines)


def _ratio(first: Callable[[], object], second: Callable[[], object], repeats: int) -> str:
    timers = {
        "first": partial(processor_seconds, first),
        "second": partial(processor_seconds, second),
    }
    seconds = best_in_turns(timers, repeats)
    return f"{seconds['first'] / seconds['second']:.1f}"


def _by_row(rows: list[dict[str, Any]]) -> None:
    deque(map(TableEncoder().encode_row, rows), 0)


def _by_column(table: pa.Table) -> None:
    deque(TableEncoder().encode(table), 0)


def _in_python(cells: list[str]) -> None:
    for cell in cells:
        tokenize("note", None, cell)


def _compiled_singly(cells: list[str]) -> None:
    for cell in cells:
        TextBatch("note", [cell]).words()


if __name__ == "__main__":
    cyclopts.run(main)
