"""A sampler of the version space {w in the unit ball: a·w > −TOLERANCE for each constraint a}.

This is sequential Monte Carlo: resample the points that meet the new constraints, and move them by
hit-and-run (Smith, 1984). A sample is an array of coordinate × point. The linear algebra is written
out because BLAS rounds differently with its number of threads, and a random walk would amplify
that.
"""

import math

import numpy as np
from numpy.random import Generator

from demur.core.contract import Floats, Integers
from demur.core.jit import kernel
from demur.core.steps import step

TOLERANCE = 2.0**-40
"""Thousands of times the rounding error of a·w, so the set is never too thin for floats."""

_SWEEPS = 2  # Over all directions. One gave the same errors in 50 dimensions; two leave a reserve.
KEPT = 1 / 4  # The least share that a stage keeps: low enough for most cuts to take one stage.
_FAR = 4.0  # Standard deviations. A constraint beyond them would cut off hardly any point.
_FEWEST = 5  # Constraints for each dimension, kept however far, since the set is about to shrink.
_BUCKET_BITS = 16  # Unrelated constraints seldom share one of this many buckets.


def ball(dimension: int, size: int, random: Generator) -> Floats:
    """A uniform sample of the unit ball."""
    points = random.normal(size=(dimension, size))
    return points * (random.random(size) ** (1 / dimension) / _lengths(points))


def condition(sample: Floats, constraints: Floats, random: Generator) -> Floats:
    """Turn a sample of a larger set into one of this set.

    If too few points meet the constraints, those violated are relaxed, and tightened in stages.
    """
    dimension, size = sample.shape
    # Each stage leaves about KEPT of the volume, and a ball of radius TOLERANCE always remains.
    most = math.ceil(2 * dimension * math.log(TOLERANCE, KEPT))
    for _ in range(most):
        slacks = product(constraints, sample)
        violations = -slacks.min(0, initial=0.0)
        level = max(TOLERANCE, np.sort(violations)[int(size * KEPT)])
        offsets = np.where(slacks.min(1) < -TOLERANCE, level, TOLERANCE)
        parents = np.resize(random.permutation(np.flatnonzero(violations <= level)), size)
        slacks = np.take(slacks, parents, 1) + offsets[:, None]
        moved = np.take(sample, parents, 1)
        directions = _directions(sample, constraints, slacks.mean(1), random)
        order = np.concatenate([random.permutation(len(directions)) for _ in range(_SWEEPS)])
        slopes = product(directions, constraints.T.copy())
        uniforms = random.random((len(order), size))
        _hit_and_run(moved, slacks, directions[order], slopes[order], uniforms)
        sample = moved
        if level == TOLERANCE:
            break
    return sample


def tightest(sample: Floats, constraints: Floats, most: int) -> Integers:
    """The indices of the constraints that are fewest standard deviations from the sample.

    Near-copies of one constraint could crowd out the rest. So those that fall in one bucket of a
    locality-sensitive hash each count as one deviation further than the last.
    """
    slacks = product(constraints, sample / _lengths(sample))
    means = slacks.mean(1)
    distances = means / (slacks.std(1) + TOLERANCE)
    buckets = (slacks[:, :_BUCKET_BITS] > means[:, None]) @ (1 << np.arange(_BUCKET_BITS))
    order = np.lexsort((distances, buckets))
    ranks = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    distances = distances[order] + ranks
    count = min(max((distances < _FAR).sum(), _FEWEST * len(sample)), most)
    return order[np.argsort(distances, kind="stable")[:count]]


def _directions(sample: Floats, constraints: Floats, slacks: Floats, random: Generator) -> Floats:
    """Differences of points, which have the set's shape, and the axes of its Dikin ellipsoid.

    With differences alone, a sample that has gone flat would stay so.
    """
    dimension, size = sample.shape
    pairs = random.permutation(size)[: 2 * dimension].reshape(2, -1)
    # The ball counts as one constraint on each axis, at a uniform point's deviation.
    barrier = np.vstack(
        [constraints / (slacks[:, None] + TOLERANCE), math.sqrt(dimension) * np.eye(dimension)]
    )
    _orthogonalise(barrier)
    differences = sample[:, pairs[0]] - sample[:, pairs[1]]
    return np.hstack([differences, barrier[-dimension:]]).T.copy()


def _lengths(sample: Floats) -> Floats:
    return np.sqrt((sample**2).sum(0))


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """The matrix product, summed in a fixed order."""
    out = np.zeros((len(left), right.shape[1]))
    for row in range(len(left)):
        sums = out[row]
        for inner in range(len(right)):
            factor, terms = left[row, inner], right[inner]
            for column in range(len(terms)):
                sums[column] += factor * terms[column]
    return out


@kernel
def _orthogonalise(matrix: Floats) -> None:
    """Modified Gram-Schmidt on the columns, in place. Their lengths are left as they fall."""
    for pivot in range(matrix.shape[1]):
        dots = np.zeros(matrix.shape[1] - pivot)
        for index in range(len(matrix)):
            row = matrix[index, pivot:]
            first = row[0]
            for column in range(len(dots)):
                dots[column] += first * row[column]
        square, dots[0] = dots[0], 0.0
        for index in range(len(matrix)):
            row = matrix[index, pivot:]
            share = row[0] / square
            for column in range(len(dots)):
                row[column] -= share * dots[column]


@kernel
def _hit_and_run(
    sample: Floats, slacks: Floats, directions: Floats, slopes: Floats, uniforms: Floats
) -> None:
    """Move every point to a uniform place on its chord along each direction in turn.

    All points take the same direction, so that the inner loops run over points and vectorise.
    """
    size = sample.shape[1]
    reach, strides = np.zeros((2, size)), np.zeros(size)  # Reach is backwards, then forwards.
    along, squares = np.zeros(size), np.zeros(size)
    for turn in range(len(directions)):
        length = 0.0
        for k in range(size):
            along[k] = squares[k] = 0.0
        for axis in range(len(sample)):
            part, values = directions[turn, axis], sample[axis]
            length += part * part
            for k in range(size):
                along[k] += part * values[k]
                squares[k] += values[k] * values[k]
        if not length > 0:
            continue
        for k in range(size):
            root = math.sqrt(along[k] * along[k] + length * max(1 - squares[k], 0.0))
            reach[0, k], reach[1, k] = (root + along[k]) / length, (root - along[k]) / length
        for index in range(len(slacks)):
            slope, slack = slopes[turn, index], slacks[index]
            if slope != 0:
                bound, factor = reach[1 if slope < 0 else 0], 1 / abs(slope)
                for k in range(size):
                    distance = slack[k] * factor
                    bound[k] = distance if distance < bound[k] else bound[k]
        for k in range(size):
            back, forth = max(reach[0, k], 0.0), max(reach[1, k], 0.0)
            strides[k] = uniforms[turn, k] * (back + forth) - back
        _shift(sample, directions[turn], strides)
        _shift(slacks, slopes[turn], strides)


@step
def _shift(matrix: Floats, rates: Floats, strides: Floats) -> None:
    for index in range(len(matrix)):
        rate, row = rates[index], matrix[index]
        for k in range(len(strides)):
            row[k] += rate * strides[k]
