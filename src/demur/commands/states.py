"""What the commands share about a saved state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from demur import checkpoint
from demur.errors import InputError
from demur.monitoring.summaries import StateCounts
from demur.store.monitoring_reader import RecordReader
from demur.store.record import Record

if TYPE_CHECKING:  # It imports Numba.
    from demur.store.state import State


class Told(msgspec.Struct):
    """What earlier commands were told about a state's files, so that no flag is repeated."""

    label: str | None = None
    id: str | None = None
    key: str | None = None
    label_time: str | None = None
    ignore: list[str] = []
    delay: int | str | None = None
    columns: list[str] | None = None
    """Those that the model was given in its first run."""
    reading: dict[str, dict[str, Any]] = {}
    """Keywords for `demur.io.read`, by file extension."""
    taught: dict[str, str | None] = {}
    """The columns that `demur label` was given."""

    @classmethod
    def of(cls, record: Record) -> "Told":
        return msgspec.convert(record.get("told") or {}, cls)

    def keep(self, record: Record) -> None:
        record.set("told", msgspec.to_builtins(self))


def existing(path: str) -> str:
    if not os.path.lexists(path):
        raise InputError(f"there is no state at {path}. `demur run --state` makes one")
    return path


@contextmanager
def changing(path: str, dry_run: bool = False) -> Iterator[Any]:
    """The state's model, to change in transactions. A dry run gets a copy in memory."""
    if dry_run:
        with checkpoint.reading(existing(path)) as record:
            copy = Record.of(record.database.copy())
        yield checkpoint.model_of(copy)
        return
    with checkpoint.locked(existing(path)), closing(checkpoint.writing(path)) as model:
        yield model


@contextmanager
def closing(model: Any) -> Iterator[Any]:
    """A command writes its own checkpoint, and after a failure it leaves the file as it is."""
    model._state.recovers = False
    try:
        yield model
    finally:
        model._state.close(finish=False)


def counts(state: "State", path: str) -> StateCounts:
    """The counts of an open state."""
    reader = RecordReader(state.record, state)
    return reader.state().counts(reader.models(), path)
