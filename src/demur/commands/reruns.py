"""Knowing a file that a saved model has already been run on, so that it is not learned twice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from demur.commands.columns import Batch
from demur.commands.keyed import Keyed
from demur.core.contract import Integers
from demur.errors import InputError
from demur.learners.model import Model
from demur.store import fingerprints
from demur.store.fingerprints import Digests
from demur.store.history import REMEMBERED

_RUNS_KEPT = 1000


def row_key(number: int) -> str:
    """The id of a row that has none. A bare number could meet a real id in a later file."""
    return f"row {number}"


def note_first_row(model: Model | Keyed, batch: Batch, id: str) -> None:
    """Ids find their own rows again, unless the model has since forgotten them."""
    mark = f"{fingerprints.of_table(batch.features[:1])[0]:x} {id}"
    firsts = model.metadata.setdefault("first_rows", {})
    _check_remembered(model, firsts.setdefault(mark, model.rows + 1))
    if len(firsts) > _RUNS_KEPT:
        del firsts[next(iter(firsts))]


class Trail:
    """A running digest of a file's rows, and the numbers that the model gave them.

    A file that begins with the whole of an earlier run, labels and all, repeats those rows. That
    covers a rerun, a run that was interrupted, and a log that has grown since.
    """

    def __init__(self, model: Model | Keyed, look_ahead: Iterator[Batch]) -> None:
        self._model, self._rows, self._digest = model, 0, 0
        self._runs = model.metadata.setdefault("runs", [])
        # Marks are [rows, digest] at each power of two and at the end. Spans are [first, count].
        self._run: dict[str, Any] = {"marks": [], "spans": []}
        spans = _longest_repeat(self._runs, look_ahead) if self._runs else []
        if spans:
            _check_remembered(model, spans[0][0])
        self._repeated = np.concatenate([np.arange(0), *(np.arange(a, a + n) for a, n in spans)])

    def numbers(self, count: int) -> Integers:
        """Of the next rows: the ones they had before, then the model's next."""
        old = self._repeated[self._rows : self._rows + count]
        return np.append(old, self._model.rows + 1 + np.arange(count - len(old)))

    def extend(self, batch: Batch, numbers: Integers) -> None:
        if self._rows == 0:
            self._runs[:] = [*self._runs, self._run][-_RUNS_KEPT:]
        digests = _running_digests(batch, self._rows, self._digest)
        before, self._rows, self._digest = self._rows, self._rows + len(digests), int(digests[-1])
        marks, spans = self._run["marks"], self._run["spans"]
        powers = [1 << bit for bit in range(before.bit_length(), self._rows.bit_length())]
        marks[before.bit_length() :] = [
            [rows, int(digests[rows - before - 1])] for rows in (*powers, self._rows)
        ]
        for span in np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1):
            if spans and sum(spans[-1]) == span[0]:
                spans[-1][1] += len(span)
            else:
                spans.append([int(span[0]), len(span)])


def _longest_repeat(runs: list[dict[str, Any]], batches: Iterator[Batch]) -> list[list[int]]:
    """The spans of the longest run that the batches begin with. Reads no further than it must."""
    longest: dict[str, Any] = {"marks": [[0, 0]], "spans": []}
    rows = digest = 0
    for batch in batches:
        digests = _running_digests(batch, rows, digest)
        before, rows, digest = rows, rows + len(digests), int(digests[-1])
        runs = [
            run
            for run in runs
            if all(
                digests[at - before - 1] == mark for at, mark in run["marks"] if before < at <= rows
            )
        ]
        longest = max([longest, *(run for run in runs if _length(run) <= rows)], key=_length)
        if not (runs := [run for run in runs if _length(run) > rows]):
            break
    return longest["spans"]


def _length(run: dict[str, Any]) -> int:
    return run["marks"][-1][0]


def _running_digests(batch: Batch, rows_before: int, digest_before: int) -> Digests:
    content = fingerprints.of_table(batch.features)
    if batch.labels is not None:
        content += fingerprints.of_table(pa.table({"": batch.labels}))
    places = np.arange(rows_before, rows_before + len(content), dtype=np.uint64)
    return np.cumsum(fingerprints.mix(content + places)) + np.uint64(digest_before)


def _check_remembered(model: Model | Keyed, row_number: int) -> None:
    if model.remembered < model.rows and model.rows - row_number >= REMEMBERED:
        raise InputError(
            "this file has already been run on this state, and would be learned twice: "
            f"the state remembers only the latest {REMEMBERED:,} decisions"
        )
