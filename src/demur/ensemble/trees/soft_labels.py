"""A sample of the pending rows, which join each fit of the trees with soft labels.

Where a label's delay depends on the label, the recent labelled rows are a biased sample: bookings
that were cancelled early, or payments that were risky enough to review. Trees would learn that
recent rows have that label. So each pending row that a later row's label has overtaken is fitted
too, with the labels of the rows that waited longer than it has. This is the Aalen–Johansen
estimator of competing risks (1978). Waits are counted in rows, as in `policy.censoring`.

That fixes how many pending rows will get each label. Which rows those are is left to the previous
trees, as in the E-step of expectation–maximisation.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.bisection import bisect_left
from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.steps import step
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.hashing import uniform
from demur.ensemble.trees import forest
from demur.ensemble.trees.sample import cells_of, store_cells

_BINS = 48  # Two to each doubling of the wait.
_MIDDLES = 2 ** ((np.arange(_BINS) + 0.5) / 2) - 1
_FITTED_ROWS = 4096  # A pending row is fitted once for each class, and a fit gets about so many.
_LEAST_AT_RISK = 1 / 8  # The share of rows taken to be old enough for any wait. It caps weights.
_EVIDENCE = 6.0  # Standard deviations of the G statistic, from which waits depend on the label.
_RAKING_ROUNDS = 30
_BIASED_SHARE = 0.05  # Of the recent labels. Fewer missing ones bias no expert by much.
# Under an assumed label, a silent row may belong to a new kind of fraud that is yet to be reported.
# In full, such rows would outweigh its first labels.
_SILENCE_WEIGHT = 0.25

_ROW = np.dtype(
    [
        ("number", "i8"),
        ("weight", "f8"),  # The inverse of its inclusion probability, or 0 once it has a label.
        ("fit_weight", "f8"),  # These two are as they were when the latest fit began.
        ("fit_bin", "i8"),
    ]
)


@fields(growing=("rows", "numbers", "features"))
class SoftLabels(NamedTuple):
    """The sampled pending rows in order, and how long the labels so far have waited."""

    counts: Records
    waits: NDArray[np.uint32]  # Bin × class: the count of labels.
    reports: Floats  # Of each class, under an assumed label.
    fit_shares: Floats32  # Bin × class: the soft label, for the latest fit.
    rows: Records
    numbers: Floats32
    features: Floats32


def init(numbers: int, features: int, classes: int) -> SoftLabels:
    """Return an empty sample for rows of this many numbers and history features."""
    return SoftLabels(
        scalars(
            rows=0,
            pending=0.0,  # The sum of their weights.
            decided=0,  # Rows that were offered, whether or not they were sampled.
            frontier=0,  # The latest row that had a label when a row was last decided.
            newest_labelled=0,
            is_out_of_order=False,  # Whether any label has overtaken a pending row.
            is_biased=False,  # See `begin_fit`.
        ),
        np.zeros((_BINS, classes), np.uint32),
        np.zeros(classes),
        np.zeros((_BINS, classes), np.float32),
        np.zeros(1, _ROW),
        np.zeros((1, numbers), np.float32),
        np.zeros((1, features), np.float32),
    )


def check(soft: SoftLabels) -> None:
    """Refuse a restored sample whose count or bins do not fit."""
    lengths = {len(soft.rows), len(soft.numbers), len(soft.features)}
    require(len(lengths) == 1 and 0 <= soft.counts[0]["rows"] <= len(soft.rows), "the soft labels")
    require(len(soft.rows) and within(soft.rows["fit_bin"], 0, _BINS), "the soft labels' bins")


@step
def record(soft: SoftLabels, number: int, cells: Floats32, classes: int) -> None:
    """Offer a decided row. `cells` is as for `sample.store_cells`.

    Nothing is stored while labels come in order, however late, since they are then a fair sample.
    """
    counts = soft.counts[0]
    counts["decided"] += 1
    counts["frontier"] = counts["newest_labelled"]
    if not counts["is_out_of_order"] or is_full(soft):
        return
    probability, place = _inclusion_probability(counts["pending"], classes), counts["rows"]
    if uniform(number) < probability:
        row = soft.rows[place]
        row["number"], row["weight"], row["fit_weight"] = number, 1 / probability, 0.0
        store_cells(cells, soft.numbers[place], soft.features[place])
        counts["rows"] += 1
        counts["pending"] += row["weight"]


@step
def observe(soft: SoftLabels, number: int, truth: int, assumes: bool) -> None:
    """Count how long a row's label waited, and take the row out of the sample.

    Without an assumed label, only a label that was overtaken shows that skipped rows get one.
    """
    counts = soft.counts[0]
    wait = max(counts["frontier"] - number, 0)
    skips = number > counts["newest_labelled"] + 1
    counts["is_out_of_order"] |= wait > 0 or (assumes and skips)
    counts["newest_labelled"] = max(counts["newest_labelled"], number)
    soft.waits[_bin(wait), truth] += 1
    remove(soft, number)


@step
def notice(soft: SoftLabels, number: int, truth: int) -> None:
    """Count a label that contradicts the assumed one. Its row is no longer silent."""
    soft.reports[truth] += 1
    remove(soft, number)


@step
def remove(soft: SoftLabels, number: int) -> None:
    """Take a row out of the sample, if it is there."""
    counts = soft.counts[0]
    place = bisect_left(soft.rows["number"], number, counts["rows"])
    if place < counts["rows"] and soft.rows[place]["number"] == number:
        counts["pending"] -= soft.rows[place]["weight"]
        soft.rows[place]["weight"] = 0.0


@step
def is_full(soft: SoftLabels) -> bool:
    """Return whether the sample must be compacted or grown."""
    return soft.counts[0]["rows"] == len(soft.rows)


def with_room(soft: SoftLabels, classes: int) -> SoftLabels:
    """Return the sample without the rows that are no longer needed, and at most half full."""
    _thin(soft, classes)
    count = soft.counts[0]["rows"]
    kept = np.flatnonzero(soft.rows["weight"][:count] + soft.rows["fit_weight"][:count])
    arrays = soft.rows, soft.numbers, soft.features
    length = max(2 * len(kept), _FITTED_ROWS // 16)
    rows, numbers, features = (lengthened(array[kept], length) for array in arrays)
    soft.counts[0]["rows"] = len(kept)
    return soft._replace(rows=rows, numbers=numbers, features=features)


def begin_fit(soft: SoftLabels, classes: int, assumes: bool, labels: float) -> None:
    """Fix the rows and soft labels of the next fit, so that later labels do not change it.

    The fit stands for so many `labels`. If many more are overdue, and their waits depend on the
    label, the labels in hand are marked as biased.
    """
    _thin(soft, classes)
    counts = soft.counts[0]
    rows = soft.rows[: counts["rows"]]
    waits, observed = counts["frontier"] - rows["number"], soft.waits.astype(float)
    is_used = (waits > 0) & (assumes or _depends_on_label(observed))
    rows["fit_weight"] = rows["weight"] * is_used
    rows["fit_bin"] = [_bin(wait) for wait in waits.clip(0).tolist()]
    soft.fit_shares[:] = labels_to_come(observed, counts["decided"])
    overdue = _by_wait(soft, classes).sum()
    counts["is_biased"] = not assumes and overdue > _BIASED_SHARE * labels
    if assumes:  # Every silent row gets a label. Until some have, go by the reports so far.
        rates = soft.reports / max(counts["decided"], soft.reports.sum(), 1)
        rates[0] = 1 - rates.sum()  # The assumed label is class 0.
        soft.fit_shares[:] += np.outer(np.maximum(1 - soft.fit_shares.sum(axis=1), 0), rates)
        soft.fit_shares[:] *= _SILENCE_WEIGHT


def for_fit(
    soft: SoftLabels, classes: int, trees: forest.Forest
) -> tuple[Integers, Integers, Floats]:
    """Return the examples that `begin_fit` fixed: each one's place, class and weight."""
    weights = _by_wait(soft, classes)
    used = np.flatnonzero(weights.any(axis=1))
    if len(used):
        cells = cells_of(soft.numbers[used], soft.features[used])
        weights[used] = _raked(forest.probabilities(trees, cells, classes), weights[used])
    places, truths = np.nonzero(weights)
    return places, truths, weights[places, truths]


def labels_to_come(waits: Floats, decided: int) -> Floats:
    """Return, for each bin of the wait so far, the probability of getting each class later.

    A bin's sum is under 1 if some labels never come, so rows that are lost count for little.
    """
    at_risk = np.maximum(decided - _MIDDLES, _LEAST_AT_RISK * max(decided, 1))
    incidence = waits / at_risk[:, None]
    later = np.cumsum(incidence[::-1], axis=0)[::-1] - incidence / 2
    still_pending = later.sum(axis=1) + max(1 - incidence.sum(), 0)
    return later / np.maximum(still_pending, 1e-12)[:, None]


def _by_wait(soft: SoftLabels, classes: int) -> Floats:
    """Return the weight of each row as each class, going by its wait alone."""
    rows = soft.rows[: soft.counts[0]["rows"]]
    return rows["fit_weight"][:, None] * soft.fit_shares[rows["fit_bin"], :classes]


def _raked(probabilities: Floats, weights: Floats) -> Floats:
    """Return the probabilities, scaled to have the weights' total in each row and each class.

    This is iterative proportional fitting. So the trees' own bias cannot change any class's share.
    """
    raked = probabilities + 1e-9
    for _ in range(_RAKING_ROUNDS):
        raked *= weights.sum(axis=0) / np.maximum(raked.sum(axis=0), 1e-300)
        raked *= (weights.sum(axis=1) / raked.sum(axis=1))[:, None]
    return raked


def _depends_on_label(waits: Floats) -> bool:
    """Return whether a G-test finds that the wait and the label are dependent."""
    by_bin, by_class, is_seen = waits.sum(axis=1), waits.sum(axis=0), waits > 0
    freedom = (np.count_nonzero(by_bin) - 1) * (np.count_nonzero(by_class) - 1)
    expected = np.outer(by_bin, by_class)[is_seen] / max(waits.sum(), 1)
    statistic = 2 * waits[is_seen] @ np.log(waits[is_seen] / expected)
    return bool(freedom > 0 and statistic > freedom + _EVIDENCE * math.sqrt(2 * freedom))


def _thin(soft: SoftLabels, classes: int) -> None:
    """Lower each row's inclusion probability to the present one, if that is less."""
    counts = soft.counts[0]
    rows = soft.rows[: counts["rows"]]
    probability = _inclusion_probability(counts["pending"], classes)
    is_kept = (rows["weight"] > 0) & (uniform(rows["number"]) < probability)  # type: ignore[arg-type]
    rows["weight"] = np.maximum(rows["weight"], 1 / probability) * is_kept
    counts["pending"] = rows["weight"].sum()


@step
def _inclusion_probability(pending: float, classes: int) -> float:
    return min(_FITTED_ROWS / max(classes, 2) / max(pending, 1.0), 1.0)


@step
def _bin(wait: int) -> int:
    return min(int(2 * math.log2(1.0 + wait)), _BINS - 1)
