"""The commands that only read a state: `inspect`, `explain`, `log` and `export`."""

from typing import Any

from demur.commands.settings import check_output
from demur.monitoring.state import merged_columns
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import RecordReader, reading

_RUN_OPTIONS = ("label", "id", "key", "label_time", "action", "ignore", "delay")
_COUNTS = ("rows", "pending", "expired")


def describe(path: str, key: str | None = None) -> dict[str, Any]:
    """What there is to know of a state, or with `key` of that key's model."""
    with reading(path) as reader:
        is_keyed = key is None and reader.header.key_column is not None
        if is_keyed and reader.is_checkpointed:
            return _described(path, reader, {})
        # A model's facts name words, which the state does not keep. So the model is loaded.
        from demur.runtime import opening  # It is slow to import.

        runtime = opening.replayed(reader) if key is None else opening.load_state(path, key)
        facts = {} if is_keyed else runtime.facts()
        return _described(path, runtime.reader(), facts) | {"key": key}


def explain(path: str, id: str, key: str | None) -> dict[str, Any]:
    """A row's decision, with what lay behind it."""
    with reading(path) as reader:
        return reader.explain(reader.find(id, key))


def log(path: str) -> dict[str, Any]:
    """A state's batches."""
    with reading(path) as reader:
        return {"state": {"path": path}, "batches": reader.log()}


def export(path: str, out: str) -> dict[str, Any]:
    """Write a state's rows, decisions and labels to a table."""
    from demur import io

    check_output("--out", out, path)
    rows = 0
    with reading(path) as reader, io.write_decisions(out) as file:
        for table in reader.tables():
            file.write(table)
            rows += len(table)
        return {"out": out, "rows": rows, "without_cells": rows - reader.header.retained}


def _described(path: str, reader: RecordReader, facts: dict[str, Any]) -> dict[str, Any]:
    header, schema, summaries = reader.header, reader.schema, reader.summaries()
    found = {
        "state": MonitoringView(reader).counts(path),
        "key": None,
        "learner": header.learner,
        "options": reader.options,
        "run": {part: getattr(schema, part) for part in _RUN_OPTIONS if getattr(schema, part)},
        "labels": list(dict.fromkeys(reader.labels.names)),
        "max_pending": reader.options.get("max_pending"),
        "remembered": header.remembered,
        "retained": header.retained,
        "keep": reader.settings["keep"],
        "outcomes": {str(outcome): count for outcome, count in header.outcomes.items() if count},
        "columns": merged_columns(summaries, header.key_column),
        "facts": facts,
    }
    if header.key_column:
        found["keys"] = [
            {"key": key} | {count: own[count] for count in _COUNTS}
            for key, own in sorted(summaries.items())
        ]
    return found
