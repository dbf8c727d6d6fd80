"""Deciding a table whose rows belong to many keys, here or on workers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL, PREDICTION, Integers, Records
from demur.core.decisions import Output
from demur.errors import InputError
from demur.features.frames import as_column
from demur.features.labels import Labels
from demur.features.serialization import id_text
from demur.learners.base import Learner
from demur.learners.clock import Clock
from demur.runtime.streams import Streams

KeyResult = tuple[Output, list[Any]]
"""One key's output in its learner's own label codes, and the names of those."""


class Keys(NamedTuple):
    """A key column: the distinct keys in order of appearance, and each row's index among them."""

    names: list[str]
    codes: Integers

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        """Keys are compared as ids are. Rows without one share the empty key."""
        encoded = as_column(column).dictionary_encode(null_encoding="encode")
        names: dict[str, int] = {}
        codes = [names.setdefault(id_text(c), len(names)) for c in encoded.dictionary.to_pylist()]
        return cls(list(names), np.array(codes, np.int64)[encoded.indices.to_numpy()])

    def texts(self) -> list[str]:
        """Each row's key."""
        return np.array(self.names, object)[self.codes].tolist()

    def take(self, rows: Any) -> "Keys":
        """The keys of some of the rows."""
        return Keys(self.names, self.codes[rows])

    def positions(self) -> dict[str, Integers]:
        """For each key that has any rows, their positions in order."""
        counts = np.bincount(self.codes, minlength=len(self.names))
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        positions = zip(self.names, np.split(order, np.cumsum(counts)[:-1]), strict=True)
        return {key: rows for key, rows in positions if len(rows)}


class Partition(NamedTuple):
    """One key's rows of a table. The label codes in `plan` stand for `names`."""

    key: str
    table: pa.Table
    plan: Records
    names: Sequence[Any]
    clock: Clock
    probabilities: bool
    evidence: bool

    def run(self, learner: Learner) -> KeyResult:
        """Have the key's learner decide the rows."""
        plan, own = self.plan.copy(), np.full(len(self.names) + 1, NO_LABEL)
        learner.clock = self.clock
        try:
            for code in pa.array(plan["label"].copy()).unique().to_pylist():
                if code != NO_LABEL:
                    learner.labels.reserve(self.names[code])
                    own[code] = learner.labels.code(self.names[code])
            plan["label"] = own[plan["label"]]
            for code in np.unique(plan["action"][plan["action"] >= 0]).tolist():
                plan["action"][self.plan["action"] == code] = learner.labels.reserve(
                    self.names[code]
                )
            output = learner.run(self.table, plan, None, self.probabilities, self.evidence)
        except InputError as error:
            raise InputError(f"in the rows of key {self.key!r}: {error}") from None
        return output, list(learner.labels.names)


def run_keys(
    streams: Streams,
    table: pa.Table,
    keys: Keys,
    plan: Records,
    probabilities: bool,
    evidence: bool,
) -> tuple[Output, Integers]:
    """Decide each key's rows by its own learner, in the state's label codes.

    Also gives each row's number among those of its key.
    """
    shared, positions = streams.shared, keys.positions()
    streams.check_room(list(positions))
    options = tuple(shared.labels.names), shared.clock, probabilities, evidence
    numbers = np.empty(len(table), np.int64)

    def partition(key: str) -> Partition:
        rows, stream = positions[key], streams.stream(key)
        stream.changed = True
        numbers[rows] = stream.rows + 1 + np.arange(len(rows))
        stream.fetch_due(plan["time"][rows], shared.pending_limit)
        return Partition(key, table.take(rows), plan[rows], *options)

    if streams.workers:
        results = streams.workers.run(map(partition, positions))
    else:  # The learners that are open go first, before others push them out.
        order = sorted(positions, key=lambda key: not streams.stream(key).is_open)
        results = {key: partition(key).run(streams.open(key).learner) for key in order}
    output = _merged(shared.labels, len(table), positions, results, probabilities)
    output.plan["action"] = plan["action"]
    return output, numbers


def _merged(
    labels: Labels,
    count: int,
    positions: dict[str, Integers],
    results: dict[str, KeyResult],
    probabilities: bool,
) -> Output:
    codes = {key: np.array([*map(labels.reserve, results[key][1]), NO_LABEL]) for key in positions}
    first = next(iter(results.values()))[0]
    whole = Output(
        np.empty(count, first.plan.dtype),
        np.empty(count, PREDICTION),
        np.zeros((count, len(labels.names) if probabilities else 0), np.float32),
        np.empty((count, first.evidence.shape[1]), np.float32),
    )
    for key, rows in positions.items():
        (output, _), shared = results[key], codes[key]
        output.plan["label"] = shared[output.plan["label"]]
        output.predictions["guess"] = shared[output.predictions["guess"]]
        whole.plan[rows], whole.predictions[rows] = output.plan, output.predictions
        whole.evidence[rows] = output.evidence
        if probabilities:
            own = output.probabilities
            whole.probabilities[np.ix_(rows, shared[:-1])] = own[:, : len(shared) - 1]
            whole.probabilities[rows[np.isnan(own).all(axis=1)]] = np.nan
    return whole
