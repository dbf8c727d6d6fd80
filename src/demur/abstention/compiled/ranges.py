"""Sets of closed ranges that are disjoint or nested, as treaps (Seidel and Aragon, 1996)."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers
from demur.core.parts import require, within
from demur.core.steps import step


class Ranges(NamedTuple):
    """Several treaps in one array.

    Node n has its children at links[2n] and links[2n + 1]. Set i has its root at links[2i].
    """

    used: Integers  # The number of nodes, alone in an array. A link of 0 leads nowhere.
    links: Integers
    ends: Floats


def init(sets: int, room: int) -> Ranges:
    """So many empty sets, with room for `room` ranges in all."""
    nodes = sets + room
    return Ranges(np.full(1, sets), np.zeros(2 * nodes, np.int64), np.zeros((nodes, 2)))


def check(ranges: Ranges, sets: int, added: int) -> None:
    """Refuse a restored state unless its links make trees, of at most `added` nodes."""
    used, links = int(ranges.used[0]), ranges.links[ranges.links != 0]
    fits = sets <= used <= sets + added and not ranges.links[2 * used :].any()
    require(
        fits and within(links, sets, used) and len(np.unique(links)) == len(links), "the ranges"
    )


@step
def overlapping(ranges: Ranges, part: int, low: float, high: float) -> int:
    """The topmost node whose range meets [low, high], or 0."""
    node = ranges.links[2 * part]
    while node and not (ranges.ends[node, 0] <= high and low <= ranges.ends[node, 1]):
        node = ranges.links[2 * node + (low > ranges.ends[node, 1])]
    return node


@step
def add(ranges: Ranges, part: int, low: float, high: float) -> None:
    """Add a range that lies inside none of the set's. It replaces the topmost one inside it."""
    node = overlapping(ranges, part, low, high)
    if not node:
        node = ranges.used[0]
        ranges.used[0] += 1
        _link(ranges, 2 * part, node, low)
    ranges.ends[node, 0], ranges.ends[node, 1] = low, high


@step
def _link(ranges: Ranges, slot: int, node: int, key: float) -> None:
    links = ranges.links
    while links[slot] and _priority(links[slot]) > _priority(node):
        slot = 2 * links[slot] + (key > ranges.ends[links[slot], 0])
    # What hung here is split by the key between the new node's two sides.
    rest, links[slot] = links[slot], node
    left, right = 2 * node, 2 * node + 1
    while rest:
        if key > ranges.ends[rest, 0]:
            links[left], left = rest, 2 * rest + 1
            rest = links[left]
        else:
            links[right], right = rest, 2 * rest
            rest = links[right]
    links[left] = links[right] = 0


@step
def _priority(node: int) -> int:
    return node * 2654435761 & 0xFFFFFFFF  # Multiplicative hashing, by 2³² over the golden ratio.
