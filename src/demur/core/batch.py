"""A batch: rows for the driver, the plan of when their labels come, and room for the results."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import AS_DECIDED, NO_LABEL, PREDICTION, Floats32, Records, Rows
from demur.core.pending import NEVER

_FIELDS = [
    ("time", "f8", math.nan),
    ("sample_weight", "f8", 1.0),
    ("delay", "f8", NEVER),  # The label arrives this many rows later,
    ("due_time", "f8", NEVER),  # or at this time if that is sooner.
    ("review_delay", "f8", NEVER),  # The same, for a row that goes to review.
    ("review_time", "f8", NEVER),
    ("label", "i2", NO_LABEL),
    ("action", "i2", AS_DECIDED),  # As given with the row, and so before its audit is drawn.
    ("backtest", "?", False),  # The label is known already, so the driver hides it if life would.
    ("lasting", "?", True),  # If no label is scheduled, one may still be given later.
    ("volunteered", "?", False),  # The label arrives even if the feedback mode asks for none.
    ("reviewed", "?", False),  # It is a reviewer's.
]
PLAN = np.dtype([field[:2] for field in _FIELDS], align=True)
"""What is known of a row besides its cells. The driver rewrites the schedule as it came out."""
BLANK_PLAN = np.array([tuple(field[2] for field in _FIELDS)], PLAN)


class Batch(NamedTuple):
    """The driver's input and output, with one element of each array for each row."""

    rows: Rows
    plan: Records
    predictions: Records
    probabilities: Floats32  # These two have no columns unless they are wanted.
    evidence: Floats32


def plan_of(count: int, **fields: object) -> Records:
    """A plan with these fields set. By default each row waits for a label that is given later."""
    plan = np.tile(BLANK_PLAN.view(np.uint8), count).view(PLAN)  # Quicker as bytes.
    for name, values in fields.items():
        plan[name] = values
    return plan


def batch_of(rows: Rows, plan: Records, labels: int = 0, evidence: int = 0) -> Batch:
    """A batch with room for so many probabilities and floats of evidence a row."""

    def blank(columns: int) -> Floats32:
        return np.full((len(plan), columns), np.nan, np.float32)

    return Batch(rows, plan, np.zeros(len(plan), PREDICTION), blank(labels), blank(evidence))
