"""A time zone as a table of UTC offsets, in which compiled code can look up a time."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from functools import cache

import numpy as np

from demur.core.contract import Floats
from demur.core.steps import step

_SINCE, _OFFSET = range(2)
_WEEK = 7 * 86400
_END = 130 * 365 * 86400  # Near the year 2100, after which the last offset holds.


@cache
def utc_offsets(zone: tzinfo | None) -> Floats:
    """A line for each change of offset since 1970: when it came, and the new offset in seconds."""
    if zone is None:
        return np.array([[-np.inf, 0.0]])

    def offset(time: int) -> float:
        return datetime.fromtimestamp(time, zone).replace(tzinfo=UTC).timestamp() - time

    table = [(-np.inf, offset(0))]
    for start in range(0, _END, _WEEK):
        later = offset(start + _WEEK)
        if later != table[-1][_OFFSET]:
            week = range(start, start + _WEEK)
            changed = bisect_left(week, True, key=lambda time: offset(time) == later)
            table.append((start + changed, later))
    return np.array(table)


@step
def offset_at(table: Floats, time: float) -> float:
    """The seconds to add to a time in UTC to get the local time, by binary search."""
    low, high = 0, len(table)
    while high - low > 1:
        middle = (low + high) // 2
        if table[middle, _SINCE] <= time:
            low = middle
        else:
            high = middle
    return table[low, _OFFSET]
