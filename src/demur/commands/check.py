"""`demur check`: the alerts for a model or a state file."""

import os
from typing import TYPE_CHECKING, Any

from demur.monitoring import alerts
from demur.monitoring.summaries import as_json
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import reading

if TYPE_CHECKING:
    from demur.models.operations import Operations

ALERTED = 3
"""The exit status when there is an alert."""


def check(model: "Operations | str | os.PathLike[str]") -> list[dict[str, Any]]:
    """The alerts of `demur check`, each with its `kind`, `message` and `columns`.

    Parameters
    ----------
    model
        A model, or the path or address of a state.
    """
    with reading(model) if isinstance(model, str | os.PathLike) else model.reading() as reader:
        return as_json(alerts.find(MonitoringView(reader)))
