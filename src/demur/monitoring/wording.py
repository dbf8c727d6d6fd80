"""Phrases that the terminal, the report and the service's pages share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.contract import Floats
from demur.errors import number_of
from demur.features.zones import DAY
from demur.monitoring.summaries import (
    Blocked,
    ComparedOutcome,
    Comparison,
    KeyMetrics,
    Portion,
    Rate,
    Status,
    Summary,
    TargetStatus,
    Triage,
    TriageOutcome,
    Unchecked,
)

LISTED = 12  # Names or labels shown before "and so many more".
_SHORT = 60  # Characters of a label within a sentence.
_BY_LABEL = ("max_error", "max_miss", "cost")  # Options that may be pairs of a label and a number.
OUTCOMES = {
    "learned": "",
    "corrected": "replaced another label",
    "repeated": "already had this label",
    "conflicting": "already had another label, which stands without --correct",
    "held": "no row has the id yet, so the label waits for one",
    "unknown": "no remembered row has the id",
    "expired": "had stopped waiting",
    "not-asked": "had not been kept for a label",
    "empty": "had no label, and still wait",
}
"""What each outcome of a label says about its rows."""


def headline(summary: Summary) -> list[str]:
    """A run in a few sentences: what was answered, how well, and what that would hide."""
    rows = number_of(summary.rows, "row")
    if not summary.answered:
        return [f"demur answered none of the {rows}."]
    found = [f"demur answered {percent(summary.answered_share, 1)} of {rows}{_error(summary)}."]
    missed = [(x.missed, x.label) for x in summary.labels if x.missed and x.missed.count]
    if summary.triage and summary.triage.outcome:
        found.append(_worth(summary, summary.triage, summary.triage.outcome))
    elif missed:
        # By the interval's lower end, so that a label with one row does not hide the others.
        worst, label = max(missed, key=lambda each: each[0].low)
        found.append(
            f"The label missed most was {_quoted(label)}: "
            f"{percent(worst.rate, 1)} of its rows got another answer."
        )
    if summary.comparison:
        found.append(_against_incumbent(summary.comparison))
    target, commonest = overall_target(summary), summary.commonest
    if target and commonest and target.status == "met":
        noise = summary.options["label_noise"]
        if (commonest.error - noise) / (1 - 2 * noise) <= target.target:
            found.append(
                f"Always answering {_quoted(commonest.label)} would also have met the error "
                f"target, with {percent(commonest.error)} wrong."
            )
    return found


def overall_target(summary: Summary) -> TargetStatus | None:
    """The target on the error among all answers, if there is one."""
    return next((target for target in summary.targets if target.label is None), None)


def on_audits(summary: Summary) -> bool:
    """Whether only the audited answers are a fair sample of all."""
    return summary.options.get("feedback") == "reviewed" and summary.error is None


def main_error(summary: Summary) -> Rate | None:
    """The error among the answers, or among the audits where only they are a fair sample."""
    return summary.audited_error if on_audits(summary) else summary.error


def _error(summary: Summary) -> str:
    audited, target = on_audits(summary), overall_target(summary)
    if (error := main_error(summary)) is None:
        return f", and no {'audit' if audited else 'label'} shows how many of those were wrong"
    among = "its answers"
    if audited or summary.unverified:
        one = error.of == 1
        which = "was audited" if one else "were audited"
        if summary.maturing:
            which = "is old enough" if one else "are old enough"
        elif not audited:
            which = "has a label" if one else "have a label"
        among = f"the {number_of(error.of, 'answer')} that {which}"
    if summary.blocked and summary.blocked.checked_audits and not audited:
        among = "its answers, going by the audits for those that blocked the outcome"
    found = f" and was wrong on {percent(error.rate)} of {among}"
    if target is None or target.since_batch:
        return found
    if target.denoised and target.measured:
        found += f", or {percent(target.measured.rate)} net of label noise"
    return f"{found}, against a limit of {target.target * 100:g}%"


def _worth(summary: Summary, triage: Triage, outcome: TriageOutcome) -> str:
    stopped, declined = outcome.stopped, outcome.false_declines
    mean, by_value = triage.reviews.mean, triage.weight and stopped.of_value is not None
    start = "demur" if mean is None else f"With {number_of(amount(mean), 'review')} a day, demur"
    about = "about " if triage.estimated else ""
    shares = [percent(stopped.share, 1), percent(stopped.of_value, 1)]
    if stopped.bounds and not triage.estimated:
        shares = [span(ends, 1) for ends in (stopped.bounds.share, stopped.bounds.of_value)]
    found = f"{start} stopped {about}{shares[0]} of the rows labelled {stoppable(summary)}"
    found += f" and {shares[1]} of their value" if by_value else ""
    if declined.share is None:
        return found + (
            ". No audit shows how many declines were false." if declined.bounds else "."
        )
    share = span(declined.bounds.share) if declined.bounds else percent(declined.share)
    return f"{found}, and declined {share} of those labelled {short(triage.usual)}."


def _against_incumbent(comparison: Comparison) -> str:
    theirs, ours = comparison.incumbent, comparison.at_equal_reviews
    stopped = [figure(x.stopped, "of_value", 1) for x in (ours, theirs)]
    false = [figure(x.false_declines, "rows") for x in (ours, theirs)]
    return (
        f"On the {number_of(comparison.rows, 'row')} with a recorded action, "
        "and at as many reviews, "
        f"it would have stopped {stopped[0]} of the {'value' if comparison.weight else 'rows'} "
        f"against the incumbent's {stopped[1]}, "
        f"with {number_of(false[0], 'false decline')} against {false[1]}."
    )


def sides(comparison: Comparison) -> dict[str, ComparedOutcome]:
    """The lines of a comparison's table, by title."""
    return {
        "Incumbent": comparison.incumbent,
        "demur": comparison.demur,
        "demur, equal reviews": comparison.at_equal_reviews,
    }


def figure(portion: Portion, name: str, digits: int = 2) -> str:
    """One figure of a portion: its bounds if it has any, and else its value."""
    ends = getattr(portion.bounds, name) if portion.bounds else [getattr(portion, name)]
    if name == "rows":
        return _joined(f"{end:,}" for end in ends)
    return _joined(map(amount, ends)) if name == "value" else span(ends, digits)


def gain(side: ComparedOutcome) -> str:
    """How much more value a side stopped than the incumbent."""
    return _joined(f"{end:+,.0f}" for end in side.gain or ())


def span(ends: Iterable[float | None], digits: int = 2) -> str:
    """A range of shares."""
    return _joined(percent(end, digits) for end in ends)


def _joined(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def blocked(counts: Blocked) -> str:
    """The clause that follows the number of blocked rows, and says what is known of them."""
    parts = []
    if counts.checked_audits:
        audits = number_of(counts.checked_audits, "audit")
        parts.append(f"{counts.wrong_audits:,} of {audits} {_was(counts.wrong_audits)} wrong")
    elif counts.rows > counts.by_action:
        parts.append("no audit has checked them")
    if ignored := counts.audits - counts.checked_audits:
        parts.append(f"{number_of(ignored, 'audit has', 'audits have')} no label")
    if counts.undrawn:
        parts.append(f"{counts.undrawn:,} had no chance of an audit")
    if counts.by_action:
        parts.append(f"{counts.by_action:,} {_was(counts.by_action)} blocked by an action")
    return "; ".join(parts)


def _was(count: int) -> str:
    return "was" if count == 1 else "were"


def stoppable(summary: Summary) -> str:
    """The labels that triage is there to stop."""
    usual = summary.triage and summary.triage.usual
    others = [
        each.label for each in summary.labels if each.rows + each.answers and each.label != usual
    ]
    return short(others[0]) if len(others) == 1 else f"other than {short(usual)}"


def status_lines(targets: list[TargetStatus]) -> list[tuple[Status, str]]:
    """A status and a clause for each target, or for many that fared alike. The error is last."""
    overall = [target for target in targets if target.label is None]
    said = {target.reason for target in overall} - {None, "too-few", "blocked"}
    groups: dict[Any, list[TargetStatus]] = defaultdict(list)
    for index, target in enumerate(targets):
        if target.label is not None and target.reason not in said:
            alike = target.target, target.status, target.reason, target.since_batch
            alone = target.kind != "miss" or target.status == "never-appeared"
            groups[index if alone else alike].append(target)
    return [
        (group[0].status, _misses(group) if group[1:] else target_detail(group[0]))
        for group in [*groups.values(), *([target] for target in overall)]
    ]


def target_detail(target: TargetStatus) -> str:
    """How a target fared, as a clause to follow its status."""
    label, measured, limit = plain(target.label), target.measured, target.target
    if target.status == "never-appeared":
        return f"no row had the label {label}"
    if target.kind == "miss":
        what = f"the share of rows labelled {label} that got another answer"
    else:
        what = "error among answers" + ("" if target.label is None else f" of {label}")
    what += (" (net of label noise)" if target.denoised else "") + _since(target)
    if measured is None or target.reason == "no-answers":
        return f"{what} should be at most {limit * 100:g}%{_doubt(target)}"
    found = f"{what} is {percent(measured.rate)}, and should be at most {limit * 100:g}%"
    if target.status == "missed" and measured.low <= limit:
        found += " (a gap within chance)"
    return found + _doubt(target)


def _misses(group: list[TargetStatus]) -> str:
    first = group[0]
    found = f"the share of a label's rows that got another answer{_since(first)}"
    limit = f"should be at most {first.target * 100:g}%"
    if first.reason in ("no-answers", "no-labels") or not all(x.measured for x in group):
        return f"{found} {limit}{_doubt(first)} for {listed([each.label for each in group])}"
    measured = [(each.measured.rate, each.label) for each in group if each.measured]
    worst = sorted(measured, key=lambda each: -each[0])
    rates = [f"{percent(rate, 1)} for {_quoted(label)}" for rate, label in worst]
    more = f" and no more for {len(rates) - 3:,} others" if len(rates) > 4 else ""
    doubt = f", but each needs {first.needed:,} checked rows"
    found += f" is {', '.join(rates[:3] if more else rates)}{more}, and {limit}"
    return found + (doubt if first.reason == "too-few" else _doubt(first))


def _since(target: TargetStatus) -> str:
    if isinstance(target.since_date, str):
        return f" since {target.since_date}"
    return f" since batch {target.since_batch}" if target.since_batch else ""


def _doubt(target: TargetStatus) -> str:
    reason, share = target.reason, target.checked_share or 0.0
    if reason == "no-answers":
        return ", but nothing was answered"
    if reason == "no-labels":
        return ", and no labelled answer measures it"
    if reason == "blocked":
        return ", but too many outcomes were blocked without an audit to tell"
    if reason == "too-few" and target.measured:
        cases = "rows" if target.kind == "miss" else "answers"
        checked = target.measured.of
        return f", but judging it needs {target.needed:,} checked {cases}, and has {checked:,}"
    if reason == "mostly-unchecked":
        return f", but only {percent(share, 0 if share >= 0.01 else 2)} of the answers are checked"
    if reason == "overdue":
        return ", but the labels of wrong answers seem to be held back"
    return ""


def unchecked(counts: Unchecked) -> str:
    """The clause that follows the number of unchecked answers."""
    expected = counts.expected_error
    return "" if expected is None else f"; about {percent(expected, 1)} are expected to be wrong"


def settings(options: Mapping[str, Any]) -> list[str]:
    """NAME=VALUE for each option that has a value."""
    given = {name: value for name, value in options.items() if value not in (None, [], {})}
    return [f"{name}={setting(name, value)}" for name, value in given.items()]


def setting(name: str, value: Any) -> str:
    """An option's value, much as it is typed."""
    if name in _BY_LABEL and isinstance(value, list):
        value = [number if label is None else {label: number} for label, number in value]
    return json_value(value)


def json_value(value: Any) -> str:
    """A JSON value without quotes or braces, and with its numbers rounded."""
    if isinstance(value, dict):
        return ", ".join(f"{plain(key)}={json_value(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(json_value, value))}]"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if type(value) is int:
        return f"{value:,}"
    return "-" if value is None else plain(value)


def moments(times: Floats, span: float) -> list[str]:
    """Dates, with the time of day if the span is short."""
    texts = np.datetime_as_string(times.astype("datetime64[s]"), "D" if span >= 3 * DAY else "m")
    return [text.replace("T", " ") for text in texts.tolist()]


def amount(value: float) -> str:
    """A value or a mean, with at least two significant digits."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _quoted(label: Any) -> str:
    """A label that is a number must not read as one of the figures beside it."""
    return text if (text := short(label))[:1].isalpha() else f"'{text}'"


def short(label: Any) -> str:
    """Users' text, cut to fit within a sentence."""
    text = plain(label)
    return text if len(text) <= _SHORT else text[: _SHORT - 1] + "…"


def worst_first(keys: list[KeyMetrics]) -> list[KeyMetrics]:
    """The keys, those whose error is most surely high first."""
    return sorted(keys, key=lambda key: -key.error.low if key.error else 1)


def source_name(source: str) -> str:
    """An input's name, without its folder."""
    return "standard input" if source == "-" else Path(source).name


def key_name(key: str) -> str:
    """A key as it is shown."""
    return plain(key) or "(empty)"


def percent(share: float | None, digits: int = 2) -> str:
    """A share as a percentage, or a dash for none."""
    return "-" if share is None else f"{share:.{digits}%}"


def listed(names: list[Any], total: int = 0) -> str:
    """The first few names, and how many more there are of `total`."""
    shown = names[:LISTED]
    more = max(total, len(names)) - len(shown)
    return ", ".join(map(plain, shown)) + (f" and {more:,} more" if more else "")


def plain(text: Any) -> str:
    """Users' text without the control characters that could drive a terminal or reorder a page."""
    return "".join(character if character.isprintable() else " " for character in str(text))
