"""Stretches of a run that looked like drift or an attack.

Both come from a CUSUM test (Page, 1954) of a rate against a higher one. It assumes independent
rows, which real streams are not, so a period is a place to look and not a finding.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from demur.commands import wording
from demur.core.contract import Integers, Reason
from demur.metrics import proportion
from demur.report.charts import moments
from demur.report.trace import Trace

EVIDENCE = 12.0  # The log-likelihood ratio that makes a stretch a period.
ODDS_RATIO = 2.5  # How much worse a period is than the usual rate.
USUAL_SUSPECTS = 0.02  # The share of honest rows that the guard may be expected to set aside.
MAX_GAP = 32  # Bins in a row without a label that a period may span.

_TRUSTED = [reason for reason in Reason if reason not in (Reason.WARMING_UP, Reason.SUSPECT)]


class Period(NamedTuple):
    kind: str  # drift or attack.
    first: int  # Rows of the input, counted from 1.
    last: int
    measure: str  # `rate` is the share of "guesses" or "answers" wrong, or of "rows" suspect.
    rate: float
    before: float | None  # The same rate in the calm rows before.
    start: str | None = None  # By the clock, if there is one.
    end: str | None = None


def find(trace: Trace, summary: dict[str, Any]) -> list[Period]:
    edges, counts = trace.over_time()
    if summary["guess_error"]:
        mistakes = "guesses", counts.checked(*_TRUSTED)
    else:  # The labels of the other rows are missing, or no fair sample.
        mistakes = (
            "answers",
            counts.checked(Reason.ANSWERED, audited=wording.on_audits(summary)),
        )
    suspects = "rows", (counts.rows(Reason.SUSPECT), counts.rows())

    def periods(
        kind: str, measure: str, series: tuple[Integers, Integers], usual: Any
    ) -> list[Period]:
        return [
            Period(kind, int(edges[start]) + 1, int(edges[stop]), measure, rate, before)
            for start, stop, rate, before in _stretches(*series, usual)
        ]

    attacks = periods("attack", *suspects, lambda events, trials: USUAL_SUSPECTS)
    # An attack's own rows raise the error, until the guard has learned to know them.
    drifts = [
        drift
        for drift in periods("drift", *mistakes, _highest_plausible)
        if 2 * sum(_overlap(drift, attack) for attack in attacks) <= drift.last - drift.first
    ]
    return [_dated(each, trace) for each in sorted(attacks + drifts, key=lambda each: each.first)]


def _dated(period: Period, trace: Trace) -> Period:
    if (times := trace.times_at([period.first - 1, period.last])) is None:
        return period
    start, end = moments(times, times[1] - times[0])
    return period._replace(start=start, end=end)


def _stretches(
    events: Integers, trials: Integers, usual: Callable[[int, int], float]
) -> Iterator[tuple[int, int, float, float | None]]:
    """Each stretch's first bin, the bin after its last, its rate, and the rate before it.

    `usual` gives the rate to test against, from the events and trials of the calm bins so far.
    """
    start = calm_events = calm_trials = 0
    while start < len(events):
        stop, evidence = _climb(events[start:], trials[start:], usual(calm_events, calm_trials))
        stop += start
        seen, tried = int(events[start:stop].sum()), int(trials[start:stop].sum())
        if evidence >= EVIDENCE:
            yield start, stop, seen / tried, calm_events / calm_trials if calm_trials else None
        else:
            calm_events, calm_trials = calm_events + seen, calm_trials + tried
        start = stop


def _climb(events: Integers, trials: Integers, usual: float) -> tuple[int, float]:
    """After how many bins the evidence for a higher rate peaks, and how high.

    The search ends once the evidence is gone, or has fallen by as much as makes a period.
    """
    per_trial = math.log1p(usual * (ODDS_RATIO - 1))
    evidence, peak, length, gap = 0.0, 0.0, 1, 0
    for index, (seen, tried) in enumerate(zip(events.tolist(), trials.tolist(), strict=True)):
        evidence += seen * math.log(ODDS_RATIO) - tried * per_trial
        gap = 0 if tried else gap + 1
        if evidence > peak:
            peak, length = evidence, index + 1
        elif evidence <= max(0.0, peak - EVIDENCE) or gap > MAX_GAP:
            break
    return length, peak


def _highest_plausible(events: int, trials: int) -> float:
    """A lucky start must not make the ordinary rate look like drift."""
    measured = proportion(events, trials)
    return measured["high"] if measured else 1.0


def _overlap(one: Period, other: Period) -> int:
    return max(0, min(one.last, other.last) + 1 - max(one.first, other.first))
