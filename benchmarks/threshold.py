"""The threshold on risk in four hard cases, whose outcome depends on its tuning and on the seed."""

from collections.abc import Iterator
from typing import Any

import cyclopts
import numpy as np
from numpy.typing import NDArray

import demur
from benchmarks.measure import percent, print_table

SEEDS = range(10)

Outcome = tuple[NDArray[np.bool_], NDArray[np.bool_]]
"""Which of the scored rows were answered, and which were guessed wrong."""


def logits(rows: int, spread: float, seed: int) -> tuple[dict[str, Any], NDArray[np.int64]]:
    """A column `p` of true log-odds, and labels drawn from them."""
    random = np.random.default_rng(seed)
    odds = random.normal(0, spread, rows)
    return {"p": odds}, (random.logistic(size=rows) < odds).astype(int)


def short_streams(seed: int) -> Outcome:
    """60 streams of 200 rows together, at 5%"""
    streams = [logits(200, 3.0, 60 * seed + index) for index in range(60)]
    runs = [(demur.Scored("p").replay(rows, labels), labels) for rows, labels in streams]
    answered = np.concatenate([decisions.answered for decisions, _ in runs])
    return answered, np.concatenate([decisions.guess != labels for decisions, labels in runs])


def bursts(seed: int) -> Outcome:
    """100 labels in every 5,000 flipped in a burst, 1,000 rows late, at 5%"""
    rows, labels = logits(60_000, 5.0, seed)
    labels[np.arange(len(labels)) % 5000 >= 4900] ^= 1
    decisions = demur.Scored("p", max_miss=None).replay(rows, labels, delay=1000)
    return decisions.answered, decisions.guess != labels


def tiny_target(seed: int) -> Outcome:
    """A target of 0.05%"""
    rows, labels = logits(100_000, 12.0, seed)
    decisions = demur.Scored("p", 0.0005).replay(rows, labels)
    return decisions.answered, decisions.guess != labels


def early_debt(seed: int) -> Outcome:
    """The 6% of rows that can be told apart, after 20 early ones were flipped, at 5%"""
    random = np.random.default_rng(seed)
    labels, sure = random.integers(2, size=40_000), random.random(40_000) < 0.06
    rows = np.column_stack([sure * (2.0 * labels - 1), random.normal(size=len(labels))])
    labels[np.flatnonzero(sure)[100:120]] ^= 1
    decisions = demur.Classifier(max_miss=None).replay(rows, labels, delay=500)
    return decisions.answered[sure], (decisions.guess != labels)[sure]


def lines() -> Iterator[list[str]]:
    """For each case, the share answered and the error among answers, over the seeds."""
    for case in (short_streams, bursts, tiny_target, early_debt):
        outcomes = [case(seed) for seed in SEEDS]
        shares = [answered.mean() for answered, _ in outcomes]
        errors = [wrong[answered].mean() for answered, wrong in outcomes if answered.any()]
        yield [
            str(case.__doc__),
            *(percent(float(share)) for share in (np.median(shares), min(shares))),
            *(percent(float(error), 3) for error in (np.median(errors), max(errors))),
        ]


def main() -> None:
    """Measure the share answered and the error in four hard cases, over ten seeds."""
    header = ["Case", "Answered, median", "Least", "Error, median", "Most"]
    print_table(f"Over {len(SEEDS)} seeds", header, lines())


if __name__ == "__main__":
    cyclopts.run(main)
