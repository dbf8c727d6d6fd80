"""An entity's velocities: how fast its rows come, what they sum to, and with how many partners.

They need no labels, so they see a burst a whole label delay before any label does.

A count in a fixed window suits only streams on that time scale. So the short-range features are
the times that the last 2, 4 and 8 rows span: "4 rows within an hour" is a split on one of those,
and the trees learn the hour. The longer count and the sums decay exponentially, over a short and a
long window that follow quantiles of the gaps in the entity's column.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Floats32
from demur.core.steps import step
from demur.ensemble.history.events import NEVER

RECENT = 8  # The latest rows, whose times and partners are kept.
ROWS, TENURE, SPAN_2, SPAN_4, SPAN_8, COUNT, SHORT_SUM, LONG_SUM, PARTNERS, REPEATS = range(10)
FEATURES = REPEATS + 1

_SHORT_QUANTILE, _LONG_QUANTILE = 0.1, 0.9
_WINDOW_GAPS = 3.0  # A window is this many times its quantile of the gaps.
_LEAST_STEP = 0.01  # Of a quantile's logarithm.

VELOCITY = np.dtype(
    [
        ("first", "f8"),  # The time of the first row.
        ("partners", "i8"),  # A byte for each recent row's partner, latest lowest. 0 is none.
        ("rows", "u4"),
        ("count", "f4"),  # These three decay, and stand as they were at the latest row.
        ("short_sum", "f4"),
        ("long_sum", "f4"),
    ]
)
WINDOWS = np.dtype([("gaps", "f8"), ("log_short", "f8"), ("log_long", "f8")])
"""For one column: how many gaps it has had, and the logarithms of their two quantiles."""


@step
def record(
    own: Any, gaps: Floats32, windows: Any, time: float, gap: float, amount: float, partner: int
) -> None:
    """Add a row that comes `gap` after the entity's latest. `gaps` holds the latest gaps."""
    if not own["rows"]:
        own["first"] = time
    else:
        for back in range(len(gaps) - 1, 0, -1):
            gaps[back] = gaps[back - 1]
        gaps[0] = gap
    short, long = _decays(windows, gap)
    own["count"] = long * own["count"] + 1
    own["short_sum"] = short * own["short_sum"] + amount
    own["long_sum"] = long * own["long_sum"] + amount
    own["partners"] = (own["partners"] & (1 << 56) - 1) << 8 | partner
    if own["rows"] and gap > 0:
        _track_quantiles(windows, math.log(gap))
    own["rows"] += own["rows"] < 2**32 - 1


@step
def write_features(
    own: Any,
    gaps: Floats32,
    windows: Any,
    time: float,
    gap: float,
    amount: float,
    partner: int,
    out: Floats32,
) -> None:
    """Write the features of a row that comes `gap` after the entity's latest."""
    short, long = _decays(windows, gap)
    out[ROWS], out[TENURE] = own["rows"], time - own["first"] if own["rows"] else 0.0
    for index in range(3):
        out[SPAN_2 + index] = span(own, gaps, gap, 2 << index)
    out[COUNT] = long * own["count"]
    out[SHORT_SUM], out[LONG_SUM] = short * own["short_sum"], long * own["long_sum"]
    out[PARTNERS], out[REPEATS] = distinct_partners(own), rows_with(own, partner)
    out[SHORT_SUM] += amount
    out[LONG_SUM] += amount


@step
def span(own: Any, gaps: Floats32, gap: float, rows: int) -> float:
    """Return the time since the entity's `rows`-th latest row, or NEVER if it has had fewer."""
    if own["rows"] < rows:
        return NEVER
    for back in range(rows - 1):
        gap += gaps[back]
    return gap


@step
def distinct_partners(own: Any) -> int:
    """Return how many partners the recent rows had. Two that share a byte count as one."""
    count = 0
    for back in range(RECENT):
        partner = own["partners"] >> 8 * back & 255
        is_new = partner != 0
        for later in range(back):
            is_new &= partner != (own["partners"] >> 8 * later & 255)
        count += is_new
    return count


@step
def rows_with(own: Any, partner: int) -> int:
    """Return how many of the recent rows had this partner, or one that shares its byte."""
    count = 0
    for back in range(RECENT if partner else 0):
        count += partner == (own["partners"] >> 8 * back & 255)
    return count


@step
def _decays(windows: Any, gap: float) -> tuple[float, float]:
    """Return what remains after `gap` of a sum over the short window, and over the long one."""
    scaled = gap / _WINDOW_GAPS
    return (
        math.exp(-min(scaled * math.exp(-windows["log_short"]), 30.0)),
        math.exp(-min(scaled * math.exp(-windows["log_long"]), 30.0)),
    )


@step
def _track_quantiles(windows: Any, log_gap: float) -> None:
    """Move both quantiles by stochastic approximation (Robbins and Monro, 1951)."""
    if not windows["gaps"]:
        windows["log_short"] = windows["log_long"] = log_gap
    windows["gaps"] += 1
    rate = max(3 / math.sqrt(windows["gaps"]), _LEAST_STEP)
    windows["log_short"] += rate * (_SHORT_QUANTILE - (log_gap < windows["log_short"]))
    windows["log_long"] += rate * (_LONG_QUANTILE - (log_gap < windows["log_long"]))
