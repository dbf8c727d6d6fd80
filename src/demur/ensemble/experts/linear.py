"""Eight Kalman halfspaces with full covariance, from one that never forgets to one that darts."""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats
from demur.core.jit import step
from demur.core.simd import aligned, load, maximum, minimum, store, zeros

EXPERTS = 8
_MAX_DIMENSION = 64  # The cost is quadratic. Later columns are left to the other experts.
_PRIOR = np.array([10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 1.0, 1.0])
_DRIFT = np.array([0.0, 1e-4, 1e-2, 1.0, 1e-5, 0.1, 1e-5, 1e-3])
_INTERCEPT_DRIFT = np.array([0.0, 1e-4, 1e-2, 1.0, 1e-5, 3.0, 1e-1, 1e-3])
_FLIP = np.array([0.005, 0.005, 0.005, 0.005, 0.1, 0.001, 0.005, 0.1])


class Trackers(NamedTuple):
    """Axes: head, then coordinates, then expert."""

    weights: Floats
    covariance: Floats
    spread: Floats  # Px for the row last scored.
    moments: Floats  # Its w·x and x·Px.


def init(heads: int, dimension: int) -> Trackers:
    size = min(dimension, _MAX_DIMENSION)
    return Trackers(
        aligned((heads, size, EXPERTS), np.float64),
        aligned((heads, size, size, EXPERTS), np.float64, np.eye(size)[..., None] * _PRIOR),
        aligned((heads, size, EXPERTS), np.float64),
        aligned((heads, 2, EXPERTS), np.float64),
    )


@step
def score(trackers: Trackers, head: int, x: Floats, out: Floats) -> None:
    """Write each expert's score for x, whose first coordinate is the constant 1."""
    weights, covariance = trackers.weights[head], trackers.covariance[head]
    spread, moments, size = trackers.spread[head], trackers.moments[head], len(weights)
    mean, variance = zeros(_FLIP), zeros(_FLIP)
    for i in range(size):
        along = load(covariance, i * size)
        for j in range(1, size):
            along += load(covariance, i * size + j) * x[j]
        store(spread, along, i)
        mean += load(weights, i) * x[i]
        variance += along * x[i]
    variance = maximum(variance, 0.0)
    store(moments, mean, 0)
    store(moments, variance, 1)
    store(out, kalman.score(mean, variance))


@step
def update(trackers: Trackers, head: int, label: float) -> None:
    """Learn the label of the row last scored."""
    weights, covariance = trackers.weights[head], trackers.covariance[head]
    spread, moments, size = trackers.spread[head], trackers.moments[head], len(weights)
    pull, shrink = kalman.gains(load(moments, 0), load(moments, 1), label, load(_FLIP))
    for i in range(size):
        along = load(spread, i)
        store(weights, load(weights, i) + pull * along, i)
        for j in range(size):
            at = i * size + j
            store(covariance, load(covariance, at) - shrink * (along * load(spread, j)), at)


@step
def drift(trackers: Trackers, head: int) -> None:
    """Allow for the boundary's moving by one row."""
    covariance, added = trackers.covariance[head], load(_INTERCEPT_DRIFT)
    for i in range(len(covariance)):
        at = i * (len(covariance) + 1)
        store(covariance, minimum(load(covariance, at) + added, kalman.MAX_VARIANCE), at)
        added = load(_DRIFT)
