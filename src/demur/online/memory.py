"""The latest labelled rows, and what the neighbours of the row at hand say about it."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Records, Row, Singles, scalars
from demur.core.jit import step
from demur.core.lanes import (
    Lanes,
    aligned,
    least,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
    zeros,
)

_BLOCKS = 32  # Of 16 rows.
_SKETCH = 16  # Coordinates that stand for the tokens.
_MAX_NUMBERS = 48  # Later columns are folded onto these.
_FAR = 1e6  # Where empty places lie.
_SHARP_FLOOR = 0.05  # Within these multiples of the typical distance, neighbours count alike.
_BROAD_FLOOR = 2.0
_MOST_FLOOR = 0.7  # In many dimensions all rows lie about equally far, so more would blur them.
_CLASS, _MISFIT, _DISCORD, _VACANCY = range(4)
# Random signs from the bits of a multiplicative hash, the same in every version of NumPy.
_BITS = np.unpackbits((np.arange(1, 1025, dtype="<u8") ** 3 * 0x9E3779B97F4A7C15).view("u1")[7::8])
_SIGNS = (1 - 2.0 * _BITS).astype(np.float32).reshape(2, 256, _SKETCH)


class Marks(NamedTuple):
    """What is noted about a stored row. The guard gives them their meaning."""

    misfit: float
    discord: float


class Memory(NamedTuple):
    """Stored rows lie along the lanes. All distances are squared."""

    counts: Records
    points: Singles  # Group × coordinate × 4 blocks × row. The sketch comes first.
    notes: Singles  # Block × note × row.
    point: Singles  # The row at hand.
    distances: Singles
    closeness: Singles  # Each row's weight in a vote: block × [sharp, broad] × row.


def init(width: int) -> Memory:
    size = _SKETCH + min(width, _MAX_NUMBERS)
    return Memory(
        scalars(stored=0, has_tokens=False, nearest=0.0, sharp=0.0, broad=0.0),
        aligned((_BLOCKS // 4, size, 4, 16), np.float32),
        aligned((_BLOCKS, 4, 16), np.float32, _FAR * np.eye(4)[:, _VACANCY:]),
        aligned((size,), np.float32),
        aligned((_BLOCKS, 16), np.float32),
        aligned((_BLOCKS, 2, 16), np.float32),
    )


@step
def locate(memory: Memory, x: Singles, row: Row, typical: float) -> Marks:
    """Weigh every stored row by its distance, and give the neighbours' mean marks.

    `typical` is the usual distance from a row to its nearest neighbour.
    """
    counts = memory.counts[0]
    _project(memory.point, x, row)
    nearest = counts["nearest"] = _measure(memory, len(row.tokens) > 0 or counts["has_tokens"])
    sharp_floor = _SHARP_FLOOR * typical + 1e-9
    broad_floor = min(_BROAD_FLOOR * typical, _MOST_FLOOR) + 1e-9
    sharp_sum, broad_sum, misfit, discord = _blank(), _blank(), _blank(), _blank()
    for block in range(_BLOCKS):
        distance, notes = load(memory.distances[block]), memory.notes[block]
        sharp = _weight(distance + sharp_floor, nearest + sharp_floor)
        broad = _weight(distance + broad_floor, nearest + broad_floor)
        store(memory.closeness[block, 0], sharp)
        store(memory.closeness[block, 1], broad)
        sharp_sum += sharp
        broad_sum += broad
        misfit += broad * load(notes[_MISFIT])
        discord += broad * load(notes[_DISCORD])
    counts["sharp"], counts["broad"] = total(sharp_sum), total(broad_sum)
    share = 1 / counts["broad"]
    return Marks(total(misfit) * share, total(discord) * share)


@step
def votes(memory: Memory, index: int) -> tuple[float, float]:
    """The weight of the neighbours of one class, in the sharp vote and in the broad one."""
    sharp, broad = _blank(), _blank()
    for block in range(_BLOCKS):
        agrees = abs(load(memory.notes[block, _CLASS]) - index) < 0.5
        sharp += where(agrees, load(memory.closeness[block, 0]), 0.0)
        broad += where(agrees, load(memory.closeness[block, 1]), 0.0)
    return total(sharp), total(broad)


@step
def latest_within(memory: Memory, radius: float) -> int:
    """The class of the latest row that is closer than `radius`, or -1."""
    for back in range(1, 16 * _BLOCKS + 1):
        block, lane = divmod((memory.counts[0]["stored"] - back) % (16 * _BLOCKS), 16)
        if memory.distances[block, lane] < radius:
            return int(memory.notes[block, _CLASS, lane])
    return -1


@step
def remember(memory: Memory, row: Row, index: int, marks: Marks) -> None:
    """Store the row at hand, of the class `index`, in place of the oldest."""
    counts = memory.counts[0]
    block, lane = divmod(counts["stored"] % (16 * _BLOCKS), 16)
    counts["stored"] += 1
    counts["has_tokens"] |= len(row.tokens) > 0
    for coordinate in range(0 if counts["has_tokens"] else _SKETCH, len(memory.point)):
        memory.points[block // 4, coordinate, block % 4, lane] = memory.point[coordinate]
    notes = memory.notes[block]
    notes[_CLASS, lane], notes[_VACANCY, lane] = index, 0
    notes[_MISFIT, lane], notes[_DISCORD, lane] = marks


@step
def _project(point: Singles, x: Singles, row: Row) -> None:
    """Sum a pattern of signs for each token, which roughly keeps distances, and add the numbers."""
    sketch = _blank()
    for index in range(len(row.tokens)):
        token = row.tokens[index]
        signs = load(_SIGNS[0, token >> 24]) * load(_SIGNS[1, (token >> 16) & 255])
        sketch += signs * (row.weights[index] * 0.25)
    store(point[:_SKETCH], sketch)
    for column in range(min(len(x) - 1, _MAX_NUMBERS)):
        point[_SKETCH + column] = x[column + 1]
    for column in range(_MAX_NUMBERS, len(x) - 1):
        sign = _SIGNS[0, column >> 4 & 255, column & 15]
        point[_SKETCH + column % _MAX_NUMBERS] += x[column + 1] * sign


@step
def _measure(memory: Memory, with_sketch: bool) -> float:
    """Fill in the distances, and give the least. Four blocks at a time keep the processor busy."""
    first = 0 if with_sketch else _SKETCH
    point, nearest = memory.point[first:], load(memory.notes[0, _VACANCY]) + _FAR
    for group in range(_BLOCKS // 4):
        points, at = memory.points[group, first:], 4 * group
        notes, distances = memory.notes[at:], memory.distances[at:]
        a, b = load(notes[0, _VACANCY]), load(notes[1, _VACANCY])
        c, d = load(notes[2, _VACANCY]), load(notes[3, _VACANCY])
        for index in range(len(point)):
            a += _square(load(points[index, 0]) - point[index])
            b += _square(load(points[index, 1]) - point[index])
            c += _square(load(points[index, 2]) - point[index])
            d += _square(load(points[index, 3]) - point[index])
        store(distances[0], a)
        store(distances[1], b)
        store(distances[2], c)
        store(distances[3], d)
        nearest = minimum(nearest, minimum(minimum(a, b), minimum(c, d)))
    return least(nearest)


@step
def _weight(distance: Lanes, nearest: float) -> Lanes:
    # The floor keeps the fourth power out of subnormal floats, which are very slow.
    return _square(_square(maximum(nearest / distance, 1e-4)))


@step
def _blank() -> Lanes:
    return zeros(_SIGNS[0, 0])


@step
def _square(lanes: Lanes) -> Lanes:
    return lanes * lanes
