"""The latest labelled rows, and how near each lies to the row at hand."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Records, Row, Singles, scalars
from demur.core.jit import step
from demur.core.lanes import aligned, least, load, minimum, store, total, where

_SKETCH = 16  # Coordinates that stand for the tokens.
_MAX_NUMBERS = 48  # Later columns are folded onto these.
_FAR = 1e6  # Where empty places lie.
CLASS, MISFIT, DISCORD, WRONG = range(4)
_SIGNS = np.float32(1 - 2 * (np.random.default_rng(0).random((2, 256, _SKETCH)) < 0.5))


class Memory(NamedTuple):
    """Stored rows lie along the lanes, in blocks of 16."""

    counts: Records
    points: Singles  # Block × coordinate × row. The sketch comes first.
    marks: Singles  # What is noted about each row: mark × block × row.
    point: Singles  # The row at hand.
    distances: Singles  # Squared, from that row.
    closeness: Singles  # Each stored row's weight in a vote about it: [sharp, broad] × block × row.


def init(width: int) -> Memory:
    blocks = 32
    size = _SKETCH + min(width, _MAX_NUMBERS)
    memory = Memory(
        scalars(stored=0, first_coordinate=_SKETCH, nearest=0.0, sharp=0.0, broad=0.0, twin=0),
        aligned((blocks, size, 16), np.float32),
        aligned((5, blocks, 16), np.float32),
        aligned((size,), np.float32),
        aligned((blocks, 16), np.float32),
        aligned((2, blocks, 16), np.float32),
    )
    memory.marks[4] = _FAR
    return memory


@step
def locate(memory: Memory, x: Singles, row: Row, typical: float) -> None:
    """Measure the distance to every stored row. `typical` is the usual squared one to the nearest."""
    counts, point = memory.counts[0], memory.point
    sketch = load(_SIGNS[0, 0]) * 0.0
    for index in range(len(row.tokens)):
        token = row.tokens[index]
        signs = load(_SIGNS[0, token >> 24]) * load(_SIGNS[1, (token >> 16) & 255])
        sketch += signs * (row.weights[index] * 0.25)
    store(point[:_SKETCH], sketch)
    for index in range(1, len(x)):
        if index <= _MAX_NUMBERS:
            point[_SKETCH + index - 1] = x[index]
        else:
            point[_SKETCH + (index - 1) % _MAX_NUMBERS] += x[index] * _SIGNS[0, index & 255, 0]

    first = 0 if len(row.tokens) else counts["first_coordinate"]
    nearest = sketch * 0.0 + _FAR
    for block in range(len(memory.points)):
        distance = load(memory.marks[4, block])
        for index in range(first, len(point)):
            gap = load(memory.points[block, index]) - point[index]
            distance += gap * gap
        store(memory.distances[block], distance)
        nearest = minimum(nearest, distance)
    counts["nearest"] = least(nearest)

    sharp_floor, broad_floor = 0.05 * typical + 1e-9, 2.0 * typical + 1e-9
    sharp = broad = nearest * 0.0
    for block in range(len(memory.points)):
        distance = load(memory.distances[block])
        weight = (counts["nearest"] + sharp_floor) / (distance + sharp_floor)
        weight = where(weight > 1e-4, weight, 0.0)
        weight *= weight
        weight *= weight
        store(memory.closeness[0, block], weight)
        sharp += weight
        weight = (counts["nearest"] + broad_floor) / (distance + broad_floor)
        weight = where(weight > 1e-4, weight, 0.0)
        weight *= weight
        weight *= weight
        store(memory.closeness[1, block], weight)
        broad += weight
    counts["sharp"], counts["broad"] = total(sharp), total(broad)


@step
def votes(memory: Memory, index: int) -> tuple[float, float]:
    """The weight of the neighbours of one class, in the sharp vote and in the broad one."""
    sharp = broad = load(memory.distances[0]) * 0.0
    for block in range(len(memory.points)):
        agrees = abs(load(memory.marks[CLASS, block]) - index) < 0.5
        sharp += where(agrees, load(memory.closeness[0, block]), 0.0)
        broad += where(agrees, load(memory.closeness[1, block]), 0.0)
    return total(sharp), total(broad)


@step
def average(memory: Memory, mark: int) -> float:
    """A mark's mean over the neighbours."""
    weighted = load(memory.distances[0]) * 0.0
    for block in range(len(memory.points)):
        weighted += load(memory.marks[mark, block]) * load(memory.closeness[1, block])
    return total(weighted) / memory.counts[0]["broad"]


@step
def latest_within(memory: Memory, radius: float) -> int:
    """The class of the latest row no further than a squared distance."""
    places = memory.distances.size
    for back in range(1, places + 1):
        place = (memory.counts[0]["stored"] - back) & (places - 1)
        if memory.distances[place >> 4, place & 15] <= radius:
            return int(memory.marks[CLASS, place >> 4, place & 15])
    return -1


@step
def remember(memory: Memory, row: Row, marks: tuple[float, ...]) -> None:
    """Store the row at hand in place of the oldest."""
    counts = memory.counts[0]
    block, lane = (counts["stored"] >> 4) % len(memory.points), counts["stored"] & 15
    if len(row.tokens):
        counts["first_coordinate"] = 0
    for index in range(counts["first_coordinate"], len(memory.point)):
        memory.points[block, index, lane] = memory.point[index]
    for index in range(len(marks)):
        memory.marks[index, block, lane] = marks[index]
    memory.marks[4, block, lane] = 0
    counts["stored"] += 1
