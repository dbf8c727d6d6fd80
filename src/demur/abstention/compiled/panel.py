"""The four verbs of `abstention.panel.Panel`, for a closed-form class."""

from typing import NamedTuple

from demur.abstention.compiled import consensus, tallies
from demur.abstention.compiled.consensus import Consensus
from demur.abstention.compiled.shape import locate
from demur.abstention.compiled.tallies import Tallies
from demur.abstention.votes import Advice
from demur.core.contract import Floats, Integers


class ClosedPanel(NamedTuple):
    kinds: Integers
    consensus: Consensus
    tallies: Tallies


def init(kinds: Integers, dimension: int, starts: Integers, room: int) -> ClosedPanel:
    return ClosedPanel(
        kinds,
        consensus.init(len(kinds), dimension, room),
        tallies.init(kinds, dimension, starts, room),
    )


def forced(panel: ClosedPanel, x: Floats) -> int:
    return consensus.forced(panel.consensus, locate(panel.kinds, x))


def advise(panel: ClosedPanel, experts: int, x: Floats, advice: Advice) -> None:
    tallies.advise(panel.tallies, experts, locate(panel.kinds, x), advice)


def enrol(panel: ClosedPanel, expert: int, x: Floats) -> None:
    tallies.enrol(panel.tallies, expert, locate(panel.kinds, x))


def teach(panel: ClosedPanel, experts: int, x: Floats, label: int, news: bool) -> None:
    place = locate(panel.kinds, x)
    if news:
        consensus.restrict(panel.consensus, place, label)
    tallies.restrict(panel.tallies, experts, place, label)
