"""The paper's learner: DriftedMassart (Algorithm 1) around DriftPerceptron (Algorithm 2).

The paper collects an epoch's rows and then trains. This trains as they come and keeps iterates in
place of rows, with the same result. Rows have norm 1 (or 0), and the label code 1 is positive.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import (
    DecisionContext,
    Floats,
    Floats32,
    Integers,
    Prediction,
    Records,
    Row,
    implement,
    scalars,
)
from demur.core.parts import require, within
from demur.core.steps import step
from demur.drift.massart import prediction, sign, slope
from demur.drift.plans import Plan
from demur.errors import InputError

MAX_WEIGHTS = 1 << 26  # Half a gigabyte.


class Epochs(NamedTuple):
    """The state of the epoch learner."""

    plan: Records
    counts: Records
    signals: Floats
    output: Floats  # The last epoch's choice, which predicts. Zero in the first epoch.
    iterates: Floats  # Signal × coordinate.
    candidates: Floats  # Coordinate × the kept iterates, oldest first.
    mistakes: Integers  # Of each candidate, on the second half.
    scores: Floats  # Scratch.


def init(plan: Plan, dimension: int) -> Epochs:
    """A learner at the start of its first epoch, for rows of this dimension."""
    count = plan.iterates * len(plan.signals)
    if count * dimension > MAX_WEIGHTS:
        raise InputError(
            f"{count:,} iterates of {dimension:,} weights are over the limit of {MAX_WEIGHTS:,} "
            "weights: keep fewer iterates, give the noise, or use the practical preset"
        )
    return Epochs(
        _record_of(plan),
        scalars(epochs=0, position=0),
        np.array(plan.signals, np.float64),
        np.zeros(dimension),
        np.zeros((len(plan.signals), dimension)),
        np.zeros((dimension, count)),
        np.zeros(count, np.int64),
        np.zeros(count),
    )


def check(state: Epochs, plan: Plan) -> None:
    """Refuse a restored state that would make a kernel index out of bounds."""
    position = state.counts["position"]
    require(state.plan == _record_of(plan) and within(position, 0, 2 * plan.half), "the epoch")


def _record_of(plan: Plan) -> Records:
    return scalars(
        half=plan.half,
        step=float(plan.step),
        margin=float(plan.margin),
        iterates=plan.iterates,
        warm_start=plan.warm_start,
    )


def predict(state: Epochs, row: Row, memo: Floats32) -> Prediction:
    """Predict with the halfspace that the last epoch chose."""
    return prediction(_dot(state.output, row.numbers), state.counts[0]["epochs"] > 0)


def update(state: Epochs, row: Row, context: DecisionContext, label: int) -> None:
    """Take a projected gradient step in an epoch's first half, and validate in its second."""
    counts, half = state.counts[0], state.plan[0]["half"]
    if counts["position"] == 0:
        _start(state)
    if counts["position"] < half:
        _descend(state, row.numbers, sign(label))
        _store_candidates(state)
    else:
        _count_mistakes(state, row.numbers, label == 1)
    counts["position"] += 1
    if counts["position"] == 2 * half:
        _select(state)
        counts["position"] = 0
        counts["epochs"] += 1


@step
def _start(state: Epochs) -> None:
    warm = state.plan[0]["warm_start"] and state.counts[0]["epochs"] > 0
    for run in range(len(state.signals)):
        for index in range(len(state.output)):
            state.iterates[run, index] = state.output[index] if warm else index == 0


@step
def _descend(state: Epochs, x: Floats, label: float) -> None:
    plan = state.plan[0]
    for run in range(len(state.signals)):
        w = state.iterates[run]
        stride = plan["step"] * slope(_dot(w, x), label, state.signals[run], plan["margin"])
        for index in range(len(x)):
            w[index] -= stride * x[index]
        norm = math.sqrt(_dot(w, w))
        if norm > 1:
            for index in range(len(x)):
                w[index] /= norm


@step
def _store_candidates(state: Epochs) -> None:
    """Store the iterates as candidates at evenly spaced steps, which include the last."""
    plan, position = state.plan[0], state.counts[0]["position"]
    kept = position * plan["iterates"] // plan["half"]
    if (position + 1) * plan["iterates"] // plan["half"] > kept:
        for run in range(len(state.signals)):
            candidate = kept * len(state.signals) + run
            state.mistakes[candidate] = 0
            for index in range(len(state.output)):
                state.candidates[index, candidate] = state.iterates[run, index]


@step
def _count_mistakes(state: Epochs, x: Floats, positive: bool) -> None:
    scores = state.scores
    for index in range(len(x)):
        weights, value = state.candidates[index], x[index]
        for candidate in range(len(scores)):
            scores[candidate] += weights[candidate] * value
    for candidate in range(len(scores)):
        state.mistakes[candidate] += (scores[candidate] >= 0) != positive
        scores[candidate] = 0


@step
def _select(state: Epochs) -> None:
    """Output the candidate with the fewest mistakes.

    The paper leaves ties open. We take the latest, which has trained the longest.
    """
    best = 0
    for candidate in range(len(state.mistakes)):
        if state.mistakes[candidate] <= state.mistakes[best]:
            best = candidate
    for index in range(len(state.output)):
        state.output[index] = state.candidates[index, best]


@step
def _dot(a: Floats, b: Floats) -> float:
    product = 0.0
    for index in range(len(a)):
        product += a[index] * b[index]
    return product


implement(Epochs, predict=predict, update=update)
