"""The kernels of Delete, Aggregate and Boosting (Algorithms 4 to 6), on arrays of experts' advice.

Delete(s) ignores each expert's first s predictions. For every s at once, that is a suffix sum over
the experts' votes, binned by how many predictions each has made, so a layer costs O(L + s_max).
Aggregate is the weighted majority algorithm (Littlestone and Warmuth, 1994) over s. Its weights are
kept as counts of halvings, because floats underflow and break ties. Every tie goes to 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.abstention.learner import ABSTAIN
from demur.core.contract import Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step

Advice = NDArray[np.int8]

_NOWHERE = -1
_DIGIT = 30  # Bits of the weighted vote summed at a time. With s_max ≤ 2²⁰, a sum fits 64 bits.


class VoteScratch(NamedTuple):
    """Scratch space for the round last voted on."""

    advice: Advice
    deleted_at: NDArray[np.int8]  # For each expert, the layer that deleted its prediction.
    margins: Integers  # Of Delete(s) in the last layer visited: 1s less 0s.
    deciding: Integers  # The layer that predicted, alone in an array.


class BoostingState(NamedTuple):
    """Boosting's state: each layer's counts of deleted predictions, and its weights."""

    counts: Records
    fed: NDArray[np.int32]  # Layer × expert: predictions fed to the layer, up to s_max.
    halvings: Integers  # Layer × s.
    margins: Integers  # Of the round whose label is awaited.
    scratch: VoteScratch


def init(size: int, deletions: int, room: int) -> BoostingState:
    """A blank state for L = `size` and s_max = `deletions`, with `room` for so many experts."""
    layers = size.bit_length()  # The paper's ⌈log L⌉ is one short when L is a power of two.
    margins = np.zeros(deletions + 1, np.int64)
    return BoostingState(
        scalars(size=size, deciding=_NOWHERE),
        np.zeros((layers, room), np.int32),
        np.zeros((layers, deletions + 1), np.int64),
        margins,
        VoteScratch(
            np.zeros(room, np.int8), np.zeros(room, np.int8), margins.copy(), np.full(1, 0)
        ),
    )


def check(votes: BoostingState, size: int) -> None:
    """Refuse a restored state that would make a kernel index out of bounds."""
    require(
        votes.counts[0]["size"] == size
        and within(votes.counts["deciding"], _NOWHERE, len(votes.fed))
        and within(votes.fed, 0, len(votes.margins))
        and within(votes.halvings, 0, 2**62),
        "Boosting's counts",
    )


@step
def open_round(votes: BoostingState, experts: int) -> int:
    """Start on the advice in the scratch space, and count the experts who predict."""
    scratch, voters = votes.scratch, 0
    scratch.deciding[0] = _NOWHERE
    for expert in range(experts):
        scratch.deleted_at[expert] = _NOWHERE
        voters += 1 if scratch.advice[expert] != ABSTAIN else 0
    return voters


@step
def delete(votes: BoostingState, experts: int, layer: int) -> int:
    """Algorithm 4 for every s. Fills in the margins, and counts the voters of Delete(s_max)."""
    scratch, fed = votes.scratch, votes.fed[layer]
    most, voters, lead = len(scratch.margins) - 1, 0, 0
    for s in range(most):
        scratch.margins[s] = 0
    for expert in range(experts):
        if scratch.advice[expert] == ABSTAIN or scratch.deleted_at[expert] != _NOWHERE:
            continue
        vote = 1 if scratch.advice[expert] else -1
        if fed[expert] == most:
            voters, lead = voters + 1, lead + vote
        else:
            scratch.margins[fed[expert]] += vote
            scratch.deleted_at[expert] = layer
    scratch.margins[most] = lead
    for s in range(most - 1, -1, -1):
        scratch.margins[s] += scratch.margins[s + 1]
    return voters


@step
def aggregate(votes: BoostingState, layer: int) -> int:
    """Algorithm 5's weighted majority of the margins, summed exactly from the heaviest down."""
    halvings, margins = votes.halvings[layer], votes.scratch.margins
    votes.scratch.deciding[0] = layer
    lead, summed = 0, -1  # The weights down to 2^-summed are in `lead`, in units of that weight.
    while abs(lead) <= len(margins):
        heaviest = -1
        for count in halvings:
            if count > summed and (heaviest < 0 or count < heaviest):
                heaviest = count
        if heaviest < 0:
            break
        start = summed if lead else heaviest - 1
        lead, summed = lead << _DIGIT, start + _DIGIT
        for s in range(len(margins)):
            if start < halvings[s] <= summed:
                lead += (1 if margins[s] > 0 else -1) * (1 << (summed - halvings[s]))
    return 1 if lead > 0 else 0


@step
def boost(votes: BoostingState, experts: int) -> int:
    """Boosting's prediction, or ABSTAIN: Algorithm 6 after its line 4.

    The paper's layer j is at index j - 1.
    """
    size, voters, layer = votes.counts[0]["size"], open_round(votes, experts), 0
    while voters:
        while voters << (layer + 1) <= size:
            layer += 1
        voters = delete(votes, experts, layer)
        if voters << (layer + 1) >= size:
            return aggregate(votes, layer)
    return ABSTAIN


@step
def record(votes: BoostingState, experts: int) -> None:
    """Commit the deletions of the round last voted on. `experts` is 0 if nobody was asked."""
    scratch = votes.scratch
    for expert in range(experts):
        if scratch.deleted_at[expert] != _NOWHERE:
            votes.fed[scratch.deleted_at[expert], expert] += 1
    votes.counts[0]["deciding"] = scratch.deciding[0] if experts else _NOWHERE
    if votes.counts[0]["deciding"] != _NOWHERE:
        for s in range(len(votes.margins)):
            votes.margins[s] = scratch.margins[s]


@step
def update(votes: BoostingState, label: int) -> None:
    """Halve the weight of each Delete(s) that erred, in the layer that predicted."""
    layer = votes.counts[0]["deciding"]
    if layer == _NOWHERE:
        return
    for s in range(len(votes.margins)):
        if (votes.margins[s] > 0) != (label == 1):
            votes.halvings[layer, s] += 1
