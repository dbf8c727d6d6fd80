"""From a run's summary and histograms to HTML. The template escapes every value."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from demur.core.contract import Reason
from demur.errors import number_of
from demur.features.zones import DAY
from demur.learners.targets import observed_rate, review_cap
from demur.monitoring import wording
from demur.monitoring.histograms import Histograms
from demur.monitoring.summaries import RunSummary, Summary, TargetStatus
from demur.report import charts, tradeoff

OTHER_TARGETS = (0.01, 0.02, 0.05, 0.1, 0.2)


def render(summary: RunSummary, histograms: Histograms) -> str:
    """The report's page."""
    return templates().get_template("page.html").render(_context(summary, histograms))


def templates(*packages: str) -> Environment:
    """The report's templates, after those of any other `packages`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "demur.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "blocked": wording.blocked,
        "figure": wording.figure,
        "gain": wording.gain,
        "sides": wording.sides,
        "count": "{:,}".format,
        "key_name": wording.key_name,
        "listed": wording.listed,
        "number_of": number_of,
        "percent": wording.percent,
        "plain": wording.plain,
        "rate": lambda share: f"{100 * share:.4g}%",
        "rows": lambda count: number_of(count, "row"),
        "settings": wording.settings,
        "short": wording.short,
        "unchecked": wording.unchecked,
    }
    return environment


def shared_context(summary: Summary, histograms: Histograms) -> dict[str, Any]:
    """What the report and the service's overview both show: the headline, targets and charts."""
    on_audits, error = wording.on_audits(summary), wording.main_error(summary)
    overall = wording.overall_target(summary)
    limit = observed_rate(overall.target, summary.options["label_noise"]) if overall else None
    answered_chart = error_chart = None
    if summary.rows:
        edges, counts = histograms.over_time(charts.MAX_BARS)
        times = histograms.times_at(edges)
        checked = counts.checked(Reason.ANSWERED, audited=on_audits)
        answered_chart = charts.answered(edges, counts, times)
        error_chart = charts.error(edges, *checked, limit, times) if error else None
    return {
        "run": summary,
        "headline": wording.headline(summary),
        "status_lines": wording.status_lines(summary.targets),
        "overall": overall,
        "error": error,
        "on_audits": on_audits,
        "limit": limit,
        "answered_chart": answered_chart,
        "error_chart": error_chart,
    }


def _context(summary: RunSummary, histograms: Histograms) -> dict[str, Any]:
    shared, triage = shared_context(summary, histograms), summary.triage
    target = shared["overall"] and shared["overall"].target
    noise = summary.options.get("label_noise") or 0.0
    curve = tradeoff.curve(histograms, summary)
    this_run = shared["error"] and (summary.answered / summary.rows, shared["error"].rate)
    others = sorted({*OTHER_TARGETS, target} if target else OTHER_TARGETS)
    return shared | {
        "source": wording.source_name(summary.source),
        "status": _worst_status(summary.targets),
        "triage": triage,
        "stoppable": triage and triage.outcome and wording.stoppable(summary),
        "reviews_chart": _reviews_chart(summary),
        "target": target,
        "noise": noise,
        "has_risks": histograms.by_risk().rows().any(),
        "curve": curve,
        "curve_chart": curve and charts.trade_off(curve, this_run, shared["limit"]),
        "others": curve and [(rate, curve.best(observed_rate(rate, noise))) for rate in others],
        "labels": sorted(summary.labels, key=lambda label: -label.rows),
        "keys": wording.worst_first(summary.keys or []),
        "shown": wording.LISTED,
    }


def _reviews_chart(summary: Summary) -> charts.Chart | None:
    if not summary.triage or len(by_day := summary.triage.reviews.by_day) < 2:
        return None
    cap = review_cap(summary.options["review_budget"])
    daily = cap and cap.period == DAY and not summary.keys  # Each key has its own budget.
    return charts.reviews(by_day, cap.reviews if cap and daily else None)


def _worst_status(targets: list[TargetStatus]) -> str:
    """The worst status. A target on a label that never came cannot have been missed."""
    statuses = {target.status for target in targets}
    return next((found for found in ("missed", "unknown", "met") if found in statuses), "none")
