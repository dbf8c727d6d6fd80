"""The overview's periods, and the figures and charts of the one that is chosen."""

from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from demur.core.contract import Feedback, Floats, Integers, Reason
from demur.learners.targets import observed_rate
from demur.monitoring import advice, notes, targets
from demur.monitoring.alerts import last_checked_row
from demur.monitoring.dates import WEEK, Calendar, first_of
from demur.monitoring.follower import Follower
from demur.monitoring.histograms import Histograms
from demur.monitoring.metrics import ConfusionCounts
from demur.monitoring.state import StateReader, StateSummary
from demur.monitoring.summaries import Summary
from demur.report import charts
from demur.report.page import shared_context
from demur.service.limits import Refusal

_MONTH = 30
_MISS_BARS, _MISS_CHARTS = 16, 2
_FEWEST_CASES = 20  # Behind a rate of misses that is drawn. A week has few rows of a rare label.


class PeriodQuery(Struct):
    """The parameters of the overview: a named period, or dates, which are both included."""

    period: Literal["week", "checked", "month", "all"] | None = None
    first: date | None = None
    last: date | None = None


class Period(NamedTuple):
    """Consecutive days. The dates are None in a state whose rows have none yet."""

    title: str
    first: date | None
    last: date | None


def context(follower: Follower, reader: StateReader, asked: PeriodQuery) -> dict[str, Any]:
    """The context of the overview for a period."""
    calendar = Calendar(reader, follower.state)
    offered, default = _offered(reader, follower, calendar)
    period = offered.get(asked.period or default, offered[default])
    if asked.first or asked.last:
        period = Period(
            "Chosen dates", asked.first or offered["all"].first, asked.last or offered["all"].last
        )
        if asked.first and asked.last and asked.first > asked.last:
            raise Refusal(422, "the first date must not be after the last")
    after, until = 0, follower.state.event
    if period is not offered["all"] and period.first and period.last:
        after, until = calendar.event_before(period.first), calendar.event_before(period.last, 1)

    whole, labels = follower.aggregate.summary(reader.models), follower.state.labels
    summary, histograms, state = whole, follower.histograms, _as_of(follower.state, until)
    if reader.row_before(after, 0) or until < follower.state.event:
        pages, histograms = follower.pages(after, until), Histograms()
        now = reader.time_at(state.event) if state.options.get("time") else np.nan
        summary = state.summarise(pages, reader.models, histograms, now)
    calendar.date_targets(summary.targets)
    found: dict[str, Any] = shared_context(summary, histograms) | {
        "period": period,
        "offered": offered,
        "advice": notes.on_summary(whole, labels) + advice.on_summary(whole, labels),
        "miss_charts": [],
    }
    if summary.rows:
        plots = _Plots(follower, reader, state, histograms, after, until)
        found["miss_charts"] = plots.misses(summary)
        found["error_chart"] = found["error_chart"] and plots.error(found["on_audits"])
    return found


def _offered(
    reader: StateReader, follower: Follower, calendar: Calendar
) -> tuple[dict[str, Period], str]:
    """The periods by name, and the default: the latest week whose answers can be judged."""
    state, aggregate = follower.state, follower.aggregate
    if not state.rows or (today := calendar.date_at(state.event)) is None:
        return {"all": Period("All rows", None, None)}, "all"
    start = min(calendar.date_at(calendar.event_before(date.min) + 1) or today, today)

    def days(title: str, count: int, last: date) -> Period:
        return Period(title, min(max(first_of(count, last), start), last), last)

    offered, default = {"week": days("Last 7 days", WEEK, today)}, "week"
    is_maturing = aggregate.assumed is not None and aggregate.has_silent_rows
    checked_row = 0
    if is_maturing or aggregate.assumed is None:
        checked_row = last_checked_row(reader, state)[0]
    if checked_row > 0 and (checked := calendar.date_at(checked_row)) and checked < today:
        offered["checked"] = days("Latest 7 days with labels", WEEK, checked)
        if checked < first_of(WEEK, today) or is_maturing:
            default = "checked"
    offered["month"] = days("Last 30 days", _MONTH, today)
    return offered | {"all": Period("All rows", start, today)}, default


def _as_of(state: StateSummary, event: int) -> StateSummary:
    """The state with the targets that it had at an event."""
    settings = [change for change in state.settings if change.event <= event]
    then = {name: value for change in settings for name, value in change.changes.items()}
    kept = {name: then[name] for name in ("max_error", "max_miss", "review_budget") if name in then}
    return replace(state, settings=settings, options=state.options | kept)


class _Plots:
    """The charts of a period's mistakes, with each limit drawn only while it applied."""

    def __init__(
        self,
        follower: Follower,
        reader: StateReader,
        state: StateSummary,
        histograms: Histograms,
        after: int,
        until: int,
    ) -> None:
        self._state, self._histograms = state, histograms
        self._default_miss_holds = targets.limits_misses(reader.models())
        self._edges = histograms.over_time(_MISS_BARS)[0]
        self._by_bin = [ConfusionCounts() for _ in self._edges[1:]]
        changed_at = [change.event for change in state.settings]
        self._rows_before = np.zeros(len(changed_at), int)  # In the period, before each change.
        done = 0
        for rows, _ in follower.pages(after, until):
            parts = np.split(rows, np.clip(self._edges[1:-1] - done, 0, len(rows)))
            for counts, part in zip(self._by_bin, parts, strict=True):
                if len(part):
                    counts.add(part)
            self._rows_before += np.searchsorted(rows["event"], changed_at)
            done += len(rows)

    def error(self, on_audits: bool) -> charts.Chart:
        edges, counts = self._histograms.over_time(charts.MAX_BARS)
        noise = self._state.options.get("label_noise") or 0.0
        limits: Any = observed_rate(self._limits(edges, "error", None), noise)  # type: ignore[arg-type]
        checked = counts.checked(Reason.ANSWERED, audited=on_audits)
        return charts.error(edges, *checked, limits, self._histograms.times_at(edges))

    def misses(self, summary: Summary) -> list[tuple[Any, charts.Chart]]:
        """A chart for each of the labels that were missed most."""
        names, options = self._state.labels.names, self._state.options
        is_assumed = options.get("assume") is not None
        feedback = Feedback["ALL" if is_assumed else options.get("feedback", "all").upper()]
        by_bin = [x.select(len(names)).metrics(names, feedback).labels for x in self._by_bin]
        rates = {code: x.missed.low for code, x in enumerate(summary.labels) if x.missed}
        found = []
        for code in sorted(rates, key=lambda code: -rates[code])[
            : min(_MISS_CHARTS, len(names) - 1)
        ]:
            measured = (labels[code].missed for labels in by_bin)
            missed, cases = np.transpose([(x.count, x.of) if x else (0, 0) for x in measured])
            if cases.any():
                limits, times = (
                    self._limits(self._edges, "miss", code),
                    self._histograms.times_at(self._edges),
                )
                chart = charts.error(
                    self._edges, missed, cases, limits, times, "missed", _FEWEST_CASES
                )
                found.append((names[code], chart))
        return found

    def _limits(self, edges: Integers, kind: str, code: int | None) -> Floats:
        """For each bin, the limit that applied to its middle row, or NaN."""
        options: dict[str, Any] = {}
        levels = []
        for change in self._state.settings:
            options |= change.changes
            held = targets.in_force(options, self._state.labels, self._default_miss_holds)
            levels.append(next((x.rate for x in held if x[:2] == (kind, code)), np.nan))
        middles = (edges[:-1] + edges[1:] - 1) // 2
        return np.array(levels)[np.searchsorted(self._rows_before, middles, "right") - 1]
