"""Feature selection: which of a row's numbers and history features a fit of the trees uses.

A label rate drifts as labels accumulate. Where it tells nothing that its column does not, as with
ages or a dozen categories, trees fitted with it measured worse.
"""

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Floats32, Integers, Records
from demur.ensemble.history import columns, events, velocity
from demur.ensemble.trees.fitting import MOST_BINS

FIELDS = "slot", "first", "events", "velocity", "is_id"
COLUMN = np.dtype([(name, "i4") for name in FIELDS])  # What is needed of `columns.COLUMN`.

_GLANCE = 256  # Rows.
_BINS = 48  # Of a column's distinct values.
_EVIDENCE = 4.0  # Standard errors,
_EVIDENCE_IF_NEW = 14.0  # or so many if values seldom recur, as with measurements:
_MOST_NEW = 1 / 3  # in more than this share of rows, a value has no label yet.
_ROWS = 8000  # The latest of the sample, whose rates rest on the most labels.


def select(
    chosen: Records,
    slots: Integers,
    kinds: Integers,
    numbers: Floats32,
    features: Floats32,
    truths: Integers,
    weights: Floats,
) -> tuple[Integers, Integers, bool]:
    """Return the places of the numbers and of the features to fit, and whether any is an entity's.

    `chosen` holds the columns with histories. `slots` and `kinds` describe the sample's `numbers`.
    """
    uses_number, uses_feature = _varies(numbers), _varies(features)
    places, has_entities = {slot: place for place, slot in enumerate(slots.tolist())}, False
    for slot, rate, first_event, first_velocity, is_id in chosen[chosen["first"] >= 0].tolist():
        place = places.get(slot)
        if first_event >= 0 and (is_id or place is None or not _is_skewed(numbers[:, place])):
            # An entity's rate is always used, and its hash never, since that only memorises.
            has_entities = True
            uses_number &= (slots != slot) | (kinds != columns.CATEGORY)
            continue
        if first_event >= 0:  # A measurement, which was taken for an id on a few rows.
            uses_feature[first_event : first_event + events.FEATURES] = False
            uses_feature[first_velocity : first_velocity + velocity.FEATURES] = False
        if place is None or not is_informative(
            numbers[:, place], features[:, rate], truths, weights
        ):
            uses_feature[rate : rate + columns.VALUE_FEATURES] = False
    used = np.flatnonzero(uses_number)
    if has_entities:
        # Each tree then sees half the share of columns. The row's own are given twice, so that only
        # the histories are thinned. A time's parts are there twice already, as clock features.
        used = np.append(used, used[kinds[used] > 0])
    return used, np.flatnonzero(uses_feature), has_entities


def _varies(cells: Floats32) -> NDArray[np.bool_]:
    """Return which columns are not constant. The last rows settle that for most of them."""
    varies = np.count_nonzero(cells[-_GLANCE:] != cells[:1], axis=0) > 0
    for column in np.flatnonzero(~varies):
        varies[column] = (cells[:, column] != cells[:1, column]).any()
    return varies


def _is_skewed(cells: Floats32) -> bool:
    """Return whether the cells that are present are as skewed as counts and amounts are."""
    present = cells[cells > -events.NEVER].astype(float)
    return len(present) > 0 and columns.skewness(present) > columns.SKEWED


def is_informative(cells: Floats32, rates: Floats32, truths: Integers, weights: Floats) -> bool:
    """Return whether the rate predicts the label, by a score test within bins of the column."""
    values, ranks = np.unique(cells[-_ROWS:], return_inverse=True)
    if len(values) <= MOST_BINS:  # Trees can tell so many apart by themselves.
        return False
    bins, weights = ranks * _BINS // len(values), weights[-_ROWS:]
    totals, products = np.bincount(bins, weights), weights
    for each in (rates[-_ROWS:], truths[-_ROWS:] > 0):
        products = products * (each - (np.bincount(bins, each * weights) / totals)[bins])
    needed = _EVIDENCE_IF_NEW if (rates[-_ROWS:] == 0).mean() > _MOST_NEW else _EVIDENCE
    return bool(products.sum() > needed * np.sqrt(np.square(products).sum()))
