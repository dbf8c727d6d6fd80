"""One model for each value of a key column, behind the part of `Model` that a run uses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa

from demur import checkpoint
from demur.commands.executors import InProcess, Processes
from demur.commands.streams import Stream, Task
from demur.core.contract import NO_LABEL, Integers
from demur.core.driver import VERDICT
from demur.encoding.encoder import Column
from demur.encoding.frames import as_column
from demur.errors import InputError
from demur.learners.decisions import Decisions
from demur.learners.model import Model
from demur.store import archive
from demur.store.history import id_text

MAX_KEYS = 20_000
MAX_LABELS = 1000  # Over all keys.
MAX_OPEN = 2000  # With more keys than this, a model is packed between its turns.

_TASKS = 32  # For each batch. Small ones at the end keep all workers busy until it is done.
_KEY_COST = 1000  # Opening and packing a model takes about as long as so many rows.
_FEW_ROWS = 100
_MEGABYTE = 1 << 20


class Keyed:
    """Each key's decisions are those of a model that saw only that key's rows."""

    def __init__(self, blank: Model, column: str) -> None:
        self.column = column
        self.streams: dict[str, Stream] = {}
        self.executor: Executor = InProcess()
        self.rows = 0
        self.metadata: dict[str, Any] = {}
        self._blank = checkpoint.packed(blank)
        self.shared = blank
        """Decides nothing, but has the options that all keys share, and the labels of them all."""
        self.labels = blank.labels
        self.labels.limit = MAX_LABELS
        self._compiled = False

    def replay(
        self, X: pa.Table, y: pa.ChunkedArray | None, delay: int, ids: Sequence[str] | None = None
    ) -> Decisions:
        """As `Model.replay`. The key is one of the columns of `X`."""
        keys, codes = coded_keys(X[self.column])
        if len(new := [key for key in keys if key not in self.streams]) > MAX_KEYS - len(
            self.streams
        ):
            raise InputError(
                f"the column {self.column!r} has more than {MAX_KEYS:,} keys, which is the limit. "
                "Is this the right key column?"
            )
        truth = np.full(len(X), NO_LABEL, np.int16) if y is None else self.labels.codes(y)
        self.streams.update({key: Stream(key, self._blank) for key in new})
        first, self.rows = self.rows + 1, self.rows + len(X)  # A failure must not reuse numbers.

        features, id_column = X.drop_columns(self.column), None if ids is None else pa.array(ids)

        def task(streams: list[Stream], lengths: list[int], rows: Integers) -> Task:
            labels, ids = (None if part is None else part.take(rows) for part in (y, id_column))
            how = delay, self._keeps_open, self.labels.na
            return Task(streams, lengths, features.take(rows), labels, ids, *how)

        if isinstance(self.executor, Processes) and not self._compiled:
            # One row here fills the cache of compiled code, which each worker would otherwise do.
            task([Stream(keys[codes[0]], self._blank)], [1], np.arange(1)).run()
            self._compiled = True
        places, running = places_by_code(codes), []
        for share in _shares(np.bincount(codes)):
            streams, rows = [self.streams[keys[c]] for c in share], [places[c] for c in share]
            work = task(streams, [len(some) for some in rows], np.concatenate(rows))
            running.append((rows, self.executor.submit(work.run)))

        verdicts = np.empty(len(X), VERDICT)
        for rows, future in running:
            for at, done in zip(rows, future.result(), strict=True):
                self.streams[done.stream.key] = done.stream
                shared_codes = np.array([*map(self.labels.reserve, done.labels), NO_LABEL])
                verdicts[at] = done.verdicts
                verdicts["guess"][at] = shared_codes[done.verdicts["guess"]]
                self.rows -= done.repeats
        numbers = range(first, first + len(X))
        return Decisions(numbers if ids is None else ids, tuple(self.labels.names), verdicts, truth)

    def batch_bytes(self, keys: pa.ChunkedArray) -> int:
        """How much to replay at once, given a sample of keys. Each key's turn has a fixed cost."""
        each = 1 if self._keeps_open else 4  # Packing a model makes its turn dearer.
        return min(max(each * len(keys.unique()), 16), 64) * _MEGABYTE

    def opened(self, key: str) -> AbstractContextManager[Model]:
        return self.streams[key].opened(self._keeps_open)

    @property
    def pending(self) -> int:
        return sum(self._told("pending"))

    @property
    def expired(self) -> int:
        return sum(self._told("expired"))

    @property
    def remembered(self) -> int:
        return sum(self._told("remembered"))

    @property
    def outcomes(self) -> dict[str, int]:
        return dict(sum(map(Counter, self._told("outcomes")), +Counter(self.shared.outcomes)))

    def columns(self) -> list[Column]:
        """Each with the role that it has for most keys."""
        roles: dict[str, Counter[str]] = defaultdict(Counter)
        missing = Counter[str]()
        for columns in self._told("columns"):
            for name, role, count in columns:
                roles[name][role] += role != "empty"
                missing[name] += count
        found = [Column(name, roles[name].most_common(1)[0][0], missing[name]) for name in roles]
        return [*found, Column(self.column, "key", 0)]

    def notes(self) -> list[str]:
        counts = Counter(note for notes in self._told("notes") for note in notes)
        notes = [
            f"{note} ({n:,} of {len(self.streams):,} keys)" for note, n in counts.most_common(3)
        ]
        if 2 * (young := sum(rows < _FEW_ROWS for rows in self._told("rows"))) > len(self.streams):
            notes.append(
                f"Each key learns alone, and {young:,} of {len(self.streams):,} "
                f"have had fewer than {_FEW_ROWS} rows."
            )
        return notes

    def save(self, path: str) -> None:
        parcels = {key: stream.packed() for key, stream in self.streams.items()}
        manifest = {
            "learner": self.shared.name,
            "options": self.shared.options,
            "column": self.column,
            "rows": self.rows,
            "labels": self.labels.snapshot(),
            "outcomes": self.shared.outcomes,
            "metadata": self.metadata,
            "sketches": [stream.sketch() for stream in self.streams.values()],
        }
        checkpoint.write_keyed(path, manifest, parcels)

    @property
    def _keeps_open(self) -> bool:
        return isinstance(self.executor, InProcess) and len(self.streams) <= MAX_OPEN

    def _told(self, part: str) -> Iterator[Any]:
        sketches = (stream.sketch() for stream in self.streams.values())
        return (sketch[part] for sketch in sketches if sketch)


def open_state(path: str) -> Model | Keyed:
    manifest, arrays = archive.read(path)
    with checkpoint.checking(path):
        if (parcels := checkpoint.parcels_in(manifest, arrays)) is None:
            return checkpoint.restored(manifest, arrays)
        keyed = Keyed(checkpoint.blank(manifest), manifest["column"])
        keyed.rows, keyed.metadata = int(manifest["rows"]), dict(manifest["metadata"])
        keyed.labels.restore(manifest["labels"])
        keyed.shared.outcomes.update(manifest["outcomes"])
        for (key, parcel), sketch in zip(parcels.items(), manifest["sketches"], strict=True):
            keyed.streams[key] = Stream(key, parcel, sketch)
        return keyed


def shared_part(model: Model | Keyed) -> Model:
    """The model to ask for the learner's name, options and targets."""
    return model.shared if isinstance(model, Keyed) else model


def coded_keys(column: pa.ChunkedArray) -> tuple[list[str], Integers]:
    """The distinct keys in order of appearance, and each row's index among them.

    Keys are compared as ids are. Rows without one share the empty key.
    """
    encoded = as_column(column).dictionary_encode(null_encoding="encode")
    keys: dict[str, int] = {}
    codes = [keys.setdefault(id_text(cell), len(keys)) for cell in encoded.dictionary.to_pylist()]
    return list(keys), np.array(codes, np.int64)[encoded.indices.to_numpy()]


def places_by_code(codes: Integers) -> list[Integers]:
    """For each code, the rows that have it, in order."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    return np.split(order, np.cumsum(counts)[:-1])


def _shares(rows: Integers) -> list[Integers]:
    """The keys in groups of about equal work, the keys with most rows first."""
    order = np.argsort(-rows, kind="stable")
    work = rows[order] + _KEY_COST
    share = (np.cumsum(work) - work) * _TASKS // work.sum()
    return np.split(order, np.flatnonzero(np.diff(share)) + 1)
