"""An expert of gradient-boosted trees (Friedman, 2001), and the schedule of their fits.

A fit starts at one decided row and is adopted a fixed number of rows later. So it can run in the
background, and its result does not depend on how long it takes, or on a save in between.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, Floats, Floats32, Integers, Records, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.parts import Arrays, arrays_of, require
from demur.core.steps import step
from demur.ensemble import attribution
from demur.ensemble.arrays import fields
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.history import columns
from demur.ensemble.inputs import Inputs, Shape, write_log_odds
from demur.ensemble.trees import fitting, forest, sample, selection, soft_labels
from demur.ensemble.trees.job import Job

SCORES = 2  # The log-odds, and the later rounds' part, by which the stacker can stop early.
MOST_CLASSES = 10  # Each costs a tree a round.
MISSING = -1e30

_MOST_NUMBERS = 256
_FIRST_LABELS = 256  # With fewer, the other experts do as well.
_REFIT_GROWTH = 0.2  # A fit is due when the summed error has grown by this share.
_REFIT_GROWTH_IF_UNUSED = 3.0  # While the trees are unused: by this share, for a shorter fit.
_LEAST_WEIGHT = 0.05  # In the stacker. Below it they are unused,
_MINOR_WEIGHT = 0.35  # and below this too if labels are fresh
_MOST_FORESEEN = 0.25  # and the ensemble was confident and right on this share of their mistakes.
_LEAST_HARDNESS = 0.02  # Of a row that the trees get right, over its class's share.
_FIRST_HARDNESS = 0.2  # Before there are trees.
_LEAST_SURPRISE = 0.001  # So that trees without mistakes are still fitted again, if seldom.
_WAIT = 1 / 128  # Rows until a fit is adopted, for each label so far,
_LONGEST_WAIT = 4096  # up to about a second of a busy service.


@fields(unsaved=("settings", "slots", "cells", "logs", "later", "shares", "sources", "is_ignored"))
class Boosted(NamedTuple):
    """The fitted trees, their training sample, and the schedule's counters."""

    counts: Records
    sample: sample.Sample
    soft_labels: soft_labels.SoftLabels
    forest: forest.Forest
    labels: Floats  # Of each class.
    settings: Records
    slots: Integers
    cells: Floats32  # The current row: numbers at even places, and history features at odd ones.
    logs: Floats  # Its log-odds,
    later: Floats  # and the later rounds' part.
    shares: Floats  # What each cell adds to them.
    sources: Integers  # For each label rate that must pass `selection`, its column's slot, or -1.
    is_ignored: NDArray[np.bool_]  # For each of `slots`, whether fits leave it out.


def init(shape: Shape) -> Boosted:
    """Return an expert with no trees and an empty sample."""
    slots = shape.slots("number", "category", "time")[: _MOST_NUMBERS * shape.trees]
    features = columns.feature_count(shape) * shape.trees
    return Boosted(
        scalars(
            classes=0,
            surprise=0.0,  # The chances given to wrong classes, summed over all labels,
            fitted=0.0,  # and over those before the last fit.
            due=False,
            is_brief=False,  # The last fit, or the one due.
            mistakes=0,
            foreseen=0.0,  # Their recent share.
            wait=0,  # Rows until the fit in progress is adopted.
            fit_rows=0,  # Its rows and classes, or 0.
            fit_classes=0,
            fits=0,
        ),
        sample.init(len(slots), features),
        soft_labels.init(len(slots), features, MOST_CLASSES),
        forest.init(),
        np.zeros(MOST_CLASSES),
        scalars(seed=shape.seed, assumes=shape.assumed != NO_LABEL),
        slots,
        np.zeros(2 * max(len(slots), features), np.float32),
        np.zeros(MOST_CLASSES),
        np.zeros(MOST_CLASSES),
        np.zeros(2 * max(len(slots), features)),
        np.full(features, -1),
        np.zeros(len(slots), bool),
    )


def check(model: Boosted, known: int) -> None:
    """Refuse restored counts, rows or trees that do not fit their arrays."""
    counts, most = model.counts[0], min(known, MOST_CLASSES)
    require(0 <= counts["fit_classes"] <= counts["classes"] <= most, "the trees' classes")
    require(0 <= counts["fit_rows"] <= model.sample.counts[0]["rows"], "the fit in progress")
    sample.check(model.sample, counts["classes"])
    soft_labels.check(model.soft_labels)
    forest.check(model.forest, len(model.cells), most)


@step
def has_scores(model: Boosted, known: int) -> bool:
    """Return whether there are fitted trees for this many classes."""
    return model.forest.counts[0]["classes"] > 0 and known <= MOST_CLASSES


@step
def corrects_bias(model: Boosted, known: int) -> bool:
    """Return whether delays bias the labels in hand, which only the trees correct."""
    return has_scores(model, known) and model.soft_labels.counts[0]["is_biased"] > 0


@step
def score(model: Boosted, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the trees' log-odds, and the part of them that the later rounds add."""
    if not len(model.slots) or inputs.known > MOST_CLASSES:
        return
    for index in range(len(model.slots)):
        number = inputs.row.numbers[model.slots[index]]
        model.cells[2 * index] = min(number, -MISSING) if number > MISSING else MISSING
    for index in range(len(inputs.features)):
        feature = inputs.features[index]
        model.cells[2 * index + 1] = min(feature, -MISSING) if feature > MISSING else MISSING
    fitted = model.forest.counts[0]["classes"]
    if fitted:
        forest.predict(model.forest, model.cells, model.logs, model.later)
        mean = 0.0
        for index in range(fitted):
            mean += model.logs[index] / fitted
        for index in range(fitted, inputs.known):
            model.logs[index], model.later[index] = mean, 0.0
        write_log_odds(model.logs, inputs.known, scores, at)
        write_log_odds(model.later, inputs.known, scores, at + 1)


@step
def explain(model: Boosted, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the log-odds to the row's numbers and history features."""
    if not has_scores(model, inputs.known):
        return
    for index in range(len(model.shares)):
        model.shares[index] = 0.0
    for side in range(attribution.sides(attributions)):
        index, factor = attribution.side(attributions, side)
        if model.forest.counts[0]["classes"] == 2:  # Its trees speak for the second class.
            index, factor = (0, factor * (2 * index - 1)) if index < 2 else (index, 0.0)
        else:
            factor *= 2
        factor *= attributions.weights[at] / LOGIT_PER_PROBIT
        forest.attribute(model.forest, model.cells, index, factor, model.shares)
    for index in range(len(model.slots)):
        attributions.slots[model.slots[index]] += model.shares[2 * index]
    for index in range(len(attributions.features)):
        attributions.features[index] += model.shares[2 * index + 1]


@step
def update(model: Boosted, inputs: Inputs, truth: int, weight: float) -> None:
    """Offer the current row to the sample, with a priority that grows with the trees' error."""
    if not len(model.slots) or inputs.known > MOST_CLASSES:
        return
    model.counts[0]["classes"] = inputs.known
    model.labels[truth] += 1
    counts, labels = model.counts[0], model.sample.counts[0]["offered"] + 1
    hardness, surprise = _FIRST_HARDNESS, 1 - model.labels[truth] / labels
    if model.forest.counts[0]["classes"]:
        odds = 0.0
        for index in range(inputs.known):
            if index != truth:
                odds += math.exp(min(model.logs[index] - model.logs[truth], 30.0))
        hardness = surprise = odds / (1 + odds)
        if hardness > 0.5:
            counts["mistakes"] += 1
            foreseen = weight != 1
            counts["foreseen"] += (foreseen - counts["foreseen"]) / min(counts["mistakes"], 200)
    counts["surprise"] += surprise + _LEAST_SURPRISE
    rarity = labels / (model.labels[truth] * inputs.known)
    for _ in range(round(inputs.sample_weight)):  # The sample has no weights, so it gets copies.
        sample.offer(
            model.sample, model.cells, truth, min(hardness + _LEAST_HARDNESS * rarity, 1.0)
        )


@step
def schedule(model: Boosted, known: int, weight: float, is_stale: bool) -> None:
    """Advance the schedule by one decided row.

    Fits start here and not at a label, so that a batch of labels costs only one.
    """
    counts, taken = model.counts[0], model.sample.counts[0]
    if counts["fit_rows"]:
        counts["wait"] -= 1
    elif taken["offered"] >= _FIRST_LABELS and 2 <= known <= MOST_CLASSES:
        is_minor = not is_stale and weight < _MINOR_WEIGHT and counts["foreseen"] > _MOST_FORESEEN
        is_unused = is_minor or weight < _LEAST_WEIGHT
        growth = (_REFIT_GROWTH_IF_UNUSED if is_unused else _REFIT_GROWTH) * min(
            counts["fitted"], sample.HORIZON
        )
        is_outgrown = counts["is_brief"] and is_stale and not is_unused
        if is_outgrown or counts["surprise"] > counts["fitted"] + growth:
            counts["due"], counts["is_brief"] = True, is_unused


@step
def needs_maintenance(model: Boosted) -> bool:
    """Return whether a fit is due to start or be adopted, or the sample is full."""
    counts = model.counts[0]
    is_ready = counts["fit_rows"] > 0 and counts["wait"] <= 0
    is_full = sample.is_full(model.sample) or soft_labels.is_full(model.soft_labels)
    return counts["due"] > 0 or is_ready or is_full


def link_features(model: Boosted, chosen: columns.Columns) -> None:
    """Record which label rates must pass feature selection, and which columns fits leave out.

    An entity's rate is always used, and its hash never, since splits on a hash only memorise.
    """
    if len(model.sources):
        found = columns.chosen(chosen)
        is_entity = found["events"] >= 0
        model.sources[found["first"]] = np.where(is_entity, -1, found["slot"])
        hashed = found["slot"][is_entity & (chosen.kinds[found["slot"]] == columns.CATEGORY)]
        model.is_ignored[:] = np.isin(model.slots, hashed)


def maintenance(model: Boosted, jobs: dict[str, Any]) -> Boosted:
    """Grow or thin the sample, adopt a finished fit, or start one."""
    counts, taken = model.counts[0], model.sample.counts[0]
    if soft_labels.is_full(model.soft_labels):
        roomier = soft_labels.with_room(model.soft_labels, counts["classes"])
        return model._replace(soft_labels=roomier)
    most = sample.most_rows(model.sample, counts["classes"])
    if sample.is_full(model.sample) and len(model.sample.rows) < most:
        return model._replace(sample=sample.grown(model.sample, most))
    if counts["fit_rows"]:  # Also early if the sample is full, since thinning would lose its rows.
        job = jobs.pop("trees", None)
        is_current = job and job[0] == counts["fits"]
        fitted = job[1].result() if is_current else fitting.fit(_problem(model))
        counts["fit_rows"] = counts["fit_classes"] = counts["wait"] = counts["due"] = 0
        return model._replace(forest=fitted)
    if sample.is_full(model.sample):
        sample.thin(model.sample, most)
        return model
    counts["fit_rows"], counts["fit_classes"] = taken["rows"], counts["classes"]
    counts["fitted"], counts["due"] = counts["surprise"], False
    counts["wait"] = min(1 + _WAIT * taken["offered"], _LONGEST_WAIT)
    counts["fits"] += 1
    assumes, labels = model.settings[0]["assumes"], sample.weights(model.sample, taken["rows"])
    soft_labels.begin_fit(model.soft_labels, counts["classes"], assumes, labels.sum())
    jobs["trees"] = int(counts["fits"]), Job(_problem(model))
    return model


def _problem(model: Boosted) -> fitting.Problem:
    """Copy the training data of the current fit, without most easy rows or useless columns."""
    counts, kept = model.counts[0], model.sample
    count = counts["fit_rows"]
    numbers, features, rows = kept.numbers[:count], kept.features[:count], kept.rows[:count]
    truths, weights = rows["truth"].astype(np.int64), sample.weights(kept, count)
    used = [np.flatnonzero((array != array[:1]).any(axis=0)) for array in (numbers, features)]
    used[0] = used[0][~model.is_ignored[used[0]]]
    places = {slot: place for place, slot in enumerate(model.slots.tolist())}
    for rate in np.flatnonzero(model.sources >= 0):
        place = places.get(model.sources[rate])
        if place is None or not selection.is_informative(
            numbers[:, place], features[:, rate], truths, weights
        ):
            used[1] = used[1][(used[1] < rate) | (used[1] >= rate + columns.VALUE_FEATURES)]
    fitted, shares = sample.for_fit(kept, count)
    pending, soft_truths, soft_shares = soft_labels.for_fit(
        model.soft_labels, counts["fit_classes"]
    )
    values = [
        [own.numbers[chosen].take(used[0], axis=1), own.features[chosen].take(used[1], axis=1)]
        for own, chosen in ((kept, fitted), (model.soft_labels, pending))
    ]
    return fitting.Problem(
        np.block(values),
        np.concatenate([2 * used[0], 2 * used[1] + 1]),
        np.concatenate([truths[fitted], soft_truths]),
        np.concatenate([shares, soft_shares]),
        count,
        float(np.average(rows["hardness"][count // 2 :], weights=weights[count // 2 :])),
        bool(counts["is_brief"]),
        int(counts["fit_classes"]),
        int(model.settings[0]["seed"]) + int(counts["fits"]),
    )


def _from_version_1(blank: Boosted, old: Arrays) -> Arrays:
    """Convert the part that 0.2.0 saved, whose sample lacks the newer history features."""
    features = old["sample.features"]
    missing = blank.sample.features.shape[1] - features.shape[1]
    return arrays_of(blank) | old | {"sample.features": np.pad(features, [(0, 0), (0, missing)])}


EXPERT = Expert(
    version=2,
    scores=SCORES,
    slow=(0, 1),
    init=init,
    score=score,
    explain=explain,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
    upgrade=_from_version_1,
)
