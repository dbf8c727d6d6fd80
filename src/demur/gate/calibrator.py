"""From a guess's margin to its risk: a Bayesian logistic regression of which guesses proved right.

Its weights drift, and are tracked by an extended Kalman filter. The logistic link makes the mean
risk match the error rate even where mistakes are very rare, which a probit link does not.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Records, Singles, scalars
from demur.core.jit import step
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.simd import aligned, exp, load, store, total
from demur.gate.memos import KIND, MARGIN, NOVELTY, SHIFT, STALENESS, SURPRISE, UNSURE

KINDS = 3
INPUTS = 16

_KNEE = 1.5  # Margins beyond it, risks under 7%, get a slope of their own.
_WIDEST_MARGIN = 10.0
_PRIOR = 0.08  # The variance of a weight at first, and the most that drift brings it back to.
_DRIFT = 3e-6
_EARLY_DRIFT = 170.0  # Over the labels squared: the first ones tell of a model that knew little.
_DOUBT = 0.8  # π/8 for independent rows (MacKay, 1992). Neighbouring rows are not.
_SURPRISE_RATE = 0.1
_FRESH = 16.0  # The staleness at which the latest labels' surprise counts half.
_SHIFT_RATE = 0.05
_USUAL_RATE = 0.001
_SHIFT_WEIGHT = 0.0
_STALE_WEIGHT = 15.0
_STALE_IN = 0.5
_UNSURE_WEIGHT = 0.0
_UNSURE_IN = 1.0
_SHIFT_IN = 3.0
_UNSURE_RATE = 0.05
_STALE_NOV = 0.0
_STALE_PRIOR = 0.0
_SAFE = 0.05  # Right guesses of a lower risk say little each, so to save time
_SAFE_BATCH = 8.0  # one is learned for so many.


class Calibrator(NamedTuple):
    counts: Records
    weights: Floats  # Kind × input.
    covariance: Floats  # Kind × input × input.
    work: Floats  # The inputs, and their product with the covariance.


Calibrator.UNSAVED = ("work",)  # type: ignore[attr-defined]


def init() -> Calibrator:
    """One model for each kind of row. At first each takes margins at face value."""
    counts = scalars(
        labels=0,
        safe=0,  # Right guesses of a low risk that are yet to be learned,
        drift=0.0,  # and the drift meanwhile.
        surprise=0.0,  # Recent mistakes a row, beyond those expected.
        unsure=0.0,
        usual_unsure=0.0,
        novelty=0.0,  # That of the latest rows,
        usual_novelty=0.0,  # and of many.
    )
    return Calibrator(
        counts,
        aligned((KINDS, INPUTS), np.float64, LOGIT_PER_PROBIT * np.eye(INPUTS)[1]),
        aligned((KINDS, INPUTS, INPUTS), np.float64, _PRIOR * np.eye(INPUTS)),
        aligned((2, INPUTS), np.float64),
    )


@step
def note(
    calibrator: Calibrator, kind: int, margin: float, novelty: float, staleness: int, memo: Singles
) -> None:
    """Write down all that the risk of a guess depends on."""
    counts = calibrator.counts[0]
    memo[KIND], memo[NOVELTY], memo[STALENESS] = kind, novelty, staleness
    memo[MARGIN] = math.copysign(_WIDEST_MARGIN, margin) if abs(margin) > _WIDEST_MARGIN else margin
    memo[SHIFT] = max(counts["novelty"] - counts["usual_novelty"], 0.0)
    memo[UNSURE] = math.log((counts["unsure"] + 0.01) / (counts["usual_unsure"] + 0.01))
    memo[SURPRISE] = counts["surprise"] * _FRESH / (_FRESH + staleness)


@step
def kind_of(memo: Singles) -> int:
    """Within bounds, even from a damaged file."""
    return 2 if memo[KIND] == 2 else 1 if memo[KIND] == 1 else 0


@step
def risk(calibrator: Calibrator, memo: Singles, first_label: bool) -> float:
    """The chance that the guess is wrong. `first_label`: it is the first that was ever learned."""
    if math.isnan(memo[MARGIN]):
        return 1.0
    mean, variance = _log_odds(calibrator, memo, first_label)
    mean /= (
        1
        + (
            _SHIFT_WEIGHT * memo[SHIFT]
            + _UNSURE_WEIGHT * max(memo[UNSURE], 0.0)
            + _STALE_PRIOR
            + _STALE_NOV * max(memo[NOVELTY], 0.0)
        )
        * calibrator.work[0, 8]
        / _STALE_IN
    )
    return 1 / (1 + exp(mean / math.sqrt(1 + _DOUBT * variance)))


@step
def record(calibrator: Calibrator, memo: Singles, rows: int) -> None:
    counts = calibrator.counts[0]
    counts["novelty"] += max(_SHIFT_RATE, 1 / rows) * (memo[NOVELTY] - counts["novelty"])
    face = 1 / (1 + exp(1.7 * memo[MARGIN])) if memo[MARGIN] == memo[MARGIN] else 0.5
    counts["unsure"] += max(_UNSURE_RATE, 1 / rows) * (face - counts["unsure"])
    counts["usual_unsure"] += max(_USUAL_RATE, 1 / rows) * (face - counts["usual_unsure"])
    change = memo[NOVELTY] - counts["usual_novelty"]
    counts["usual_novelty"] += max(_USUAL_RATE, 1 / rows) * change


@step
def track_surprise(calibrator: Calibrator, stated: float, wrong: bool) -> None:
    counts = calibrator.counts[0]
    counts["surprise"] += _SURPRISE_RATE * (wrong - stated - counts["surprise"])


@step
def update(
    calibrator: Calibrator, memo: Singles, first_label: bool, stated: float, wrong: bool
) -> None:
    """Learn how a guess fared whose risk was `stated`."""
    if math.isnan(memo[MARGIN]):
        return
    counts, weight = calibrator.counts[0], 1.0
    counts["labels"] += 1
    counts["drift"] += _DRIFT + _EARLY_DRIFT / (counts["labels"] + 100.0) ** 2
    if not wrong and stated < _SAFE:
        counts["safe"] += 1
        if counts["safe"] < _SAFE_BATCH:
            return
        counts["safe"], weight = 0, _SAFE_BATCH

    mean, variance = _log_odds(calibrator, memo, first_label)
    weight /= 1 + _STALE_WEIGHT * calibrator.work[0, 8] / _STALE_IN
    chance = 1 / (1 + exp(mean / math.sqrt(1 + math.pi / 8 * variance)))
    information = weight * chance * (1 - chance)
    gain = 1 / (1 + information * variance)
    kind, spread = kind_of(memo), calibrator.work[1]
    weights, covariance = calibrator.weights[kind], calibrator.covariance[kind]
    for half in range(2):
        along = load(spread, half)
        store(weights, load(weights, half) + gain * weight * (chance - wrong) * along, half)
        for index in range(INPUTS):
            at = 2 * index + half
            shrunk = load(covariance, at) - gain * information * (along * spread[index])
            store(covariance, shrunk, at)
    for index in range(INPUTS):
        if covariance[index, index] < _PRIOR:  # Clipping it could leave the matrix indefinite.
            covariance[index, index] += counts["drift"]
    counts["drift"] = 0.0


@step
def _log_odds(calibrator: Calibrator, memo: Singles, first_label: bool) -> tuple[float, float]:
    """The mean and variance of the log-odds that the guess is right."""
    x, spread = calibrator.work[0], calibrator.work[1]
    margin, novelty, surprise = memo[MARGIN], memo[NOVELTY], 3 * memo[SURPRISE]
    x[0], x[1], x[2] = 1.0, margin, min(_KNEE - margin, 0.0)
    x[3], x[4] = surprise, surprise * margin
    x[5] = 0.2 if first_label else -0.2
    x[6], x[7] = novelty, 0.2 * novelty * margin
    stale = math.log(1.0 + memo[STALENESS]) / 7 * _STALE_IN  # 1 at about a thousand rows.
    x[8], x[9], x[10], x[11] = stale, stale * margin, stale * x[2], stale * x[5]
    x[12], x[13] = stale * novelty, stale * x[7]
    x[14], x[15] = _UNSURE_IN * memo[UNSURE], _SHIFT_IN * stale * memo[SHIFT] * margin

    kind = kind_of(memo)
    weights, covariance = calibrator.weights[kind], calibrator.covariance[kind]
    low, high = load(covariance, 0) * x[0], load(covariance, 1) * x[0]
    for index in range(1, INPUTS):
        low += load(covariance, 2 * index) * x[index]
        high += load(covariance, 2 * index + 1) * x[index]
    store(spread, low, 0)
    store(spread, high, 1)
    mean = total(load(weights, 0) * load(x, 0) + load(weights, 1) * load(x, 1))
    return mean, max(total(low * load(x, 0) + high * load(x, 1)), 0.0)
