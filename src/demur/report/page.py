"""From a run's summary and trace to HTML. The template escapes every value."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from demur.commands import wording
from demur.core.contract import Reason
from demur.features.times import DAY
from demur.learners.targets import observed_rate, review_budget
from demur.report import charts, tradeoff
from demur.report.trace import Trace

OTHER_TARGETS = (0.01, 0.02, 0.05, 0.1, 0.2)


def render(summary: dict[str, Any], trace: Trace) -> str:
    return templates().get_template("page.html").render(_context(summary, trace))


def templates(*packages: str) -> Environment:
    """Those of the report, after those of any other `packages`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "demur.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "count": "{:,}".format,
        "key_name": wording.key_name,
        "listed": wording.listed,
        "percent": wording.percent,
        "plain": wording.plain,
        "rate": lambda share: f"{100 * share:.4g}%",
        "rows": wording.rows_counted,
        "short": wording.short,
        "unchecked": wording.unchecked,
    }
    return environment


def _context(summary: dict[str, Any], trace: Trace) -> dict[str, Any]:
    on_audits = wording.on_audits(summary)
    error = summary["audited_error" if on_audits else "error"]
    overall = wording.overall_target(summary)
    target = overall["target"] if overall else None
    noise = summary["options"].get("label_noise") or 0.0
    limit = target and observed_rate(target, noise)
    edges, counts = trace.over_time(charts.MAX_BARS)
    times, triage = trace.times_at(edges), summary["triage"]
    checked = counts.checked(Reason.ANSWERED, audited=on_audits)
    curve = tradeoff.curve(trace, summary)
    this_run = error and (summary["answered_share"], error["rate"])
    others = sorted({*OTHER_TARGETS, target} if target else OTHER_TARGETS)
    return {
        "run": summary,
        "source": wording.source_name(summary["source"]),
        "verdict": _verdict(summary["targets"]),
        "headline": wording.headline(summary),
        "verdict_lines": wording.verdict_lines(summary["targets"]),
        "overall": overall,
        "triage": triage,
        "stoppable": triage and triage["outcome"] and wording.stoppable(summary),
        "reviews_chart": _reviews_chart(summary),
        "error": error,
        "on_audits": on_audits,
        "target": target,
        "noise": noise,
        "limit": limit,
        "answered_chart": charts.answered(edges, counts, times),
        "error_chart": error and charts.error(edges, *checked, limit, times),
        "has_risks": trace.by_risk().rows().any(),
        "curve": curve,
        "curve_chart": curve and charts.trade_off(curve, this_run, limit),
        "others": curve and [(rate, curve.best(observed_rate(rate, noise))) for rate in others],
        "labels": sorted(summary["labels"], key=lambda label: -label["rows"]),
        "keys": wording.worst_first(summary.get("keys", [])),
        "shown": wording.LISTED,
    }


def _reviews_chart(summary: dict[str, Any]) -> charts.Chart | None:
    if not summary["triage"] or len(by_day := summary["triage"]["reviews"]["by_day"]) < 2:
        return None
    cap = review_budget(summary["options"]["review_budget"])[1]
    daily = cap and cap.period == DAY and "keys" not in summary  # Each key has its own budget.
    return charts.reviews(by_day, cap.reviews if cap and daily else None)


def _verdict(targets: list[dict[str, Any]]) -> str:
    """The worst verdict. A target on a label that never came cannot have been missed."""
    verdicts = {target["verdict"] for target in targets}
    return next((found for found in ("missed", "unknown", "met") if found in verdicts), "none")
