"""The risk-coverage curve: error against share answered, had the run used one fixed threshold."""

from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers, Reason
from demur.monitoring import wording
from demur.monitoring.histograms import Histograms
from demur.monitoring.summaries import Summary
from demur.monitoring.targets import RULE_OF_THREE

MIN_LABELS = 100  # Behind any rate that is drawn.

# Rows that a looser target could have answered. The other reasons do not depend on it.
_TOO_RISKY = (Reason.UNCERTAIN, Reason.OVER_BUDGET)


class Curve(NamedTuple):
    """A point for each limit on risk, from strict to loose."""

    answered: Floats
    error: Floats
    labels: Integers  # How many labelled rows the error rests on.
    answers_only: bool  # Nothing is known about the abstentions, so the curve ends early.

    def best(self, error: float) -> float | None:
        """The most that a limit answers within this error. None if the labels cannot tell."""
        has_enough_labels = self.labels >= RULE_OF_THREE / error
        if not has_enough_labels[-1] or (self.answers_only and self.error[-1] < error):
            return None
        fits = (self.error <= error) & has_enough_labels
        return float(self.answered[fits].max(initial=0))


def curve(histograms: Histograms, summary: Summary) -> Curve | None:
    """The curve of the summarised rows, or None without risks or enough labels.

    Answers and abstentions may be labelled at different rates, so each labelled row stands for
    its share of its own kind.
    """
    counts, on_audits = histograms.by_risk(), wording.on_audits(summary)

    def sums(*reasons: Reason, audited: bool = False) -> tuple[Any, ...]:
        sample = counts.checked(*reasons, audited=audited)[1]
        return counts.rows(*reasons), *counts.weighted(*reasons, audited=audited), sample

    kinds, abstained = [sums(Reason.ANSWERED, audited=on_audits)], sums(*_TOO_RISKY)
    fair = bool(on_audits or summary.guess_error) and abstained[2].any()
    if fair:
        kinds.append(abstained)
    rows, wrong, labelled, sample = np.cumsum(kinds, axis=2).transpose(1, 0, 2)
    if ((rows[:, -1] > 0) & (labelled[:, -1] == 0)).any():
        return None
    weights = rows[:, -1] / np.maximum(labelled[:, -1], 1)
    shown = (sample.sum(0) >= MIN_LABELS) & (np.diff(rows.sum(0), prepend=0) > 0)
    if not shown.any():
        return None
    return Curve(
        answered=rows.sum(0)[shown] / summary.rows,
        error=(weights @ wrong)[shown] / (weights @ labelled)[shown],
        labels=sample.sum(0)[shown],
        answers_only=bool(abstained[0].any() and not fair),
    )
