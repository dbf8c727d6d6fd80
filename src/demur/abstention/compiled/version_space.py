"""The version space of all revealed labels, for a closed-form class."""

from typing import NamedTuple

import numpy as np

from demur.abstention.compiled import ranges
from demur.abstention.compiled.kinds import INTERVALS, RAYS, SUBSETS, ParsedPoint
from demur.abstention.compiled.ranges import Ranges
from demur.abstention.learner import ABSTAIN
from demur.core.contract import Floats
from demur.core.steps import step


class VersionSpaceSummary(NamedTuple):
    """A summary of the labelled points that determines the version space."""

    negatives: Ranges  # One set for each factor.
    deepest: Floats  # Trees: the subtree of each factor's lowest positive.
    hulls: Floats  # Rays and intervals: the least and greatest point with each label.
    members: Floats  # Subsets: the positives, then NaN.


def init(parts: int, dimension: int, room: int) -> VersionSpaceSummary:
    """The whole class of `parts` factors, with room for `room` negatives."""
    return VersionSpaceSummary(
        ranges.init(parts, room),
        np.tile([-np.inf, np.inf], (parts, 1)),
        np.tile([np.inf, -np.inf], (2, 1)),
        np.full(dimension, np.nan),
    )


@step
def forced(space: VersionSpaceSummary, x: ParsedPoint) -> int:
    """The label that all consistent hypotheses give `x`, or ABSTAIN if they disagree."""
    hulls, low, high = space.hulls, x.first, x.first
    if x.kind == RAYS:
        for label in range(2):
            low, high = min(hulls[label, 0], x.first), max(hulls[label, 1], x.first)
            if low <= hulls[1 - label, 1] and hulls[1 - label, 0] <= high:
                return 1 - label
        return ABSTAIN
    if x.kind == INTERVALS:
        if hulls[1, 0] <= x.first <= hulls[1, 1]:
            return 1
        low, high = min(hulls[1, 0], low), max(hulls[1, 1], high)
    elif x.kind == SUBSETS:
        slot = slot_of(space.members, x.first)
        if slot < 0 or space.members[slot] == x.first:
            return 0 if slot < 0 else 1
    else:
        top, end = space.deepest[x.part, 0], space.deepest[x.part, 1]
        if not top < x.first <= end:
            return 1 if x.first <= top <= x.last else 0
    return 0 if ranges.overlapping(space.negatives, x.part, low, high) else ABSTAIN


@step
def restrict(space: VersionSpaceSummary, x: ParsedPoint, label: int) -> None:
    """Take the label of a point whose label was not forced."""
    space.hulls[label, 0] = min(space.hulls[label, 0], x.first)
    space.hulls[label, 1] = max(space.hulls[label, 1], x.first)
    if not label:
        ranges.add(space.negatives, x.part, x.first, x.last)
    elif x.kind == SUBSETS:
        space.members[slot_of(space.members, x.first)] = x.first
    else:
        space.deepest[x.part, 0], space.deepest[x.part, 1] = x.first, x.last


@step
def slot_of(members: Floats, value: float) -> int:
    """Where the value is, or else the first free place, or else -1."""
    for slot in range(len(members)):
        if members[slot] == value or np.isnan(members[slot]):
            return slot
    return -1
