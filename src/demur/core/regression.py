"""Small Bayesian linear models with full covariance, which combine other models' scores.

They learn by the assumed-density filtering of `core.kalman`. One state holds several models of the
same inputs, indexed by `kind`.
"""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats
from demur.core.simd import aligned, load, store, total, zeros
from demur.core.steps import step

_MAX_VARIANCE = 1.0


class Regression(NamedTuple):
    """The weights and covariances of several models. Inputs lie in SIMD blocks of 8."""

    weights: Floats  # Kind × block × lane.
    covariance: Floats  # Kind × row's block × column's block × column × row.
    spread: Floats  # Scratch for Px.


def init(kinds: int, weights: Floats, variance: float) -> Regression:
    """Return `kinds` models that start at these weights, each with this prior variance."""
    blocks = len(weights)
    identity = np.multiply.outer(np.eye(blocks), np.eye(8))
    return Regression(
        aligned((kinds, blocks, 8), np.float64, weights),
        aligned((kinds, *identity.shape), np.float64, variance * identity),
        aligned((blocks, 8), np.float64),
    )


def matrices(covariance: Floats) -> Floats:
    """Convert tiled covariances to one square matrix for each model."""
    size = 8 * covariance.shape[1]
    return covariance.transpose(0, 1, 4, 2, 3).reshape(-1, size, size)


def tiles(squares: Floats) -> Floats:
    """Convert square covariance matrices to the 8 × 8 tiles that the steps read."""
    blocks = squares.shape[1] // 8
    return squares.reshape(-1, blocks, 8, blocks, 8).transpose(0, 1, 3, 4, 2)


@step
def score(model: Regression, kind: int, inputs: Floats) -> float:
    """Return the mean of one model's margin."""
    return dot(model.weights[kind], inputs)


@step
def predictive_variance(model: Regression, kind: int, inputs: Floats) -> float:
    """Return the variance of one model's margin, and keep Px for `apply_gains`."""
    covariance, spread = model.covariance[kind], model.spread
    for block in range(len(spread)):
        even, odd = zeros(inputs), zeros(inputs)
        for other in range(len(spread)):
            tile, x = covariance[block, other], inputs[other]
            for pair in range(4):
                even += load(tile, 2 * pair) * x[2 * pair]
                odd += load(tile, 2 * pair + 1) * x[2 * pair + 1]
        store(spread, even + odd, block)
    return max(dot(spread, inputs), 0.0)


@step
def update(
    model: Regression, kind: int, inputs: Floats, label: float, flip: float, drift: float
) -> None:
    """Learn a label of ±1. Any other magnitude is the label's sample weight."""
    variance = predictive_variance(model, kind, inputs)
    mean_gain, variance_gain = kalman.gains(
        score(model, kind, inputs), variance, np.sign(label), flip
    )
    if abs(label) != 1:
        repeated = abs(label) / (1 + (abs(label) - 1) * variance_gain * variance)
        mean_gain, variance_gain = repeated * mean_gain, repeated * variance_gain
    apply_gains(model, kind, mean_gain, variance_gain)
    for column in range(inputs.size):
        add_process_noise(model, kind, column, drift)


@step
def apply_gains(model: Regression, kind: int, mean_gain: float, variance_gain: float) -> None:
    """Take the Kalman step for the inputs that `predictive_variance` was last given."""
    weights, covariance, spread = model.weights[kind], model.covariance[kind], model.spread
    for block in range(len(weights)):
        along = load(spread, block)
        store(weights, load(weights, block) + mean_gain * along, block)
        for other in range(len(weights)):
            tile, across = covariance[block, other], spread[other]
            for lane in range(8):
                store(tile, load(tile, lane) - variance_gain * (along * across[lane]), lane)


@step
def add_process_noise(model: Regression, kind: int, column: int, drift: float) -> None:
    """Add process noise to one weight."""
    tile, lane = model.covariance[kind, column >> 3, column >> 3], column & 7
    if tile[lane, lane] < _MAX_VARIANCE:  # Clipping it could leave P indefinite.
        tile[lane, lane] += drift


@step
def dot(a: Floats, b: Floats) -> float:
    """Return the dot product of two arrays in blocks of 8. `b` may be flat."""
    product = zeros(a)
    for block in range(len(a)):
        product += load(a, block) * load(b, block)
    return total(product)
