"""The commands that only read a state: `inspect`, `explain`, `log` and `export`."""

from typing import Any

from demur import checkpoint
from demur.commands.settings import check_output
from demur.commands.states import Told
from demur.learners.options import visible
from demur.monitoring.state import merged_columns
from demur.monitoring.targets import ModelSummaries
from demur.store import history
from demur.store.monitoring_reader import RecordReader
from demur.store.record import Record, options_in

_TOLD = ("label", "id", "key", "label_time", "ignore", "delay")
_COUNTS = ("rows", "pending", "expired")


def describe(path: str, key: str | None = None) -> dict[str, Any]:
    """Of the whole state, or with `key` of that key's model."""
    if key is not None:
        model = checkpoint.load(path, key)
        return _described(path, model._state.record, _summaries_of(model)) | {"key": key}
    with checkpoint.reading(path) as record:
        if record.checkpoints()[-1].event == record.header.event:
            return _described(path, record, RecordReader(record).models())
        # A writer is at work or was killed, so the latest events must be replayed.
        return _described(path, record, _summaries_of(checkpoint.model_of(record)))


def explain(path: str, id: str, key: str | None) -> dict[str, Any]:
    from demur.store.explaining import explain_id

    with checkpoint.reading(path) as record:
        return explain_id(checkpoint.state_of(record), id, key)


def log(path: str) -> dict[str, Any]:
    with checkpoint.reading(path) as record:
        return {"state": {"path": path}, "batches": history.log(record)}


def export(path: str, out: str) -> dict[str, Any]:
    from demur import io

    check_output("--out", out, path)
    rows = 0
    with checkpoint.reading(path) as record, io.write_decisions(out) as file:
        for table in history.tables(record):
            file.write(table)
            rows += len(table)
        return {"out": out, "rows": rows, "without_cells": rows - record.header.retained}


def _summaries_of(model: Any) -> dict[str, dict[str, Any]]:
    summaries = model._state.streams.summaries()
    if model._state.key_column is None:
        return {key: summary | {"facts": model.facts()} for key, summary in summaries.items()}
    return summaries


def _described(path: str, record: Record, summaries: ModelSummaries) -> dict[str, Any]:
    header, settings, told = record.header, record.settings(), Told.of(record)
    keyed = header.key_column is not None
    names = (header.labels or {}).get("names", [])
    found = {
        "state": RecordReader(record).state().counts(summaries, path),
        "key": None,
        "learner": header.learner,
        "options": visible(options_in(settings)),
        "run": {part: getattr(told, part) for part in _TOLD if getattr(told, part)},
        "labels": list(
            dict.fromkeys(
                names
                if keyed or not summaries
                else next(iter(summaries.values()))["labels"]["names"]
            )
        ),
        "max_pending": settings.get("max_pending"),
        "remembered": header.remembered,
        "retained": header.retained,
        "keep": settings["keep"],
        "outcomes": {str(outcome): count for outcome, count in header.outcomes.items() if count},
        "columns": merged_columns(summaries, header.key_column),
        "facts": {} if keyed else next((own["facts"] for own in summaries.values()), {}),
    }
    if keyed:
        found["keys"] = [
            {"key": k} | {c: own[c] for c in _COUNTS} for k, own in sorted(summaries.items())
        ]
    return found
