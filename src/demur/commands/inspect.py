"""`demur inspect`: what a saved state holds, as JSON values."""

from typing import Any

from demur import checkpoint
from demur.commands import summary
from demur.commands.keyed import Keyed, open_state, shared_part

_TOLD = ("label", "id", "key", "ignore", "delay")


def describe(state: str, key: str | None = None) -> dict[str, Any]:
    """Of the whole state, or with `key` of that key's model."""
    model = open_state(state) if key is None else checkpoint.load(state, key)
    shared, told = shared_part(model), model.metadata.get("run", {})
    found = {
        "state": {"path": state, **summary.state(model)},
        "key": key,
        "learner": shared.name,
        "options": shared.options,
        "run": {part: told[part] for part in _TOLD if told.get(part)},
        "labels": model.labels.names,
        "max_pending": shared.max_pending,
        "remembered": model.remembered,
        "outcomes": {outcome: count for outcome, count in model.outcomes.items() if count},
        "columns": [column._asdict() for column in model.columns()],
    }
    if not isinstance(model, Keyed):
        return found | {"facts": model.facts()}
    sketches = {key: stream.sketch() for key, stream in model.streams.items()}
    keys = [
        {"key": key} | {count: sketch.get(count, 0) for count in ("rows", "pending", "expired")}
        for key, sketch in sketches.items()
    ]
    return found | {"facts": {}, "keys": keys}
