"""Error against share answered, had the run used one fixed limit on risk."""

from typing import Any, NamedTuple

import numpy as np

from demur.commands import wording
from demur.core.contract import Floats, Integers, Reason
from demur.report.trace import Trace

MIN_LABELS = 100  # Behind any rate that is drawn.

# Rows that a looser target could have answered. The other reasons do not depend on it.
_DECLINED = (Reason.UNCERTAIN, Reason.OVER_BUDGET)


class Curve(NamedTuple):
    """A point for each limit on risk, from strict to loose."""

    answered: Floats
    error: Floats
    labels: Integers  # How many labelled rows the error rests on.
    answers_only: bool  # Nothing is known about the abstentions, so the curve ends early.

    def best(self, error: float) -> float | None:
        """The most that a limit answers within this error. None if the labels cannot tell."""
        if self.labels[-1] < 3 / error:  # Even without a mistake, the rate could be higher.
            return None
        if self.answers_only and self.error[-1] < error:
            return None
        fits = (self.error <= error) & (self.labels >= 3 / error)
        return float(self.answered[fits].max(initial=0))


def curve(trace: Trace, summary: dict[str, Any]) -> Curve | None:
    """None without risks or enough labels.

    Answers and abstentions may be labelled at different rates, so each labelled row stands for
    its share of its own kind.
    """
    counts, on_audits = trace.by_risk(), wording.on_audits(summary)
    kinds = [(counts.rows(Reason.ANSWERED), *counts.checked(Reason.ANSWERED, audited=on_audits))]
    declined = (counts.rows(*_DECLINED), *counts.checked(*_DECLINED))
    fair = bool(on_audits or summary["guess_error"]) and declined[2].any()
    if fair:
        kinds.append(declined)
    totals = np.cumsum(kinds, axis=2)
    rows, wrong, labelled = totals.transpose(1, 0, 2)
    if ((rows[:, -1] > 0) & (labelled[:, -1] == 0)).any():
        return None
    weights = rows[:, -1] / np.maximum(labelled[:, -1], 1)
    shown = (labelled.sum(0) >= MIN_LABELS) & (np.diff(rows.sum(0), prepend=0) > 0)
    if not shown.any():
        return None
    return Curve(
        answered=rows.sum(0)[shown] / summary["rows"],
        error=(weights @ wrong)[shown] / (weights @ labelled)[shown],
        labels=labelled.sum(0)[shown],
        answers_only=bool(declined[0].any() and not fair),
    )
