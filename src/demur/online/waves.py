"""Curved boundaries: a diagonal Kalman model on random periodic features of the numbers."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Singles
from demur.core.jit import step
from demur.core.lanes import aligned, floor, load, store, total, zeros
from demur.online import probit

_MAX_DIMENSION = 64
_BLOCKS = 8  # Of 16 waves, each block with a bandwidth of its own.
_COLUMNS_PER_WAVE = 3.0  # On average, besides one that each wave is sure to have.
_PRIOR = 0.1
_DRIFT = 3e-06
_FLIP = 0.01


class Waves(NamedTuple):
    frequencies: Singles  # Block × coordinate × wave, in cycles. The constant's are the phases.
    weights: Singles  # Head × block × [weight, variance] × wave.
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
        aligned((heads, _BLOCKS, 2, 16), np.float32, [[0], [_PRIOR]]),
        aligned((_BLOCKS, 16), np.float32),
        np.zeros((heads, 2)),
    )


@step
def locate(waves: Waves, x: Singles) -> None:
    for block in range(len(waves.features)):
        frequencies = waves.frequencies[block]
        phase = load(frequencies[0])
        for index in range(1, len(frequencies)):
            phase += load(frequencies[index]) * x[index]
        # A smoothed triangle wave is within 2% of a cosine.
        triangle = abs(phase - floor(phase) - 0.5) * 4.0 - 1.0
        store(waves.features[block], triangle * (1.5 - 0.5 * triangle * triangle))


@step
def score(waves: Waves, head: int) -> float:
    mean, variance = zeros(waves.features[0]), zeros(waves.features[0])
    for block in range(len(waves.features)):
        features = load(waves.features[block])
        mean += load(waves.weights[head, block, 0]) * features
        variance += load(waves.weights[head, block, 1]) * features * features
    waves.moments[head, 0], waves.moments[head, 1] = total(mean), total(variance)
    return probit.score(waves.moments[head, 0], waves.moments[head, 1])


@step
def update(waves: Waves, head: int, label: float) -> None:
    """Learn the label of the row last scored."""
    pull, shrink = probit.gains(waves.moments[head, 0], waves.moments[head, 1], label, _FLIP)
    for block in range(len(waves.features)):
        cell = waves.weights[head, block]
        spread = load(cell[1]) * load(waves.features[block])
        store(cell[0], load(cell[0]) + pull * spread)
        store(cell[1], load(cell[1]) - shrink * spread * spread + _DRIFT)
