"""One key's model, and the task that decides some keys' rows wherever it is run."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

import pyarrow as pa

from demur import checkpoint
from demur.core.contract import Records
from demur.errors import InputError
from demur.learners.model import Model
from demur.store import parcel


class Stream:
    """The model is either open, or packed in a parcel to travel, to be saved or to spare memory."""

    def __init__(self, key: str, model: bytes, sketch: dict[str, Any] | None = None) -> None:
        self.key = key
        self._model: Model | bytes = model
        self._sketch = sketch or {}

    @contextmanager
    def opened(self, keep_open: bool) -> Iterator[Model]:
        try:
            if isinstance(self._model, bytes):
                self._model = checkpoint.unpacked(self._model)
            yield self._model
        except InputError as error:
            raise InputError(f"in the rows of key {self.key!r}: {error}") from None
        if not keep_open:
            self.packed()

    def packed(self) -> bytes:
        if isinstance(self._model, Model):
            self._sketch, self._model = self.sketch(), checkpoint.packed(self._model)
        return self._model

    def sketch(self) -> dict[str, Any]:
        """What summaries need to know without opening the model, as JSON values."""
        if isinstance(model := self._model, bytes):
            return self._sketch
        return {
            "rows": model.rows,
            "pending": model.pending,
            "expired": model.expired,
            "remembered": model.remembered,
            "outcomes": dict(+Counter(model.outcomes)),
            "columns": [list(column) for column in model.columns()],
            "notes": model.notes(),
        }

    def ids(self) -> list[str]:
        return parcel.unpack(self.packed())[0]["ids"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.key, self.packed(), self._sketch)


class Done(NamedTuple):
    stream: Stream
    verdicts: Records
    labels: tuple[Any, ...]
    """What this key's codes stand for."""
    repeats: int
    """Rows that had been decided before."""


class Task(NamedTuple):
    """Some keys with their rows end to end.

    Sent to a worker it carries copies of the models, so it can be run again if the worker dies.
    """

    streams: list[Stream]
    lengths: list[int]
    features: pa.Table
    labels: pa.ChunkedArray | None
    ids: pa.Array | None
    delay: int
    keep_open: bool
    na: str | None

    def run(self) -> list[Done]:
        done, stop = [], 0
        for stream, length in zip(self.streams, self.lengths, strict=True):
            rows, stop = slice(stop, stop + length), stop + length
            labels, ids = (None if part is None else part[rows] for part in (self.labels, self.ids))
            stream = stream if self.keep_open else copy(stream)
            with stream.opened(self.keep_open) as model:
                model.labels.settle_na(self.na)
                expected = model.rows + length
                decisions = model.replay(self.features[rows], labels, self.delay, ids)
                done.append(
                    Done(stream, decisions.verdicts, decisions.labels, expected - model.rows)
                )
        return done
