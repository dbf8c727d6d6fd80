"""How a point splits an expert's sorted sample: which sample points each of its labels decides."""

from typing import NamedTuple

import numpy as np

from demur.abstention.compiled.kinds import RAYS, STAR, SUBSETS, ParsedPoint
from demur.abstention.compiled.segments import find, past_copies
from demur.core.contract import Floats, Integers
from demur.core.steps import step


class Cut(NamedTuple):
    """The index ranges into which a point splits a sample.

    They are the point's group, the run that one label removes, and the run that the other keeps.
    """

    low: int
    high: int
    drop_low: int
    drop_high: int
    keep_low: int
    keep_high: int


@step
def cut_at(
    live: Floats, neighbours: Floats, anchor: float, start: int, stop: int, at: int, x: ParsedPoint
) -> Cut:
    """The cut of live[start:stop] by x, whose place there is `at`.

    With no anchor, the group is the gap between negatives, and the runs are x's own copies.
    """
    past = past_copies(live, at, stop, x.first)
    if x.kind <= STAR:
        end = past if x.last == x.first else find(live, past, stop, x.last)[1]
        return Cut(start, stop, at, end, past, end)
    if x.kind == SUBSETS:
        return Cut(at, past, at, past, past, past)
    if np.isnan(anchor):
        low, high = (start, stop) if x.kind == RAYS else (at, past)
        while low > start and neighbours[low - 1, 1] > x.first:
            low -= 1
        while high < stop and neighbours[high, 0] < x.first:
            high += 1
        return Cut(low, high, at, past, at, past)
    middle = find(live, start, stop, anchor)[0]
    if x.kind == RAYS:
        if x.first < anchor:
            return Cut(start, stop, at, middle, past, middle)
        return Cut(start, stop, middle, past, middle, at)
    if x.first < anchor:
        return Cut(start, middle, start, past, start, at)
    return Cut(middle, stop, at, stop, past, stop)


@step
def before_anchor(counts: Integers, k: int, cut: Cut, x: ParsedPoint) -> tuple[int, int]:
    """The count n_k after label 0 and after label 1, for an expert that has no anchor yet."""
    left, right = cut.drop_low - cut.low, cut.high - cut.drop_high
    copies = cut.drop_high - cut.drop_low
    if k == 1:
        return counts[1] - copies, left + right
    if x.kind == RAYS:
        return 0, 0
    return counts[2] - left * right - copies * (left + right), left * right
