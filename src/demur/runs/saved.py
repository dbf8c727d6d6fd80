"""`demur label` and `demur inspect`: work on a saved model that decides no rows."""

import os
from collections import Counter
from typing import Any

from demur import checkpoint, io
from demur.errors import InputError
from demur.metrics import Metrics
from demur.runs import summary
from demur.runs.layout import cells
from demur.shell.decisions import Outcome
from demur.shell.model import Model

_EXAMPLES = 5


def teach(
    file: str, state: str, id: str | None, label: str | None, reading: dict[str, Any]
) -> dict[str, Any]:
    """Give a file's labels to the rows that await them. Nothing is saved unless all goes well."""
    if not os.path.exists(state):
        raise InputError(f"there is no state at {state}. `demur run --state` makes one")
    outcomes, metrics = Counter[str](), Metrics()
    examples: dict[str, list[Any]] = {}
    with checkpoint.locked(state):
        model = checkpoint.load(state)
        id, label = _column_name(model, "id", id), _column_name(model, "label", label)
        with io.read(file, label=label, **reading) as source:
            id, label = source.resolve(id), source.resolve(label)
            if id == label:
                raise InputError(f"{label!r} cannot be both the label and the id")
            for table in source:
                learned = []
                ids, labels = cells(table, id).to_pylist(), cells(table, label).to_pylist()
                for row_id, row_label in zip(ids, labels, strict=True):
                    outcome = model.label(row_id, row_label)
                    outcomes[outcome] += 1
                    if outcome is Outcome.LEARNED:
                        learned.append(row_id)
                    elif outcomes[outcome] <= _EXAMPLES:
                        examples.setdefault(outcome, []).append(row_id)
                decisions = model.recall(learned)
                metrics.add(decisions.verdicts, decisions.truth)
        model.save(state)
    figures = metrics.figures(model.labels.names)
    return {
        "source": file,
        "outcomes": {outcome.value: outcomes[outcome] for outcome in Outcome},
        "examples": examples,
        "error": figures["error"],
        "guess_error": figures["guess_error"],
        "state": {"path": state, **summary.state(model)},
    }


def describe(state: str) -> dict[str, Any]:
    model = checkpoint.load(state)
    told = model.metadata.get("run", {})
    return {
        "state": {"path": state, **summary.state(model)},
        "learner": model.name,
        "options": model.options,
        "run": {key: told[key] for key in ("label", "id", "ignore", "delay") if told.get(key)},
        "labels": model.labels.names,
        "max_pending": model.max_pending,
        "remembered": len(model.history.slots),
        "outcomes": {outcome: count for outcome, count in model.outcomes.items() if count},
        "columns": [column._asdict() for column in model.encoder.columns()],
        "facts": model.facts(),
    }


def _column_name(model: Model, part: str, given: str | None) -> str:
    if name := given or model.metadata.get("run", {}).get(part):
        return name
    raise InputError(f"name the {part} column with --{part}")
