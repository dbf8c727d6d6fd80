"""An expert for curved boundaries: a linear model on random Fourier features of the numbers.

The features are those of Rahimi and Recht (2007), except that the frequencies are sparse and of
several bandwidths. It learns by assumed-density filtering with a diagonal covariance.
"""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats, Floats32
from demur.core.simd import aligned, floor, load, store, total, zeros
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 1
_MAX_DIMENSION = 64
_BLOCKS = 8  # Of 16 waves, each block with a bandwidth of its own.
_COLUMNS_PER_WAVE = 3.0  # On average, besides one that each wave is sure to have.
_PRIOR = 0.1
_DRIFT = 3e-06
_FLIP = 0.01


@fields(unsaved=("features", "moments"))
class Fourier(NamedTuple):
    """The random frequencies, and each head's weights."""

    frequencies: Floats32  # Block × coordinate × wave, in cycles. The constant's are the phases.
    weights: Floats32  # Head × [weight, variance] × block × wave.
    features: Floats32  # Of the row last scored.
    moments: Floats  # Its w·x and x·Px.


def init(shape: Shape) -> Fourier:
    """Return a blank model, with frequencies drawn from the shape's seed."""
    heads, size = shape.heads, min(shape.dimension, _MAX_DIMENSION)
    random = np.random.default_rng(shape.seed)
    axes = (_BLOCKS, size, 16)
    used = random.random(axes) < _COLUMNS_PER_WAVE / max(size - 1, 1)
    used |= np.arange(size)[:, None] == random.integers(min(1, size - 1), size, (_BLOCKS, 1, 16))
    bandwidths = np.geomspace(0.5, 3.0, _BLOCKS)[:, None, None] / (2 * np.pi)
    frequencies = random.normal(size=axes) * used * bandwidths / np.sqrt(used.sum(1, keepdims=True))
    frequencies[:, 0] = random.random((_BLOCKS, 16))
    return Fourier(
        aligned(axes, np.float32, frequencies),
        aligned((heads, 2, _BLOCKS, 16), np.float32, [[[0]], [[_PRIOR]]]),
        aligned((_BLOCKS, 16), np.float32),
        np.zeros((heads, 2)),
    )


@step
def _locate(model: Fourier, x: Floats32) -> None:
    frequencies, size = model.frequencies, model.frequencies.shape[1]
    for block in range(_BLOCKS):
        phase = load(frequencies, block * size)
        for index in range(1, size):
            phase += load(frequencies, block * size + index) * x[index]
        # A smoothed triangle wave is within 2% of a cosine.
        triangle = abs(phase - floor(phase) - 0.5) * 4.0 - 1.0
        store(model.features, triangle * (1.5 - 0.5 * triangle * triangle), block)


@step
def score(model: Fourier, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write each head's probit."""
    _locate(model, inputs.single)
    for head in range(inputs.heads):
        weights, variances = model.weights[head, 0], model.weights[head, 1]
        mean, variance = zeros(model.features), zeros(model.features)
        for block in range(_BLOCKS):
            features = load(model.features, block)
            mean += load(weights, block) * features
            variance += load(variances, block) * features * features
        model.moments[head, 0], model.moments[head, 1] = total(mean), total(variance)
        scores[head, at] = kalman.score(model.moments[head, 0], model.moments[head, 1])


@step
def update(model: Fourier, inputs: Inputs, truth: int, weight: float) -> None:
    """Take a Kalman step on each head."""
    for head in range(inputs.heads if weight else 0):
        weights, variances = model.weights[head, 0], model.weights[head, 1]
        label = 1.0 if truth == head else -1.0
        mean, variance = model.moments[head, 0], model.moments[head, 1]
        mean_gain, variance_gain = kalman.weighted(
            kalman.gains(mean, variance, label, _FLIP), variance, weight
        )
        for block in range(_BLOCKS):
            spread = load(variances, block) * load(model.features, block)
            store(weights, load(weights, block) + mean_gain * spread, block)
            store(
                variances, load(variances, block) - variance_gain * spread * spread + _DRIFT, block
            )


EXPERT = Expert(version=1, scores=SCORES, slow=(0,), init=init, score=score, update=update)
