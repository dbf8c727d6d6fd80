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
from demur.abstention.compiled.cuts import Cut, before_anchor, cut_at
from demur.abstention.compiled.shape import INTERVALS, RAYS, STAR, SUBSETS, Place
from demur.abstention.compiled.stretches import Search, close_up, find, search
from demur.abstention.learner import ABSTAIN
from demur.abstention.votes import Advice
from demur.abstention.weak import THETA_TENTHS, choose
from demur.core.contract import Floats, Integers
from demur.core.jit import step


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
    at, past = find(live, start, stop, x.first)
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
            if_zero, if_one = before_anchor(counts, k, cut, x)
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
    search(tallies.scratch, tallies.live[x.part], tallies.starts, tallies.sizes[x.part], experts, x)


@step
def _cut(tallies: Tallies, expert: int, x: Place) -> Cut:
    start, at = tallies.starts[expert], tallies.scratch.places[expert]
    stop, anchor = start + tallies.sizes[x.part, expert], tallies.anchors[expert, 0]
    return cut_at(tallies.live[x.part], tallies.fences, anchor, start, stop, at, x)


@step
def _lacks_anchor(tallies: Tallies, expert: int, x: Place) -> bool:
    return RAYS <= x.kind <= INTERVALS and np.isnan(tallies.anchors[expert, 0])


@step
def _restrict_before_anchor(tallies: Tallies, expert: int, cut: Cut, x: Place, label: int) -> None:
    counts, fences, start = tallies.counts[expert], tallies.fences, tallies.starts[expert]
    stop = start + tallies.sizes[0, expert]
    for k in range(1, 3):
        counts[k] = before_anchor(counts, k, cut, x)[label]
    if x.kind == INTERVALS and not label:
        for index in range(cut.low, cut.drop_low):
            fences[index, 1] = x.first
        for index in range(cut.drop_high, cut.high):
            fences[index, 0] = x.first
        for side in range(2):
            close_up(fences[:, side], cut.drop_low, cut.drop_high, stop)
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
    close_up(tallies.live[x.part], low, high, stop)
    tallies.sizes[x.part, expert] -= high - low
    return high - low
