"""An expert on a row's embedding: streaming linear discriminant analysis, and nearest neighbours.

The discriminant shares one covariance among the classes, as in Hayes and Kanan (2020). They invert
it afresh; here the inverse follows each label by the Sherman–Morrison formula. It scores a class by
a cosine and not a distance, since the mean of a few rows is noisy, and so far from every row.

The neighbours vote with a weight that falls as a power of the distance, so no model's own scale
matters. Their score also has a kernel ridge regression on the nearest of them, which needs fewer
labels than the vote.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble import local_ridge
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape, write_log_odds

SCORES = 2

_MAX_DIMENSION = 512  # The cost is quadratic. Further slots are added on, with random signs.
_RIDGE = 1.5  # Added to the scatter of unit vectors.
_MEAN_ROWS = 2000  # A class's mean follows about so many of its latest rows.
_MOST_ROWS = 8192  # On banking77, half as many answered 0.4 points fewer, and more gained nothing.
CLOSEST = 0.01  # Added to squared distances, so that an exact copy does not silence the others.
_LEAST_VOTE = 1e-6  # Of a class with no row nearby. The nearest row has 1.
# Of the three parts in the log-odds. They and the ridge were chosen on banking77.
_COSINE_WEIGHT, _VOTE_WEIGHT, _RIDGE_WEIGHT = 25.0, 0.25, 12.5


@fields(
    growing=("points", "stored"),
    unsaved=("slots", "x", "rounded", "vectors", "by_class", "fitted", "distances", "local"),
)
class Embeddings(NamedTuple):
    """The discriminant's statistics, and the stored embeddings, quantised to bytes."""

    counts: Records
    precision: Floats  # The inverse of the ridge plus the scatter within the classes.
    means: Floats  # Coordinate × class.
    norms: Floats  # Of each mean, squared, under the precision.
    seen: Integers  # Rows of each class,
    kept: Integers  # and how many of them are stored.
    points: NDArray[np.int8]
    stored: Records  # Each point's class, and the scale of its coordinates.
    slots: Integers
    # The current row as a unit vector and rounded, then scratch space.
    x: Floats
    rounded: NDArray[np.int8]
    vectors: Floats
    by_class: Floats
    fitted: Floats
    distances: Floats
    local: local_ridge.LocalRidge


def init(shape: Shape) -> Embeddings:
    """Return a blank model."""
    slots = shape.slots("embedding")
    size = min(len(slots), _MAX_DIMENSION)
    return Embeddings(
        scalars(stored=0, next=0, rows=0),
        aligned((size, size), np.float64, np.eye(size) / _RIDGE),
        aligned((size, shape.labels), np.float64),
        np.zeros(shape.labels),
        np.zeros(shape.labels, np.int64),
        np.zeros(shape.labels, np.int64),
        aligned((64, size), np.int8),
        np.zeros(64, [("class", "u4"), ("scale", "f4")]),
        slots,
        np.zeros(size),
        np.zeros(size, np.int8),
        np.zeros((3, size)),
        np.zeros(shape.labels),
        np.zeros(shape.labels),
        np.zeros(_MOST_ROWS if size else 0),
        local_ridge.init(),
    )


def check(model: Embeddings, known: int) -> None:
    """Refuse restored counts and classes that do not fit the stored embeddings."""
    counts, room = model.counts[0], len(model.stored)
    require(0 < len(model.points) == room <= _MOST_ROWS, "the embeddings")
    require(0 <= counts["next"] <= counts["stored"] <= room, "the embeddings' count")
    require(counts["stored"] <= len(model.distances), "the embeddings' columns")
    require(within(model.stored["class"], 0, max(known, 1)), "the embeddings' classes")
    kept = np.bincount(model.stored["class"][: counts["stored"]], minlength=len(model.kept))
    require((kept == model.kept).all() and (kept <= model.seen).all(), "the embeddings' tally")


@step
def score(model: Embeddings, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the log-odds of the discriminant and of the neighbours' vote."""
    model.local.fit[0]["variance"] = math.nan
    if not (model.counts[0]["stored"] and _read(model, inputs.row.numbers)):
        return
    _discriminate(model, inputs.known)
    write_log_odds(model.by_class, inputs.known, scores, at)
    _vote(model, inputs.known)
    write_log_odds(model.by_class, inputs.known, scores, at + 1)


@step
def update(model: Embeddings, inputs: Inputs, truth: int, weight: float) -> None:
    """Update the class's mean and the shared precision, and store the embedding."""
    if not _read(model, inputs.row.numbers):
        return
    model.counts[0]["rows"] += 1
    model.seen[truth] += 1
    precision, gap, along = model.precision, model.vectors[0], model.vectors[1]
    share = 1 / min(model.seen[truth], _MEAN_ROWS)
    for index in range(len(gap)):
        gap[index] = model.x[index] - model.means[index, truth]
    _product(precision, gap, along)
    shrink = math.sqrt((1 - share) / (1 + (1 - share) * _dot(gap, along)))
    for index in range(len(gap)):
        along[index] *= shrink
    for index in range(len(gap)):
        line, factor = precision[index], along[index]
        for other in range(len(gap)):
            line[other] -= factor * along[other]
    _product(model.means, along, model.by_class[: inputs.known])
    for index in range(inputs.known):
        model.norms[index] -= model.by_class[index] ** 2

    mean = gap
    for index in range(len(gap)):
        mean[index] = model.means[index, truth] = model.means[index, truth] + share * gap[index]
    _product(precision, mean, along)
    model.norms[truth] = _dot(mean, along)
    _store(model, truth, inputs.known)


@step
def needs_maintenance(model: Embeddings) -> bool:
    """Return whether the store is full and may still grow."""
    return model.counts[0]["stored"] == len(model.stored) < _MOST_ROWS


def maintenance(model: Embeddings, jobs: dict[str, Any]) -> Embeddings:
    """Return the model with twice the room for embeddings."""
    room = min(2 * len(model.stored), _MOST_ROWS)
    points, stored = lengthened(model.points, room), lengthened(model.stored, room)
    return model._replace(points=points, stored=stored)


@step
def _read(model: Embeddings, numbers: Floats) -> bool:
    """Make this the current row. Gives whether it has an embedding."""
    x = model.x
    for index in range(len(x)):
        x[index] = 0
    for index in range(len(model.slots)):
        value = numbers[model.slots[index]]
        flipped = index >= _MAX_DIMENSION and (index * index * 0x9E3779B1) >> 20 & 1
        if not math.isnan(value):
            x[index % _MAX_DIMENSION] += -value if flipped else value
    length = math.sqrt(_dot(x, x))
    for index in range(len(x) if length > 0 else 0):
        x[index] /= length
    return length > 0


@step
def _round(model: Embeddings) -> float:
    """Round the current row to bytes, and give what they must be multiplied by."""
    most, squares = 0.0, 0.0
    for value in model.x:
        most = max(most, abs(value))
    for index in range(len(model.x)):
        rounded = math.floor(model.x[index] * 127 / most + 0.5)
        model.rounded[index], squares = rounded, squares + rounded * rounded
    return 1 / math.sqrt(squares)


@step
def _discriminate(model: Embeddings, known: int) -> None:
    """Write each class's log-odds by the cosine of the row and its mean, centred and whitened."""
    centred, whitened, centre = model.vectors[0], model.vectors[1], model.vectors[2]
    logs, along_centre, classes = model.by_class[:known], model.fitted[:known], 0
    for index in range(known):
        classes += model.seen[index] > 0
    for index in range(len(centre)):  # The centre is the mean of the classes' means.
        total = 0.0
        for other in range(known):
            total += model.means[index, other]
        centre[index] = total / max(classes, 1)
        centred[index] = model.x[index] - centre[index]
    _product(model.precision, centre, whitened)
    _product(model.means, whitened, along_centre)
    centre_norm = _dot(centre, whitened)
    _product(model.precision, centred, whitened)
    _product(model.means, whitened, logs)
    row_norm, offset = _dot(centred, whitened), _dot(centre, whitened)
    for index in range(known):
        mean_norm = model.norms[index] - 2 * along_centre[index] + centre_norm
        cosine = (logs[index] - offset) / math.sqrt(max(row_norm * mean_norm, 1e-12))
        logs[index] = _COSINE_WEIGHT * cosine if model.seen[index] else -math.inf


@step
def _vote(model: Embeddings, known: int) -> None:
    """Write each class's log-odds by its neighbours, give or take a constant."""
    stored, votes, rounded = model.counts[0]["stored"], model.by_class, model.rounded
    scale, nearest = _round(model), math.inf
    for place in range(stored):
        product = local_ridge.dot(model.points[place], rounded)
        model.distances[place] = max(2 - 2 * product * scale * model.stored[place]["scale"], 0)
        nearest = min(nearest, model.distances[place])
    for index in range(known):
        votes[index] = _LEAST_VOTE
    for place in range(stored):
        closeness = (nearest + CLOSEST) / (model.distances[place] + CLOSEST)
        votes[model.stored[place]["class"]] += closeness**10
    local_ridge.fit(model.local, model.points, model.stored, model.distances[:stored])
    local_ridge.predict(model.local, model.stored, model.fitted[:known])
    for index in range(known):
        votes[index] = _VOTE_WEIGHT * math.log(votes[index]) + _RIDGE_WEIGHT * model.fitted[index]


@step
def _store(model: Embeddings, truth: int, known: int) -> None:
    """Store the current row. When full, it replaces the oldest row whose class is not scarce."""
    counts, room = model.counts[0], len(model.stored)
    place = counts["stored"]
    if place < room:
        counts["stored"] += 1
    else:
        place = counts["next"] % room
        while 2 * known * model.kept[model.stored[place]["class"]] < room:
            place = (place + 1) % room
        counts["next"] = place + 1
        model.kept[model.stored[place]["class"]] -= 1
    model.kept[truth] += 1
    model.stored[place]["class"], model.stored[place]["scale"] = truth, _round(model)
    for index in range(len(model.rounded)):
        model.points[place, index] = model.rounded[index]


@step
def _product(matrix: Floats, vector: Floats, out: Floats) -> None:
    """The vector times the matrix's first columns. In this order the sums vectorise."""
    for column in range(len(out)):
        out[column] = 0
    for index in range(len(vector)):
        line, factor = matrix[index], vector[index]
        for column in range(len(out)):
            out[column] += factor * line[column]


@step
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for index in range(len(one)):
        total += one[index] * other[index]
    return total


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(0, 1),
    init=init,
    score=score,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
)
