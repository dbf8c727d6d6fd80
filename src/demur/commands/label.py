"""`demur label`: give a file's labels to the rows that await them in a saved state."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from demur import checkpoint, io
from demur.commands import summary
from demur.commands.columns import cells, find
from demur.commands.keyed import Keyed, coded_keys, open_state, places_by_code, shared_part
from demur.core.contract import NO_LABEL
from demur.encoding.cells import name_key
from demur.errors import InputError
from demur.io import is_positional
from demur.learners.decisions import Outcome
from demur.learners.model import Model
from demur.metrics import Metrics
from demur.store.history import id_text

_EXAMPLES = 5


def teach(
    file: str,
    state: str,
    columns: dict[str, str | None],
    reading: dict[str, Any],
    na: str | None = None,
) -> dict[str, Any]:
    """`columns` names the id, label and key, if given. Nothing is saved unless all goes well."""
    if not os.path.exists(state):
        raise InputError(f"there is no state at {state}. `demur run --state` makes one")
    with checkpoint.locked(state):
        model = open_state(state)
        model.labels.settle_na(na)
        ran = model.metadata.get("run", {})
        told = [model.metadata.get("taught", {}), ran, {"id": "id", "label": "label"}]
        if columns["key"] and not isinstance(model, Keyed):
            raise InputError("--key contradicts the saved state, which holds a single model")
        lesson, labels_before = _Lesson(model), model.labels.seen()
        heading = columns["label"] or told[0].get("label") or ran.get("label")
        with io.read(file, label=heading, **reading) as source:
            id, label = (_column(source, columns, told, part) for part in ("id", "label"))
            if id == label:
                raise InputError(f"{label!r} cannot be both the label and the id")
            features = map(name_key, ran.get("columns", ()))
            if name_key(label) in features and not is_positional(label):
                raise InputError(
                    f"the model was given {label!r} as a feature, so it cannot be the label too. "
                    "Start a new state, and name that column with --label"
                )
            model.metadata["taught"] = {"id": id, "label": label}
            keys_of = _key_finder(model, source, columns, id) if isinstance(model, Keyed) else None
            for table in source:
                ids, labels = cells(table, id).to_pylist(), cells(table, label).to_pylist()
                lesson.give(ids, labels, keys_of(table) if keys_of else None)
        model.save(state)
    figures = lesson.metrics.figures(model.labels.names)
    return {
        "source": file,
        "outcomes": {outcome.value: lesson.outcomes[outcome] for outcome in Outcome},
        "examples": lesson.examples,
        "error": figures["error"],
        "guess_error": figures["guess_error"],
        "notes": model.labels.notes() + summary.new_labels(model, labels_before),
        "state": {"path": state, **summary.state(model)},
    }


class _Lesson:
    def __init__(self, model: Model | Keyed) -> None:
        self.model = model
        self.outcomes, self.metrics = Counter[str](), Metrics()
        self.examples: dict[str, list[Any]] = {}

    def give(self, ids: list[Any], labels: list[Any], keys: pa.ChunkedArray | None) -> None:
        if not isinstance(self.model, Keyed):
            self._give_to(self.model, ids, labels)
            return
        names, codes = coded_keys(keys)
        for key, rows in zip(names, places_by_code(codes), strict=True):
            some = [ids[row] for row in rows], [labels[row] for row in rows]
            if key not in self.model.streams:  # A model that has decided nothing knows no id.
                self._give_to(shared_part(self.model), *some)
                continue
            with self.model.opened(key) as model:
                self._give_to(model, *some)

    def _give_to(self, model: Model, ids: Sequence[Any], labels: Sequence[Any]) -> None:
        model.labels.settle_na(self.model.labels.na)
        learned, truth = [], []
        for id, label in zip(ids, labels, strict=True):
            outcome = model.label(id, label)
            self.outcomes[outcome] += 1
            if outcome is Outcome.LEARNED:
                learned.append(id)
                truth.append(self.model.labels.code(label))
            elif self.outcomes[outcome] <= _EXAMPLES:
                self.examples.setdefault(outcome, []).append(id)
        verdicts = model.recall(learned).verdicts
        codes = np.array([*map(self.model.labels.reserve, model.labels.names), NO_LABEL])
        verdicts["guess"] = codes[verdicts["guess"]]
        self.metrics.add(verdicts, np.array(truth, np.int16))


def _column(
    source: io.Source, given: dict[str, str | None], told: list[dict[str, Any]], part: str
) -> str:
    """The column named now, or else the first that the file has of those named before."""
    if name := given[part]:
        return source.resolve(name)
    for names in told:
        if names.get(part) and (found := find(source, names[part])):
            return found
    listed = ", ".join(repr(column[:40]) for column in source.columns[:40])
    raise InputError(f"name the {part} column of {source.name} with --{part}. It has {listed}")


def _key_finder(
    keyed: Keyed, source: io.Source, given: dict[str, str | None], id: str
) -> Callable[[pa.Table], pa.ChunkedArray]:
    """Keys come from a column of the file or, if it has none, from who remembers each id."""
    name = given["key"] and source.resolve(given["key"])
    if column := name or find(source, keyed.column) or find(source, "key"):
        return lambda table: cells(table, column)
    owners = defaultdict[str, list[str]](list)
    for key, stream in keyed.streams.items():
        for known in stream.ids():
            owners[known].append(key)

    def owner(cell: Any) -> str:
        key, *others = owners.get(id_text(cell), [""])
        if others:
            raise InputError(
                f"the keys {key!r} and {others[0]!r} both have a row with the id {cell!r}. "
                f"Add the column {keyed.column!r} to {source.name}, or name it with --key"
            )
        return key

    return lambda table: pa.chunked_array([list(map(owner, cells(table, id).to_pylist()))])
