"""An expert of gradient-boosted trees (Friedman, 2001), and the schedule of their fits.

A fit starts at one decided row and is adopted a fixed number of rows later. So it can run in the
background, and its result does not depend on how long it takes, or on a save in between.

Each class costs a tree in every round. So past `MOST_GROUPS` classes the trees predict a *group* of
classes, which is a hashed output code, and the other experts tell a group's classes apart. Classes
are dealt to the groups in the order of their first labels, which keeps the commonest apart.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Floats32, Integers, Records, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.parts import Arrays, arrays_of, require, within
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
MOST_GROUPS = 10
_MOST_CLASSES = 100  # Of more, a group says too little to be worth its fits.
MISSING = -1e30

_MOST_NUMBERS = 256
_FIRST_LABELS = 256  # With fewer, the other experts do as well.
_REFIT_GROWTH = 0.2  # A fit is due when the summed error has grown by this share.
_REFIT_GROWTH_IF_GROUPED = 1.0  # Fits of groups are the dearest, and only a part of the answer.
_REFIT_GROWTH_IF_UNUSED = 3.0  # While the trees are unused: by this share, for a shorter fit.
_LEAST_WEIGHT = 0.05  # In the stacker. Below it they are unused,
_MINOR_WEIGHT = 0.35  # and below this too if labels are fresh
_MOST_FORESEEN = 0.25  # and the ensemble was confident and right on this share of their mistakes.
_LEAST_HARDNESS = 0.02  # Of a row that the trees get right, over its class's share.
_FIRST_HARDNESS = 0.2  # Before there are trees.
_LEAST_SURPRISE = 0.001  # So that trees without mistakes are still fitted again, if seldom.
_WAIT = 1 / 128  # Rows until a fit is adopted, for each label so far,
_LONGEST_WAIT = 4096  # up to about a second of a busy service.


@fields(unsaved=("settings", "slots", "cells", "logs", "later", "shares", "kinds"))
class Boosted(NamedTuple):
    """The fitted trees, their training sample, and the schedule's counters."""

    counts: Records
    sample: sample.Sample
    soft_labels: soft_labels.SoftLabels
    forest: forest.Forest
    labels: Floats  # Of each group.
    columns: Records  # Those that had histories when the latest fit began.
    settings: Records
    slots: Integers
    cells: Floats32  # The current row: numbers at even places, and history features at odd ones.
    logs: Floats  # Its log-odds,
    later: Floats  # and the later rounds' part.
    shares: Floats  # What each cell adds to them.
    kinds: Integers  # Of each of `slots`, as `columns.kinds_of` gives them.


def init(shape: Shape) -> Boosted:
    """Return an expert with no trees and an empty sample."""
    slots = shape.slots("number", "category", "time")[: _MOST_NUMBERS * shape.trees]
    features = columns.feature_count(shape) * shape.trees
    return Boosted(
        scalars(
            classes=0,  # Here and in the sample, each group counts as one class.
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
        soft_labels.init(len(slots), features, MOST_GROUPS),
        forest.init(),
        np.zeros(MOST_GROUPS),
        np.full(columns.MOST_COLUMNS, -1, selection.COLUMN),
        scalars(seed=shape.seed, assumes=shape.assumed != NO_LABEL),
        slots,
        np.zeros(2 * max(len(slots), features), np.float32),
        np.zeros(MOST_GROUPS),
        np.zeros(MOST_GROUPS),
        np.zeros(2 * max(len(slots), features)),
        columns.kinds_of(shape)[slots],
    )


def check(model: Boosted, known: int) -> None:
    """Refuse restored counts, rows or trees that do not fit their arrays."""
    counts, most = model.counts[0], min(known, MOST_GROUPS)
    require(0 <= counts["fit_classes"] <= counts["classes"] <= most, "the trees' classes")
    require(0 <= counts["fit_rows"] <= model.sample.counts[0]["rows"], "the fit in progress")
    require(within(model.columns["first"], -1, model.sample.features.shape[1]), "the trees' rates")
    sample.check(model.sample, counts["classes"])
    soft_labels.check(model.soft_labels)
    forest.check(model.forest, len(model.cells), most)


@step
def has_scores(model: Boosted, known: int) -> bool:
    """Return whether there are fitted trees for this many classes."""
    return model.forest.counts[0]["classes"] > 0 and known <= _MOST_CLASSES


@step
def corrects_bias(model: Boosted, known: int) -> bool:
    """Return whether delays bias the labels in hand, and the trees alone can correct that."""
    is_biased = model.soft_labels.counts[0]["is_biased"] > 0
    return is_biased and has_scores(model, known) and known <= MOST_GROUPS


@step
def score(model: Boosted, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the trees' log-odds, and the part of them that the later rounds add."""
    if not len(model.slots) or inputs.known > _MOST_CLASSES:
        return
    for index in range(len(model.slots)):
        number = inputs.row.numbers[model.slots[index]]
        model.cells[2 * index] = min(number, -MISSING) if number > MISSING else MISSING
    for index in range(len(inputs.features)):
        feature = inputs.features[index]
        model.cells[2 * index + 1] = min(feature, -MISSING) if feature > MISSING else MISSING
    fitted, groups = model.forest.counts[0]["classes"], min(inputs.known, MOST_GROUPS)
    if fitted:
        forest.predict(model.forest, model.cells, model.logs, model.later)
        mean = 0.0
        for index in range(fitted):
            mean += model.logs[index] / fitted
        for index in range(fitted, groups):
            model.logs[index], model.later[index] = mean, 0.0
        write_log_odds(model.logs, groups, scores, at)
        write_log_odds(model.later, groups, scores, at + 1)
        for index in range(groups, inputs.known):
            for column in range(at, at + SCORES):
                scores[index, column] = scores[index % MOST_GROUPS, column]


@step
def slope(model: Boosted, feature: int, reach: float) -> float:
    """Return how the score of two classes changes with a feature, by a central difference."""
    cell, logs, rise = 2 * feature + 1, model.shares, 0.0  # `logs` and `later` are still needed.
    value = model.cells[cell]
    for sign in (-1.0, 1.0):
        model.cells[cell] = value + sign * reach
        forest.predict(model.forest, model.cells, logs, logs)
        rise -= sign * logs[1]  # The trees speak for the second class, and the score for the first.
    model.cells[cell] = value
    return rise / (2 * reach * LOGIT_PER_PROBIT)


@step
def explain(model: Boosted, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the log-odds to the row's numbers and history features."""
    if not has_scores(model, inputs.known):
        return
    for index in range(len(model.shares)):
        model.shares[index] = 0.0
    for side in range(attribution.sides(attributions)):
        index, factor = attribution.side(attributions, side)
        index %= MOST_GROUPS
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
    if not len(model.slots) or inputs.known > _MOST_CLASSES:
        return
    groups, truth = min(inputs.known, MOST_GROUPS), truth % MOST_GROUPS
    model.counts[0]["classes"] = groups
    model.labels[truth] += 1
    counts, labels = model.counts[0], model.sample.counts[0]["offered"] + 1
    hardness, surprise = _FIRST_HARDNESS, 1 - model.labels[truth] / labels
    if model.forest.counts[0]["classes"]:
        odds = 0.0
        for index in range(groups):
            if index != truth:
                odds += math.exp(min(model.logs[index] - model.logs[truth], 30.0))
        hardness = surprise = odds / (1 + odds)
        if hardness > 0.5:
            counts["mistakes"] += 1
            foreseen = weight != 1
            counts["foreseen"] += (foreseen - counts["foreseen"]) / min(counts["mistakes"], 200)
    counts["surprise"] += surprise + _LEAST_SURPRISE
    rarity = labels / (model.labels[truth] * groups)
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
    elif taken["offered"] >= _FIRST_LABELS and 2 <= known <= _MOST_CLASSES:
        is_minor = not is_stale and weight < _MINOR_WEIGHT and counts["foreseen"] > _MOST_FORESEEN
        is_unused = is_minor or weight < _LEAST_WEIGHT
        share = _REFIT_GROWTH_IF_GROUPED if known > MOST_GROUPS else _REFIT_GROWTH
        share = _REFIT_GROWTH_IF_UNUSED if is_unused else share
        growth = share * min(counts["fitted"], sample.HORIZON)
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


def link_columns(model: Boosted, chosen: columns.Columns) -> None:
    """Note which columns have histories. A fit in progress keeps those that it began with."""
    if len(model.slots) and not model.counts[0]["fit_rows"]:
        model.columns[:] = chosen.chosen[list(selection.FIELDS)]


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
        fitted = (job[1] if is_current else Job(_problem(model))).result()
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
    *used, has_entities = selection.select(
        model.columns, model.slots, model.kinds, numbers, features, truths, weights
    )
    fitted, shares = sample.for_fit(kept, count)
    pending, soft_truths, soft_shares = soft_labels.for_fit(
        model.soft_labels, counts["fit_classes"], model.forest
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
        has_entities,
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
