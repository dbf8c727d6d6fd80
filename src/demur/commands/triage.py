"""What triage was worth: the value stopped and missed, and the reviews that it took."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.commands.cases import CASE
from demur.core.contract import Feedback, Floats, Records
from demur.features.labels import Labels
from demur.features.times import DAY, shown
from demur.metrics import ABSTAINED, AUDITED, UNAUDITED, Confusion, Metrics, kinds_of

BUDGETS = (50, 100, 200)
"""Reviews a day, whose yield is worked out in hindsight."""
_DAYS_LISTED = 366


def applies(options: Mapping[str, Any]) -> bool:
    return any(map(options.get, ("review_budget", "weight", "cost")))


class Triage:
    """Rows without a guess are left out: they go to review whatever the budget."""

    def __init__(self) -> None:
        self._value, self._reviews, self._hindsight = Confusion(), _Reviews(), _Hindsight()

    def add(self, cases: Records) -> None:
        cases = cases[cases["guess"] >= 0]
        self._value.add(cases, cases["truth"], cases["weight"])
        if len(timed := cases[~np.isnan(cases["time"])]):
            self._reviews.add(timed)
            self._hindsight.add(timed)

    def figures(
        self, metrics: Metrics, options: Mapping[str, Any], labels: Labels, feedback: Feedback
    ) -> dict[str, Any]:
        rows, size = metrics.counts, len(labels.names)
        self._value.grow(size)
        on_audits, blind = metrics.censored(feedback)
        reviews = round(rows.rows[[ABSTAINED, AUDITED]].sum())
        found: dict[str, Any] = {
            "weight": options["weight"],
            "estimated": on_audits,
            "reviews": {"total": reviews} | self._reviews.figures(),
            "usual": None,
            "outcome": None,
            "hindsight": [],
        }
        audits = rows.labelled[AUDITED].sum()
        if blind or (on_audits and not audits) or not rows.labelled[ABSTAINED:].any():
            return found

        scale = rows.rows[UNAUDITED:].sum() / audits if on_audits else None
        totals, wrong = np.stack([_by_label(each, scale) for each in (rows, self._value)], axis=1)
        costs = np.ones(size)
        for label, cost in options["cost"] or ():
            costs[labels.find(label)] = cost
        usual = int(np.lexsort((-totals[0], costs))[0])
        if options["assume"] is not None:
            usual = labels.reserve(options["assume"])
        if not np.delete(totals[0], usual).any():
            return found
        found |= {"usual": labels.names[usual], "outcome": _outcome(totals, wrong, usual, costs)}
        if self._reviews.days and not on_audits:
            found["hindsight"] = [
                {"reviews_a_day": budget} | _outcome(totals, left, usual, costs)
                for budget, left in zip(BUDGETS, self._hindsight.mistakes(size), strict=True)
            ]
        return found


def _by_label(counts: Confusion, scale: float | None) -> tuple[Floats, Floats]:
    """Each label's total, and how much of it got another answer.

    With `scale`, each audit stands for so many answers, but never for less than is known.
    """
    parts = np.array([counts.right, counts.labelled - counts.right])
    right, wrong = np.maximum(parts[:, UNAUDITED:].sum(axis=1), (scale or 0) * parts[:, AUDITED])
    return counts.labelled[ABSTAINED] + right + wrong, wrong


def _outcome(totals: Floats, wrong: Floats, usual: int, costs: Floats) -> dict[str, Any]:
    """Both tables have a line for rows and one for value, and a column for each label."""

    def part(amounts: Floats, of: Floats) -> dict[str, Any]:
        share = float(amounts[0] / of[0]) if of[0] else None
        value_share = float(amounts[1] / of[1]) if of[1] else None
        value = round(float(amounts[1]), 6)
        return {"rows": round(amounts[0]), "share": share, "value": value, "of_value": value_share}

    others, missed = (np.delete(table, usual, axis=1).sum(axis=1) for table in (totals, wrong))
    return {
        "stopped": part(others - missed, others),
        "missed": part(missed, others),
        "false_declines": part(wrong[:, usual], totals[:, usual]),
        "loss": round(float(wrong[1] @ costs), 6),
    }


def _day_starts(cases: Records) -> Any:
    return np.flatnonzero(np.diff(cases["time"] // DAY, prepend=-np.inf))


class _Reviews:
    """Abstentions and audits, on each day that had rows."""

    def __init__(self) -> None:
        self.days = self._total = self._most = 0
        self._latest: deque[list[int]] = deque(maxlen=_DAYS_LISTED)

    def add(self, cases: Records) -> None:
        starts = _day_starts(cases)
        counts = np.add.reduceat(1 * (kinds_of(cases) != UNAUDITED), starts).tolist()
        for day, count in zip((cases["time"][starts] // DAY).tolist(), counts, strict=True):
            if not self._latest or self._latest[-1][0] != day:
                self._latest.append([day, 0])
                self.days += 1
            self._latest[-1][1] += count
            self._total, self._most = self._total + count, max(self._most, self._latest[-1][1])

    def figures(self) -> dict[str, Any]:
        return {
            "days": self.days,
            "mean": self._total / self.days if self.days else None,
            "most": self._most if self.days else None,
            "by_day": {shown(day * DAY): count for day, count in self._latest},
        }


class _Hindsight:
    """The wrong guesses, by how high their priority ranked on their day."""

    def __init__(self) -> None:
        self._top = np.empty(0, CASE)  # Of the latest day, which may not be over.
        self._wrong = np.zeros((len(BUDGETS) + 1, 2, 0))  # Band of ranks × (rows, value) × label.

    def add(self, cases: Records, final: bool = False) -> None:
        cases = np.concatenate([self._top, cases])
        starts = _day_starts(cases)
        start = np.repeat(starts, np.diff(starts, append=len(cases)))
        order, ranks = np.lexsort((-cases["priority"], start)), np.empty(len(cases), np.intp)
        ranks[order] = np.arange(len(cases)) - start
        undecided = (start == start.max(initial=0)) & (ranks < BUDGETS[-1]) & (not final)
        self._top = cases[undecided]
        wrong = ~undecided & (cases["truth"] >= 0) & (cases["truth"] != cases["guess"])
        bands, truth = np.searchsorted(BUDGETS, ranks[wrong], "right"), cases["truth"][wrong]
        self._grow(1 + truth.max(initial=-1))
        np.add.at(self._wrong, (bands, 0, truth), 1)
        np.add.at(self._wrong, (bands, 1, truth), cases["weight"][wrong])

    def mistakes(self, labels: int) -> list[Floats]:
        """For each of `BUDGETS`, those that so many reviews would have left."""
        self.add(np.empty(0, CASE), final=True)
        self._grow(labels)
        return [self._wrong[band:].sum(axis=0) for band in range(1, len(BUDGETS) + 1)]

    def _grow(self, labels: int) -> None:
        if (more := labels - self._wrong.shape[2]) > 0:
            self._wrong = np.pad(self._wrong, [(0, 0), (0, 0), (0, more)])
