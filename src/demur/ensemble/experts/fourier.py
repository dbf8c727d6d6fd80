"""Curved boundaries: a diagonal Kalman model on random periodic features of the numbers."""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats, Singles
from demur.core.jit import step
from demur.core.simd import aligned, floor, load, store, total, zeros

_MAX_DIMENSION = 64
_BLOCKS = 8  # Of 16 waves, each block with a bandwidth of its own.
_COLUMNS_PER_WAVE = 3.0  # On average, besides one that each wave is sure to have.
_PRIOR = 0.1
_DRIFT = 3e-06
_FLIP = 0.01


class Waves(NamedTuple):
    frequencies: Singles  # Block × coordinate × wave, in cycles. The constant's are the phases.
    weights: Singles  # Head × [weight, variance] × block × wave.
    features: Singles  # Of the row last scored.
    moments: Floats  # Its w·x and x·Px.


def init(heads: int, dimension: int, seed: int) -> Waves:
    size = min(dimension, _MAX_DIMENSION)
    random = np.random.default_rng(seed)
    shape = (_BLOCKS, size, 16)
    used = random.random(shape) < _COLUMNS_PER_WAVE / max(size - 1, 1)
    used |= np.arange(size)[:, None] == random.integers(min(1, size - 1), size, (_BLOCKS, 1, 16))
    bandwidths = np.geomspace(0.5, 3.0, _BLOCKS)[:, None, None] / (2 * np.pi)
    frequencies = (
        random.normal(size=shape) * used * bandwidths / np.sqrt(used.sum(1, keepdims=True))
    )
    frequencies[:, 0] = random.random((_BLOCKS, 16))
    return Waves(
        aligned(shape, np.float32, frequencies),
        aligned((heads, 2, _BLOCKS, 16), np.float32, [[[0]], [[_PRIOR]]]),
        aligned((_BLOCKS, 16), np.float32),
        np.zeros((heads, 2)),
    )


@step
def locate(waves: Waves, x: Singles) -> None:
    frequencies, size = waves.frequencies, waves.frequencies.shape[1]
    for block in range(_BLOCKS):
        phase = load(frequencies, block * size)
        for index in range(1, size):
            phase += load(frequencies, block * size + index) * x[index]
        # A smoothed triangle wave is within 2% of a cosine.
        triangle = abs(phase - floor(phase) - 0.5) * 4.0 - 1.0
        store(waves.features, triangle * (1.5 - 0.5 * triangle * triangle), block)


@step
def score(waves: Waves, head: int) -> float:
    weights, variances = waves.weights[head, 0], waves.weights[head, 1]
    mean, variance = zeros(waves.features), zeros(waves.features)
    for block in range(_BLOCKS):
        features = load(waves.features, block)
        mean += load(weights, block) * features
        variance += load(variances, block) * features * features
    waves.moments[head, 0], waves.moments[head, 1] = total(mean), total(variance)
    return kalman.score(waves.moments[head, 0], waves.moments[head, 1])


@step
def update(waves: Waves, head: int, label: float) -> None:
    """Learn the label of the row last scored."""
    weights, variances = waves.weights[head, 0], waves.weights[head, 1]
    pull, shrink = kalman.gains(waves.moments[head, 0], waves.moments[head, 1], label, _FLIP)
    for block in range(_BLOCKS):
        spread = load(variances, block) * load(waves.features, block)
        store(weights, load(weights, block) + pull * spread, block)
        store(variances, load(variances, block) - shrink * spread * spread + _DRIFT, block)
