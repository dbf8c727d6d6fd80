"""The version-space majority for a threshold on [0, 1] times a singleton, in closed form.

It is the simulations' baseline on that class. A point is (0, x) on the line, or (1, a).
"""

import math
from typing import NamedTuple

from demur.core import contract
from demur.core.contract import DecisionContext, Floats32, Prediction, Reason, Records, Row


class Midpoint(NamedTuple):
    """The range in which the threshold lies, and the singleton once it has been seen."""

    bounds: Records


def init() -> Midpoint:
    """The state before any label."""
    return Midpoint(contract.scalars(low=0.0, high=1.0, singleton=math.nan))


def predict(state: Midpoint, row: Row, memo: Floats32) -> Prediction:
    """The label that most of the version space gives, by length. It never abstains."""
    bounds, x = state.bounds[0], row.numbers[1]
    nearer_low = x - bounds["low"] < bounds["high"] - x
    positive = x == bounds["singleton"] if row.numbers[0] else nearer_low
    return Prediction(
        1 if positive else 0, math.nan, Reason.ANSWERED.value, False, math.nan, math.nan
    )


def update(state: Midpoint, row: Row, context: DecisionContext, label: int) -> None:
    """Narrow the threshold's range, or note the singleton."""
    bounds, x = state.bounds[0], row.numbers[1]
    if row.numbers[0]:
        bounds["singleton"] = x if label else bounds["singleton"]
    elif label:
        bounds["low"] = max(bounds["low"], x)
    else:
        bounds["high"] = min(bounds["high"], x)


contract.implement(Midpoint, predict=predict, update=update)
