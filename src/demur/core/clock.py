"""The stream's clock: the latest time that the rows agree on, which a few stray times do not move.

A row within the clock's *reach* moves it forward at once, and never back. The reach is three days,
or about twice the recent steps in a sparse stream. A row beyond it is *stray* until enough rows in
a row confirm the jump:

- forward, one row for each reach that the jump spans, or three rows that span as long as the jump;
- at most `CONFIRMING_ROWS`, which a jump back always needs;
- at most one more than all the rows before them, since the first times may be the stray ones.

The rule is our own. Pending labels, the review budget, retention and reports all follow it.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.contract import Floats
from demur.core.steps import step

MIN_REACH = 3 * 86400.0  # A weekend without rows is ordinary.
MAX_REACH = 200 * 86400.0  # However sparse the stream, one row with the wrong year is stray.
CONFIRMING_ROWS = 30
_REACH_DECAY = 0.8  # With each step, so that one pause does not widen the reach for long.
_BLOCK_ROWS = 1024

BLANK: Mapping[str, float] = {
    "now": math.nan,  # In seconds since 1970, as all times are. NaN until a row has a time.
    "last_time": math.nan,  # The latest row's own time.
    "reach": MIN_REACH,
    "timed_rows": 0,
    "strays": 0,  # The latest rows in a row that are beyond the reach and agree with each other.
    "first_stray": math.nan,  # The time of the first of them.
}
"""The fields of a clock that has seen no row."""

Clock = Any  # A record or a dict with those fields.


@step
def tick(clock: Clock, time: float) -> bool:
    """Show the clock the next row's time, which is ignored if it is NaN.

    Gives whether this row confirmed a jump.
    """
    if math.isnan(time):
        return False
    now, jumped = clock["now"], False
    clock["timed_rows"] += 1
    if math.isnan(now):
        clock["now"] = time
    elif abs(time - now) <= clock["reach"]:
        clock["strays"] = 0
        if time > now:
            _move(clock, time)
    else:
        _count_stray(clock, time)
        if _is_confirmed(clock, time):
            jumped, clock["strays"] = True, 0
            _move(clock, time)
    clock["last_time"] = time
    return jumped


@step
def _move(clock: Clock, time: float) -> None:
    reach = max(_REACH_DECAY * clock["reach"], 2 * (time - clock["now"]))
    clock["now"], clock["reach"] = time, min(max(reach, MIN_REACH), MAX_REACH)


@step
def _count_stray(clock: Clock, time: float) -> None:
    """Add a row to the run of strays, or begin a new run if it disagrees with them."""
    jump = clock["first_stray"] - clock["now"]
    is_near = abs(time - clock["last_time"]) <= min(2 * abs(jump), MAX_REACH)
    if clock["strays"] and is_near and (jump > 0) == (time > clock["now"]):
        clock["strays"] += 1
    else:
        clock["strays"], clock["first_stray"] = 1, time


@step
def _is_confirmed(clock: Clock, time: float) -> bool:
    strays, jump = clock["strays"], clock["first_stray"] - clock["now"]
    if strays >= CONFIRMING_ROWS or 2 * strays > clock["timed_rows"]:
        return True
    is_sparse = strays >= 3 and time - clock["first_stray"] >= jump
    return jump > 0 and (strays * clock["reach"] >= jump or is_sparse)


class StreamClock:
    """The same clock for code outside the kernel. Given the same times, it shows the same."""

    def __init__(self) -> None:
        self._clock = dict(BLANK)
        self.jumped = False
        """Whether the latest call of `tick` or `follow` confirmed a jump."""

    @property
    def now(self) -> float:
        """Seconds since 1970, or NaN until a row has had a time."""
        return self._clock["now"]

    def tick(self, time: float) -> float:
        """Take the next row's time, or NaN if it has none. Gives the clock at that row."""
        self.jumped = tick(self._clock, float(time))
        return self.now

    def follow(self, times: Floats) -> Floats:
        """Take the times of many rows, in order. Gives the clock at each."""
        shown, self.jumped = np.empty(len(times)), False
        for start in range(0, len(times), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            shown[block] = self._follow_block(times[block])
        return shown

    def _follow_block(self, times: Floats) -> Floats:
        clock, known = self._clock, times[~np.isnan(times)]
        shown = np.fmax.accumulate(np.append(self.now, times))
        # Steps this small leave the least reach as it is, so the clock is the running maximum.
        if clock["reach"] > MIN_REACH or (np.abs(times - shown[:-1]) > MIN_REACH / 2).any():
            for index, time in enumerate(times.tolist(), 1):
                self.jumped |= tick(clock, time)
                shown[index] = clock["now"]
        elif len(known):
            clock.update(now=float(shown[-1]), last_time=float(known[-1]), strays=0)
            clock["timed_rows"] += len(known)
        return shown[1:]

    def snapshot(self) -> dict[str, float | None]:
        """All that it knows, as JSON values."""
        return {name: None if math.isnan(value) else value for name, value in self._clock.items()}

    def restore(self, saved: Mapping[str, float | None]) -> None:
        """Go on from a snapshot."""
        self._clock = {
            name: math.nan if (value := saved[name]) is None else value for name in BLANK
        }
