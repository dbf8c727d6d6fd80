"""demur's decisions beside the incumbent: whatever chose the recorded actions.

Both are judged on the same rows, which are those with an action and a guess that are not too young.
Where the incumbent blocked a row, nobody knows its label, so the figures have worst-case bounds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.contract import AS_DECIDED, NO_LABEL, Floats, Reason, Records
from demur.features.labels import Labels
from demur.monitoring import outcomes
from demur.monitoring.counts import Table, values_of
from demur.monitoring.outcomes import MissCosts, Unknown
from demur.monitoring.rows import RIGHT, UNCHECKED, WRONG, outcomes_of
from demur.monitoring.summaries import ComparedOutcome, Comparison

_REVIEWED, _REVIEWED_UNCHECKED = 3, 4  # Two outcomes besides those of an answer.
_OUTCOMES = 5
_PRIORITY_EDGES = np.geomspace(1e-8, 1e8, 385)  # Each bin is a tenth wider than the one before.


class ComparisonCounts:
    """Rows and value by outcome and label: the true one, or else the answer that was given."""

    def __init__(self) -> None:
        self._incumbent, self._decided = (Table(_OUTCOMES, 1, sums=2) for _ in range(2))
        self._guessed = Table(1, _OUTCOMES, 1, sums=2)  # Also by bin of priority.
        self._overruled = self._audits = 0

    def add(self, rows: Records, sign: int) -> None:
        """Count the rows that have an action. A `sign` of -1 takes them out."""
        if not (has_action := rows["action"] != AS_DECIDED).any():
            return
        rows = rows.compress(has_action & (rows["guess"] >= 0) & ~rows["young"])
        guess, truth, answered = rows["guess"], rows["truth"], rows["reason"] == Reason.ANSWERED
        acted = np.where(rows["sent_to_review"], NO_LABEL, rows["action"])
        # An action that follows an audit or an abstention only carries out the decision.
        self._overruled += sign * int((answered & ~rows["audit"] & (acted != guess)).sum())
        self._audits += sign * int(rows["audit"].sum())
        amounts = [np.full(len(rows), float(sign)), sign * values_of(rows, np.ones(len(rows)))]
        self._incumbent.add(_cell(acted, truth), amounts)
        self._decided.add(_cell(np.where(answered, guess, NO_LABEL), truth), amounts)
        priority = np.where(np.isnan(rows["priority"]), rows["risk"], rows["priority"])
        bins = np.searchsorted(_PRIORITY_EDGES, np.nan_to_num(priority))
        self._guessed.add((bins, *_cell(guess, truth)), amounts)

    def summary(self, options: Mapping[str, Any], labels: Labels) -> Comparison | None:
        """The comparison, or None if no action overruled an answer."""
        if not self._overruled:
            return None
        count = len(labels.names)
        for table in self._incumbent, self._decided, self._guessed:
            table.grow(*table.sums.shape[1:-1], count)
        theirs, ours = self._incumbent.sums[..., :count], self._decided.sums[..., :count]
        miss_costs = MissCosts.of(options, labels, _labelled(theirs)[0])
        hindsight = _reviewing(self._guessed.sums[..., :count], theirs[0, _REVIEWED:].sum())
        incumbent, demur, equal = (_outcome(each, miss_costs) for each in (theirs, ours, hindsight))
        demur.reviews += self._audits
        demur.gain, equal.gain = (_gain(each, theirs, miss_costs) for each in (ours, hindsight))
        return Comparison(
            rows=round(theirs[0].sum()),
            unknown=round(theirs[0, [UNCHECKED, _REVIEWED_UNCHECKED]].sum()),
            weight=options.get("weight"),
            usual=labels.names[miss_costs.usual],
            incumbent=incumbent,
            demur=demur,
            at_equal_reviews=equal,
        )


def _cell(answer: Any, truth: Any) -> tuple[Any, Any]:
    """Each row's outcome and label. A row without an answer was reviewed."""
    outcome = np.where(answer < 0, _REVIEWED + (truth < 0), outcomes_of(answer, truth))
    return outcome, np.where(truth < 0, np.maximum(answer, 0), truth)


def _reviewing(by_priority: Floats, reviews: float) -> Floats:
    """The counts had so many rows of the highest priority been reviewed.

    The bin in which the reviews run out is reviewed in proportion.
    """
    rows = by_priority[0].sum((1, 2))
    higher = rows[::-1].cumsum()[::-1] - rows
    shares = np.clip((reviews - higher) / np.maximum(rows, 1), 0, 1)
    reviewed = (by_priority * shares[:, None, None]).cumsum(1)[:, -1]
    sums = by_priority.sum(1) - reviewed
    sums[:, _REVIEWED] = reviewed[:, RIGHT] + reviewed[:, WRONG]
    sums[:, _REVIEWED_UNCHECKED] = reviewed[:, UNCHECKED]
    return sums


def _labelled(sums: Floats) -> Floats:
    return sums[:, [RIGHT, WRONG, _REVIEWED]].sum(1)


def _outcome(sums: Floats, miss_costs: MissCosts) -> ComparedOutcome:
    totals, wrong, unchecked = _labelled(sums), sums[:, WRONG], sums[:, UNCHECKED]
    found, declined = outcomes.outcome(totals, wrong, miss_costs), miss_costs.others(unchecked)
    reviewed = sums[:, _REVIEWED_UNCHECKED].sum(1)
    unknown = Unknown(unchecked[:, miss_costs.usual], reviewed, declined, 0 * declined, declined)
    outcomes.add_bounds(found, totals, wrong, miss_costs, unknown)
    return ComparedOutcome(
        found.stopped,
        found.missed,
        found.false_declines,
        found.loss,
        reviews=round(sums[0, _REVIEWED:].sum()),
    )


def _gain(ours: Floats, theirs: Floats, miss_costs: MissCosts) -> tuple[float, float]:
    """Bounds on how much more value we stop. An unknown row that both stop changes nothing."""
    known = (miss_costs.others(theirs[1, WRONG]) - miss_costs.others(ours[1, WRONG])).item()
    we_pass, they_pass = (each[1, UNCHECKED, miss_costs.usual] for each in (ours, theirs))
    return outcomes.amount(known - we_pass), outcomes.amount(known + they_pass)
