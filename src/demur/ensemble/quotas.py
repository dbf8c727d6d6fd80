"""Quotas that labels must earn: the part of the guard that acts before labels come.

While labels are late, each row is put in a *group* by what needs no label: its distance to the
nearest recent row, and how many unlabelled rows lie closer to it than any labelled one. Groups
describe how rows are spaced and not where they lie, so a new cluster of junk falls into the same
groups as the last one did.

A group's *load* is its count among the latest rows. A row is *held*, and so not answered, while its
group's load is over the quota. The quota follows the highest load at which the group's guesses have
proved right, and mistakes take it back. This is additive increase and decrease, much as a network
sender finds how many packets it may leave unacknowledged. The design is our own, and
docs/explanation/attacks.md says what it does and does not bound.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats32, Records, Row, scalars
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.arrays import fields
from demur.ensemble.experts import neighbours
from demur.ensemble.experts.neighbours import ROWS, Memory

GROUP, LOAD, HELD = range(MEMO_SIZE := 3)  # Its section of a memo. Group 0 stands for none.

_DISTANCES = 16  # Each bin of the distance is twice as wide as the last,
_LEAST_EXPONENT = -10  # from 2 to this power of a standard deviation.
# The unlabelled rows that lie closer than any labelled one. If rows are exchangeable, k or more do
# with probability 2^-k, in any dimension.
_CROWDED, _PACKED = 5, 20
# Where rows follow each other closely, as a sensor's do, their spacing varies with the time of day.
# So all rows that lie close to each of the last few share one group.
_RUN = 3
_MUCH_CLOSER = 4.0  # A ratio of squared distances.
_RUN_GROUP = 1
_GROUPS = 2 + _DISTANCES * 4 * 2  # By distance, crowding and flag.

_FIRST_LABELS = 250  # These show the usual loads, and until they have come
_FIRST_QUOTA = 6.0  # only near-copies of unlabelled rows have a quota.
_HEADROOM, _FREE_LOAD = 2.0, 3.0  # The quota is so many times the proven load, plus so many rows.
_TOLERANCE = 0.12  # The error beyond the usual at which a quota neither grows nor shrinks.
_GAIN = 2.0  # The proven load that one mistake takes back,
_GAIN_SHARE = 1 / 16  # or this share of the load if that is more.
_MAX_DEFICIT = 4.0  # It can fall so far below 0, so that a few lucky guesses do not reopen a group.

_GROUP = np.dtype([("load", "f8"), ("last_row", "i8"), ("peak", "f8"), ("proven", "f8")])


@fields(unsaved=("distances",))
class Quotas(NamedTuple):
    """The latest rows that were decided on late labels, and each group's load and record."""

    counts: Records
    groups: Records
    points: Floats32  # As in `neighbours.Memory`, but of rows that need have no label.
    vacancy: Floats32
    distances: Floats32


def init(memory: Memory) -> Quotas:
    """Return quotas that have seen no row, for rows like those of this memory."""
    return Quotas(
        scalars(rows=0, labels=0, usual_labels=0, error=0.0),  # The last two: of unsuspected rows.
        np.zeros(_GROUPS, _GROUP),
        aligned(memory.points.shape, np.float32),
        aligned((ROWS,), np.float32, neighbours.FAR),
        aligned((ROWS,), np.float32),
    )


@step
def inspect(quotas: Quotas, memory: Memory, row: Row, flagged: bool, memo: Floats32) -> bool:
    """Note the current row's group, load and whether it is held, in its section of a memo.

    It is `flagged` if its labelled neighbours have a bad record. Returns whether it lies much
    closer to an unlabelled row than to any labelled one, whose record then says little about it.
    """
    to_labelled = memory.counts[0]["nearest"]
    to_recent = neighbours.measure(memory, row, quotas.points, quotas.vacancy, quotas.distances)
    is_apart = _MUCH_CLOSER * to_recent < to_labelled
    if memory.counts[0]["stored"] >= ROWS:
        index = _group(quotas, min(to_recent, to_labelled), to_labelled, is_apart, flagged)
        memo[GROUP], memo[LOAD] = index, 1 + _load(quotas, index)
        if quotas.counts[0]["labels"] >= _FIRST_LABELS:
            quota = _HEADROOM * quotas.groups[index]["proven"] + _FREE_LOAD
            memo[HELD] = memo[LOAD] > quota and not _is_in_runs(quotas)
        else:
            memo[HELD] = is_apart and index != _RUN_GROUP and memo[LOAD] > _FIRST_QUOTA
    return is_apart


@step
def record(quotas: Quotas, memory: Memory, memo: Floats32) -> None:
    """Count the row that `inspect` was last given, and store it in place of the oldest."""
    counts, group = quotas.counts[0], quotas.groups[int(memo[GROUP])]
    group["load"], group["last_row"] = memo[LOAD], counts["rows"]
    neighbours.store_point(memory, quotas.points, quotas.vacancy, counts["rows"] % ROWS)
    counts["rows"] += 1


@step
def update(quotas: Quotas, memo: Floats32, risk: float, is_wrong: bool, is_suspect: bool) -> None:
    """Move the quota of a labelled row's group, by whether the guess made at the time was wrong.

    A suspect row is expected to err as the others do. Any other may also err at its stated `risk`.
    """
    if not 0 < memo[GROUP] < _GROUPS:
        return
    counts, group = quotas.counts[0], quotas.groups[int(memo[GROUP])]
    counts["labels"] += 1
    if not is_suspect:
        counts["usual_labels"] += 1
        rate = 1 / min(counts["usual_labels"], 2 * _FIRST_LABELS)
        counts["error"] += rate * (is_wrong - counts["error"])
    ceiling = max(group["peak"], memo[LOAD])
    if counts["labels"] < _FIRST_LABELS and not (memo[HELD] > 0 and is_wrong):
        group["proven"] = ceiling
    else:
        expected = counts["error"] if is_suspect else max(counts["error"], risk)
        gain = max(_GAIN, _GAIN_SHARE * memo[LOAD])
        proven = group["proven"] + gain * (expected + _TOLERANCE - is_wrong)
        group["proven"] = min(max(proven, -_MAX_DEFICIT), ceiling)
    group["peak"] = max(group["peak"], group["proven"])


@step
def _load(quotas: Quotas, index: int) -> float:
    """Return a group's count of rows, faded to the present row."""
    group = quotas.groups[index]
    return group["load"] * math.exp((group["last_row"] - quotas.counts[0]["rows"]) / ROWS)


@step
def _is_in_runs(quotas: Quotas) -> bool:
    """Return whether most rows come in runs, as labels have shown to be normal for this stream.

    Injected rows would break the runs. So a change in such a stream is drift, and no row is held.
    """
    return min(_load(quotas, _RUN_GROUP), quotas.groups[_RUN_GROUP]["peak"]) > ROWS / 2


@step
def _group(
    quotas: Quotas, nearest: float, to_labelled: float, is_apart: bool, flagged: bool
) -> int:
    """Return the current row's group. All distances are squared."""
    rows, run = quotas.counts[0]["rows"], 0
    while run < _RUN and _MUCH_CLOSER * quotas.distances[(rows - 1 - run) % ROWS] < to_labelled:
        run += 1
    if run == _RUN:
        return _RUN_GROUP
    closer = 0
    for place in range(ROWS):
        closer += quotas.distances[place] < to_labelled
    crowding = 3 if closer >= _PACKED else 2 if closer >= _CROWDED else int(is_apart)
    distance = min(max(math.log2(nearest + 1e-12) / 2 - _LEAST_EXPONENT, 0), _DISTANCES - 1)
    return 2 + (int(distance) * 4 + crowding) * 2 + int(flagged)
