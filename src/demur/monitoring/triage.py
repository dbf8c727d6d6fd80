"""What triage was worth: the value stopped and missed, and the reviews that it took.

Rows without a guess are left out, since they go to review whatever the budget.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import astuple

from demur.core.contract import Feedback, Floats, Integers, Reason, Records
from demur.core.records import joined
from demur.features.labels import Labels
from demur.features.zones import DAY, UTC
from demur.monitoring import outcomes
from demur.monitoring.blocked import HIGH, LOW, Unseen
from demur.monitoring.counts import WEIGHT, Table, values_of
from demur.monitoring.metrics import ANSWERS, VALUE, Confusion
from demur.monitoring.outcomes import MissCosts, Unknown
from demur.monitoring.rows import (
    ABSTAINED,
    RIGHT,
    ROW,
    SAMPLE,
    WRONG,
    outcomes_of,
)
from demur.monitoring.summaries import HindsightOutcome, Reviews, Triage

_BUDGETS = (50, 100, 200)  # Reviews a day, whose yield is worked out in hindsight.
_DAYS_LISTED = 366


def applies(options: Mapping[str, Any]) -> bool:
    """Whether the options give rows a priority."""
    return any(map(options.get, ("review_budget", "weight", "cost")))


class DailyReviews:
    """The rows that went to review or to audit, on each day that had rows."""

    def __init__(self) -> None:
        self._total, self._by_action, self._by_day = 0, 0, Counter[float]()

    def add(self, rows: Records, sign: int) -> None:
        """Count rows. A `sign` of -1 takes them out."""
        has_guess = rows["guess"] >= 0
        decided = ((rows["reason"] != Reason.ANSWERED) | rows["audit"]) & has_guess
        by_action = rows["sent_to_review"] & has_guess & ~decided
        reviewed = decided | by_action
        self._total += sign * int(reviewed.sum())
        self._by_action += sign * int(by_action.sum())
        if (timed := _is_triaged(rows)).any():
            days = rows["local_time"][timed] // DAY
            starts = _run_starts(days)
            counts = np.add.reduceat(reviewed[timed].astype(int), starts)
            for day, count in zip(days[starts].tolist(), counts.tolist(), strict=True):
                self._by_day[day] += sign * count

    def summary(self) -> Reviews:
        """The counts so far, with the latest days listed."""
        days, latest = len(self._by_day), sorted(self._by_day.items())[-_DAYS_LISTED:]
        mean = self._by_day.total() / days if days else None
        by_day = {UTC.shown(day * DAY): count for day, count in latest}
        most = max(self._by_day.values(), default=None)
        return Reviews(self._total, days, mean, most, by_day, self._by_action)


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
        weights = np.ones(len(wrong))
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
    audits = counts.labelled(SAMPLE)[WEIGHT].sum()
    if blind or (on_audits and not audits):
        return found

    # Each audit stands for `scale` answers, but the estimate is never less than the labels show.
    scale = counts.rows(*ANSWERS) / audits if on_audits else 0.0
    sums = counts.by_truth[[WEIGHT, VALUE], ..., 1:]
    answers = np.maximum(sums[:, ANSWERS].sum(1), scale * sums[:, SAMPLE])
    totals, wrong = sums[:, ABSTAINED].sum(1) + answers[:, RIGHT:].sum(1), answers[:, WRONG]
    unseen = counts.unseen
    is_open = unseen.summary is not None and not on_audits
    more, more_wrong = unseen.by_truth() if is_open else (0 * totals, 0 * wrong)
    if not (rows := (totals + more)[0]).any():
        return found
    miss_costs = MissCosts.of(options, labels, rows)
    if not (miss_costs.others(rows) or miss_costs.others(unseen.answers[0])):
        return found
    found.usual = labels.names[miss_costs.usual]
    found.outcome = outcomes.outcome(totals + more, wrong + more_wrong, miss_costs)
    if is_open:
        found.estimated = bool(more.any())
        outcomes.add_bounds(found.outcome, totals, wrong, miss_costs, _unknown(unseen, miss_costs))
        if miss_costs.others(unseen.is_unknown):
            found.outcome.false_declines.share = found.outcome.false_declines.of_value = None
    elif hindsight and reviews.days and not on_audits:
        found.hindsight = [
            HindsightOutcome(*astuple(outcomes.outcome(totals, left, miss_costs)), budget)  # type: ignore[call-arg]
            for budget, left in hindsight.mistakes(len(rows)).items()
        ]
    return found


def _unknown(unseen: Unseen, miss_costs: MissCosts) -> Unknown:
    return Unknown(
        passed=unseen.answers[:, miss_costs.usual],
        reviewed=unseen.abstentions,
        declined=miss_costs.others(unseen.answers),
        fewest_false=miss_costs.others(unseen.wrong[LOW]) * unseen.true_shares[miss_costs.usual],
        most_false=miss_costs.others(unseen.wrong[HIGH]),
    )


def _is_triaged(rows: Records) -> Any:
    return (rows["guess"] >= 0) & ~np.isnan(rows["local_time"])


def _run_starts(days: Floats) -> Integers:
    return np.flatnonzero(np.diff(days, prepend=-np.inf))
