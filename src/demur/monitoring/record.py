"""A state's record as the summary of one long run, which `demur report` and the service give."""

from demur.errors import InputError
from demur.monitoring import notes
from demur.monitoring.follower import Follower
from demur.monitoring.histograms import Histograms
from demur.monitoring.periods import find_periods
from demur.monitoring.state import StateReader
from demur.monitoring.summaries import ReportSummary, RunSummary
from demur.monitoring.targets import ModelSummaries


def summarise_record(
    reader: StateReader,
    models: ModelSummaries,
    name: str,
    since: int | str | None,
    histograms: Histograms,
    follower: Follower | None = None,
) -> RunSummary:
    """The rows since a batch or within a recent duration, with the labels that they have now.

    It fills the empty `histograms`. A `follower` that is up to date spares it reading the rows.
    """
    state, after = follower.state if follower else reader.state(), reader.event_before(since)
    pages = follower.pages(after) if follower else reader.pages(state.labels, after, state.event)
    summary = state.summarise(pages, lambda: models, histograms)
    if not summary.rows:
        raise InputError(f"{name} has recorded no rows" + (f" since {since}" if since else ""))
    found = notes.as_run(summary, state, models, name)
    found.state = state.after_run(models, name)
    found.report = ReportSummary(
        None, find_periods(histograms, summary, summary.rows == state.rows)
    )
    return found
