"""The methods of `abstention.panel.Panel`, for a closed-form class."""

from typing import NamedTuple

from demur.abstention.aggregation import Advice
from demur.abstention.compiled import experts, ranges, version_space
from demur.abstention.compiled.experts import Experts
from demur.abstention.compiled.kinds import locate
from demur.abstention.compiled.version_space import Space
from demur.core.contract import Floats, Integers
from demur.core.parts import require


class ClosedPanel(NamedTuple):
    kinds: Integers
    space: Space
    experts: Experts


def init(kinds: Integers, dimension: int, starts: Integers, room: int) -> ClosedPanel:
    return ClosedPanel(
        kinds.copy(),
        version_space.init(len(kinds), dimension, room),
        experts.init(kinds, dimension, starts.copy(), room),
    )


def check(panel: ClosedPanel, kinds: Integers, starts: Integers, sampled: Integers) -> None:
    require((panel.kinds == kinds).all() and (panel.experts.starts == starts).all(), "the windows")
    ranges.check(panel.space.negatives, len(kinds), sampled.sum())
    experts.check(panel.experts, sampled)


def forced(panel: ClosedPanel, x: Floats) -> int:
    return version_space.forced(panel.space, locate(panel.kinds, x))


def advise(panel: ClosedPanel, count: int, x: Floats, advice: Advice) -> None:
    experts.advise(panel.experts, count, locate(panel.kinds, x), advice)


def sample_point(panel: ClosedPanel, expert: int, x: Floats) -> None:
    experts.sample_point(panel.experts, expert, locate(panel.kinds, x))


def learn(
    panel: ClosedPanel, count: int, x: Floats, label: int, unforced: bool, advice: Advice
) -> None:
    place = locate(panel.kinds, x)
    if unforced:
        version_space.restrict(panel.space, place, label)
    experts.restrict(panel.experts, count, place, label, advice)
