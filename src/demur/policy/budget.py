"""The review budget: a hard cap, spent on the rows of the highest priority as they arrive.

The reviews that are left, over the rows still expected, give the share that can be reviewed. A
histogram of recent priorities turns that share into a cut-off. This is budget pacing, with a
streaming estimate of the quantile.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core.clock import MIN_REACH
from demur.core.contract import Records
from demur.core.steps import step

AUDIT_SHARE = 0.1  # Of the budget, at most.

_LEVELS = 256  # Four to each doubling of the priority, from 2⁻³² to 2³².
_FIRST_LEVEL = 4 * 127 - _LEVELS // 2  # 127 is the bias of a float's exponent.
_SLOTS = 24  # Parts of a period, for the shape of its traffic.
_MONDAY = 3 * 86400.0  # Weeks begin on a Monday, and 1970 began on a Thursday.
_TRAFFIC_RATE = 0.3  # The weight of the latest period in the traffic expected.
_OVERRUN = 0.01  # Rows still expected once a period has had its usual number, as a share of them.
REMEMBERED = 200.0  # The histogram spans so many reviews, which fixes the share to within 7%.
_SAVINGS = 20.0  # Under a share of rows, the reviews kept in hand for a burst.


class Cap(NamedTuple):
    """A limit of so many reviews in each period of so many seconds or, with no period, a row."""

    reviews: float
    period: float = 0.0


Budget = Any  # The one element of the records that `init` gives.

_BUDGET = np.dtype(
    [
        ("reviews", "f8"),  # 0 without a budget.
        ("period", "f8"),
        ("left", "f8"),
        ("cut", "f8"),  # A level, with the share of it that is let through as its fraction.
        ("priorities", "f8", _LEVELS),
        ("current", "f8"),  # The period's number,
        ("first_phase", "f8"),  # how far into it the first row came,
        ("rows", "f8"),  # and its rows so far, in all and by slot.
        ("traffic", "f8", _SLOTS),
        ("usual_rows", "f8"),
        ("usual_traffic", "f8", _SLOTS),
        ("stray_reviews", "f8"),  # Of the latest rows, whose times the clock has yet to accept.
    ]
)


def init(cap: Cap | None) -> Records:
    """An unspent budget. Without a cap it is inactive."""
    budget = np.zeros(1, _BUDGET)
    budget["reviews"], budget["period"] = cap or (0.0, 0.0)
    budget["left"], budget["current"] = budget["reviews"] * (budget["period"] > 0), math.nan
    return budget


@step
def left(budget: Budget, time: float) -> float:
    """The reviews that a row at this time may draw on."""
    if not budget["period"]:
        return budget["left"] + budget["reviews"]
    if not is_new_period(budget, time):
        return budget["left"]
    # After a long pause, the rows that confirmed the clock's jump belong to the new period.
    has_jumped = (_periods(budget, time) - budget["current"]) * budget["period"] > MIN_REACH
    return budget["reviews"] - budget["stray_reviews"] if has_jumped else budget["reviews"]


@step
def is_new_period(budget: Budget, time: float) -> bool:
    """Whether this time lies outside the period that is being counted."""
    if not budget["period"] or math.isnan(time):
        return False
    return np.floor(_periods(budget, time)) != budget["current"]


@step
def wants(cut: float, priority: float, tie_break: float) -> bool:
    """Whether a priority makes the cut-off. A uniform number orders the rows of one level."""
    return priority > 0 and _level(priority) + tie_break >= cut


@step
def record(budget: Budget, time: float, priority: float, reviewed: bool, is_stray: bool) -> None:
    """Count a row, and its review if it had one. A negative priority stays out of the histogram."""
    remaining = left(budget, time) - reviewed
    budget["stray_reviews"] = budget["stray_reviews"] + reviewed if is_stray else 0.0
    if is_new_period(budget, time):
        rate = _TRAFFIC_RATE if budget["usual_rows"] else 1.0
        budget["usual_rows"] += rate * (budget["rows"] - budget["usual_rows"])
        for slot in range(_SLOTS):
            change = budget["traffic"][slot] - budget["usual_traffic"][slot]
            budget["usual_traffic"][slot] += rate * change
            budget["traffic"][slot] = 0.0
        budget["current"], budget["rows"] = np.floor(_periods(budget, time)), 0.0
        budget["first_phase"] = _phase(budget, time)
    budget["rows"] += 1
    budget["left"] = max(remaining, 0.0)  # Rows without a guess go to review regardless.
    if budget["period"]:
        budget["traffic"][int(_SLOTS * _phase(budget, time))] += 1
    else:
        budget["left"] = min(budget["left"], 3 * _SAVINGS)
    if priority >= 0:
        budget["priorities"][_level(priority)] += 1


def spend(budget: Budget) -> None:
    """Count a review of a row that was recorded without one."""
    budget["left"] = max(budget["left"] - 1, 0.0)


@step
def share(budget: Budget) -> float:
    """The budget as a share of the usual traffic."""
    rows = max(budget["usual_rows"], budget["rows"], 1.0) if budget["period"] else 1.0
    return budget["reviews"] / rows


@step
def decay(budget: Budget) -> None:
    """Scale the histogram of priorities down, so that it follows the recent rows."""
    reviews = share(budget) * _count(budget)
    if reviews > REMEMBERED:
        for level in range(_LEVELS):
            budget["priorities"][level] *= REMEMBERED / reviews


@step
def cut_off(budget: Budget, time: float, audit: float) -> float:
    """The cut-off for the coming rows, leaving enough for audits of this share of them."""
    wanted = (left(budget, time) / _rows_to_come(budget, time) - audit) * _count(budget)
    level = _LEVELS - 1
    while level > 0 and wanted >= budget["priorities"][level]:
        wanted -= budget["priorities"][level]
        level -= 1
    return level + 1 - min(max(wanted, 0.0) / (budget["priorities"][level] + 1e-9), 1.0)


@step
def _rows_to_come(budget: Budget, time: float) -> float:
    """The rows expected in the rest of the period, over which the reviews left are spread."""
    if not budget["period"]:
        savings = min(math.sqrt(1 + budget["reviews"] * budget["rows"]), _SAVINGS)
        return savings / budget["reviews"]
    if is_new_period(budget, time):
        return max(budget["usual_rows"], budget["rows"], budget["reviews"])
    rows, usual, phase = budget["rows"], budget["usual_rows"], _phase(budget, time)
    if not usual:  # Go by the pace so far. A batch may all bear one time.
        elapsed = phase - budget["first_phase"]
        return 1 + rows * ((1 - phase) / elapsed if elapsed > 1e-4 else 10.0)
    later, slots_used = 0.0, 0
    for slot in range(_SLOTS):
        later += budget["usual_traffic"][slot] * min(max(slot + 1 - _SLOTS * phase, 0.0), 1.0)
        slots_used += budget["traffic"][slot] > 0
    # A batch or two may come at any hour. A steady flow shows how busy this period is.
    if slots_used < 3:
        return max(usual - rows, _OVERRUN * rows, 1.0)
    busy = (rows + _OVERRUN * usual) / (usual - later + _OVERRUN * usual)
    return max(later * busy, _OVERRUN * rows, 1.0)


@step
def _count(budget: Budget) -> float:
    count = 0.0
    for level in range(_LEVELS):
        count += budget["priorities"][level]
    return count


@step
def _periods(budget: Budget, time: float) -> float:
    return (time + _MONDAY) / budget["period"]


@step
def _phase(budget: Budget, time: float) -> float:
    """How far into the current period, from 0 to under 1."""
    phase = _periods(budget, time) - budget["current"]
    return phase if 0 < phase < 1 else 0.0


@step
def _level(priority: float) -> int:
    """A priority's bin in the histogram: a logarithm, read off the bits of a float."""
    bits = np.float32(priority).view(np.int32)
    return min(max((bits >> 21) - _FIRST_LEVEL, 0), _LEVELS - 1)  # type: ignore[return-value]
