"""Online standardisation that is robust to outliers.

The moments follow Welford's recurrence (1962), on winsorised values.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Floats, Floats32, Records
from demur.core.steps import step

LIMIT = 6.0  # Values are clipped to this many standard deviations, for output and for learning.
_HUGE = 1e100  # Beyond this a cell counts as missing, so that no square overflows.

_COLUMN = np.dtype(
    [
        (name, "f8")
        for name in ("seen", "mean", "variance", "scale", "lowest", "highest", "not_binary")
    ]
)


def init(width: int) -> Records:
    """Return blank moments for `width` columns."""
    return np.zeros(width, _COLUMN)


def reset(column: Any, values: Floats) -> None:
    """Give one column the moments of these values, which must not all be equal."""
    column["seen"], column["lowest"], column["highest"] = len(values), values.min(), values.max()
    column["mean"], column["variance"] = values.mean(), values.var()
    column["scale"] = 1 / values.std()


@step
def standardise(scaler: Records, numbers: Floats, out: Floats | Floats32) -> None:
    """Write each number's distance from its column's mean. Missing is 0; 0/1 columns stay so."""
    for index in range(len(numbers)):
        column, number = scaler[index], numbers[index]
        if not abs(number) < _HUGE:
            out[index] = 0.0
        elif not column["not_binary"] and (number == 0 or number == 1):
            out[index] = number
        else:
            out[index] = min(max((number - column["mean"]) * column["scale"], -LIMIT), LIMIT)


@step
def update(scaler: Records, numbers: Floats) -> None:
    """Update the moments with a row.

    Each column's minimum and maximum are held back until a later value exceeds them, so that an
    outlier among the first rows cannot inflate the variance.
    """
    for index in range(len(numbers)):
        column, number = scaler[index], numbers[index]
        if not abs(number) < _HUGE:
            continue
        column["seen"] += 1
        if number != 0 and number != 1:
            column["not_binary"] = 1
        if column["seen"] == 1:
            column["lowest"] = column["highest"] = number
        if number < column["lowest"]:
            number, column["lowest"] = column["lowest"], number
        elif number > column["highest"]:
            number, column["highest"] = column["highest"], number
        count = column["seen"] - 2
        if count < 1:
            continue
        deviation = number - column["mean"]
        if count > 10 and abs(deviation) * column["scale"] > LIMIT:
            deviation = math.copysign(LIMIT / column["scale"], deviation)
        share = 1 / count
        column["mean"] += share * deviation
        column["variance"] = (1 - share) * (column["variance"] + share * deviation * deviation)
        if column["variance"] > 0:
            column["scale"] = 1 / math.sqrt(column["variance"])
