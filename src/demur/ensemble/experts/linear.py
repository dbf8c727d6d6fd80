"""An expert of eight linear models with full covariance, from no forgetting to very fast.

Each is a dynamic probit regression that learns by the assumed-density filtering of `core.kalman`.
"""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats
from demur.core.simd import aligned, load, maximum, minimum, sqrt, store, total, zeros
from demur.core.steps import step
from demur.ensemble import attribution
from demur.ensemble.arrays import fields
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 8
SLOW = (0, 4)
_IS_SLOW = np.isin(range(SCORES), SLOW).astype(float)
_MAX_DIMENSION = 64  # The cost is quadratic. Later columns are left to the other experts.
_PRIOR = np.array([10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 1.0, 1.0])
_DRIFT = np.array([0.0, 1e-4, 1e-2, 1.0, 1e-5, 0.1, 1e-5, 1e-3])
_INTERCEPT_DRIFT = np.array([0.0, 1e-4, 1e-2, 1.0, 1e-5, 3.0, 1e-1, 1e-3])
_FLIP = np.array([0.005, 0.005, 0.005, 0.005, 0.1, 0.001, 0.005, 0.1])


@fields(unsaved=("spread", "moments"))
class Linear(NamedTuple):
    """The models' weights and covariances, with the axes head, coordinates, model."""

    weights: Floats
    covariance: Floats
    spread: Floats  # Px for the row last scored.
    moments: Floats  # Its w·x and x·Px.


def init(shape: Shape) -> Linear:
    """Return blank models."""
    heads, size = shape.heads, min(shape.dimension, _MAX_DIMENSION)
    return Linear(
        aligned((heads, size, SCORES), np.float64),
        aligned((heads, size, size, SCORES), np.float64, np.eye(size)[..., None] * _PRIOR),
        aligned((heads, size, SCORES), np.float64),
        aligned((heads, 2, SCORES), np.float64),
    )


@step
def score(model: Linear, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write each model's probit for each head."""
    x, size = inputs.x, model.weights.shape[1]
    for head in range(inputs.heads):
        weights, covariance, spread = (
            model.weights[head],
            model.covariance[head],
            model.spread[head],
        )
        mean, variance = zeros(_FLIP), zeros(_FLIP)
        for i in range(size):
            along = load(covariance, i * size)
            for j in range(1, size):
                along += load(covariance, i * size + j) * x[j]
            store(spread, along, i)
            mean += load(weights, i) * x[i]
            variance += along * x[i]
        variance = maximum(variance, 0.0)
        store(model.moments, mean, 2 * head)
        store(model.moments, variance, 2 * head + 1)
        store(scores[head, at : at + SCORES], kalman.score(mean, variance))


@step
def explain(model: Linear, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the scores to the row's numbers."""
    for side in range(attribution.sides(attributions) * (inputs.heads > 0)):
        head, factor = attribution.side(attributions, side)
        shares = (
            load(attributions.weights[at:]) * factor / sqrt(1.0 + load(model.moments, 2 * head + 1))
        )
        for index in range(1, model.weights.shape[1]):
            weight = total(load(model.weights[head], index) * shares)
            attributions.slots[attributions.number_slots[index - 1]] += (
                weight * attributions.centred[index]
            )


@step
def update(model: Linear, inputs: Inputs, truth: int, weight: float) -> None:
    """Take a Kalman step on each head, and add process noise."""
    size = model.weights.shape[1]
    for head in range(inputs.heads):
        weights, covariance, spread = (
            model.weights[head],
            model.covariance[head],
            model.spread[head],
        )
        if weight:
            mean, variance = load(model.moments, 2 * head), load(model.moments, 2 * head + 1)
            mean_gain, variance_gain = kalman.gains(
                mean, variance, 1.0 if truth == head else -1.0, load(_FLIP)
            )
            if weight != 1:
                mean_gain, variance_gain = kalman.weighted(
                    (mean_gain, variance_gain), variance, load(_IS_SLOW) * weight
                )
            for i in range(size):
                along = load(spread, i)
                store(weights, load(weights, i) + mean_gain * along, i)
                for j in range(size):
                    at = i * size + j
                    store(
                        covariance,
                        load(covariance, at) - variance_gain * (along * load(spread, j)),
                        at,
                    )
        noise = load(_INTERCEPT_DRIFT)
        for i in range(size):
            at = i * (size + 1)
            store(covariance, minimum(load(covariance, at) + noise, kalman.MAX_VARIANCE), at)
            noise = load(_DRIFT)


EXPERT = Expert(
    version=1, scores=SCORES, slow=SLOW, init=init, score=score, explain=explain, update=update
)
