"""The stream's clock as the record shows it."""

import math

import numpy as np

from demur.core.clock import MIN_REACH, StreamClock
from demur.storage.records import LAST_EVENT, RUN
from demur.storage.repository import Repository

_WINDOW = 300  # Rows from which the clock is read. Far fewer confirm a jump.


def stream_time(repository: Repository) -> float:
    """The clock after the latest row, or NaN if no row has a time."""
    return time_at(repository, LAST_EVENT)


def time_at(repository: Repository, event: int) -> float:
    """The clock at an event, or NaN if no row before it has a time."""
    start = repository.rows.nth_before(event, _WINDOW) or 0
    times = np.array([math.nan, *repository.rows.times(start - 1, event)])
    return StreamClock().follow(times)[-1]


def settled_time(repository: Repository) -> float:
    """The latest time that does not rest on a jump in the latest batch of rows.

    A jump may be a wrong year, so nothing is erased on its account while `undo` should work.
    """
    batches = repository.batches.latest([RUN])
    times, readings = _readings(repository, batches[0].first_event if batches else LAST_EVENT)
    if batches:
        in_batch = repository.rows.count(batches[0].first_event - 1)
        own = readings[-in_batch - 1 :]
        if len(jumps := np.flatnonzero(np.diff(own) > MIN_REACH)):
            return min(own[jumps[0]], readings[-1])
    return min(times[-1], readings[-1])


def first_within(repository: Repository, seconds: float, now: float, after: int = 0) -> int | None:
    """The event of the first row after an event that is at most this old at the time `now`."""
    return (
        None if math.isnan(now) else repository.rows.first_timed_between(now - seconds, now, after)
    )


def _readings(repository: Repository, event: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' times from shortly before an event on, and the clock at each. NaN comes first."""
    start = repository.rows.nth_before(event, _WINDOW) or 0
    times = np.array([math.nan, *repository.rows.times(start - 1)])
    return times, StreamClock().follow(times)
