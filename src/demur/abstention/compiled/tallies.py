"""Each window's weak learner (one block, ε = 0, `always`), with its counts n_k kept up to date.

An expert holds the live points of its sample in order, and forgets one whose label becomes forced.
Its counts are the coefficients of Π(1 + size·z) over groups, from each of which a shattered set
takes at most one point: the trees of a product, the two sides of an interval, the copies of a
point. A label shrinks one group, to or by a run of neighbours, which binary search finds.

Rays and intervals have such groups only once they have an anchor: the first label of a ray, the
first positive of an interval.
"""

from typing import NamedTuple

import numpy as np

from demur.abstention.compiled.consensus import slot_of
from demur.abstention.compiled.shape import INTERVALS, RAYS, STAR, SUBSETS, Place
from demur.abstention.learner import ABSTAIN
from demur.abstention.votes import Advice
from demur.abstention.weak import THETA_TENTHS, choose
from demur.core.contract import Floats, Integers
from demur.core.jit import step


class Search(NamedTuple):
    """Scratch space: where the point last sought falls in each expert's stretch."""

    sought: Floats  # Its factor, its value and the experts searched. NaN once they have changed.
    places: Integers
    lengths: Integers  # Still to search.
    idle: (
        Integers  # Whether `advise` found the point's group empty, so that label 0 changes nothing.
    )


class Tallies(NamedTuple):
    starts: Integers  # Where each expert's stretch of `live` and `fences` begins.
    sizes: Integers  # Factor × expert.
    live: Floats  # Factor × point.
    fences: Floats  # Intervals with no anchor: the nearest negative below and above each point.
    counts: Integers  # Expert × k.
    highest: Integers  # For each expert, the k past which nothing is shattered.
    anchors: Floats  # Expert × slot, NaN if free. For subsets, the positives seen.
    dropping: Integers  # For each expert, the label that removes a run. The other keeps only a run.
    scratch: Search


class Cut(NamedTuple):
    """The group of a point, the run that one label removes, and the run that the other keeps."""

    low: int
    high: int
    drop_low: int
    drop_high: int
    keep_low: int
    keep_high: int


def init(kinds: Integers, dimension: int, starts: Integers, room: int) -> Tallies:
    experts = len(starts)
    return Tallies(
        starts,
        np.zeros((len(kinds), experts), np.int64),
        np.zeros((len(kinds), room)),
        np.tile([-np.inf, np.inf], (room if kinds[0] == INTERVALS else 0, 1)),
        np.tile(np.eye(1, dimension + 1, dtype=np.int64), (experts, 1)),
        np.full(experts, dimension),
        np.full((experts, dimension), np.nan),
        np.zeros(experts, np.int64),
        Search(np.full(3, np.nan), *np.zeros((3, experts), np.int64)),
    )


@step
def enrol(tallies: Tallies, expert: int, x: Place) -> None:
    """Add a point to the sample of an expert who has had no label yet."""
    live, start = tallies.live[x.part], tallies.starts[expert]
    stop = start + tallies.sizes[x.part, expert]
    at, past = _find(live, start, stop, x.first)
    group = stop - start if x.kind <= STAR else past - at
    _resize(tallies.counts[expert], group, group + 1)
    for index in range(stop, past, -1):
        live[index] = live[index - 1]
    live[past] = x.first
    tallies.sizes[x.part, expert] += 1


@step
def advise(tallies: Tallies, experts: int, x: Place, advice: Advice) -> None:
    """The advice on a point that can take either label."""
    _search(tallies, experts, x)
    for expert in range(experts):
        counts, k = tallies.counts[expert], tallies.highest[expert]
        while not counts[k]:
            k -= 1
        if not k:
            advice[expert] = ABSTAIN
            continue
        cut, now = _cut(tallies, expert, x), counts[k]
        tallies.scratch.idle[expert] = cut.low == cut.high
        if _lacks_anchor(tallies, expert, x):
            if_zero, if_one = _before_anchor(counts, k, cut, x)
        else:
            partners = 1  # The (k - 1)-sets that a point of this group completes.
            for size in range(1, k):
                partners = counts[size] - (cut.high - cut.low) * partners
            if_zero = now - partners * (cut.drop_high - cut.drop_low)
            if_one = now - partners * (cut.high - cut.low - (cut.keep_high - cut.keep_low))
            if tallies.dropping[expert]:
                if_zero, if_one = if_one, if_zero
            if x.kind == SUBSETS and k == tallies.highest[expert]:
                if_one = 0
        advice[expert] = choose(now, if_zero, if_one, THETA_TENTHS)


@step
def restrict(tallies: Tallies, experts: int, x: Place, label: int) -> None:
    """Give every expert a label that the class can fit."""
    _search(tallies, experts, x)
    tallies.scratch.sought[0] = np.nan
    for expert in range(experts):
        if not tallies.sizes[x.part, expert] or (not label and tallies.scratch.idle[expert]):
            continue
        cut, group = _cut(tallies, expert, x), 0
        if _lacks_anchor(tallies, expert, x):
            _restrict_before_anchor(tallies, expert, cut, x, label)
            continue
        if label == tallies.dropping[expert]:
            group = cut.high - cut.low - _remove(tallies, expert, x, cut.drop_low, cut.drop_high)
        else:
            _remove(tallies, expert, x, cut.keep_high, cut.high)
            _remove(tallies, expert, x, cut.low, cut.keep_low)
            group = cut.keep_high - cut.keep_low
        if group != cut.high - cut.low:
            _resize(tallies.counts[expert], cut.high - cut.low, group)
        if x.kind == SUBSETS and label:
            slot = slot_of(tallies.anchors[expert], x.first)
            tallies.highest[expert] -= 1 if tallies.anchors[expert, slot] != x.first else 0
            tallies.anchors[expert, slot] = x.first


@step
def _search(tallies: Tallies, experts: int, x: Place) -> None:
    """Bisect all the stretches in step, so that their reads from memory overlap."""
    (sought, places, lengths, idle), live, longest = tallies.scratch, tallies.live[x.part], 0
    if sought[0] == x.part and sought[1] == x.first and sought[2] == experts:
        return
    sought[0], sought[1], sought[2] = x.part, x.first, experts
    for expert in range(experts):
        start, size = tallies.starts[expert], tallies.sizes[x.part, expert]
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
def _lacks_anchor(tallies: Tallies, expert: int, x: Place) -> bool:
    return RAYS <= x.kind <= INTERVALS and np.isnan(tallies.anchors[expert, 0])


@step
def _cut(tallies: Tallies, expert: int, x: Place) -> Cut:
    """With no anchor, the group is the gap between negatives, and the runs are x's own copies."""
    live, start = tallies.live[x.part], tallies.starts[expert]
    stop = start + tallies.sizes[x.part, expert]
    at = tallies.scratch.places[expert]
    past = _past_copies(live, at, stop, x.first)
    if x.kind <= STAR:
        end = past if x.last == x.first else _find(live, past, stop, x.last)[1]
        return Cut(start, stop, at, end, past, end)
    if x.kind == SUBSETS:
        return Cut(at, past, at, past, past, past)
    anchor = tallies.anchors[expert, 0]
    if np.isnan(anchor):
        low, high = (start, stop) if x.kind == RAYS else (at, past)
        while low > start and tallies.fences[low - 1, 1] > x.first:
            low -= 1
        while high < stop and tallies.fences[high, 0] < x.first:
            high += 1
        return Cut(low, high, at, past, at, past)
    middle = _find(live, start, stop, anchor)[0]
    if x.kind == RAYS:
        if x.first < anchor:
            return Cut(start, stop, at, middle, past, middle)
        return Cut(start, stop, middle, past, middle, at)
    if x.first < anchor:
        return Cut(start, middle, start, past, start, at)
    return Cut(middle, stop, at, stop, past, stop)


@step
def _before_anchor(counts: Integers, k: int, cut: Cut, x: Place) -> tuple[int, int]:
    """n_k after label 0 and after label 1."""
    left, right = cut.drop_low - cut.low, cut.high - cut.drop_high
    copies = cut.drop_high - cut.drop_low
    if k == 1:
        return counts[1] - copies, left + right
    if x.kind == RAYS:
        return 0, 0
    return counts[2] - left * right - copies * (left + right), left * right


@step
def _restrict_before_anchor(tallies: Tallies, expert: int, cut: Cut, x: Place, label: int) -> None:
    counts, fences, start = tallies.counts[expert], tallies.fences, tallies.starts[expert]
    stop = start + tallies.sizes[0, expert]
    for k in range(1, 3):
        counts[k] = _before_anchor(counts, k, cut, x)[label]
    if x.kind == INTERVALS and not label:
        for index in range(cut.low, cut.drop_low):
            fences[index, 1] = x.first
        for index in range(cut.drop_high, cut.high):
            fences[index, 0] = x.first
        for side in range(2):
            _close_up(fences[:, side], cut.drop_low, cut.drop_high, stop)
        _remove(tallies, expert, x, cut.drop_low, cut.drop_high)
        return
    tallies.anchors[expert, 0] = x.first
    tallies.dropping[expert] = label if x.kind == RAYS else 0
    for low, high in ((cut.high, stop), (cut.drop_low, cut.drop_high), (start, cut.low)):
        _remove(tallies, expert, x, low, high)


@step
def _resize(counts: Integers, old: int, new: int) -> None:
    """Divide the polynomial by 1 + old·z, and multiply it by 1 + new·z."""
    quotient = 1
    for k in range(1, len(counts)):
        quotient, counts[k] = counts[k] - old * quotient, counts[k] + (new - old) * quotient


@step
def _remove(tallies: Tallies, expert: int, x: Place, low: int, high: int) -> int:
    stop = tallies.starts[expert] + tallies.sizes[x.part, expert]
    _close_up(tallies.live[x.part], low, high, stop)
    tallies.sizes[x.part, expert] -= high - low
    return high - low


@step
def _close_up(values: Floats, low: int, high: int, stop: int) -> None:
    for index in range(high, stop if low < high else high):
        values[index - (high - low)] = values[index]


@step
def _find(values: Floats, low: int, high: int, value: float) -> tuple[int, int]:
    """The run of a value's copies within a sorted stretch."""
    if low == high or value > values[high - 1]:
        return high, high
    length = high - low if value > values[low] else 0
    while length:
        half = length >> 1
        low += length - half if values[low + half] < value else 0
        length = half
    return low, _past_copies(values, low, high, value)


@step
def _past_copies(values: Floats, index: int, stop: int, value: float) -> int:
    while index < stop and values[index] == value:
        index += 1
    return index
