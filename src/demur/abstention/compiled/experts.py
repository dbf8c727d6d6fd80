"""Each window's weak learner (one block, ε = 0), with its counts n_k kept up to date.

An expert holds the live points of its sample in order, and forgets one whose label becomes forced.
Its counts are the coefficients of Π(1 + size·z) over groups, from each of which a shattered set
takes at most one point: the trees of a product, the two sides of an interval, the copies of a
point. A label shrinks one group, to or by a run of neighbours, which binary search finds.

Rays and intervals have such groups only once they have an anchor: the first label of a ray, the
first positive of an interval.
"""

from typing import NamedTuple

import numpy as np

from demur.abstention.aggregation import Advice
from demur.abstention.compiled.cuts import Cut, before_anchor, cut_at
from demur.abstention.compiled.kinds import INTERVALS, RAYS, STAR, SUBSETS, ParsedPoint
from demur.abstention.compiled.segments import Search, delete_run, find, search
from demur.abstention.compiled.version_space import slot_of
from demur.abstention.learner import ABSTAIN
from demur.abstention.weak import THETA_TENTHS, choose
from demur.core.contract import Floats, Integers
from demur.core.parts import require, within
from demur.core.steps import step


class Experts(NamedTuple):
    """The samples and counts of all the experts, as arrays."""

    starts: Integers  # Where each expert's segment of `live` and `neighbours` begins.
    sizes: Integers  # Factor × expert.
    live: Floats  # Factor × point.
    neighbours: Floats  # Intervals with no anchor: the nearest negative below and above each point.
    counts: Integers  # Expert × k.
    highest: Integers  # For each expert, the k past which nothing is shattered.
    anchors: Floats  # Expert × slot, NaN if free. For subsets, the positives seen.
    dropping: Integers  # For each expert, the label that removes a run. The other keeps only a run.
    scratch: Search


def init(kinds: Integers, dimension: int, starts: Integers, room: int) -> Experts:
    """Experts with empty samples, for windows that begin at `starts`."""
    count = len(starts)
    return Experts(
        starts,
        np.zeros((len(kinds), count), np.int64),
        np.zeros((len(kinds), room)),
        np.tile([-np.inf, np.inf], (room if kinds[0] == INTERVALS else 0, 1)),
        np.tile(np.eye(1, dimension + 1, dtype=np.int64), (count, 1)),
        np.full(count, dimension),
        np.full((count, dimension), np.nan),
        np.zeros(count, np.int64),
        Search(np.full(3, np.nan), *np.zeros((3, count), np.int64)),
    )


def check(experts: Experts, sampled: Integers) -> None:
    """Refuse a restored state that would make a kernel index out of bounds.

    `sampled` is the size of each sample.
    """
    sizes, dimension = experts.sizes, experts.anchors.shape[1]
    require(((sizes >= 0) & (sizes <= sampled) & (sizes.sum(0) <= sampled)).all(), "the samples")
    for live, row in zip(experts.live, sizes, strict=True):
        segments = (live[at : at + size] for at, size in zip(experts.starts, row, strict=True))
        require(all((some[:-1] <= some[1:]).all() for some in segments), "the samples' order")
    anchored = (~np.isnan(experts.anchors)).sum(1)
    require(
        (experts.counts[:, 0] == 1).all()
        and within(experts.highest, dimension - anchored, dimension + 1)
        and within(experts.dropping, 0, 2),
        "the experts' counts",
    )


@step
def sample_point(experts: Experts, expert: int, x: ParsedPoint) -> None:
    """Add a point to the sample of an expert who has had no label yet."""
    live, start = experts.live[x.part], experts.starts[expert]
    stop = start + experts.sizes[x.part, expert]
    at, past = find(live, start, stop, x.first)
    group = stop - start if x.kind <= STAR else past - at
    _resize(experts.counts[expert], group, group + 1)
    for index in range(stop, past, -1):
        live[index] = live[index - 1]
    live[past] = x.first
    experts.sizes[x.part, expert] += 1


@step
def advise(experts: Experts, count: int, x: ParsedPoint, advice: Advice) -> None:
    """Write the first `count` experts' advice on a point that can take either label."""
    _search(experts, count, x)
    for expert in range(count):
        counts, k = experts.counts[expert], experts.highest[expert]
        while not counts[k]:
            k -= 1
        if not k:
            advice[expert] = ABSTAIN
            continue
        cut, now = _cut(experts, expert, x), counts[k]
        experts.scratch.idle[expert] = cut.low == cut.high
        if _lacks_anchor(experts, expert, x):
            if_zero, if_one = before_anchor(counts, k, cut, x)
        else:
            partners = 1  # The (k - 1)-sets that a point of this group completes.
            for size in range(1, k):
                partners = counts[size] - (cut.high - cut.low) * partners
            if_zero = now - partners * (cut.drop_high - cut.drop_low)
            if_one = now - partners * (cut.high - cut.low - (cut.keep_high - cut.keep_low))
            if experts.dropping[expert]:
                if_zero, if_one = if_one, if_zero
            if x.kind == SUBSETS and k == experts.highest[expert]:
                if_one = 0
        advice[expert] = choose(now, if_zero, if_one, THETA_TENTHS)


@step
def restrict(experts: Experts, count: int, x: ParsedPoint, label: int, advice: Advice) -> None:
    """Give a label that the class can fit to each expert whose advice is the other label."""
    _search(experts, count, x)
    experts.scratch.sought[0] = np.nan
    for expert in range(count):
        idle = not experts.sizes[x.part, expert] or (not label and experts.scratch.idle[expert])
        if idle or advice[expert] != 1 - label:
            continue
        cut, group = _cut(experts, expert, x), 0
        if _lacks_anchor(experts, expert, x):
            _restrict_before_anchor(experts, expert, cut, x, label)
            continue
        if label == experts.dropping[expert]:
            group = cut.high - cut.low - _remove(experts, expert, x, cut.drop_low, cut.drop_high)
        else:
            _remove(experts, expert, x, cut.keep_high, cut.high)
            _remove(experts, expert, x, cut.low, cut.keep_low)
            group = cut.keep_high - cut.keep_low
        if group != cut.high - cut.low:
            _resize(experts.counts[expert], cut.high - cut.low, group)
        if x.kind == SUBSETS and label:
            slot = slot_of(experts.anchors[expert], x.first)
            experts.highest[expert] -= 1 if experts.anchors[expert, slot] != x.first else 0
            experts.anchors[expert, slot] = x.first


@step
def _search(experts: Experts, count: int, x: ParsedPoint) -> None:
    search(experts.scratch, experts.live[x.part], experts.starts, experts.sizes[x.part], count, x)


@step
def _cut(experts: Experts, expert: int, x: ParsedPoint) -> Cut:
    start, at = experts.starts[expert], experts.scratch.places[expert]
    stop, anchor = start + experts.sizes[x.part, expert], experts.anchors[expert, 0]
    return cut_at(experts.live[x.part], experts.neighbours, anchor, start, stop, at, x)


@step
def _lacks_anchor(experts: Experts, expert: int, x: ParsedPoint) -> bool:
    return RAYS <= x.kind <= INTERVALS and np.isnan(experts.anchors[expert, 0])


@step
def _restrict_before_anchor(
    experts: Experts, expert: int, cut: Cut, x: ParsedPoint, label: int
) -> None:
    counts, neighbours, start = experts.counts[expert], experts.neighbours, experts.starts[expert]
    stop = start + experts.sizes[0, expert]
    for k in range(1, 3):
        counts[k] = before_anchor(counts, k, cut, x)[label]
    if x.kind == INTERVALS and not label:
        for index in range(cut.low, cut.drop_low):
            neighbours[index, 1] = x.first
        for index in range(cut.drop_high, cut.high):
            neighbours[index, 0] = x.first
        for side in range(2):
            delete_run(neighbours[:, side], cut.drop_low, cut.drop_high, stop)
        _remove(experts, expert, x, cut.drop_low, cut.drop_high)
        return
    experts.anchors[expert, 0] = x.first
    experts.dropping[expert] = label if x.kind == RAYS else 0
    for low, high in ((cut.high, stop), (cut.drop_low, cut.drop_high), (start, cut.low)):
        _remove(experts, expert, x, low, high)


@step
def _resize(counts: Integers, old: int, new: int) -> None:
    """Divide the polynomial by 1 + old·z, and multiply it by 1 + new·z."""
    quotient = 1
    for k in range(1, len(counts)):
        quotient, counts[k] = counts[k] - old * quotient, counts[k] + (new - old) * quotient


@step
def _remove(experts: Experts, expert: int, x: ParsedPoint, low: int, high: int) -> int:
    stop = experts.starts[expert] + experts.sizes[x.part, expert]
    delete_run(experts.live[x.part], low, high, stop)
    experts.sizes[x.part, expert] -= high - low
    return high - low
