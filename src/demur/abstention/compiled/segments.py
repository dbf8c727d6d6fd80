"""Sorted segments of one array, one for each expert: finding a value, and removing a run."""

from typing import NamedTuple

import numpy as np

from demur.abstention.compiled.kinds import ParsedPoint
from demur.core.contract import Floats, Integers
from demur.core.steps import step


class Search(NamedTuple):
    """Scratch space that caches where the point last sought falls in each expert's segment."""

    sought: Floats  # Its factor, its value and the experts searched. NaN once they have changed.
    places: Integers
    lengths: Integers  # Still to search.
    idle: Integers  # Whether the point's group was found empty, so that label 0 changes nothing.


@step
def search(
    scratch: Search, live: Floats, starts: Integers, sizes: Integers, experts: int, x: ParsedPoint
) -> None:
    """Find a point in every segment by binary search.

    The searches advance together, so that their reads from memory overlap.
    """
    sought, places, lengths, idle = scratch.sought, scratch.places, scratch.lengths, scratch.idle
    longest = 0
    if sought[0] == x.part and sought[1] == x.first and sought[2] == experts:
        return
    sought[0], sought[1], sought[2] = x.part, x.first, experts
    for expert in range(experts):
        start, size = starts[expert], sizes[expert]
        beyond = size > 0 and x.first > live[start + size - 1]
        places[expert] = start + size if beyond else start
        lengths[expert] = size if not beyond and x.first > live[start] else 0
        longest, idle[expert] = max(longest, lengths[expert]), 0
    while longest:
        for expert in range(experts):
            half = lengths[expert] >> 1
            below = live[np.uint64(places[expert] + half)] < x.first
            places[expert] += below * (lengths[expert] - half)
            lengths[expert] = half
        longest >>= 1


@step
def delete_run(values: Floats, low: int, high: int, stop: int) -> None:
    """Remove values[low:high] from a segment that ends at `stop`, by shifting the rest down."""
    if low < high:
        for index in range(high, stop):
            values[index - (high - low)] = values[index]


@step
def find(values: Floats, low: int, high: int, value: float) -> tuple[int, int]:
    """The run of a value's copies within a sorted segment."""
    if low == high or value > values[high - 1]:
        return high, high
    length = high - low if value > values[low] else 0
    while length:
        half = length >> 1
        low += length - half if values[low + half] < value else 0
        length = half
    return low, past_copies(values, low, high, value)


@step
def past_copies(values: Floats, index: int, stop: int, value: float) -> int:
    """The first index from `index` on that does not hold `value`, or else `stop`."""
    while index < stop and values[index] == value:
        index += 1
    return index
