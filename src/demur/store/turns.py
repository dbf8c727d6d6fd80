"""Deciding a table whose rows belong to many keys, here or on workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL, PREDICTION, Integers, Records
from demur.core.decisions import Output
from demur.errors import InputError
from demur.features.frames import as_column
from demur.features.serialization import id_text
from demur.store.state import State

if TYPE_CHECKING:
    from demur.learners.base import Learner


class Keys(NamedTuple):
    """The distinct keys in order of appearance, and each row's index among them."""

    names: list[str]
    codes: Integers

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Keys":
        """Keys are compared as ids are. Rows without one share the empty key."""
        encoded = as_column(column).dictionary_encode(null_encoding="encode")
        names: dict[str, int] = {}
        codes = [names.setdefault(id_text(c), len(names)) for c in encoded.dictionary.to_pylist()]
        return cls(list(names), np.array(codes, np.int64)[encoded.indices.to_numpy()])

    def texts(self) -> list[str]:
        return np.array(self.names, object)[self.codes].tolist()

    def places(self) -> dict[str, Integers]:
        """For each key that has any, its rows in order."""
        counts = np.bincount(self.codes, minlength=len(self.names))
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        places = zip(self.names, np.split(order, np.cumsum(counts)[:-1]), strict=True)
        return {key: rows for key, rows in places if len(rows)}


class Turn(NamedTuple):
    """One key's rows. The label codes in `plan` and `truth` stand for `names`."""

    key: str
    table: pa.Table
    plan: Records
    names: Sequence[Any]
    probabilities: bool
    evidence: bool
    clock: Any

    def run(self, learner: "Learner") -> tuple[Output, list[Any]]:
        """The output is in the learner's own codes, whose names come with it."""
        plan, own = self.plan.copy(), np.full(len(self.names) + 1, NO_LABEL)
        learner.clock = self.clock
        try:
            for code in pa.array(plan["label"].copy()).unique().to_pylist():
                if code != NO_LABEL:
                    learner.labels.reserve(self.names[code])
                    own[code] = learner.labels.code(self.names[code])
            plan["label"] = own[plan["label"]]
            output = learner.run(self.table, plan, None, self.probabilities, self.evidence)
        except InputError as error:
            raise InputError(f"in the rows of key {self.key!r}: {error}") from None
        return output, list(learner.labels.names)


def run_keys(
    state: State, table: pa.Table, keys: Keys, plan: Records, probabilities: bool, evidence: bool
) -> tuple[Output, Integers]:
    """Each key's rows by its own model, in the state's label codes. Also gives their numbers."""
    streams, places, clock = state.streams, keys.places(), state.shared.clock
    streams.check_room(list(places))
    names, numbers = tuple(state.labels.names), np.empty(len(table), np.int64)
    results: dict[str, tuple[Output, list[Any]]] = {}

    def turn(key: str) -> Turn:
        rows, stream = places[key], streams.stream(key)
        stream.changed = True
        before = stream.learner.rows if stream.is_open else stream.packed.summary["rows"]
        numbers[rows] = before + 1 + np.arange(len(rows))
        stream.fetch_due(len(rows), np.fmax.reduce(plan["time"][rows]), state.shared.pending_limit)
        return Turn(key, table.take(rows), plan[rows], names, probabilities, evidence, clock)

    if streams.workers is None:
        # Those already open go first, before others push them out.
        for key in sorted(places, key=lambda key: not streams.stream(key).is_open):
            results[key] = turn(key).run(streams.open(key).learner)
    else:
        results = streams.workers.run(map(turn, places))
    return _merged(state, len(table), places, results, probabilities), numbers


def _merged(
    state: State,
    count: int,
    places: dict[str, Integers],
    results: dict[str, tuple[Output, list[Any]]],
    probabilities: bool,
) -> Output:
    codes = {
        key: np.array([*map(state.labels.reserve, results[key][1]), NO_LABEL]) for key in places
    }
    first = next(iter(results.values()))[0]
    whole = Output(
        np.empty(count, first.plan.dtype),
        np.empty(count, PREDICTION),
        np.zeros((count, probabilities * len(state.labels.names)), np.float32),
        np.empty((count, first.evidence.shape[1]), np.float32),
    )
    for key, rows in places.items():
        (output, _), shared = results[key], codes[key]
        output.plan["label"] = shared[output.plan["label"]]
        output.predictions["guess"] = shared[output.predictions["guess"]]
        whole.plan[rows], whole.predictions[rows] = output.plan, output.predictions
        whole.evidence[rows] = output.evidence
        if probabilities:
            whole.probabilities[np.ix_(rows, shared[:-1])] = output.probabilities[
                :, : len(shared) - 1
            ]
            whole.probabilities[rows[np.isnan(output.probabilities).all(axis=1)]] = np.nan
    return whole
