"""One self-contained HTML page about a run, or about a state's life."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from demur import checkpoint
from demur.commands.history import summarised
from demur.commands.settings import Settings, check_output, check_page
from demur.commands.summary import Outline
from demur.commands.tally import Watcher
from demur.io import atomic
from demur.report import page, periods
from demur.report.trace import Trace

if TYPE_CHECKING:
    from demur.commands.run import Complaint, Progress
    from demur.models.operations import Operations

__all__ = ["write"]


def write(
    model: "Operations | str | os.PathLike[str]",
    out: str | os.PathLike[str],
    since: int | str | None = None,
) -> dict[str, Any]:
    """Write the page for a model or a state file: its whole record, or `since` a batch or duration.

    Gives the summary, as `demur report --json` prints it.
    """
    out = os.fspath(out)
    check_page("--out", out)
    if not isinstance(model, str | os.PathLike):
        with model._lock:
            model._state.flush()
            outline = Outline.of(model._state)
            return _written(out, lambda watch: summarised(outline, "the model", since, watch))
    check_output("--out", out, name := os.fspath(model))
    with checkpoint.reading(name) as record:
        return _written(out, lambda watch: summarised(Outline.current(record), name, since, watch))


def run_with_report(
    settings: Settings, progress: "Progress", complain: "Complaint" = lambda error: None
) -> dict[str, Any]:
    """Do the run and write its page to `settings.report`."""
    from demur.commands.run import run  # It imports Numba, which a state's report can do without.

    assert settings.report is not None
    return _written(settings.report, lambda watch: run(settings, progress, watch, complain))


def _written(out: str, summarise: Callable[[Watcher], dict[str, Any]]) -> dict[str, Any]:
    """The summary gains the page's periods."""
    trace = Trace()
    with atomic(out) as file:  # First, so that a bad path costs no run.
        summary = summarise(trace.add)
        found = [period._asdict() for period in periods.find(trace, summary)]
        summary["report"] = {"path": out, "periods": found}
        file.write_text(page.render(summary, trace), encoding="utf-8")
    return summary
