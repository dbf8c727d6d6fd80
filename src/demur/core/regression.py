"""Small Kalman halfspaces over other models' outputs, one for each kind of row."""

from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats
from demur.core.simd import aligned, load, store, total, zeros
from demur.core.steps import step

_MAX_VARIANCE = 1.0


class Stacker(NamedTuple):
    """Inputs lie along the lanes, in blocks of 8."""

    weights: Floats  # Kind × block × lane.
    covariance: Floats  # Kind × row's block × column's block × column × row.
    spread: Floats  # Scratch for Px.


def init(kinds: int, weights: Floats, variance: float) -> Stacker:
    blocks = len(weights)
    identity = np.multiply.outer(np.eye(blocks), np.eye(8))
    return Stacker(
        aligned((kinds, blocks, 8), np.float64, weights),
        aligned((kinds, *identity.shape), np.float64, variance * identity),
        aligned((blocks, 8), np.float64),
    )


def matrices(covariance: Floats) -> Floats:
    """Each kind's covariance as one square."""
    size = 8 * covariance.shape[1]
    return covariance.transpose(0, 1, 4, 2, 3).reshape(-1, size, size)


def tiles(squares: Floats) -> Floats:
    blocks = squares.shape[1] // 8
    return squares.reshape(-1, blocks, 8, blocks, 8).transpose(0, 1, 3, 4, 2)


@step
def score(stacker: Stacker, kind: int, inputs: Floats) -> float:
    return dot(stacker.weights[kind], inputs)


@step
def doubt(stacker: Stacker, kind: int, inputs: Floats) -> float:
    """The variance of the score."""
    covariance, spread = stacker.covariance[kind], stacker.spread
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
    stacker: Stacker, kind: int, inputs: Floats, label: float, flip: float, drift: float
) -> None:
    """Learn a label of ±1. Any other size counts as so many labels."""
    variance = doubt(stacker, kind, inputs)
    pull, shrink = kalman.gains(score(stacker, kind, inputs), variance, np.sign(label), flip)
    if abs(label) != 1:
        repeated = abs(label) / (1 + (abs(label) - 1) * shrink * variance)
        pull, shrink = repeated * pull, repeated * shrink
    move(stacker, kind, pull, shrink)
    for column in range(inputs.size):
        diffuse(stacker, kind, column, drift)


@step
def move(stacker: Stacker, kind: int, pull: float, shrink: float) -> None:
    """Take the Kalman step along the inputs that `doubt` was last given."""
    weights, covariance, spread = stacker.weights[kind], stacker.covariance[kind], stacker.spread
    for block in range(len(weights)):
        along = load(spread, block)
        store(weights, load(weights, block) + pull * along, block)
        for other in range(len(weights)):
            tile, across = covariance[block, other], spread[other]
            for lane in range(8):
                store(tile, load(tile, lane) - shrink * (along * across[lane]), lane)


@step
def diffuse(stacker: Stacker, kind: int, column: int, drift: float) -> None:
    """Add process noise to one weight."""
    tile, lane = stacker.covariance[kind, column >> 3, column >> 3], column & 7
    if tile[lane, lane] < _MAX_VARIANCE:  # Clipping it could leave P indefinite.
        tile[lane, lane] += drift


@step
def dot(a: Floats, b: Floats) -> float:
    """`b` may be flat."""
    product = zeros(a)
    for block in range(len(a)):
        product += load(a, block) * load(b, block)
    return total(product)
