"""A nearest-neighbour expert over a sliding window of labelled rows, which the guard also reads.

Neighbours vote with inverse distance weights (Shepard, 1968). Tokens enter by a random projection.
"""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32, Records, Row, scalars
from demur.core.parts import Arrays, arrays_of, require, within
from demur.core.simd import (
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
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape

SCORES = 3  # A sharp vote, a broad one, and the class of a row that this one nearly copies.
ROWS = 256
_BLOCKS = ROWS // 16
_SKETCH = 16  # Coordinates that stand for the tokens.
_MAX_NUMBERS = 48  # Later columns are folded onto these.
FAR = 1e6  # Where empty places lie.
_SHARP_FLOOR = 0.05  # Within these multiples of the typical distance, neighbours count alike.
_BROAD_FLOOR = 2.0
_MOST_FLOOR = 0.7  # In many dimensions all rows lie about equally far, so more would blur them.
# Random signs from the bits of a multiplicative hash, the same in every version of NumPy.
_BITS = np.unpackbits((np.arange(1, 1025, dtype="<u8") ** 3 * 0x9E3779B97F4A7C15).view("u1")[7::8])
_SIGNS = (1 - 2.0 * _BITS).astype(np.float32).reshape(2, 256, _SKETCH)


class GuardScores(NamedTuple):
    """The guard's two scores for a stored row. See `ensemble.guard`."""

    misfit: float
    discord: float


@fields(unsaved=("point", "distances", "sharp", "broad"))
class Memory(NamedTuple):
    """The window of rows, in SIMD blocks of 16. All distances are squared."""

    counts: Records
    points: Floats32  # Group of 64 rows × coordinate × row. The sketch comes first.
    vacancy: Floats32  # Added to each row's distance.
    classes: Floats32
    misfits: Floats32
    discords: Floats32
    point: Floats32  # The current row,
    distances: Floats32  # each stored row's distance from it,
    sharp: Floats32  # and each one's weight in the two votes.
    broad: Floats32


def init(shape: Shape) -> Memory:
    """Return an empty window."""
    size = _SKETCH + min(shape.dimension - 1, _MAX_NUMBERS)
    return Memory(
        scalars(stored=0, has_tokens=False, nearest=0.0, sharp=0.0, broad=0.0, twin=-1),
        aligned((ROWS // 64, size, 64), np.float32),
        aligned((ROWS,), np.float32, FAR),
        *(aligned((length,), np.float32) for length in (*[ROWS] * 3, size, *[ROWS] * 3)),
    )


def check(memory: Memory, known: int) -> None:
    """Refuse a restored window with an unknown class."""
    require(within(memory.classes, 0, max(known, 1)), "the neighbours' classes")


def _arrays(memory: Memory) -> Arrays:
    """Return the arrays to save, without the groups of points that hold no row yet."""
    groups = -(-memory.counts[0]["stored"] // 64)
    return arrays_of(memory._replace(points=memory.points[:groups]))


@step
def locate(memory: Memory, x: Floats32, row: Row, typical: float) -> GuardScores:
    """Weigh every stored row by its distance, and give the neighbours' mean guard scores.

    `typical` is the usual distance from a row to its nearest neighbour.
    """
    counts = memory.counts[0]
    _project(memory.point, x, row)
    nearest = measure(memory, row, memory.points, memory.vacancy, memory.distances)
    counts["nearest"] = nearest
    sharp_floor = _SHARP_FLOOR * typical + 1e-9
    broad_floor = min(_BROAD_FLOOR * typical, _MOST_FLOOR) + 1e-9
    sharp_sum, broad_sum, misfit, discord = _blank(), _blank(), _blank(), _blank()
    for block in range(_BLOCKS):
        distance = load(memory.distances, block)
        sharp = _weight(distance + sharp_floor, nearest + sharp_floor)
        broad = _weight(distance + broad_floor, nearest + broad_floor)
        store(memory.sharp, sharp, block)
        store(memory.broad, broad, block)
        sharp_sum += sharp
        broad_sum += broad
        misfit += broad * load(memory.misfits, block)
        discord += broad * load(memory.discords, block)
    counts["sharp"], counts["broad"] = total(sharp_sum), total(broad_sum)
    share = 1 / counts["broad"]
    return GuardScores(total(misfit) * share, total(discord) * share)


@step
def score(memory: Memory, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the votes for the row that `locate` was last given."""
    counts = memory.counts[0]
    if inputs.known <= 2:
        scores[0, at], scores[0, at + 1] = votes(memory, 0)
    else:
        for place in range(ROWS):
            scores[int(memory.classes[place]), at] += memory.sharp[place]
            scores[int(memory.classes[place]), at + 1] += memory.broad[place]
    for index in range(inputs.known if inputs.known > 2 else 1):
        own = scores[index, at:]
        own[0] = 2 * (2 * own[0] - counts["sharp"]) / (counts["sharp"] + 0.5)
        lead = (2 * own[1] - counts["broad"]) / (counts["broad"] + 0.2)
        own[1] = lead / (1 - 0.6 * lead * lead)
        own[2] = 0.0 if counts["twin"] < 0 else 2.0 if counts["twin"] == index else -2.0


@step
def votes(memory: Memory, index: int) -> tuple[float, float]:
    """Return the weight of one class's neighbours, in the sharp vote and in the broad one."""
    sharp, broad = _blank(), _blank()
    for block in range(_BLOCKS):
        agrees = abs(load(memory.classes, block) - index) < 0.5
        sharp += where(agrees, load(memory.sharp, block), 0.0)
        broad += where(agrees, load(memory.broad, block), 0.0)
    return total(sharp), total(broad)


@step
def latest_within(memory: Memory, radius: float) -> int:
    """Return the class of the latest row that is closer than `radius`, or -1."""
    for back in range(1, ROWS + 1):
        place = (memory.counts[0]["stored"] - back) % ROWS
        if memory.distances[place] < radius:
            return int(memory.classes[place])
    return -1


@step
def add_row(memory: Memory, row: Row, index: int, scores: GuardScores) -> None:
    """Store the current row, of the class `index`, in place of the oldest."""
    counts = memory.counts[0]
    place = counts["stored"] % ROWS
    counts["stored"] += 1
    counts["has_tokens"] |= len(row.tokens) > 0
    store_point(memory, memory.points, memory.vacancy, place)
    memory.classes[place] = index
    memory.misfits[place], memory.discords[place] = scores


@step
def store_point(memory: Memory, window: Floats32, vacancy: Floats32, place: int) -> None:
    """Write the current row's point to a place in a window that is shaped like `points`."""
    for coordinate in range(0 if memory.counts[0]["has_tokens"] else _SKETCH, len(memory.point)):
        window[place // 64, coordinate, place % 64] = memory.point[coordinate]
    vacancy[place] = 0


@step
def _project(point: Floats32, x: Floats32, row: Row) -> None:
    """Write the row's point: a random sign projection of its tokens, and then its numbers."""
    sketch = _blank()
    for index in range(len(row.tokens)):
        token = row.tokens[index]
        signs = load(_SIGNS, token >> 24) * load(_SIGNS, 256 + (token >> 16 & 255))
        sketch += signs * (row.weights[index] * 0.25)
    store(point[:_SKETCH], sketch)
    for column in range(min(len(x) - 1, _MAX_NUMBERS)):
        point[_SKETCH + column] = x[column + 1]
    for column in range(_MAX_NUMBERS, len(x) - 1):
        sign = _SIGNS[0, column >> 4 & 255, column & 15]
        point[_SKETCH + column % _MAX_NUMBERS] += x[column + 1] * sign


@step
def measure(
    memory: Memory, row: Row, window: Floats32, vacancy: Floats32, distances: Floats32
) -> float:
    """Write the current row's distances to the points of a window, and return the least."""
    first = 0 if len(row.tokens) > 0 or memory.counts[0]["has_tokens"] else _SKETCH
    point, nearest = memory.point[first:], _blank() + FAR
    for at in range(0, _BLOCKS, 4):  # Four blocks at a time keep the processor busy.
        points = window[at // 4, first:]
        a, b = load(vacancy, at), load(vacancy, at + 1)
        c, d = load(vacancy, at + 2), load(vacancy, at + 3)
        for index in range(len(point)):
            a += _square(load(points, 4 * index) - point[index])
            b += _square(load(points, 4 * index + 1) - point[index])
            c += _square(load(points, 4 * index + 2) - point[index])
            d += _square(load(points, 4 * index + 3) - point[index])
        store(distances, a, at)
        store(distances, b, at + 1)
        store(distances, c, at + 2)
        store(distances, d, at + 3)
        nearest = minimum(nearest, minimum(minimum(a, b), minimum(c, d)))
    return least(nearest)


@step
def _weight(distance: Lanes, nearest: float) -> Lanes:
    # The floor keeps the fourth power out of subnormal floats, which are very slow.
    return _square(_square(maximum(nearest / distance, 1e-4)))


@step
def _blank() -> Lanes:
    return zeros(_SIGNS)


@step
def _square(lanes: Lanes) -> Lanes:
    return lanes * lanes


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(),
    init=init,
    score=score,
    check=check,
    update=None,
    arrays=_arrays,
)
