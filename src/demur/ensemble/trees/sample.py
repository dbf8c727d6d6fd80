"""The trees' training sample, which is bounded and favours recent rows, hard ones and rare classes.

This is priority sampling (Duffield, Lund and Thorup, 2007). A row is kept while its importance over
a uniform draw exceeds a threshold. Its weight in a fit is the inverse of its inclusion probability,
which corrects for hardness but keeps the bias towards recent rows.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.hashing import uniform

_FIRST_ROWS = 32
_MOST_ROWS = 32768
_MOST_CELLS = 1 << 21  # 8 MB.
_KEPT = 0.75  # Of a full sample.
_EASY = 0.15  # A fit draws from rows of less hardness, which saves a third and measured no worse,
_LEAST_FITTED = 2000  # if it still has so many.
HORIZON = 30_000.0  # In summed hardness. A row's importance falls by e over so much.

_ROW = np.dtype([("priority", "f8"), ("recency", "f8"), ("hardness", "f4"), ("truth", "i4")])


@fields(growing=("rows", "numbers", "features"))
class Sample(NamedTuple):
    """The sampled rows. Their priorities and recencies are logarithms."""

    counts: Records
    rows: Records
    numbers: Floats32
    features: Floats32


def init(numbers: int, features: int) -> Sample:
    """Return an empty sample for rows of this many numbers and history features."""
    return Sample(
        scalars(rows=0, offered=0, hardness=0.0, recency=0.0, threshold=-math.inf),
        np.zeros(_FIRST_ROWS, _ROW),
        np.zeros((_FIRST_ROWS, numbers), np.float32),
        np.zeros((_FIRST_ROWS, features), np.float32),
    )


def check(sample: Sample, known: int) -> None:
    """Refuse a restored sample whose counts or classes do not fit."""
    rows = sample.counts[0]["rows"]
    require(len(sample.rows) == len(sample.numbers) == len(sample.features), "the trees' sample")
    require(0 <= rows <= len(sample.rows) >= _FIRST_ROWS, "the trees' sample's count")
    require(within(sample.rows["truth"][:rows], 0, known), "the trees' sample's classes")


@step
def offer(sample: Sample, cells: Floats32, truth: int, hardness: float) -> None:
    """Add a row if its priority is high enough. `hardness` is at most 1."""
    counts = sample.counts[0]
    counts["offered"] += 1
    counts["hardness"] += hardness
    counts["recency"] += hardness / min(counts["hardness"], HORIZON)
    priority = counts["recency"] + math.log(hardness / uniform(counts["offered"]))
    place = counts["rows"]
    if priority > counts["threshold"] and place < len(sample.rows):
        row = sample.rows[place]
        row["priority"], row["recency"] = priority, counts["recency"]
        row["hardness"], row["truth"] = hardness, truth
        store_cells(cells, sample.numbers[place], sample.features[place])
        counts["rows"] += 1


@step
def store_cells(cells: Floats32, numbers: Floats32, features: Floats32) -> None:
    """Copy a row's numbers from the even places of `cells`, and its features from the odd ones."""
    for index in range(len(numbers)):
        numbers[index] = cells[2 * index]
    for index in range(len(features)):
        features[index] = cells[2 * index + 1]


def cells_of(numbers: Floats32, features: Floats32) -> Floats32:
    """Return stored rows as a matrix of cells. This undoes `store_cells`."""
    cells = np.zeros((len(numbers), 2 * max(numbers.shape[1], features.shape[1])), np.float32)
    cells[:, 0::2][:, : numbers.shape[1]] = numbers
    cells[:, 1::2][:, : features.shape[1]] = features
    return cells


@step
def is_full(sample: Sample) -> bool:
    """Return whether the sample must grow or be thinned."""
    return sample.counts[0]["rows"] == len(sample.rows)


def most_rows(sample: Sample, classes: int) -> int:
    """Return the sample's capacity. A fit's time grows with rows, columns and classes."""
    cells = _MOST_CELLS // (1 + sample.numbers.shape[1] + sample.features.shape[1])
    return min(_MOST_ROWS, cells) * 2 // max(classes, 2)


def grown(sample: Sample, most: int) -> Sample:
    """Return the sample with more room, up to `most` rows."""
    length = min(4 * len(sample.rows), most)
    return Sample(sample.counts, *(lengthened(array, length) for array in sample[1:]))


def thin(sample: Sample, most: int) -> None:
    """Raise the threshold, and drop the rows of the lowest priority."""
    counts, priorities = sample.counts[0], sample.rows["priority"]
    rank = -int(_KEPT * most) - 1
    counts["threshold"] = np.partition(priorities, rank)[rank]
    kept = np.flatnonzero(priorities > counts["threshold"])
    for array in sample[1:]:
        array[: len(kept)] = array.take(kept, axis=0)
    counts["rows"] = len(kept)


def for_fit(sample: Sample, count: int) -> tuple[Integers, Floats]:
    """Return which of the first `count` rows to fit, and their weights."""
    draws, cut = (sample.rows["priority"] - sample.rows["recency"])[:count], -math.inf
    if count > _LEAST_FITTED:
        cut = min(math.log(_EASY), np.partition(draws, -_LEAST_FITTED)[-_LEAST_FITTED])
    chosen = np.flatnonzero(draws > cut)
    return chosen, weights(sample, count, math.exp(-cut))[chosen]


def weights(sample: Sample, count: int, most_lead: float = math.inf) -> Floats:
    """Return the first rows' weights: a hardest row's inclusion probability over their own."""
    rows = sample.rows[:count]
    lead = np.exp(np.minimum(rows["recency"] - sample.counts[0]["threshold"], 30))
    return np.minimum(lead, 1) / np.minimum(np.minimum(lead, most_lead) * rows["hardness"], 1)
