"""The methods of `abstention.panel.Panel`, for a closed-form class."""

from typing import NamedTuple

from demur.abstention.aggregation import Advice
from demur.abstention.compiled import experts, ranges, version_space
from demur.abstention.compiled.experts import Experts
from demur.abstention.compiled.kinds import parse_point
from demur.abstention.compiled.version_space import VersionSpaceSummary
from demur.core.contract import Floats, Integers
from demur.core.parts import require


class ClosedFormPanel(NamedTuple):
    """The version space and the experts of a closed-form class."""

    kinds: Integers
    space: VersionSpaceSummary
    experts: Experts


def init(kinds: Integers, dimension: int, starts: Integers, room: int) -> ClosedFormPanel:
    """A blank panel with room for `room` rounds, whose windows begin at `starts`."""
    return ClosedFormPanel(
        kinds.copy(),
        version_space.init(len(kinds), dimension, room),
        experts.init(kinds, dimension, starts.copy(), room),
    )


def check(panel: ClosedFormPanel, kinds: Integers, starts: Integers, sampled: Integers) -> None:
    """Refuse a restored state that would make a kernel index out of bounds."""
    require((panel.kinds == kinds).all() and (panel.experts.starts == starts).all(), "the windows")
    ranges.check(panel.space.negatives, len(kinds), sampled.sum())
    experts.check(panel.experts, sampled)


def forced(panel: ClosedFormPanel, x: Floats) -> int:
    """The label that all consistent hypotheses give `x`, or ABSTAIN if they disagree."""
    return version_space.forced(panel.space, parse_point(panel.kinds, x))


def advise(panel: ClosedFormPanel, count: int, x: Floats, advice: Advice) -> None:
    """Write the first `count` experts' advice on a point that can take either label."""
    experts.advise(panel.experts, count, parse_point(panel.kinds, x), advice)


def sample_point(panel: ClosedFormPanel, expert: int, x: Floats) -> None:
    """Add a point to a window's sample."""
    experts.sample_point(panel.experts, expert, parse_point(panel.kinds, x))


def learn(
    panel: ClosedFormPanel, count: int, x: Floats, label: int, unforced: bool, advice: Advice
) -> None:
    """Restrict the version space, and each expert whose advice is the other label."""
    place = parse_point(panel.kinds, x)
    if unforced:
        version_space.restrict(panel.space, place, label)
    experts.restrict(panel.experts, count, place, label, advice)
