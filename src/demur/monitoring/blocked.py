"""What the audits say about the rows whose outcome was blocked.

The share of wrong answers among the audits, weighted by their inverse propensities, stands for all
answers in the draw (Hájek, 1971). Labels that did come limit that estimate, so it is exact once all
have come. Rows that were in no draw may be anything: they get worst-case bounds (Manski, 1989).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Reason, Records
from demur.monitoring.counts import Table, proportion, values_of
from demur.monitoring.rows import (
    OUTCOMES,
    RIGHT,
    UNCHECKED,
    WRONG,
    audit_weights,
    outcomes_of,
)
from demur.monitoring.summaries import Blocked

LOW, POINT, HIGH = range(3)
"""The ends of an estimate's interval, and its value."""

# Blocking answers in the draw, and the audits among them. The rest are rows without a label that
# were in no draw: answers that blocked by themselves or by an action, and blocked abstentions.
_DRAWN, _AUDITS, _UNDRAWN, _BY_ACTION, _ABSTAINED = _STRATA = range(5)


@dataclass(frozen=True)
class Unseen:
    """The rows that have no label because they were blocked, and how many were answered wrongly.

    A *measure* is an axis with the rows first, and then their value in units of `VALUE_UNIT`.
    """

    answers: Floats
    """By measure and answer."""
    abstentions: Floats
    """By measure."""
    wrong: Floats
    """By LOW, POINT or HIGH, measure and answer."""
    is_estimated: NDArray[np.bool_]
    """By answer, whether audits stand for them. If not, no POINT includes them."""
    is_unknown: NDArray[np.bool_]
    """By answer, whether they need an audit and have had none."""
    true_shares: Floats
    """The share of the wrong audits that had each true label."""
    summary: Blocked | None

    @property
    def estimated(self) -> Floats:
        """The `answers` that audits stand for."""
        return self.answers * self.is_estimated

    def by_truth(self) -> tuple[Floats, Floats]:
        """Those answers, and the wrong ones among them, by measure and estimated true label."""
        wrong = np.outer(self.wrong[POINT].sum(1), self.true_shares)
        return self.estimated - self.wrong[POINT] + wrong, wrong


class BlockedCounts:
    """Counts of the blocked rows, kept apart in the same groups as `ConfusionCounts`."""

    def __init__(self) -> None:
        # The sums are the two measures, their squares, and the unweighted rows.
        self._by_guess = Table(1, 1, len(_STRATA), len(OUTCOMES), 1, sums=5)
        self._wrong_audits = Table(1, 1, 1, sums=1)

    def add(self, rows: Records, sign: int, periods: Any) -> None:
        """Count the blocked ones among some rows. A `sign` of -1 takes them out."""
        chosen = np.flatnonzero((rows["drawn"] | rows["unseen"]) & (rows["guess"] >= 0))
        if not len(chosen):
            return
        rows, periods = rows.take(chosen), np.broadcast_to(periods, len(rows))[chosen]
        has_action = rows["action"] >= 0
        strata = np.select(
            [rows["drawn"], rows["reason"] != Reason.ANSWERED, has_action],
            [_DRAWN, _ABSTAINED, _BY_ACTION],
            _UNDRAWN,
        )
        self._add(rows, sign, periods, strata, np.ones(len(rows)))
        audited = rows["drawn"] & rows["audit"]
        audits, periods = rows.compress(audited), periods[audited]
        weights = audit_weights(audits)
        self._add(audits, sign, periods, _AUDITS, weights)
        is_wrong = outcomes_of(audits["guess"], audits["truth"]) == WRONG
        index = periods, audits["injected"], np.maximum(audits["truth"], 0)
        self._wrong_audits.add(index, [sign * weights * is_wrong])

    def select(self, labels: int, since: int, origins: slice) -> Unseen:
        """The estimates for the rows of some groups."""
        self._by_guess.grow(1, 1, 1, 1, labels)
        self._wrong_audits.grow(1, 1, labels)
        sums, true_labels = (
            table.sums[:, since:, origins].sum((1, 2))[..., :labels]
            for table in (self._by_guess, self._wrong_audits)
        )
        measures, squares, rows = sums[:2], sums[2:4], sums[4]
        unlabelled = measures[:, :, UNCHECKED]
        answers = unlabelled[:, [_DRAWN, _UNDRAWN, _BY_ACTION]].sum(1)
        is_estimated = rows[_AUDITS, RIGHT:].any(0)
        wrong = np.stack([0 * answers, 0 * answers, answers])
        for code in np.flatnonzero(is_estimated):
            for measure in range(2):
                own = measures[measure, ..., code]
                wrong[:, measure, code] = _wrong(own, squares[measure, _AUDITS, :, code])

        own_answers = rows[[_DRAWN, _UNDRAWN], UNCHECKED].sum(0)
        summary = Blocked(
            rows=round(answers[0].sum() + unlabelled[0, _ABSTAINED].sum()),
            answers=round(answers[0].sum()),
            by_action=round(rows[[_BY_ACTION, _ABSTAINED]].sum()),
            undrawn=round(rows[_UNDRAWN].sum()),
            audits=round(rows[_AUDITS].sum()),
            checked_audits=round(rows[_AUDITS, RIGHT:].sum()),
            wrong_audits=round(rows[_AUDITS, WRONG].sum()),
        )
        return Unseen(
            answers=answers,
            abstentions=unlabelled[:, _ABSTAINED].sum(1),
            wrong=wrong,
            is_estimated=is_estimated,
            is_unknown=(own_answers > 0) & ~is_estimated,
            true_shares=true_labels[0] / max(true_labels.sum(), 1),
            summary=summary if summary.rows else None,
        )

    def _add(self, rows: Records, sign: int, periods: Any, strata: Any, weights: Floats) -> None:
        outcomes = outcomes_of(rows["guess"], rows["truth"])
        values = values_of(rows, weights)
        # With 24 significant bits, the squares too add up exactly over any usual range of values.
        mantissas, exponents = np.frexp(values**2)
        squared_values = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
        amounts = weights, values, weights**2, squared_values, np.ones(len(rows))
        index = periods, rows["injected"], strata, outcomes, rows["guess"]
        self._by_guess.add(index, [sign * amount for amount in amounts])


def _wrong(sums: Floats, audits_squares: Floats) -> Floats:
    """The wrong ones among one label's unseen answers, from sums by stratum and outcome."""
    drawn, audits = sums[_DRAWN], sums[_AUDITS]
    undrawn, checked = sums[[_UNDRAWN, _BY_ACTION], UNCHECKED].sum(), audits[RIGHT:].sum()
    # Audits that got no label may differ from those that did, so each end assumes its extreme.
    total = audits.sum()
    unit = audits_squares.sum() / total if total else 1.0
    best = proportion(audits[WRONG], total, unit)
    worst = proportion(total - audits[RIGHT], total, unit)
    rate = audits[WRONG] / checked if checked else 0.0
    rates = np.array([best.low if best else 0.0, rate, worst.high if worst else 1.0])
    in_draw = np.clip(rates * drawn.sum() - drawn[WRONG], 0, drawn[UNCHECKED])
    return in_draw + undrawn * np.array([0.0, rate, 1.0])
