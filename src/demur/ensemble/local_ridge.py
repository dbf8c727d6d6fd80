"""Kernel ridge regression on a row's nearest stored embeddings, fitted afresh for each row.

This is local learning (Bottou and Vapnik, 1992), with one-hot targets and a Gaussian kernel. Read
as a Gaussian process (Rasmussen and Williams, 2006, algorithm 2.1), it also gives a predictive
variance, which is high for a row that its neighbours do not span. It keeps no state.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.steps import step

_NEIGHBOURS = 64  # The cost is quadratic. On banking77, a fit to all rows gained about a point.
_RIDGE = 0.03
_NEAREST_FEW = 3


class LocalRidge(NamedTuple):
    """The fit for the current row."""

    fit: Records
    places: Integers  # The neighbours, nearest first.
    weights: Floats  # Of each neighbour's label in the prediction.
    factor: Floats  # The Cholesky factor of their kernel matrix.


def init() -> LocalRidge:
    """Return scratch space, in which no row has been fitted."""
    return LocalRidge(
        scalars(
            count=0,  # Of the neighbours.
            reach=0.0,  # The mean distance of the nearest few.
            support=0.0,  # The highest prediction for any class.
            variance=math.nan,
        ),
        np.zeros(_NEIGHBOURS, np.int64),
        np.zeros(_NEIGHBOURS),
        np.zeros((_NEIGHBOURS, _NEIGHBOURS)),
    )


@step
def fit(local: LocalRidge, points: NDArray[np.int8], stored: Records, distances: Floats) -> None:
    """Fit the nearest points. `distances` are squared, and `stored` has each point's `scale`."""
    count = local.fit[0]["count"] = find_nearest(local.places, distances)
    places, weights, factor, variance = local.places, local.weights, local.factor, 1.0
    for row in range(count):
        point, scale = points[places[row]], 1.0 * stored[places[row]]["scale"]
        for column in range(row):
            cosine = dot(point, points[places[column]]) * scale * stored[places[column]]["scale"]
            rest = math.exp(2 * cosine - 2) - _partial_dot(factor[row], factor[column], column)
            factor[row, column] = rest / factor[column, column]
        rest = 1 + _RIDGE - _partial_dot(factor[row], factor[row], row)
        factor[row, row] = math.sqrt(max(rest, _RIDGE))
        rest = math.exp(-distances[places[row]]) - _partial_dot(factor[row], weights, row)
        weights[row] = rest / factor[row, row]
        variance -= weights[row] ** 2
    for row in range(count - 1, -1, -1):
        weights[row] /= factor[row, row]
        for column in range(row):
            weights[column] -= factor[row, column] * weights[row]
    local.fit[0]["variance"] = max(variance, 0.0)
    few, reach = min(count, _NEAREST_FEW), 0.0
    for rank in range(few):
        reach += distances[places[rank]] / few
    local.fit[0]["reach"] = reach


@step
def predict(local: LocalRidge, stored: Records, out: Floats) -> None:
    """Write the fit's prediction for each class."""
    fit = local.fit[0]
    for index in range(len(out)):
        out[index] = 0.0
    for rank in range(fit["count"]):
        out[stored[local.places[rank]]["class"]] += local.weights[rank]
    fit["support"] = 0.0
    for prediction in out:
        fit["support"] = max(fit["support"], prediction)


@step
def dot(one: NDArray[np.int8], other: NDArray[np.int8]) -> int:
    """Return the dot product of two vectors of bytes. In 32 bits the sum vectorises."""
    total = np.int32(0)
    for index in range(len(one)):
        total = np.int32(total + np.int32(one[index]) * np.int32(other[index]))
    return total  # type: ignore[return-value]


@step
def find_nearest(places: Integers, distances: Floats) -> int:
    """Write the places of the least distances, by insertion sort. Returns how many there are."""
    for place in range(len(distances)):
        rank = min(place, len(places))
        while rank and distances[place] < distances[places[rank - 1]]:
            if rank < len(places):
                places[rank] = places[rank - 1]
            rank -= 1
        if rank < len(places):
            places[rank] = place
    return min(len(distances), len(places))


@step
def _partial_dot(one: Floats, other: Floats, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += one[index] * other[index]
    return total
