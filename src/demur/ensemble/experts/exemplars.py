"""Each class's nearest row, among thousands. Only for three classes or more.

It needs no weights for each class, so it serves any number of them. Distances are sums of
absolute differences, on a scale that compresses the tails: squares measured up to a quarter worse.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Records, Singles, scalars
from demur.core.jit import step
from demur.core.parts import require, within
from demur.core.simd import aligned, load, store, zeros
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.inputs import Inputs, Shape

VERSION = 1
SCORES = 1
SLOW = ()
_BLOCK = 32
_MAX_NUMBERS = 128
_MOST_ROWS = 8192
_MOST_CELLS = 1 << 19  # 2 MB, all of which each row reads.
_FARTHEST = 5.0  # Times the nearest row's distance. A class beyond that is ruled out.
_FLOOR = 0.03  # Rows closer than this count as equal.
_ZEROS = np.zeros(16, np.float32)


@fields(growing=("points", "classes"), unsaved=("point", "distances", "nearest"))
class Exemplars(NamedTuple):
    counts: Records
    points: Singles  # Block × coordinate × row.
    classes: NDArray[np.uint16]  # Block × row.
    point: Singles  # The row at hand,
    distances: Singles  # its distances from one block,
    nearest: Singles  # and the least for each class.


def init(shape: Shape) -> Exemplars:
    size = min(shape.dimension - 1, _MAX_NUMBERS)
    return Exemplars(
        scalars(stored=0, next=0),
        aligned((1, size, _BLOCK), np.float32),
        np.zeros((1, _BLOCK), np.uint16),
        np.zeros(size, np.float32),
        aligned((_BLOCK,), np.float32),
        np.zeros(shape.labels, np.float32),
    )


def check(model: Exemplars, known: int) -> None:
    counts = model.counts[0]
    require(0 < len(model.points) == len(model.classes), "the exemplars")
    require(0 <= counts["next"] <= counts["stored"] <= model.classes.size, "the exemplars' count")
    require(within(model.classes, 0, max(known, 1)), "the exemplars' classes")


@step
def score(model: Exemplars, inputs: Inputs, scores: Floats, at: int) -> None:
    stored, nearest, x = model.counts[0]["stored"], model.nearest, model.point
    if inputs.known <= 2:
        return
    for index in range(len(x)):
        x[index] = math.asinh(2 * inputs.x[index + 1])
    if not stored:
        return
    for index in range(inputs.known):
        nearest[index] = math.inf
    for block in range((stored + _BLOCK - 1) // _BLOCK):
        points, classes = model.points[block], model.classes[block]
        first = second = zeros(_ZEROS)
        for index in range(len(points)):
            one, other = load(points, 2 * index) - x[index], load(points, 2 * index + 1) - x[index]
            first, second = first + abs(one), second + abs(other)
        store(model.distances, first, 0)
        store(model.distances, second, 1)
        for place in range(min(_BLOCK, stored - block * _BLOCK)):
            if model.distances[place] < nearest[classes[place]]:
                nearest[classes[place]] = model.distances[place]
    least = math.inf
    for index in range(inputs.known):
        least = min(least, nearest[index])
    for index in range(inputs.known):
        scores[index, at] = -5 * math.log(
            min((nearest[index] + _FLOOR) / (least + _FLOOR), _FARTHEST)
        )


@step
def update(model: Exemplars, inputs: Inputs, truth: int, foreseen: bool) -> None:
    counts, size = model.counts[0], model.points.shape[1]
    if inputs.known > 2 and size:
        place = counts["next"] % model.classes.size
        for index in range(size):
            model.points[place // _BLOCK, index, place % _BLOCK] = model.point[index]
        model.classes[place // _BLOCK, place % _BLOCK] = truth
        counts["next"], counts["stored"] = place + 1, max(counts["stored"], place + 1)


@step
def needs_upkeep(model: Exemplars) -> bool:
    rows = model.classes.size
    has_room = 2 * rows <= _MOST_ROWS and 2 * model.points.size <= _MOST_CELLS
    return model.counts[0]["next"] == rows and has_room


def upkeep(model: Exemplars, jobs: dict[str, Any]) -> Exemplars:
    points, classes = (lengthened(each, 2 * len(each)) for each in (model.points, model.classes))
    return model._replace(points=points, classes=classes)
