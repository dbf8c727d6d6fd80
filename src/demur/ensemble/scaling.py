"""Feature scaling that follows a drifting stream, and withstands sentinels and heavy tails.

Running moments standardise the numbers. Now and then they are checked against the quantiles of a
small reservoir sample, and corrected only if they are far off, since each change invalidates the
experts' weights.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core import scaler
from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.parts import require
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.hashing import uniform
from demur.ensemble.inputs import Shape

_EVERY_ROW = 1000  # After so many rows the moments learn from a sample,
_PERIOD = 13  # one row in this many. A prime avoids most periods in the data.
_MEMORY = 20_000.0  # Rows of that sample. With fewer, the moments' own noise acts as a drift.

_SAMPLE = 128
_LEAST_ADMISSION = 1 / 32  # So the sample covers at most the latest few thousand rows.
_FIRST_CHECK = 64
_LONGEST_WAIT = 16384
LAST_LOGARITHM = 1024  # Later, a change of form would cost more learning than it saves.
_ENOUGH_VALUES = 16
_PERCENTILES = np.array([[0.1], [0.5], [0.9]])
_HEAVY = 6.0  # The upper tail against the lower, as in a log-normal column with σ = 1.4.
_INFLATED = 8.0  # A running deviation so many times the sample's comes from a few wild cells.
_FENCE = 4.0  # Times the span from the 10th to the 90th percentile: 10 deviations, if normal.

# A CUSUM detects a shifted column: one that is far out in over two thirds of the rows. Injected
# junk in half of the rows does not trigger it.
_FAR, _RELIEF, _ALARM = 4.0, 2.0, 40.0
_RESTART = 13.0  # The old moments then count as about ten rows.

_COLUMN = np.dtype([(name, "f8") for name in ("unit", "centre", "reach", "alarm")])


@fields(unsaved=("slots", "values", "x", "single"))
class Scaling(NamedTuple):
    """Each numeric column's moments and transform, and the current row's scaled values."""

    counts: Records
    columns: Records  # With a `unit`, logarithms. With a `reach`, cells beyond it are not learned.
    moments: Records
    sample: Floats32
    slots: Integers
    values: Floats  # The current row, before it is standardised,
    x: Floats  # and after, behind the constant 1.
    single: Floats32


def init(shape: Shape) -> Scaling:
    """Return blank scaling for the numeric columns of a shape."""
    width = shape.dimension - 1
    return Scaling(
        scalars(rows=0, sampled=0, check_at=_FIRST_CHECK),
        np.zeros(width, _COLUMN),
        scaler.init(width),
        np.zeros((_SAMPLE, width), np.float32),
        shape.slots("number"),
        np.zeros(width),
        aligned((width + 1,), np.float64, 1),
        aligned((width + 1,), np.float32, 1),
    )


def check(scaling: Scaling) -> None:
    """Refuse restored counts that do not fit the sample."""
    counts = scaling.counts[0]
    require(0 <= counts["sampled"] <= counts["rows"] <= counts["check_at"], "the scaler's counts")


@step
def standardise(scaling: Scaling, numbers: Floats) -> None:
    """Write a row's standardised numbers to `x` and `single`."""
    for index in range(len(scaling.slots)):
        value, unit = numbers[scaling.slots[index]], scaling.columns[index]["unit"]
        if unit > 0:
            value = math.copysign(math.log1p(abs(value) / unit), value)
        scaling.values[index] = value
    scaler.standardise(scaling.moments, scaling.values, scaling.x[1:])
    for index in range(len(scaling.x)):
        scaling.single[index] = scaling.x[index]


@step
def write_centred(scaling: Scaling, out: Floats) -> None:
    """Write `x`, with the columns of 0 and 1 centred too."""
    for index in range(len(scaling.slots)):
        moments = scaling.moments[index]
        out[index + 1] = scaling.x[index + 1] - (0.0 if moments["not_binary"] else moments["mean"])


@step
def usual(scaling: Scaling, index: int) -> float:
    """Return a column's mean in its own units, or NaN if it holds only 0 and 1 or is new.

    For a column that is read as a logarithm, it is about the geometric mean.
    """
    moments, unit = scaling.moments[index], scaling.columns[index]["unit"]
    if not moments["not_binary"] or moments["seen"] < _RESTART:
        return math.nan
    mean = moments["mean"]
    return math.copysign(unit * math.expm1(abs(mean)), mean) if unit > 0 else mean


@step
def update(scaling: Scaling, trusted: bool) -> None:
    """Learn the current row. One that is not `trusted` can only show that a column has moved."""
    counts = scaling.counts[0]
    for index in range(len(scaling.columns)):
        column = scaling.columns[index]
        is_far = abs(scaling.x[index + 1]) > _FAR
        column["alarm"] = max(column["alarm"] + (1.0 if is_far else -_RELIEF), 0.0)
        if column["alarm"] > _ALARM:
            column["alarm"] = column["reach"] = 0.0
            scaling.moments[index]["seen"] = _RESTART
            counts["rows"], counts["sampled"], counts["check_at"] = 0, 0, LAST_LOGARITHM
    if not trusted:
        return
    rows = counts["rows"] = counts["rows"] + 1
    place = counts["sampled"]
    if place == _SAMPLE:
        place = int(uniform(rows) * min(rows / 2, _SAMPLE / _LEAST_ADMISSION))
    if place < _SAMPLE:
        counts["sampled"] = min(counts["sampled"] + 1, _SAMPLE)
        for index in range(len(scaling.values)):
            scaling.sample[place, index] = min(max(scaling.values[index], -1e30), 1e30)
    if rows < _EVERY_ROW or rows % _PERIOD == 0:
        for index in range(len(scaling.columns)):
            column, moments = scaling.columns[index], scaling.moments[index]
            moments["seen"] = min(moments["seen"], _MEMORY)
            if 0 < column["reach"] < abs(scaling.values[index] - column["centre"]):
                scaling.values[index] = math.nan
        scaler.update(scaling.moments, scaling.values)


@step
def needs_maintenance(scaling: Scaling) -> bool:
    """Return whether the moments are due to be checked against the sample."""
    return scaling.counts[0]["rows"] >= scaling.counts[0]["check_at"]


def maintenance(scaling: Scaling) -> None:
    """Take logarithms of heavy-tailed columns, and reset moments that outliers have inflated."""
    counts, columns = scaling.counts[0], scaling.columns
    counts["check_at"] = counts["rows"] + min(3 * counts["rows"] + 1, _LONGEST_WAIT)
    sample = scaling.sample[: min(counts["sampled"], _SAMPLE)]
    if not sample.size:
        return
    low, middle, high = _quantiles(sample)
    heavy = (low > 0) & (high - middle > _HEAVY * (middle - low)) & (columns["unit"] == 0)
    heavy &= counts["rows"] <= LAST_LOGARITHM
    if heavy.any():
        unit = columns["unit"][heavy] = low[heavy] / 2
        sample[:, heavy] = np.sign(sample[:, heavy]) * np.log1p(abs(sample[:, heavy]) / unit)
        low, middle, high = _quantiles(sample)
    inflated = scaling.moments["variance"] > (_INFLATED * (high - low) / 2.56) ** 2
    for index in np.flatnonzero(heavy | inflated):
        values, reach = sample[:, index].astype(float), _FENCE * (high[index] - low[index])
        values = values[abs(values - middle[index]) <= reach]
        columns[["centre", "reach"]][index] = middle[index], reach * inflated[index] * ~heavy[index]
        scaler.reset(scaling.moments[index], values)


def _quantiles(sample: Floats32) -> Floats:
    """The 10th, 50th and 90th percentile of each column's distinct values, or NaN if it has few.

    So a sentinel or a zero counts once, however often it comes.
    """
    values = np.sort(sample.T)
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
    values.sort()
    counts = (values == values).sum(axis=1)
    found = values[np.arange(len(values)), (_PERCENTILES * counts).astype(int)].astype(float)
    found[:, counts < _ENOUGH_VALUES] = np.nan
    return found
