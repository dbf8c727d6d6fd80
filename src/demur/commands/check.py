"""`demur check`: the alerts for a model or a state file."""

import os
from typing import TYPE_CHECKING, Any

from demur import checkpoint
from demur.commands import states
from demur.monitoring import alerts
from demur.monitoring.summaries import as_json
from demur.store.monitoring_reader import RecordReader

if TYPE_CHECKING:
    from demur.models.operations import Operations

ALERTED = 3
"""The exit status when there is an alert."""


def check(model: "Operations | str | os.PathLike[str]") -> list[dict[str, Any]]:
    """The alerts for a model or a state file, each with its `kind`, `message` and `columns`."""
    if isinstance(model, str | os.PathLike):
        with checkpoint.reading(states.existing(os.fspath(model))) as record:
            return as_json(alerts.find(RecordReader(record)))
    with model._lock:
        model._state.flush()
        return as_json(alerts.find(RecordReader(model._state.record, model._state)))
