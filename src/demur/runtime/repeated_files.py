"""Recognising a file without ids that a state has been run on, so that it is not learned twice."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from demur.core.contract import Integers
from demur.errors import InputError
from demur.features import fingerprints
from demur.features.fingerprints import Digests
from demur.features.serialization import to_json
from demur.runtime.record import Record
from demur.storage.records import RUN, InputDigest

_RUNS_KEPT = 1000
_DIGESTS_KEPT = 1_000_000
_FEWEST = 20  # Fewer new rows may all be repeats by chance.
_STRETCH = 8  # Rows. Where rows often recur, a stretch of them still does not.


class LabelledTable(Protocol):
    """Some of a file's rows."""

    @property
    def features(self) -> pa.Table: ...
    @property
    def labels(self) -> pa.ChunkedArray | None: ...


def row_id(number: int) -> str:
    """The id of a row that has none. A bare number could meet a real id in a later file."""
    return f"row {number}"


class FileDigest:
    """A running digest of a file's rows, and the numbers that the model gave them.

    A file that begins with the whole of an earlier run, labels and all, repeats those rows. That
    covers a rerun, a run that was interrupted, and a log that has grown since. Any other file that
    mostly repeats earlier rows is refused, since nothing tells which row is which.
    """

    def __init__(self, record: Record, look_ahead: Iterator[LabelledTable], piped: bool) -> None:
        self._record, self._rows, self._digest = record, 0, 0
        # Marks are [rows, digest] at each power of two and at the end. Spans are [first, count].
        self._run: dict[str, Any] = {"marks": [], "spans": [], "version": 2}
        self._batch: int | None = None
        self._new: list[Digests] = []
        lines, spans = record.repository.batches.digests(), []
        if lines:
            runs = [json.loads(line.trail) for line in lines]
            # Runs of 0.2.0 have no version, and may have the legacy fingerprints.
            forms = (False,) if all("version" in run for run in runs) else (False, True)
            ahead = (
                np.array([_contents(batch, legacy) for legacy in forms]) for batch in look_ahead
            )
            seen = [np.empty((len(forms), 0), np.uint64)]
            spans = _longest_repeat(runs, ahead, seen)
            seen += () if piped else ahead
            for rest in np.hstack(seen)[:, sum(n for _, n in spans) :]:
                _check_mostly_new(rest, (line.digests for line in lines))
        self._repeated = np.concatenate([np.arange(0), *(np.arange(a, a + n) for a, n in spans)])
        if (
            spans
            and spans[0][0] <= _forgotten(record)
            and not record.find_all([row_id(spans[0][0])])
        ):
            raise InputError(
                "this file has already been run on this state, and would be learned twice: "
                "the state no longer remembers its decisions"
            )

    def numbers(self, count: int) -> Integers:
        """The numbers of the next rows: those that they had before, then the model's next."""
        old = self._repeated[self._rows : self._rows + count]
        return np.append(old, self._record.header.rows + 1 + np.arange(count - len(old)))

    def extend(self, batch: LabelledTable, numbers: Integers) -> None:
        """Add rows that have been decided under these numbers."""
        contents = _contents(batch)
        self._new.append(contents[max(len(self._repeated) - self._rows, 0) :])
        digests = _running_digests(contents, self._rows, self._digest)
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
        if self._rows > len(self._repeated):
            self._batch = self._batch or self._record.batch(RUN).batch
            self._record.repository.put([InputDigest(self._batch, to_json(self._run))])

    def finish(self) -> None:
        """Keep the new rows' digests, and let go of the oldest."""
        if self._batch is None:
            return
        repository, digests = self._record.repository, np.concatenate(self._new)[-_DIGESTS_KEPT:]
        repository.put([InputDigest(self._batch, to_json(self._run), digests.tobytes())])
        lines, room = repository.batches.digests()[::-1], _DIGESTS_KEPT
        for line in lines:
            if line.digests and room <= 0:
                repository.put([InputDigest(line.batch, line.trail)])
            room -= len(line.digests or b"") // 8
        repository.batches.delete_digests([line.batch for line in lines[_RUNS_KEPT:]])


def _forgotten(record: Record) -> int:
    """How many rows are not in the record."""
    return record.repository.checkpoints.all()[0].rows


def _check_mostly_new(contents: Digests, earlier: Iterable[bytes | None]) -> None:
    """Only what came exactly once before counts. A fresh sample meets under 1/e of those."""
    past = np.frombuffer(b"".join(filter(None, earlier)), np.uint64)
    if len(contents) < _FEWEST:
        return
    for view in (np.asarray, _stretches):
        distinct, counts = np.unique(view(past), return_counts=True)
        once, new = np.append(distinct[counts == 1], np.uint64(2**64 - 1)), view(contents)
        if (share := np.mean(once[np.searchsorted(once, new)] == new)) > 0.5:
            raise InputError(
                f"about {share:.0%} of this file's new rows repeat ones that the state has already "
                "learned. Leave those out, or start a state with --id, which knows each row"
            )


def _stretches(contents: Digests) -> Digests:
    """A digest of each row with those just after it."""
    sums = np.cumsum(contents)
    return sums[_STRETCH:] - sums[:-_STRETCH]


def _longest_repeat(
    runs: list[dict[str, Any]], batches: Iterator[Digests], seen: list[Digests]
) -> list[list[int]]:
    """The spans of the longest run that the batches begin with. Reads no further than it must.

    Each batch has one line of digests for each form of fingerprint.
    """
    longest: dict[str, Any] = {"marks": [[0, 0]], "spans": []}
    rows, digest = 0, np.zeros((1, 1), np.uint64)
    for contents in batches:
        seen.append(contents)
        digests = _running_digests(contents, rows, digest)
        before, rows, digest = rows, rows + digests.shape[1], digests[:, -1:]
        runs = [
            run
            for run in runs
            if all(
                np.uint64(mark) in digests[:, at - before - 1]
                for at, mark in run["marks"]
                if before < at <= rows
            )
        ]
        longest = max([longest, *(run for run in runs if _length(run) <= rows)], key=_length)
        if not (runs := [run for run in runs if _length(run) > rows]):
            break
    return longest["spans"]


def _length(run: dict[str, Any]) -> int:
    return run["marks"][-1][0]


def _contents(batch: LabelledTable, legacy: bool = False) -> Digests:
    contents = fingerprints.of_table(batch.features, legacy)
    if batch.labels is not None:
        contents += fingerprints.of_table(pa.table({"": batch.labels}), legacy)
    return contents


def _running_digests(contents: Digests, rows_before: int, digest_before: Any) -> Digests:
    places = np.arange(rows_before, rows_before + contents.shape[-1], dtype=np.uint64)
    return np.cumsum(fingerprints.mix(contents + places), axis=-1) + np.uint64(digest_before)
