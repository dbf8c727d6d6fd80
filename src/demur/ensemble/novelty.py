"""Novelty detection: whether a row's embedding resembles no label that the model knows.

A row's *doubt* is high if the labelled rows neither span it nor agree on it. That alone misses the
rows of a new topic that lie close to a known one. But a new topic is also a cluster of doubtful
rows, nearer to each other than to labelled rows. So a row's *score* adds the doubts of the recent
rows near it, and its conformal p-value is the share of labelled rows that scored as high.

A row is novel if its p-value is under a level, which is normally tiny. A CUSUM statistic (Page,
1954) gathers the evidence of too many small p-values among rows that no label has explained. The
level rises with it, since new topics are then in the stream, and every answer to them is wrong.

The model goes on learning and the scores of neighbours are dependent, so no error rate is
guaranteed. The constants were chosen on banking77, with seven intents held out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import DecisionContext, Floats, Integers, Records, scalars
from demur.core.parts import require
from demur.core.steps import step
from demur.ensemble import local_ridge
from demur.ensemble.arrays import fields
from demur.ensemble.experts.embeddings import CLOSEST, Embeddings

_RECENT_ROWS, _NEIGHBOURS = 1536, 16
_SUPPORT_WEIGHT = 3.0  # Of the ridge regression's highest output, against its log variance.
_DOUBT_POWER = 0.8
_MOST_CLOSENESS = 2.0  # Of a recent row. At 1 it is as near as the nearest labelled rows.
_MOST_DOUBT = 3.0  # Of a recent row, over the current one's. Its topic may have been learned since.

_BINS, _LEAST_SCORE, _BIN_WIDTH = 128, -12.0, 0.125
_LEAST_LABELLED = 100  # That the histogram needs.
# Scores fall as the model learns, so it remembers this share of the labelled rows, within limits.
_MEMORY_SHARE, _LEAST_MEMORY, _MOST_MEMORY = 0.05, 200.0, 2000.0

# The statistic's alternative: this share of the rows have exponential p-values of this mean.
_NEW_SHARE, _NEW_P_VALUE = 0.08, 0.05
_MOST_EVIDENCE = 11.0  # A log likelihood ratio. The cap lets the level fall again soon.
_LEAST_LEVEL, _MOST_LEVEL, _LEVEL_GROWTH = 0.01, 0.4, 1.5


@fields(unsaved=("row", "distances", "nearest"))
class Novelty(NamedTuple):
    """The recent rows, labelled or not, and the scores that rows of known labels have had."""

    counts: Records
    labelled: Floats  # A histogram of the score.
    points: NDArray[np.int8]  # A ring buffer of embeddings, rounded as the expert's are.
    recent: Records  # The scale and the doubt of each.
    row: Records  # The current row, and then scratch space.
    distances: Floats
    nearest: Integers


def init(dimension: int) -> Novelty:
    """Return a detector that has seen no row. Without an embedding it has no room for any."""
    room = _RECENT_ROWS if dimension else 0
    return Novelty(
        scalars(rows=0, labelled=0.0, evidence=0.0),
        np.zeros(_BINS),
        np.zeros((room, dimension), np.int8),
        np.zeros(room, [("scale", "f4"), ("doubt", "f4")]),
        scalars(scale=0.0, doubt=0.0, score=math.nan, copy=-1),  # `copy` is a place in `recent`.
        np.zeros(room),
        np.zeros(_NEIGHBOURS, np.int64),
    )


def check(novelty: Novelty) -> None:
    """Refuse a restored count that would index outside the recent rows."""
    require(novelty.counts[0]["rows"] >= 0, "the count of recent embeddings")


@step
def inspect(novelty: Novelty, embeddings: Embeddings) -> None:
    """Score the row that the embeddings' expert has just scored. With no embedding it is NaN."""
    row, fit, point = novelty.row[0], embeddings.local.fit[0], embeddings.rounded
    row["score"], row["copy"] = math.nan, -1
    if math.isnan(fit["variance"]):
        return
    log_doubt = math.log(fit["variance"] + 1e-9) - _SUPPORT_WEIGHT * fit["support"]
    row["doubt"] = math.exp(_DOUBT_POWER * log_doubt)
    row["scale"] = 1 / math.sqrt(local_ridge.dot(point, point))

    distances = novelty.distances[: min(novelty.counts[0]["rows"], _RECENT_ROWS)]
    for place in range(len(distances)):
        product = local_ridge.dot(novelty.points[place], point)
        distances[place] = 2 - 2 * product * row["scale"] * novelty.recent[place]["scale"]
        if distances[place] < CLOSEST:  # A copy is no further sign of a topic.
            distances[place], row["copy"] = math.inf, place
    total = row["doubt"]
    for rank in range(local_ridge.find_nearest(novelty.nearest, distances)):
        place = novelty.nearest[rank]
        closeness = ((fit["reach"] + CLOSEST) / (distances[place] + CLOSEST)) ** 3
        doubt = min(novelty.recent[place]["doubt"], _MOST_DOUBT * row["doubt"])
        total += min(closeness, _MOST_CLOSENESS) * doubt
    # The row's own doubt counts again, or its many neighbours would hide a lone outlier.
    row["score"] = math.log(total * math.sqrt(row["doubt"]))


@step
def is_novel(novelty: Novelty) -> bool:
    """Return whether the current row is novel."""
    level = _LEAST_LEVEL * math.exp(_LEVEL_GROWTH * novelty.counts[0]["evidence"])
    return _p_value(novelty) < min(level, _MOST_LEVEL)


@step
def record(novelty: Novelty, embeddings: Embeddings) -> None:
    """Add a decided row to the evidence and to the recent rows, unless it is a copy of one."""
    counts, row = novelty.counts[0], novelty.row[0]
    if math.isnan(row["score"]) or row["copy"] >= 0:
        return
    _add_evidence(novelty, _log_likelihood_ratio(novelty))
    place = counts["rows"] % _RECENT_ROWS
    counts["rows"] += 1
    novelty.recent[place]["scale"], novelty.recent[place]["doubt"] = row["scale"], row["doubt"]
    for index in range(len(embeddings.rounded)):
        novelty.points[place, index] = embeddings.rounded[index]


@step
def update(novelty: Novelty, embeddings: Embeddings, context: DecisionContext) -> None:
    """Count a row whose label was asked for and was known. An audit stands for 1/p rows."""
    inspect(novelty, embeddings)
    counts, row, prediction = novelty.counts[0], novelty.row[0], context.prediction
    if math.isnan(row["score"]):
        return
    # The label explains the row, which is no longer evidence of a new topic.
    _add_evidence(novelty, -max(_log_likelihood_ratio(novelty), 0.0))
    if row["copy"] >= 0:  # The model may have learned its topic while it waited.
        novelty.recent[row["copy"]]["doubt"] = row["doubt"]
    is_sampled = prediction.audit and prediction.audit_probability > 0
    weight = 1 / prediction.audit_probability if is_sampled else 1.0
    counts["labelled"] += weight
    memory = min(max(_MEMORY_SHARE * counts["labelled"], _LEAST_MEMORY), _MOST_MEMORY)
    kept = math.exp(-weight / memory)
    for at in range(_BINS):
        novelty.labelled[at] *= kept
    novelty.labelled[_bin(row["score"])] += weight


@step
def _p_value(novelty: Novelty) -> float:
    """The share of labelled rows that scored as high as the current row, or 1 if unknown."""
    if math.isnan(novelty.row[0]["score"]):
        return 1.0
    own, above, labelled = _bin(novelty.row[0]["score"]), 0.0, 0.0
    for at in range(_BINS):
        labelled += novelty.labelled[at]
        above += novelty.labelled[at] * (at >= own)
    return (above + 1) / (labelled + 1) if labelled >= _LEAST_LABELLED else 1.0


@step
def _log_likelihood_ratio(novelty: Novelty) -> float:
    """Of the current row's p-value, in a stream with new topics against one without."""
    density = math.exp(-_p_value(novelty) / _NEW_P_VALUE) / _NEW_P_VALUE
    return math.log(1 - _NEW_SHARE + _NEW_SHARE * density)


@step
def _add_evidence(novelty: Novelty, change: float) -> None:
    counts = novelty.counts[0]
    counts["evidence"] = min(max(counts["evidence"] + change, 0.0), _MOST_EVIDENCE)


@step
def _bin(score: float) -> int:
    return min(max(int((score - _LEAST_SCORE) / _BIN_WIDTH), 0), _BINS - 1)
