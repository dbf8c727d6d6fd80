"""One self-contained HTML page about a run, or about a state's record."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from demur.commands.settings import Settings, check_output, check_page
from demur.core.atomic import atomic
from demur.monitoring.histograms import Histograms
from demur.monitoring.periods import find_periods
from demur.monitoring.record import summarise_record
from demur.monitoring.summaries import ReportSummary, RunSummary, as_json
from demur.report import page
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.reader import reading
from demur.storage.addresses import concealed

if TYPE_CHECKING:
    from demur.commands.run import Complaint, Progress
    from demur.models.operations import Operations

__all__ = ["write"]


def write(
    model: "Operations | str | os.PathLike[str]",
    out: str | os.PathLike[str],
    since: int | str | None = None,
) -> dict[str, Any]:
    """Write the page of `demur report` about the rows that a model has decided.

    Parameters
    ----------
    model
        A model, or the path or address of a state.
    out
        The .html file to write.
    since
        A batch of `log`, or a duration such as "30d". By default the page covers the whole record.

    Returns
    -------
    dict
        The summary, as `demur report --json` prints it.
    """
    if isinstance(model, str | os.PathLike):
        return as_json(report_on_file(concealed(os.fspath(model)), os.fspath(out), since))
    check_page("--out", out := os.fspath(out))
    with model.reading() as reader:
        summarise = partial(
            summarise_record, MonitoringView(reader), reader.summaries(), "the model", since
        )
        return as_json(_reported(out, summarise))


def report_on_file(path: str, out: str | None, since: int | str | None) -> RunSummary:
    """The summary of a state file's record. With `out`, its page is written there."""
    if out is not None:
        check_page("--out", out)
        check_output("--out", out, path)
    with reading(path) as reader:
        if not reader.is_checkpointed:
            from demur.runtime.opening import up_to_date  # It imports Numba.

            reader = up_to_date(reader)
        view = MonitoringView(reader)
        return _reported(out, partial(summarise_record, view, view.models(), path, since))


def run_with_report(
    settings: Settings, progress: "Progress", complain: "Complaint" = lambda error: None
) -> RunSummary:
    """Do the run, and write its page to `settings.report`."""
    from demur.commands.run import run  # It imports Numba, which a state's report can do without.

    def summarise(histograms: Histograms) -> RunSummary:
        summary = run(settings, progress, histograms, complain)
        is_new = not summary.state or summary.state.rows == summary.rows
        summary.report = ReportSummary(None, find_periods(histograms, summary, is_new))
        return summary

    return _reported(settings.report, summarise)


def _reported(out: str | None, summarise: Callable[[Histograms], RunSummary]) -> RunSummary:
    histograms = Histograms()
    if out is None:
        return summarise(histograms)
    with atomic(out) as file:  # First, so that a bad path costs no run.
        summary = summarise(histograms)
        assert summary.report
        summary.report.path = out
        file.write_text(page.render(summary, histograms), encoding="utf-8")
    return summary
