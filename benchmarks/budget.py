"""The review budget and late labels on the Fraud Detection Handbook's payments."""

from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
from pyarrow import parquet

import demur
from benchmarks.data import LABEL
from benchmarks.fraud import TIME, WEEK_OF_ROWS
from benchmarks.measure import percent, print_table

AMOUNT = "TX_AMOUNT"


class Handbook:
    """The payments, with a method for the lines of each table."""

    def __init__(self, path: Path) -> None:
        table = parquet.read_table(path)
        self.rows, self.fraud = table.drop_columns(LABEL), table[LABEL].to_numpy() == 1
        self.times, self.amounts = table[TIME].to_numpy(), table[AMOUNT].to_numpy()
        self.days = (self.times - self.times[0].astype("datetime64[D]")) // np.timedelta64(1, "D")

    def replay(self, delay: Any, **options: Any) -> demur.Decisions:
        return demur.Classifier(**options).replay(self.rows, self.fraud.astype(int), delay)

    def budget(self, **options: Any) -> list[list[str]]:
        found = self.replay("7d", time=TIME, weight=AMOUNT, review_budget="100/day", **options)
        scored, reviewed = self.days >= 30, ~found.answered | found.audit
        declined, frauds = found.answer == 1, self.fraud & scored
        stopped = np.average((reviewed | declined)[frauds], weights=self.amounts[frauds])
        by_day = np.bincount(self.days, reviewed)[30:]
        return [
            ["Most reviews on a day", f"{by_day.max():.0f}"],
            ["Mean reviews a day", f"{by_day.mean():.1f}"],
            ["Fraud by value reviewed or declined", percent(stopped)],
            ["Honest payments declined", percent(declined[scored & ~self.fraud].mean(), 3)],
        ]

    def defaults(self) -> list[list[str]]:
        found = self.replay(WEEK_OF_ROWS)
        scored = self.days >= 21
        return [
            ["Rows answered", percent(found.answered[scored].mean())],
            ["Rows awaiting labels", percent((found.reason == "awaiting-labels")[scored].mean())],
            ["Fraud answered as honest", percent((found.answer == 0)[scored & self.fraud].mean())],
        ]

    def chargebacks(self) -> list[list[str]]:
        wait = np.random.default_rng(0).uniform(3, 21, len(self.times)) * 86400
        known = self.times + wait.astype("timedelta64[s]")
        model = demur.Classifier(time=TIME, assume=0, after="30d", labels=[0, 1])
        labels = np.where(self.fraud, 1, None)
        found = model.replay(self.rows, labels, label_time=known, probabilities=True)
        scored = self.days >= 60
        ratio = found.probabilities[scored, 1].mean() / self.fraud[scored].mean()
        return [
            ["Mean stated probability of fraud, over the true rate", f"{ratio:.2f}"],
            ["Rows answered", percent(found.answered[scored].mean())],
            ["Fraud answered as honest", percent((found.answer == 0)[scored & self.fraud].mean())],
        ]


def main(file: Path) -> None:
    """Measure a review budget, the defaults, and chargebacks alone, on the handbook's payments.

    Parameters
    ----------
    file
        A Parquet file with the handbook's columns, and its TX_FRAUD renamed to `label`.
    """
    handbook, header = Handbook(file), ["Measure", "Result"]
    print_table("100 reviews a day, labels 7 days late, from day 30", header, handbook.budget())
    print_table("No options, labels 67,000 rows late, from day 21", header, handbook.defaults())
    print_table(
        "Only frauds labelled, 3 to 21 days late, from day 60", header, handbook.chargebacks()
    )


if __name__ == "__main__":
    cyclopts.run(main)
