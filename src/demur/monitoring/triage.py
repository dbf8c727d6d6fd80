"""What triage was worth: the value stopped and missed, and the reviews that it took.

Rows without a guess are left out, since they go to review whatever the budget.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import astuple

from demur.core.contract import Feedback, Floats, Integers, Records
from demur.features.labels import Labels
from demur.features.zones import DAY, UTC
from demur.monitoring.counts import WEIGHT, Table
from demur.monitoring.metrics import ANSWERS, VALUE, VALUE_UNIT, Confusion, values_of
from demur.monitoring.rows import (
    ABSTAINED,
    AUDITED,
    REVIEW,
    RIGHT,
    ROW,
    WRONG,
    joined,
    outcomes_of,
    weights_of,
)
from demur.monitoring.summaries import HindsightOutcome, Portion, Reviews, Triage, TriageOutcome

_BUDGETS = (50, 100, 200)  # Reviews a day, whose yield is worked out in hindsight.
_DAYS_LISTED = 366


def applies(options: Mapping[str, Any]) -> bool:
    """Whether the options give rows a priority."""
    return any(map(options.get, ("review_budget", "weight", "cost")))


class DailyReviews:
    """The rows that went to review or to audit, on each day that had rows."""

    def __init__(self) -> None:
        self._total, self._by_day = 0, Counter[float]()

    def add(self, rows: Records) -> None:
        """Count new rows."""
        reviewed = ((rows["action"] == REVIEW) | rows["audit"]) & (rows["guess"] >= 0)
        self._total += int(reviewed.sum())
        if (timed := _is_triaged(rows)).any():
            days = rows["local_time"][timed] // DAY
            starts = _run_starts(days)
            counts = np.add.reduceat(reviewed[timed].astype(int), starts)
            for day, count in zip(days[starts].tolist(), counts.tolist(), strict=True):
                self._by_day[day] += count

    def summary(self) -> Reviews:
        """The counts so far, with the latest days listed."""
        days, latest = len(self._by_day), sorted(self._by_day.items())[-_DAYS_LISTED:]
        mean = self._by_day.total() / days if days else None
        by_day = {UTC.shown(day * DAY): count for day, count in latest}
        return Reviews(self._total, days, mean, max(self._by_day.values(), default=None), by_day)


class Hindsight:
    """The wrong guesses, by how high their priority ranked on their day."""

    def __init__(self) -> None:
        self._top = np.empty(0, ROW)  # Of the latest day, which may not be over.
        self._wrong = Table(len(_BUDGETS) + 1, 1, sums=2)  # By band of ranks and true label.

    def add(self, rows: Records, final: bool = False) -> None:
        """Take the next rows. With `final`, the latest day is over."""
        rows = joined([self._top, rows.compress(_is_triaged(rows))])
        starts = _run_starts(rows["local_time"] // DAY)
        start = np.repeat(starts, np.diff(starts, append=len(rows)))
        order, ranks = np.lexsort((-rows["priority"], start)), np.empty(len(rows), np.intp)
        ranks[order] = np.arange(len(rows)) - start
        unsettled = (start == start.max(initial=0)) & (ranks < _BUDGETS[-1]) & (not final)
        self._top = rows.compress(unsettled)
        is_wrong = ~unsettled & (outcomes_of(rows["guess"], rows["truth"]) == WRONG)
        wrong, bands = rows.compress(is_wrong), np.searchsorted(_BUDGETS, ranks[is_wrong], "right")
        weights = weights_of(wrong)
        self._wrong.add((bands, wrong["truth"]), [weights, values_of(wrong, weights)])

    def mistakes(self, labels: int) -> dict[int, Floats]:
        """For each budget, the rows and the value by label that it would have left wrong."""
        self.add(np.empty(0, ROW), final=True)
        self._wrong.grow(1, labels)
        sums = self._wrong.sums
        return {budget: sums[:, band:].sum(1) for band, budget in enumerate(_BUDGETS, 1)}


def summarise(
    counts: Confusion,
    reviews: Reviews,
    hindsight: Hindsight | None,
    options: Mapping[str, Any],
    labels: Labels,
    feedback: Feedback,
) -> Triage:
    """The reviews, and their outcome if the labels can show it."""
    on_audits, blind = counts.censoring(feedback)
    found = Triage(options["weight"], on_audits, reviews)
    audits = counts.labelled(AUDITED)[WEIGHT].sum()
    if blind or (on_audits and not audits):
        return found

    # Each audit stands for `scale` answers, but the estimate is never less than the labels show.
    scale = counts.rows(*ANSWERS) / audits if on_audits else 0.0
    sums = counts.by_truth[[WEIGHT, VALUE], ..., 1:]
    answers = np.maximum(sums[:, ANSWERS].sum(1), scale * sums[:, AUDITED])
    totals, wrong = sums[:, ABSTAINED].sum(1) + answers[:, RIGHT:].sum(1), answers[:, WRONG]
    if not totals[0].any():
        return found
    costs = np.ones(len(labels.names))
    for label, cost in options["cost"] or ():
        costs[labels.find(label)] = cost
    usual = int(np.lexsort((-totals[0], costs))[0])
    if options["assume"] is not None:
        usual = labels.reserve(options["assume"])
    if not np.delete(totals[0], usual).any():
        return found
    found.usual, found.outcome = labels.names[usual], _outcome(totals, wrong, usual, costs)
    if hindsight and reviews.days and not on_audits:
        found.hindsight = [
            HindsightOutcome(*astuple(_outcome(totals, left, usual, costs)), budget)  # type: ignore[call-arg]
            for budget, left in hindsight.mistakes(len(costs)).items()
        ]
    return found


def _outcome(totals: Floats, wrong: Floats, usual: int, costs: Floats) -> TriageOutcome:
    """Both tables have a line for rows and one for value, and a column for each label."""

    def portion(part: Floats, whole: Floats) -> Portion:
        share, of_value = (float(a / b) if b else None for a, b in zip(part, whole, strict=True))
        return Portion(round(part[0]), share, _amount(part[1]), of_value)

    others, missed = (np.delete(table, usual, axis=1).sum(axis=1) for table in (totals, wrong))
    return TriageOutcome(
        stopped=portion(others - missed, others),
        missed=portion(missed, others),
        false_declines=portion(wrong[:, usual], totals[:, usual]),
        loss=_amount(wrong[1] @ costs),
    )


def _amount(units: Any) -> float:
    return round(float(units * VALUE_UNIT), 6)


def _is_triaged(rows: Records) -> Any:
    return (rows["guess"] >= 0) & ~np.isnan(rows["local_time"])


def _run_starts(days: Floats) -> Integers:
    return np.flatnonzero(np.diff(days, prepend=-np.inf))
