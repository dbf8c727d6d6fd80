"""One self-contained HTML page about a run."""

from typing import Any

from demur.commands.run import Progress, run
from demur.commands.settings import Settings
from demur.io import atomic
from demur.report import page, periods
from demur.report.trace import Trace


def run_with_report(settings: Settings, progress: Progress) -> dict[str, Any]:
    """Do the run and write its page to `settings.report`. The summary gains the page's periods."""
    assert settings.report is not None
    trace = Trace()
    with atomic(settings.report) as file:  # First, so that a bad path costs no run.
        summary = run(settings, progress, trace.add)
        found = [period._asdict() for period in periods.find(trace, summary)]
        summary["report"] = {"path": settings.report, "periods": found}
        file.write_text(page.render(summary, trace), encoding="utf-8")
    return summary
