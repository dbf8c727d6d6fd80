"""A ledger: one target's counts, and the hard stop that keeps its promise on every stream.

A ledger counts cases and mistakes:

- ERROR: the answers, and the wrong ones.
- LABEL_ERROR: the answers of one label, and the wrong ones.
- MISS: the rows of one label, and those answered as something else.

Every count has inverse propensity weights: under audits at share a, an audited answer counts 1/a
times and the others not at all. docs/papers/promise.md has the proof.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Records
from demur.core.steps import step

ERROR, LABEL_ERROR, MISS = range(3)

Ledger = Any  # One element of the records that `init` gives.


class Target(NamedTuple):
    """A limit on one kind of mistake. `label` is a code, or NO_LABEL for ERROR."""

    kind: int
    label: int
    rate: float
    named: bool = True  # If not, it is one of a set that covers every label, or only measures.


_LEDGER = np.dtype(
    [
        ("kind", "i8"),
        ("label", "i8"),
        ("rate", "f8"),
        ("named", "i8"),
        ("since", "i8"),  # Its period begins after this row.
        ("loose", "i8"),  # Whether only √t + P bounds its debt.
        ("rows", "f8"),  # The t of the promise: each row counts as the weight its label would have.
        ("cases", "f8"),
        ("mistakes", "f8"),
        ("pending", "f8"),  # Answers that could become mistakes, and whose label is awaited.
        ("peak", "f8"),  # The most there have been.
        ("burst_row", "i8"),  # The row at which the latest burst of mistakes was all pending.
        ("burst", "f8"),
        ("last_burst", "f8"),
        ("worst_bursts", "f8"),  # The most in two bursts in a row.
    ]
)


def init(targets: Sequence[Target]) -> Records:
    """An empty ledger for each target."""
    ledgers = np.zeros(len(targets), _LEDGER)
    for field, values in zip(Target._fields, zip(*targets, strict=True), strict=True):
        ledgers[field] = values
    return ledgers


@step
def could_charge(ledger: Ledger, answer: int) -> bool:
    """Whether this answer might prove a mistake of the ledger's kind."""
    if ledger["kind"] == ERROR:
        return True
    return (answer == ledger["label"]) == (ledger["kind"] == LABEL_ERROR)


@step
def is_mistake(ledger: Ledger, answer: int, label: int) -> bool:
    """Whether the answer was wrong or, for MISS, whether the row has the ledger's label."""
    return label == ledger["label"] if ledger["kind"] == MISS else label != answer


@step
def balance(ledger: Ledger) -> float:
    """How many more mistakes the target would have allowed so far."""
    return ledger["rate"] * ledger["cases"] - ledger["mistakes"]


@step
def can_afford(ledger: Ledger, weight: float) -> bool:
    """The hard stop: whether the promise survives if this and every pending answer is wrong."""
    if balance(ledger) >= 0:
        return True
    # A label that nobody named may be a typing error. With slack only for its own rows, three of
    # them would stop every answer for good.
    own_rows = ledger["kind"] == MISS and ledger["named"]
    trials = max(ledger["cases"], 0.0) * weight if own_rows else ledger["rows"]
    unused_peak = max(ledger["peak"] - ledger["pending"] - weight, 0.0)
    spread = 2 * math.sqrt(ledger["rate"] * (1 - ledger["rate"]) * trials)
    slack = math.sqrt(trials) + unused_peak
    if not ledger["loose"]:
        slack = min(slack, spread + ledger["worst_bursts"])
    return balance(ledger) + slack >= 0


@step
def expect_label(ledger: Ledger, weight: float) -> None:
    """Add an answer to those that await labels."""
    ledger["pending"] += weight
    ledger["peak"] = max(ledger["peak"], ledger["pending"])


@step
def stop_expecting(ledger: Ledger, weight: float) -> None:
    """Take an answer out of those that await labels."""
    left = ledger["pending"] - weight
    ledger["pending"] = left if left > 0.5 else 0.0  # No weight is under 1: the rest is rounding.


@step
def count(ledger: Ledger, charged: bool, mistaken: bool, weight: float) -> None:
    """Book a label, or with a negative weight take it back."""
    ledger["cases"] += weight * (mistaken if ledger["kind"] == MISS else charged)
    ledger["mistakes"] += weight * (charged and mistaken)


@step
def track_burst(ledger: Ledger, row: int, now: int, weight: float) -> None:
    """Add a wrong answer to its burst: a set of them that all awaited labels at one time."""
    if row > ledger["burst_row"]:
        ledger["burst_row"], ledger["last_burst"], ledger["burst"] = now, ledger["burst"], 0.0
    ledger["burst"] += weight
    ledger["worst_bursts"] = max(ledger["worst_bursts"], ledger["burst"] + ledger["last_burst"])
