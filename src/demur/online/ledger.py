"""One target's accounts: a hard stop that keeps the promise, and steering that spares it."""

import math
from typing import Any

import numpy as np

from demur.core.contract import Records
from demur.core.jit import step

ERROR, LABEL_ERROR, MISS = range(3)

_LEDGER = np.dtype(
    [(name, "i8") for name in ("kind", "label", "pending", "peak")]
    + [(name, "f8") for name in ("rate", "cases", "mistakes", "steering")]
)


def init(targets: list[tuple[int, int, float]]) -> Records:
    """A ledger for each kind, label and rate."""
    ledgers = np.zeros(len(targets), _LEDGER)
    ledgers["kind"], ledgers["label"], ledgers["rate"] = zip(*targets, strict=True)
    return ledgers


@step
def could_charge(ledger: Any, guess: int) -> bool:
    if ledger["kind"] == ERROR:
        return True
    return (guess == ledger["label"]) == (ledger["kind"] == LABEL_ERROR)


@step
def can_afford(ledger: Any, rows: int, audit: float) -> bool:
    """The hard stop: the promise survives even if this and every pending answer is wrong."""
    pending = ledger["pending"] + 1
    earning = 0 if ledger["kind"] == MISS else pending
    allowed = ledger["rate"] * (ledger["cases"] + earning / audit)
    slack = math.sqrt((ledger["cases"] if ledger["kind"] == MISS else rows) / audit)
    return (
        ledger["mistakes"] + pending / audit
        <= allowed + slack + max(ledger["peak"], pending) / audit
    )
