"""The vote over halfspaces. A hypothesis is a point of the unit ball, and a row a unit vector."""

import math

import numpy as np
from numpy.random import Generator

from demur.abstention.classes.separation import margin, margins, separate
from demur.abstention.vote import sampler
from demur.abstention.vote import state as shared
from demur.abstention.vote.state import VoteState
from demur.core.contract import DecisionContext, Floats, Floats32, Integers, Prediction, Row
from demur.core.jit import kernel
from demur.core.steps import step

# These two are for each dimension. Ordinary streams need about 6 constraints, and a stream of one
# label needs more. A few new ones at a time keep each resampling to about one stage.
_CONSTRAINTS, _NEAREST = 40, 2
_INTERCEPT = 2.0  # In typical rows' norms. A smaller one abstains more where a label is rare.
_PASSES = 8  # One or two are usual. The limit only bounds the time if the sampler fails.
_HUGE = 1e150  # Scaled cells are cut off here, so that their squares can be summed.


class HalfspaceVote(VoteState):
    """The vote's state for halfspaces."""

    @classmethod
    def _sizes(cls, width: int) -> tuple[int, int, int]:
        return width + 1, _CONSTRAINTS * (width + 1), 2 * width + 1

    @np.errstate(all="ignore")  # An overflow only fails to prove that it fits.
    def unscaled(self, hypotheses: Floats) -> Floats:
        """The normal, origin and offset, on raw rows, of one hypothesis or a row of them each."""
        centres, units = self.scale
        normals, offsets = hypotheses[..., :-1] / units, hypotheses[..., -1:]
        origins = np.broadcast_to(centres, normals.shape)
        return np.concatenate([normals, origins, offsets * _intercept(len(units))], axis=-1)

    def consistent(self) -> Floats:
        """The sampled hypotheses that no label has refuted, one in each column."""
        return self.hypotheses.compress(self.refuted_by == 0, 1)

    def _fits(self) -> bool:
        consistent = self.consistent()
        guess = self.unscaled(consistent.mean(1)) if consistent.size else None
        witness = separate(*self.examples(), guess)
        if witness is not None:
            self.witness[:] = witness
        return witness is not None

    def _resample(self, scale: Floats, random: Generator) -> None:
        sample, refuting = self.hypotheses, self.refuted_by[self.refuted_by > 0] - 1
        newest = self.counts[0]["examples"] - 1
        chosen = np.union1d(self.constraints[self.constraints >= 0], [*refuting, newest])
        if not sample.any() or (scale != self.scale).any():
            self.scale[:], sample = scale, sampler.ball(len(sample), shared.HYPOTHESES, random)
        self.refuted_by[:] = 0
        # A cutting-plane method: the sample may end up across an example that was left out.
        for _ in range(_PASSES):
            sample = sampler.condition(sample, self._signed_rows(chosen), random)
            nearest = self._nearest(sample)
            violated = sampler.product(self._signed_rows(nearest), sample) < -sampler.TOLERANCE
            refuted_by = (violated * (nearest[:, None] + 1)).max(0)
            chosen = self._tightest(sample, np.append(chosen, nearest))
            if np.mean(refuted_by == 0) >= sampler.KEPT:
                self.refuted_by[:] = refuted_by
                break
        self.hypotheses[:], self.constraints[:] = sample, -1
        self.constraints[: len(chosen)] = chosen

    def _nearest(self, sample: Floats) -> Integers:
        """The examples with the least margin under the mean hypothesis."""
        found = margins(self.unscaled(sample.mean(1)), *self.examples())
        count = min(_NEAREST * len(sample), len(found))
        below = np.flatnonzero(~(found > np.partition(found, count - 1)[count - 1]))
        return below[np.argsort(found[below], kind="stable")[:count]]

    def _tightest(self, sample: Floats, examples: Integers) -> Integers:
        examples = np.unique(examples)
        rows = self._signed_rows(examples)
        return examples[sampler.tightest(sample, rows, len(self.constraints))]

    def _signed_rows(self, examples: Integers) -> Floats:
        return _unit_rows(self.scale, self.points[examples]) * self.signs[examples, None]


def predict(state: HalfspaceVote, row: Row, memo: Floats32) -> Prediction:
    """The sampled halfspaces' vote on a row."""
    _score(state, row.numbers)
    return shared.prediction(state, 0.0)


def update(state: HalfspaceVote, row: Row, context: DecisionContext, label: int) -> None:
    """Keep the labelled row, mark the halfspaces that it refutes, and check the witness."""
    _score(state, row.numbers)
    sign = shared.learn(state, row, context, label)
    state.counts[0]["unproved"] = not margin(state.witness, row.numbers, sign) > 0


@step
def _score(state: HalfspaceVote, x: Floats) -> None:
    row, scores = state.scratch.row, state.scratch.scores
    _to_unit(state.scale, x, row)
    for k in range(len(scores)):
        scores[k] = 0.0
    for axis in range(len(row)):
        value, weights = row[axis], state.hypotheses[axis]
        for k in range(len(scores)):
            scores[k] += value * weights[k]


@step
def _intercept(width: int) -> float:
    return _INTERCEPT * math.sqrt(width)


@step
def _to_unit(scale: Floats, x: Floats, out: Floats) -> None:
    for column in range(len(x)):
        out[column] = min(max((x[column] - scale[0, column]) / scale[1, column], -_HUGE), _HUGE)
    out[len(x)], square = _intercept(len(x)), 0.0
    for value in out:
        square += value * value
    shrink = 1 / math.sqrt(square)
    for axis in range(len(out)):
        out[axis] *= shrink


@kernel
def _unit_rows(scale: Floats, points: Floats) -> Floats:
    rows = np.empty((len(points), points.shape[1] + 1))
    for index in range(len(points)):
        _to_unit(scale, points[index], rows[index])
    return rows


shared.implement(HalfspaceVote, predict, update)
