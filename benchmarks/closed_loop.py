"""Fraud in a closed loop, where a declined payment is never charged back.

Payments are decided live, without labels. A reviewer answers each abstention and audit, and a fraud
that goes through is charged back later. With `blocking=None` declined frauds are charged back too,
which is impossible in life, and serves as the ceiling.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cyclopts
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

import demur
from benchmarks.measure import percent, print_table
from demur.core.contract import Reason, Records

DAY = 86400
REVIEW_DELAY = 4 * 3600
HONEST, FRAUD = 0, 1  # The labels, and also their codes.
SEEDS = range(10)
TURNING_DAY = 70

Mask = NDArray[np.bool_]


class Payments(NamedTuple):
    """A stream with the columns `time` and `amount`, and what only the simulation knows."""

    rows: pa.Table
    times: NDArray[np.int64]
    amounts: NDArray[np.float64]
    fraud: Mask
    chargeback_delays: NDArray[np.float64]

    @property
    def days(self) -> NDArray[np.int64]:
        """Each payment's day, counted from 0."""
        return self.times // DAY - self.times[0] // DAY


class Outcome(NamedTuple):
    """What became of each payment."""

    predictions: Records
    declined: Mask  # By the model's answer.
    stopped: Mask  # By that answer or, if there was a review, by the reviewer.


def small_loop(seed: int, days: int = 130, turns_honest: bool = False) -> Payments:
    """300 payments a day, of which those over 220 are fraud, charged back after 7 days.

    If it `turns_honest`, the threshold rises to 260 on TURNING_DAY.
    """
    index = np.arange(300 * days)
    times = 1_767_225_600 + index * (DAY // 300)
    amounts = np.random.default_rng(seed).gamma(2, 40, len(index))
    limit = np.where(turns_honest & (index // 300 >= TURNING_DAY), 260, 220)
    rows = pa.table({"time": times, "amount": amounts})
    return Payments(rows, times, amounts, amounts > limit, np.full(len(index), 7.0 * DAY))


def handbook(path: Path) -> Payments:
    """The Fraud Detection Handbook's payments, charged back after 3 to 21 days."""
    table = parquet.read_table(path).rename_columns({"TX_DATETIME": "time", "TX_AMOUNT": "amount"})
    times = table["time"].to_numpy().astype("datetime64[s]").astype(np.int64)
    delays = np.random.default_rng(0).uniform(3, 21, len(times)) * DAY
    fraud = table["label"].to_numpy() == 1
    return Payments(table.drop_columns("label"), times, table["amount"].to_numpy(), fraud, delays)


def run(
    payments: Payments, reviewer_error: float = 0.0, reviews: bool = True, **options: Any
) -> Outcome:
    """Decide the payments a review delay at a time, and send each label with its time.

    It drives the learner directly, since a record of every row would only slow the run down.
    """
    learner = demur.Classifier(time="time", assume=HONEST, labels=[0, 1], **options).learner
    for label in (HONEST, FRAUD):
        learner.labels.code(label)
    random, fraud = np.random.default_rng(1), payments.fraud
    verdicts = fraud ^ (random.random(len(fraud)) < reviewer_error)
    stops = np.flatnonzero(np.diff(payments.times // REVIEW_DELAY, append=0)) + 1
    parts, overdue = [], list[tuple[int, int]]()

    def send(index: int, label: int, delay: float, by_reviewer: bool = False) -> None:
        learner.engine.deliver(index + 1, label, payments.times[index] + delay, by_reviewer)

    for start, stop in zip([0, *stops], stops, strict=False):
        table = payments.rows[start:stop]
        made = learner.run(table, learner.clock.plan(table)).predictions
        answered = made["reason"] == Reason.ANSWERED
        declined = answered & (made["guess"] == FRAUD)
        reviewed = (~answered | made["audit"]) & reviews
        stopped = np.where(reviewed, verdicts[start:stop], declined & ~made["audit"])
        parts.append((made, declined, stopped))

        # A chargeback must follow the mistaken review that let its fraud through, not replace it.
        while overdue and overdue[0][0] < payments.times[stop - 1]:
            index = overdue.pop(0)[1]
            send(index, FRAUD, payments.chargeback_delays[index])
        for index in start + np.flatnonzero(reviewed):
            send(index, int(verdicts[index]), REVIEW_DELAY, True)
        charged_back = fraud[start:stop] & (~stopped | ~reviewed & (not learner.blocks(FRAUD)))
        for index in start + np.flatnonzero(charged_back):
            if reviewed[index - start]:
                overdue.append((payments.times[index] + REVIEW_DELAY, index))
            else:
                send(index, FRAUD, payments.chargeback_delays[index])
        for index in start + np.flatnonzero(made["audit"] & (not reviews)):
            learner.record_action(index + 1, HONEST)  # With no reviewers, an audit is let through.
    return Outcome(*map(np.concatenate, zip(*parts, strict=True)))


def run_small(payments: Payments, seed: int, budget: int = 2, **options: Any) -> Outcome:
    """Run the small loop with so many reviews a day."""
    usual = {"after": "14d", "weight": "amount", "review_budget": f"{budget}/day", "seed": seed}
    return run(payments, **usual | options)


def spread(values: Any) -> str:
    """The median over seeds, and the range."""
    return f"{np.median(values):.0f} ({min(values)} to {max(values)})"


def small_lines() -> Iterator[list[str]]:
    """Frauds, those approved, and false declines, from day 70."""
    for blocking in (None, "auto"):
        counts = []
        for seed in SEEDS:
            payments = small_loop(seed)
            outcome, late = run_small(payments, seed, blocking=blocking), payments.days >= 70
            frauds = late & payments.fraud
            wanted = frauds, frauds & ~outcome.stopped, late & ~frauds & outcome.declined
            counts.append([int(rows.sum()) for rows in wanted])
        yield [f"`blocking={blocking!r}`", *map(spread, zip(*counts, strict=True))]


def recovery_lines() -> Iterator[list[str]]:
    """After some amounts turn honest: the days until 90% of the false declines have been made."""
    for budget in (2, 5, 10):
        days, totals = [], []
        for seed in SEEDS:
            payments = small_loop(seed, 170, turns_honest=True)
            outcome, since = run_small(payments, seed, budget), payments.days - TURNING_DAY
            mistakes = since[outcome.declined & ~payments.fraud & (since >= 0)]
            days.append(int(np.quantile(mistakes, 0.9)) + 1 if len(mistakes) else 0)
            totals.append(len(mistakes))
        yield [f"{budget} a day", spread(days), spread(totals)]


def handbook_lines(payments: Payments) -> Iterator[list[str]]:
    """The value stopped from day 30, and the stated fraud rate by month from the third."""
    budgeted = {"weight": "amount", "review_budget": "100/day"}
    runs: dict[str, dict[str, Any]] = {
        "100 reviews a day, `blocking=None`": budgeted | {"blocking": None},
        "100 reviews a day": budgeted,
        "Reviewers 5% wrong, `blocking=None`": budgeted
        | {"blocking": None, "reviewer_error": 0.05},
        "Reviewers 5% wrong": budgeted | {"reviewer_error": 0.05},
        "No budget and no reviewers": {"reviews": False},
    }
    scored, months = payments.days >= 30, payments.days // 30
    for name, options in runs.items():
        outcome, fraud = run(payments, after="30d", **options), payments.fraud
        risk, guess = outcome.predictions["risk"], outcome.predictions["guess"]
        stated = np.where(guess == FRAUD, 1 - risk, risk)
        ratios = [stated[months == m].mean() / fraud[months == m].mean() for m in range(2, 6)]
        frauds = scored & fraud
        yield [
            name,
            percent(np.average(outcome.stopped[frauds], weights=payments.amounts[frauds])),
            f"{(scored & ~fraud & outcome.declined).sum():,}",
            ", ".join(f"{ratio:.2f}" for ratio in ratios),
        ]


def main(file: Path | None = None) -> None:
    """Measure fraud in a closed loop, where a declined payment is never charged back.

    Parameters
    ----------
    file
        The fraud handbook's payments. Without it, ten seeds of a small generated loop are run.
    """
    if file:
        header = ["Run", "Value stopped", "False declines", "Stated over true rate, months 3 to 6"]
        print_table("The handbook, from day 30", header, handbook_lines(handbook(file)))
        return
    header = ["Run", "Frauds", "Approved", "False declines"]
    print_table("The small loop, days 70 to 129", header, small_lines())
    header = ["Reviews", "Days to recover", "False declines"]
    print_table("Amounts up to 260 turn honest", header, recovery_lines())


if __name__ == "__main__":
    cyclopts.run(main)
