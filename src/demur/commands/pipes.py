"""Rows that come only once: lines that only teach, and bad lines that must not end the run."""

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
from demur.store import teaching
from demur.store.teaching import Giving


def decided(
    decide: Decider, batch: Batch, complain: Callable[[InputError], None]
) -> Iterator[Decided]:
    """Each part is committed before it is given. A batch that fails is taken again in halves."""
    state, before, count = decide.state, decide.rows, len(batch.features)
    rows_before = state.record.header.rows
    try:
        with state.transaction() if state.recording else nullcontext():
            parts, faults = _parts(decide, batch)
    except InputError as error:
        if isinstance(error, StorageError) or state.record.header.rows != rows_before:
            raise
        decide.rows = before
        if count > 1:
            for half in (0, count // 2), (count // 2, count):
                yield from decided(decide, batch.rows(*half), complain)
            return
        place = "" if str(error).startswith("row ") else f"row {before + 1:,}: "
        parts, faults = [], [InputError(f"{place}{error}")]
    decide.rows = before + count
    for fault in faults:
        complain(fault)
    yield from parts


def _parts(decide: Decider, batch: Batch) -> tuple[list[Decided], list[InputError]]:
    parts, faults, start = [], [], 0
    for teaches, rows in groupby(_only_teach(decide, batch).tolist()):
        count = len(list(rows))
        part, start = batch.rows(start, start + count), start + count
        if teaches:
            faults += _teach(decide, part)
        else:
            parts.append(decide(part))
        decide.rows += count
    return parts, faults


def _only_teach(decide: Decider, batch: Batch) -> NDArray[np.bool_]:
    """Which lines have a label, and besides it only their id, key and the label's time."""
    if not isinstance(decide, ById) or batch.labels is None:
        return np.zeros(len(batch.features), bool)
    found = ~_is_blank(batch.labels)
    for name, column in zip(batch.features.column_names, batch.features.columns, strict=True):
        if name != decide.state.key_column and found.any():
            found &= _is_blank(column)
    return found


def _is_blank(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if is_text(column.type):
        return pc.equal(column, "").fill_null(True).to_numpy()
    if pa.types.is_map(column.type):
        return np.array([not cells for cells in column.to_pylist()])
    return column.is_null().to_numpy()


def _teach(decide: Decider, batch: Batch) -> list[InputError]:
    state, faults = decide.state, []
    assert batch.ids is not None and batch.labels is not None
    ids, column = batch.ids.to_pylist(), state.key_column
    keys = batch.features[column].to_pylist() if column else [None] * len(ids)
    times = [None] * len(ids) if batch.label_times is None else batch.label_times.to_pylist()
    lines = zip(ids, keys, batch.labels.to_pylist(), times, strict=True)
    for number, (id, key, label, time) in enumerate(lines, decide.rows + 1):
        row = teaching.find(state, id, key or None)
        cells = None if time is None else [time]
        (known,) = teaching.times_of(state, cells, [row], number, decide.label_parser)
        standing = state.record.label_of(row)
        outcome = teaching.teach(state, row, standing, label, Giving(time=known))
        if outcome in (Outcome.UNKNOWN, Outcome.CONFLICTING):
            cause = f"it already has the label {standing!r}" if row else "no row has that id"
            faults.append(InputError(f"row {number:,}: id {id!r} was not taught, since {cause}"))
    return faults
