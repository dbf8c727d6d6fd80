"""Whether the report's interval for false declines holds the truth, in the small closed loop."""

from collections.abc import Iterator

import cyclopts
import numpy as np

import demur
from benchmarks import closed_loop
from benchmarks.closed_loop import DAY, SEEDS, TURNING_DAY, Outcome, Payments, spread
from benchmarks.measure import print_table
from demur.core.contract import NO_LABEL, Reason
from demur.monitoring.aggregate import Aggregate, SinglePass
from demur.monitoring.rows import RowPage, decided_rows

AFTER_DAYS = 14


def reported(payments: Payments, outcome: Outcome, first_day: int) -> list[int]:
    """The least, the estimate and the most false declines, from the labels that life would give."""
    options = {"assume": 0, "after": f"{AFTER_DAYS}d", "time": "time", "weight": "amount"}
    learner, made = demur.Classifier(labels=[0, 1], **options).learner, outcome.predictions
    reviewed = (made["reason"] != Reason.ANSWERED) | made["audit"]
    labels = np.where(reviewed | (payments.fraud & ~outcome.stopped), payments.fraud, NO_LABEL)
    rows = decided_rows(made, labels, time=payments.times, value=payments.amounts)
    counter = SinglePass(Aggregate(learner.options, learner.labels))
    counter.add(RowPage(rows[payments.days >= first_day]))
    triage = counter.finish().triage
    assert triage and triage.outcome
    false = triage.outcome.false_declines
    least, most = false.bounds.rows if false.bounds else (false.rows, false.rows)
    return [least, false.rows, most]


def lines() -> Iterator[list[str]]:
    """The reports from TURNING_DAY on, with and without amounts that turn honest then."""
    for name, turns_honest in ("No change", False), ("Amounts up to 260 turn honest", True):
        counts = []
        for seed in SEEDS:
            payments = closed_loop.small_loop(seed, turns_honest=turns_honest)
            outcome = closed_loop.run_small(payments, seed)
            mature = payments.times <= payments.times[-1] - AFTER_DAYS * DAY
            false = outcome.declined & ~payments.fraud & mature & (payments.days >= TURNING_DAY)
            counts.append([int(false.sum()), *reported(payments, outcome, TURNING_DAY)])
        covered = sum(least <= true <= most for true, least, _, most in counts)
        yield [name, *map(spread, zip(*counts, strict=True)), f"{covered} of {len(SEEDS)}"]


def main() -> None:
    """Count the seeds in which the report's interval for false declines holds the truth."""
    header = ["Run", "True", "Lower bound", "Estimate", "Upper bound", "Covered"]
    print_table(f"False declines from day {TURNING_DAY}", header, lines())


if __name__ == "__main__":
    cyclopts.run(main)
