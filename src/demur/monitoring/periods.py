"""Stretches of a run that looked like drift or an attack.

Both come from a CUSUM test (Page, 1954) of a rate against a higher one. It assumes independent
rows, which real streams are not, so a period is a place to look and not a finding.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from demur.core.contract import Integers, Reason
from demur.features.times import seconds_in
from demur.monitoring import wording
from demur.monitoring.counts import proportion
from demur.monitoring.histograms import Histograms
from demur.monitoring.summaries import Period, Summary

EVIDENCE = 12.0  # The log-likelihood ratio that makes a stretch a period.
ODDS_RATIO = 2.5  # How much worse a period is than the usual rate.
USUAL_SUSPECTS = 0.02  # The share of honest rows that the guard may be expected to set aside.
MAX_GAP = 32  # Bins in a row without a label that a period may span.

_TRUSTED = [reason for reason in Reason if reason not in (Reason.WARMING_UP, Reason.SUSPECT)]


def find_periods(histograms: Histograms, summary: Summary, is_new: bool = False) -> list[Period]:
    """The periods of drift and of attack among the summarised rows, in order.

    `is_new` says that the model had seen no row before these.
    """
    edges, counts = histograms.over_time()
    if summary.guess_error:
        mistakes = "guesses", counts.checked(*_TRUSTED)
    else:  # The labels of the other rows are missing, or no fair sample.
        mistakes = (
            "answers",
            counts.checked(Reason.ANSWERED, audited=wording.on_audits(summary)),
        )
    suspects = "rows", (counts.rows(Reason.SUSPECT), counts.rows())
    # For each bin, the first in which the model can have learned from its rows.
    learned = np.arange(len(edges) - 1)
    if summary.maturing and (starts := histograms.times_at(edges[:-1])) is not None:
        starts = np.maximum.accumulate(starts)
        learned = np.searchsorted(starts, starts + seconds_in(summary.options["after"]))
        if is_new:  # Until its first rows mature, the model has not learned what is usual.
            for series in (*mistakes[1], *suspects[1]):
                series[: learned[0]] = 0

    def periods(
        kind: Literal["drift", "attack"],
        measure: str,
        series: tuple[Integers, Integers],
        usual: Any,
    ) -> list[Period]:
        events, trials = series
        stretches: list[tuple[int, int, float | None]] = []
        for start, stop, before in _stretches(events, trials, usual):
            # Mistakes that come again before the model can have learned have the same cause.
            if kind == "drift" and stretches and start < learned[stretches[-1][0]]:
                start, _, before = stretches.pop()
            stretches.append((start, stop, before))
        found = []
        for start, stop, before in stretches:
            rate = float(events[start:stop].sum() / trials[start:stop].sum())
            found.append(
                Period(kind, int(edges[start]) + 1, int(edges[stop]), measure, rate, before)
            )
        return found

    attacks = periods("attack", *suspects, lambda events, trials: USUAL_SUSPECTS)
    # An attack's own rows raise the error, until the guard has learned to know them.
    drifts = [
        drift
        for drift in periods("drift", *mistakes, _highest_plausible)
        if 2 * sum(_overlap(drift, attack) for attack in attacks) <= drift.last - drift.first
    ]
    found = sorted(attacks + drifts, key=lambda period: period.first)
    for period in found:
        if (times := histograms.times_at([period.first - 1, period.last])) is not None:
            period.start, period.end = wording.moments(times, times[1] - times[0])
    return found


def _stretches(
    events: Integers, trials: Integers, usual: Callable[[int, int], float]
) -> Iterator[tuple[int, int, float | None]]:
    """Each stretch's first bin, the bin after its last, and the rate before it.

    `usual` gives the rate to test against, from the events and trials of the calm bins so far.
    """
    start = calm_events = calm_trials = 0
    while start < len(events):
        stop, evidence = _cusum_peak(
            events[start:], trials[start:], usual(calm_events, calm_trials)
        )
        stop += start
        seen, tried = int(events[start:stop].sum()), int(trials[start:stop].sum())
        if evidence >= EVIDENCE:
            yield start, stop, calm_events / calm_trials if calm_trials else None
        else:
            calm_events, calm_trials = calm_events + seen, calm_trials + tried
        start = stop


def _cusum_peak(events: Integers, trials: Integers, usual: float) -> tuple[int, float]:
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
    return measured.high if measured else 1.0


def _overlap(one: Period, other: Period) -> int:
    return max(0, min(one.last, other.last) + 1 - max(one.first, other.first))
