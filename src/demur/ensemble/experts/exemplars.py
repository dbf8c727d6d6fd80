"""A nearest-neighbour expert that scores each class by the distance to its nearest stored row.

It serves three classes or more, and needs no weights for each. The distance is Manhattan, after an
asinh transform that compresses the tails. Euclidean distance measured up to a quarter worse.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.simd import aligned, load, store, zeros
from demur.core.steps import step
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 1
_BLOCK = 32
_MAX_NUMBERS = 128
_MOST_ROWS = 8192
_MOST_CELLS = 1 << 19  # 2 MB, all of which each row reads.
_FARTHEST = 5.0  # Times the nearest row's distance. A class beyond that is ruled out.
_SHARPNESS = 5.0  # Brings the logarithm of that ratio to the scale of the other experts.
_FLOOR = 0.03  # Rows closer than this count as equal.
_HUGE = 1e100
_ZEROS = np.zeros(16, np.float32)


@fields(growing=("points", "classes"), unsaved=("slots", "point", "distances", "nearest"))
class Exemplars(NamedTuple):
    """A ring buffer of labelled rows, with numbers stored as asinh((number − centre) / unit)."""

    counts: Records
    centres: Floats
    units: Floats
    points: Floats32  # Block × coordinate × row.
    classes: NDArray[np.uint16]  # Block × row.
    slots: Integers
    point: Floats32  # The current row,
    distances: Floats32  # its distances from one block,
    nearest: Floats32  # and the least for each class.


def init(shape: Shape) -> Exemplars:
    """Return an empty buffer."""
    slots = shape.slots("number")[:_MAX_NUMBERS]
    return Exemplars(
        scalars(stored=0, next=0),
        np.zeros(len(slots)),
        np.ones(len(slots)),
        aligned((1, len(slots), _BLOCK), np.float32),
        np.zeros((1, _BLOCK), np.uint16),
        slots,
        np.zeros(len(slots), np.float32),
        aligned((_BLOCK,), np.float32),
        np.zeros(shape.labels, np.float32),
    )


def check(model: Exemplars, known: int) -> None:
    """Refuse restored counts and classes that do not fit the buffer."""
    counts = model.counts[0]
    require(0 < len(model.points) == len(model.classes), "the exemplars")
    require(0 <= counts["next"] <= counts["stored"] <= model.classes.size, "the exemplars' count")
    require(within(model.classes, 0, max(known, 1)), "the exemplars' classes")


@step
def score(model: Exemplars, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write each class's log distance, relative to the nearest class's."""
    stored, nearest, x = model.counts[0]["stored"], model.nearest, model.point
    if inputs.known <= 2:
        return
    for index in range(len(x)):
        offset = inputs.row.numbers[model.slots[index]] - model.centres[index]
        x[index] = math.asinh(offset / model.units[index]) if abs(offset) < _HUGE else 0.0
    for index in range(inputs.known):
        nearest[index] = math.inf
    for block in range((stored + _BLOCK - 1) // _BLOCK):
        points, classes = model.points[block], model.classes[block]
        first, second = zeros(_ZEROS), zeros(_ZEROS)
        for index in range(len(points)):
            first += abs(load(points, 2 * index) - x[index])
            second += abs(load(points, 2 * index + 1) - x[index])
        store(model.distances, first, 0)
        store(model.distances, second, 1)
        for place in range(min(_BLOCK, stored - block * _BLOCK)):
            if model.distances[place] < nearest[classes[place]]:
                nearest[classes[place]] = model.distances[place]
    least = math.inf
    for index in range(inputs.known):
        least = min(least, nearest[index])
    for index in range(inputs.known if stored else 0):
        ratio = (nearest[index] + _FLOOR) / (least + _FLOOR)
        scores[index, at] = -_SHARPNESS * math.log(min(ratio, _FARTHEST))


@step
def update(model: Exemplars, inputs: Inputs, truth: int, weight: float) -> None:
    """Store the current row in place of the oldest."""
    counts = model.counts[0]
    if inputs.known > 2 and len(model.point):
        place = counts["next"] % model.classes.size
        for index in range(len(model.point)):
            model.points[place // _BLOCK, index, place % _BLOCK] = model.point[index]
        model.classes[place // _BLOCK, place % _BLOCK] = truth
        counts["next"], counts["stored"] = place + 1, max(counts["stored"], place + 1)


@step
def needs_maintenance(model: Exemplars) -> bool:
    """Return whether the buffer has been filled once more."""
    return model.counts[0]["next"] == model.classes.size


def maintenance(model: Exemplars, jobs: dict[str, Any]) -> Exemplars:
    """Rescale the stored rows, and double the buffer if it may still grow."""
    _rescale(model)
    if 2 * model.classes.size > _MOST_ROWS or 2 * model.points.size > _MOST_CELLS:
        model.counts["next"] = 0
        return model
    points, classes = (lengthened(each, 2 * len(each)) for each in (model.points, model.classes))
    return model._replace(points=points, classes=classes)


def _rescale(model: Exemplars) -> None:
    """Centre each column on its median, in units of half its deviation without the extremes."""
    numbers = np.sinh(model.points, dtype=float) * model.units[:, None] + model.centres[:, None]
    low, middle, high = np.quantile(numbers, [0.02, 0.5, 0.98], axis=(0, 2))
    deviations = numbers.clip(low[:, None], high[:, None]).std(axis=(0, 2))
    deviations = np.where(high > low, deviations, numbers.std(axis=(0, 2)))
    model.centres[:] = middle
    model.units[:] = np.where(
        deviations > 1e-9 * abs(middle) + 1 / _HUGE, deviations / 2, model.units
    )
    model.points[:] = np.arcsinh((numbers - model.centres[:, None]) / model.units[:, None])


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(),
    init=init,
    score=score,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
)
