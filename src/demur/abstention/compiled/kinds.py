"""The classes that have closed-form counts, and their points, as compiled code represents them."""

from typing import NamedTuple

import numpy as np

from demur.abstention import classes
from demur.core.contract import Floats, Integers
from demur.core.steps import step

TREE, PATH, STAR, RAYS, INTERVALS, SUBSETS = range(6)
_KINDS = {
    classes.Tree: TREE,
    classes.Thresholds: PATH,
    classes.Singletons: STAR,
    classes.Rays: RAYS,
    classes.Intervals: INTERVALS,
    classes.Subsets: SUBSETS,
}


class ParsedPoint(NamedTuple):
    """A parsed point: its factor, and its value or, in a tree, the range of its subtree."""

    part: int
    kind: int
    first: float
    last: float


def kinds_of(space: classes.VersionSpace) -> Integers | None:
    """The kind of each factor. None unless it is a whole closed-form class or product of trees."""
    factors = space.factors if type(space) is classes.Product else ()
    if len(factors) < 2 or not all(isinstance(factor, classes.Tree) for factor in factors):
        factors = (space,)
    if any(type(factor) not in _KINDS or factor.restricted for factor in factors):
        return None
    return np.array([_KINDS[type(factor)] for factor in factors])


@step
def parse_point(kinds: Integers, x: Floats) -> ParsedPoint:
    """Parse a row of numbers as a point of the class whose factors have these kinds."""
    start = 1 if len(kinds) > 1 else 0
    part = int(x[0]) if start else 0
    kind, first = kinds[part], x[start]
    last = x[start + 1] if kind == TREE else np.inf if kind == PATH else first
    return ParsedPoint(part, kind, first, last)
