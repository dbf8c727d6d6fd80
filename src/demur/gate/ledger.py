"""One target's accounts, and the hard stop that keeps its promise on every stream.

A ledger counts cases and mistakes:

- ERROR: the answers, and the wrong ones.
- LABEL_ERROR: the answers of one label, and the wrong ones.
- MISS: the rows of one label, and those answered as something else.

Under audits at share a, an audited answer counts 1/a times and the others not at all.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Records
from demur.core.jit import step

ERROR, LABEL_ERROR, MISS = range(3)

Ledger = Any  # One element of the records that `init` gives.

_LEDGER = np.dtype(
    [
        ("kind", "i8"),
        ("label", "i8"),
        ("rate", "f8"),
        ("cases", "f8"),
        ("mistakes", "f8"),
        ("pending", "i8"),  # Answers that could become mistakes, and whose label is awaited.
        ("peak", "i8"),  # The most there have been.
        ("lifetime", "f8"),  # The steering's balances.
        ("recent", "f8"),
        ("flood", "f8"),
        ("width", "f8"),
    ]
)


def init(targets: list[tuple[int, int, float]]) -> Records:
    """A ledger for each kind, label and rate."""
    ledgers = np.zeros(len(targets), _LEDGER)
    ledgers["kind"], ledgers["label"], ledgers["rate"] = zip(*targets, strict=True)
    return ledgers


@step
def could_charge(ledger: Ledger, answer: int) -> bool:
    """Whether this answer might prove a mistake of the ledger's kind."""
    if ledger["kind"] == ERROR:
        return True
    return (answer == ledger["label"]) == (ledger["kind"] == LABEL_ERROR)


@step
def balance(ledger: Ledger) -> float:
    """How many more mistakes the target would have allowed so far."""
    return ledger["rate"] * ledger["cases"] - ledger["mistakes"]


@step
def can_afford(ledger: Ledger, rows: int, audit: float) -> bool:
    """The hard stop: the promise survives even if this and every pending answer is wrong."""
    if balance(ledger) >= 0:
        return True
    slack = math.sqrt((ledger["cases"] if ledger["kind"] == MISS else rows) / audit)
    unused_peak = max(ledger["peak"] - ledger["pending"] - 1, 0)
    return balance(ledger) + slack + unused_peak / audit >= 0


@step
def expect_label(ledger: Ledger) -> None:
    ledger["pending"] += 1
    ledger["peak"] = max(ledger["peak"], ledger["pending"])


@step
def settle(ledger: Ledger, charged: bool, mistaken: bool, weight: float) -> None:
    """Book a label. `mistaken`: answering the row as guessed was, or would have been, a mistake.

    For MISS that is: the row has the ledger's label.
    """
    ledger["pending"] -= charged
    ledger["cases"] += weight * (mistaken if ledger["kind"] == MISS else charged)
    ledger["mistakes"] += weight * (charged and mistaken)
