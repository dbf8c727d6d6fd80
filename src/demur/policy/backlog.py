"""The calibration for deciding waiting rows again, which is kept apart from that for new rows.

What the model said when a row arrived tells nothing of it once it has learned much more. So each
late label also tests the present model on its row, before the model learns it (prequential
evaluation). Those tests train a second calibrator, and count as the evidence that a sweep needs.
"""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats32, Records, scalars
from demur.core.steps import step
from demur.policy import calibrator, memos
from demur.policy.calibrator import SLOW_RATE, Calibrator
from demur.policy.controller import LEEWAY


class Backlog(NamedTuple):
    """The second calibrator, and how its safe guesses have fared."""

    counts: Records
    calibrator: Calibrator
    sweep: Records  # While a waiting row is decided, the risk under which it may be answered.
    memo: Floats32


Backlog.UNSAVED = ("sweep", "memo")  # type: ignore[attr-defined]


def init() -> Backlog:
    """A calibration that has seen no label."""
    counts = scalars(
        safe=0.0,  # Decaying sums over the safe guesses: their number,
        excess=0.0,  # and their mistakes beyond the stated risks.
        answers=0,  # Given by sweeps,
        credit=0.0,  # and the mistakes that the target allowed them, less their risks.
    )
    memo = np.zeros(memos.SIZE, np.float32)
    return Backlog(counts, calibrator.init(kinds=1), scalars(threshold=0.0), memo)


@step
def is_sweeping(backlog: Backlog) -> bool:
    """Whether the current row is a waiting one that is being decided again."""
    return backlog.sweep[0]["threshold"] > 0


@step
def risk(backlog: Backlog, margin: float, novelty: float, first_label: bool) -> float:
    """The probability that the present model's guess on a waiting row is wrong."""
    calibrator.note(backlog.calibrator, 0, margin, novelty, 0, backlog.memo)
    return calibrator.risk(backlog.calibrator, backlog.memo, first_label)


@step
def observe(
    backlog: Backlog, margin: float, novelty: float, first_label: bool, wrong: bool, target: float
) -> None:
    """Learn whether the present model's guess on a row that waited was wrong."""
    counts, stated = backlog.counts[0], risk(backlog, margin, novelty, first_label)
    if stated <= (1 + LEEWAY) * target:
        counts["safe"] += 1 - SLOW_RATE * counts["safe"]
        counts["excess"] += wrong - stated - SLOW_RATE * counts["excess"]
    calibrator.update(backlog.calibrator, backlog.memo, first_label, wrong, 1.0, 1.0)
