"""The vote over boxes. A hypothesis is an upper bound on each entry of (x, −x)."""

import math

import numpy as np
from numpy.random import Generator

from demur.abstention.vote import state as shared
from demur.abstention.vote.state import VoteState
from demur.core.contract import DecisionContext, Floats, Floats32, Integers, Prediction, Row
from demur.core.jit import kernel
from demur.core.steps import step

_SWEEPS = 3  # After the first, the sides drawn early no longer take all the room.


class BoxVote(VoteState):
    """The vote's state for boxes.

    Each hypothesis is drawn to fit every example, so one that is left proves that the labels fit
    the class.
    """

    @classmethod
    def _sizes(cls, width: int) -> tuple[int, int, int]:
        return 2 * width, 0, 0

    def _fits(self) -> bool:
        hull, negatives = self._hull_and_negatives()
        return bool((negatives > hull).any(1).all())

    def _resample(self, scale: Floats, random: Generator) -> None:
        hull, negatives = self._hull_and_negatives()
        self.hypotheses[:], self.refuted_by[:] = hull[:, None], 0
        if np.isinf(hull).any():
            return
        # A negative that one side alone keeps out limits that side, and hides those beyond it.
        outside = negatives > hull
        alone = outside & (outside.sum(1, keepdims=True) == 1)
        limits = np.where(alone, negatives, np.inf).min(0, initial=np.inf)
        near = negatives[(negatives < limits).all(1)].T.copy()
        sides = np.tile(np.arange(len(hull)), (self.hypotheses.shape[1], _SWEEPS, 1))
        order = random.permuted(sides, axis=2).reshape(len(sides), -1)
        units, uniforms = np.tile(scale[1], 2), random.random(order.shape)
        _gibbs(self.hypotheses, hull, limits, units, near, order, uniforms)

    def _hull_and_negatives(self) -> tuple[Floats, Floats]:
        """The smallest box around the positives, and (x, −x) for each negative."""
        points, signs = self.examples()
        both = np.hstack([points, -points])
        return both[signs > 0].max(0, initial=-np.inf), both[signs < 0]


def predict(state: BoxVote, row: Row, memo: Floats32) -> Prediction:
    """The sampled boxes' vote on a row."""
    _score(state, row.numbers)
    # Until a positive comes every hypothesis is the empty box, and Laplace's rule gives the risk.
    examples = state.counts[0]["examples"]
    empty = examples == 0 or state.hypotheses[0, 0] == -np.inf
    return shared.prediction(state, 1 / (examples + 2) if empty else 0.0)


def update(state: BoxVote, row: Row, context: DecisionContext, label: int) -> None:
    """Keep the labelled row, and mark the boxes that it refutes."""
    _score(state, row.numbers)
    shared.learn(state, row, context, label)


@step
def _score(state: BoxVote, x: Floats) -> None:
    scores = state.scratch.scores
    for k in range(len(scores)):
        scores[k] = 1.0
    for column in range(len(x)):
        value, highs, lows = x[column], state.hypotheses[column], state.hypotheses[len(x) + column]
        for k in range(len(scores)):
            scores[k] = scores[k] if (value <= highs[k]) & (-value <= lows[k]) else -1.0


@kernel
def _gibbs(
    boxes: Floats,
    hull: Floats,
    limits: Floats,
    units: Floats,
    negatives: Floats,
    order: Integers,
    uniforms: Floats,
) -> None:
    """Gibbs sampling: redraw each side between the hull and the first negative that it would admit.

    The distance from the hull is half-Cauchy in the column's unit: near uniform across a narrow
    gap, and still a distribution where no negative limits the side.
    """
    count = negatives.shape[1]
    excluding = np.zeros(count, np.int64)  # For each negative, the sides that keep it out.
    for k in range(boxes.shape[1]):
        for index in range(count):
            excluding[index] = 0
        for side in range(len(hull)):
            for index in range(count):
                excluding[index] += negatives[side, index] > hull[side]
        for turn in range(order.shape[1]):
            side = order[k, turn]
            values, old, limit = negatives[side], boxes[side, k], limits[side]
            for index in range(count):
                if (excluding[index] == 1) & (old < values[index]) & (values[index] < limit):
                    limit = values[index]
            angle = uniforms[k, turn] * math.atan((limit - hull[side]) / units[side])
            new = hull[side] + units[side] * math.tan(angle)
            boxes[side, k] = new = new if new < limit else hull[side]
            for index in range(count):
                excluding[index] += np.int64(values[index] > new) - np.int64(values[index] > old)


shared.implement(BoxVote, predict, update)
