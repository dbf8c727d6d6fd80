"""Small Kalman halfspaces over other models' outputs, one for each kind of row."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats
from demur.core.jit import step
from demur.core.lanes import aligned, load, store, total
from demur.online import probit


class Stacker(NamedTuple):
    """Inputs lie along the lanes, so their number is a multiple of 8."""

    weights: Floats  # Kind × input.
    covariance: Floats
    spread: Floats  # Scratch for Px.


def init(kinds: int, weights: Floats, variance: float) -> Stacker:
    size = len(weights)
    return Stacker(
        aligned((kinds, size), np.float64, weights),
        aligned((kinds, size, size), np.float64, variance * np.eye(size)),
        aligned((size,), np.float64),
    )


@step
def score(stacker: Stacker, kind: int, inputs: Floats) -> float:
    return _dot(stacker.weights[kind], inputs)


@step
def update(
    stacker: Stacker, kind: int, inputs: Floats, label: float, flip: float, drift: float
) -> None:
    weights, covariance, spread = stacker.weights[kind], stacker.covariance[kind], stacker.spread
    for at in range(0, len(weights), 8):
        even, odd = load(spread[:8]) * 0.0, load(spread[:8]) * 0.0
        for i in range(0, len(weights), 2):
            even += load(covariance[i, at : at + 8]) * inputs[i]
            odd += load(covariance[i + 1, at : at + 8]) * inputs[i + 1]
        store(spread[at : at + 8], even + odd)
    variance = max(_dot(spread, inputs), 0.0)
    pull, shrink = probit.gains(_dot(weights, inputs), variance, label, flip)
    for at in range(0, len(weights), 8):
        along = load(spread[at : at + 8])
        store(weights[at : at + 8], load(weights[at : at + 8]) + pull * along)
        for i in range(len(weights)):
            cells = covariance[i, at : at + 8]
            store(cells, load(cells) - shrink * (along * spread[i]))
    for i in range(len(weights)):
        covariance[i, i] = min(covariance[i, i] + drift, 1.0)


@step
def _dot(a: Floats, b: Floats) -> float:
    product = load(a[:8]) * load(b[:8])
    for at in range(8, len(a), 8):
        product += load(a[at : at + 8]) * load(b[at : at + 8])
    return total(product)
