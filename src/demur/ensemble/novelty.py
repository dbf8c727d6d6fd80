"""Novelty detection: whether a row's embedding resembles no label that the model knows.

A row's score is the predictive variance of `local_ridge`, and its p-value is the share of labelled
rows that scored as high. A row is novel if that is tiny, or if the Benjamini–Hochberg procedure
over the latest rows rejects it, as in Bates, Candès, Lei, Romano and Sesia (2023). So a steady
stream loses few answers, and the bar falls when a new topic arrives. Unlike theirs, both samples
here are moving averages and the model goes on learning, so no error rate is guaranteed.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import DecisionContext, Floats
from demur.core.steps import step

_BINS = 64  # Of the standard deviation, which lies between 0 and 1.
_LABELLED_ROWS, _LATEST_ROWS = 2000, 500  # That the two histograms remember.
_LEAST_LABELLED = 100
_OUTLIER = 0.01  # The p-value under which a row is novel by itself.
# High, since a false discovery costs one review, and every answer to a novel row is wrong.
_FALSE_DISCOVERY_RATE = 0.6
_SIGNIFICANT = 3.0  # Standard errors by which the latest rows must exceed their expected count.


class Novelty(NamedTuple):
    """Histograms of the score: among labelled rows of known classes, and among the latest rows."""

    labelled: Floats
    latest: Floats


def init() -> Novelty:
    """Return empty histograms."""
    return Novelty(np.zeros(_BINS), np.zeros(_BINS))


@step
def is_novel(novelty: Novelty, variance: float) -> bool:
    """Return whether a row with this predictive variance is novel. NaN means no embedding."""
    if math.isnan(variance):
        return False
    labelled = latest = 0.0
    for at in range(_BINS):
        labelled, latest = labelled + novelty.labelled[at], latest + novelty.latest[at]
    if labelled < _LEAST_LABELLED:
        return False
    own, labelled_above, latest_above = _bin(variance), 1.0, 0.0
    for at in range(_BINS - 1, -1, -1):
        labelled_above += novelty.labelled[at]
        latest_above += novelty.latest[at]
        p_value = labelled_above / (labelled + 1)
        expected = p_value * latest
        is_excess = latest_above > expected + _SIGNIFICANT * math.sqrt(expected + 1)
        is_discovery = is_excess and expected <= _FALSE_DISCOVERY_RATE * latest_above
        if at <= own and (is_discovery or p_value < _OUTLIER):
            return True
    return False


@step
def record(novelty: Novelty, variance: float) -> None:
    """Count a decided row."""
    _add(novelty.latest, variance, 1.0, _LATEST_ROWS)


@step
def update(novelty: Novelty, variance: float, context: DecisionContext) -> None:
    """Count a row whose label was asked for and was known. An audit stands for 1/p rows."""
    prediction = context.prediction
    is_sampled = prediction.audit and prediction.audit_probability > 0
    weight = 1 / prediction.audit_probability if is_sampled else 1.0
    _add(novelty.labelled, variance, weight, _LABELLED_ROWS)


@step
def _add(histogram: Floats, variance: float, weight: float, remembered: int) -> None:
    if not math.isnan(variance):
        kept = math.exp(-weight / remembered)
        for at in range(_BINS):
            histogram[at] *= kept
        histogram[_bin(variance)] += weight


@step
def _bin(variance: float) -> int:
    return min(int(math.sqrt(variance) * _BINS), _BINS - 1)
