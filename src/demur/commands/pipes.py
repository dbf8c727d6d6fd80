"""Input from a pipe: lines that only give a label, and bad lines that must not end the run."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demur.commands.columns import Batch
from demur.commands.deciders import ById, Decided, Decider
from demur.core.decisions import Outcome
from demur.errors import InputError, StorageError
from demur.features.frames import is_text
from demur.runtime.requests import NewLabel
from demur.runtime.swap_check import SwappedLabels

_NOT_TAKEN = {
    Outcome.UNKNOWN: "no row has that id",
    Outcome.CONFLICTING: "it already has another label",
}


def decided(
    decide: Decider, batch: Batch, complain: Callable[[InputError], None]
) -> Iterator[Decided]:
    """The decisions on a batch, each committed before it is given.

    A batch that fails is taken again in halves, so that only its bad lines are lost.
    """
    runtime, before, count = decide.runtime, decide.rows, len(batch.features)
    rows_before = runtime.header.rows
    try:
        with runtime.transaction() if runtime.has_file else nullcontext():
            parts, faults = _parts(decide, batch)
    except InputError as error:
        if isinstance(error, StorageError) or runtime.header.rows != rows_before:
            raise
        decide.rows = before
        if count > 1:
            for half in (0, count // 2), (count // 2, count):
                yield from decided(decide, batch.rows(*half), complain)
            return
        parts, faults = [], [_placed(error, before + 1)]
    decide.rows = before + count
    for fault in faults:
        complain(fault)
    yield from parts


def _parts(decide: Decider, batch: Batch) -> tuple[list[Decided], list[InputError]]:
    parts, faults, start = [], [], 0
    for are_labels, rows in groupby(_are_labels(decide, batch).tolist()):
        count = len(list(rows))
        part, start = batch.rows(start, start + count), start + count
        if are_labels:
            faults += _give_labels(decide, part)
        else:
            parts.append(decide(part))
        decide.rows += count
    return parts, faults


def _are_labels(decide: Decider, batch: Batch) -> NDArray[np.bool_]:
    """Which lines have a label, and besides it only their id, key and the label's time."""
    if not isinstance(decide, ById) or batch.labels is None:
        return np.zeros(len(batch.features), bool)
    found = ~_is_blank(batch.labels)
    for name, column in zip(batch.features.column_names, batch.features.columns, strict=True):
        if name != decide.runtime.header.key_column and found.any():
            found &= _is_blank(column)
    return found


def _is_blank(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if is_text(column.type):
        return pc.equal(column, "").fill_null(True).to_numpy()
    if pa.types.is_map(column.type):
        return np.array([not cells for cells in column.to_pylist()])
    return column.is_null().to_numpy()


def _give_labels(decide: Decider, batch: Batch) -> list[InputError]:
    assert batch.ids is not None and batch.labels is not None
    ids, column, first = batch.ids.to_pylist(), decide.runtime.header.key_column, decide.rows + 1
    keys = batch.features[column].to_pylist() if column else [None] * len(ids)
    times = [None] * len(ids) if batch.label_times is None else batch.label_times.to_pylist()
    labels = [
        NewLabel(id, label, key=key or None, time=time)
        for id, key, label, time in zip(ids, keys, batch.labels.to_pylist(), times, strict=True)
    ]
    try:
        outcomes = decide.runtime.label_each(labels, parser=decide.label_parser, first=first)
    except SwappedLabels as error:
        return [InputError(f"rows {first:,} to {first + len(ids) - 1:,}: {error}")]
    faults = []
    for number, (id, outcome) in enumerate(zip(ids, outcomes, strict=True), first):
        if isinstance(outcome, InputError):
            faults.append(_placed(outcome, number))
        elif cause := _NOT_TAKEN.get(outcome):
            faults.append(InputError(f"row {number:,}: id {id!r} was not learned, since {cause}"))
    return faults


def _placed(error: InputError, number: int) -> InputError:
    """An error that names its row."""
    return error if str(error).startswith("row ") else InputError(f"row {number:,}: {error}")
