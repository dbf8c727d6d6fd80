"""Online calibration: from a guess's margin to its risk, the probability that it is wrong.

This is Platt scaling with more inputs, as a Bayesian logistic regression of which guesses proved
right. Its weights follow a random walk, and are tracked by an extended Kalman filter. The logistic
link makes the mean risk match the error rate even where mistakes are very rare, which a probit link
does not. A margin *at face value* is read as a probit, without calibration.

Guesses that are made on the same labels err together. So two of the weights are a random effect,
an AR(1) process that reverts to zero: it absorbs a bad or lucky stretch, which the lasting weights
would otherwise chase one label delay too late.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32, Records, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.simd import aligned, exp, load, store, total, where
from demur.core.steps import step
from demur.policy.memos import (
    DOUBT_RISE,
    KIND,
    MARGIN,
    NOVELTY,
    NOVELTY_RISE,
    STALENESS,
    SURPRISE,
)

KINDS = 3
INPUTS = 16
_EFFECT_INTERCEPT, _EFFECT_SLOPE = 12, 13  # The places of the random effect among them,
_DOUBT = 14  # and of the rise in the uncalibrated risk.
_IS_EFFECT = np.isin(range(INPUTS), (_EFFECT_INTERCEPT, _EFFECT_SLOPE)).astype(float)

# Chosen by the log loss on the runs of benchmarks/targets.py, unless a reason is given.
_KNEE = 1.5  # Margins beyond it, risks under 7%, get a slope of their own.
_WIDEST_MARGIN = 10.0  # A risk of 4e-8 at face value.
_PRIOR = 0.15  # The variance of a weight at first, and the most that drift brings it back to.
_DRIFT = 3e-6  # The variance that each weight gains with a row.
_STALE_DISCOUNT = 10.0  # Guesses made on the same labels err together, so each counts less.
_FAST_RATE, SLOW_RATE = 0.05, 0.001  # Of the moving averages over the latest rows, and over many.
_EFFECT_ROWS = 300.0  # The random effect fades by a factor of e over so many rows.
# After a concept drift the risk stays too high for long. So while it is overstated, the weights
# drift faster, by this times the square of the bias beyond what chance gives.
_RECOVERY_DRIFT = 30.0
_BIAS_NOISE = 0.5 * math.sqrt(SLOW_RATE / 2)  # The most that its standard deviation can be.


class Calibrator(NamedTuple):
    """A Gaussian posterior over the regression's weights, for each kind of row."""

    counts: Records
    weights: Floats  # Kind × input.
    covariance: Floats  # Kind × input × input.
    work: Floats  # The inputs, and their product with the covariance.


Calibrator.UNSAVED = ("work",)  # type: ignore[attr-defined]


def init(kinds: int = KINDS) -> Calibrator:
    """A calibrator that at first takes margins at face value."""
    counts = scalars(
        drift=0.0,  # The variance that the weights have gained since the last update.
        intercept_effect=0.0,  # Moving averages of the squares of the random effect's weights.
        slope_effect=0.0,
        surprise=0.0,  # Recent mistakes a row, beyond those expected.
        bias=0.0,  # The same over many more rows.
        novelty=0.0,  # That of the latest rows, and of many.
        usual_novelty=0.0,
        doubt=0.0,  # Likewise, their risk at face value.
        usual_doubt=0.0,
    )
    return Calibrator(
        counts,
        aligned((kinds, INPUTS), np.float64, LOGIT_PER_PROBIT * np.eye(INPUTS)[1]),
        aligned((kinds, INPUTS, INPUTS), np.float64, _PRIOR * np.eye(INPUTS)),
        aligned((2, INPUTS), np.float64),
    )


@step
def note(
    calibrator: Calibrator, kind: int, margin: float, novelty: float, staleness: int, memo: Floats32
) -> None:
    """Write the calibrator's inputs for a guess into its memo."""
    counts = calibrator.counts[0]
    memo[KIND], memo[NOVELTY], memo[STALENESS] = kind, novelty, staleness
    memo[MARGIN] = math.copysign(_WIDEST_MARGIN, margin) if abs(margin) > _WIDEST_MARGIN else margin
    memo[NOVELTY_RISE] = max(counts["novelty"] - counts["usual_novelty"], 0.0)
    memo[DOUBT_RISE] = math.log((counts["doubt"] + 0.01) / (counts["usual_doubt"] + 0.01))
    memo[SURPRISE] = counts["surprise"] / (1 + _FAST_RATE * staleness)


@step
def kind_of(memo: Floats32) -> int:
    """The kind of a memo's row, which is in bounds even if it comes from a damaged file."""
    return 2 if memo[KIND] == 2 else 1 if memo[KIND] == 1 else 0


@step
def risk(calibrator: Calibrator, memo: Floats32, first_label: bool) -> float:
    """The probability that the guess is wrong. `first_label`: it is the first ever learned."""
    if math.isnan(memo[MARGIN]):
        return 1.0
    counts, remaining = calibrator.counts[0], _remaining(memo[STALENESS])
    mean, _, variance = _log_odds(calibrator, memo, first_label, remaining)
    # A rise in doubt may not lower the risk. When labels stop, it goes far beyond any in training.
    mean -= max(calibrator.weights[kind_of(memo), _DOUBT], 0.0) * max(memo[DOUBT_RISE], 0.0)
    # The effect since the latest label is unknown, and taken to be as large as it has lately been.
    intercept, slope = _effect_inputs(memo)
    unknown = counts["intercept_effect"] * intercept**2 + counts["slope_effect"] * slope**2
    return _error_probability(mean, variance + (1 - remaining * remaining) * unknown)


@step
def record(calibrator: Calibrator, memo: Floats32, rows: int) -> None:
    """Update the moving averages of novelty and uncalibrated risk, which need no label."""
    counts, novelty, margin = calibrator.counts[0], memo[NOVELTY], memo[MARGIN]
    doubt = 0.5 if math.isnan(margin) else _error_probability(LOGIT_PER_PROBIT * margin, 0.0)
    latest, usual = max(_FAST_RATE, 1 / rows), max(SLOW_RATE, 1 / rows)
    counts["novelty"] += latest * (novelty - counts["novelty"])
    counts["usual_novelty"] += usual * (novelty - counts["usual_novelty"])
    counts["doubt"] += latest * (doubt - counts["doubt"])
    counts["usual_doubt"] += usual * (doubt - counts["usual_doubt"])


@step
def track(calibrator: Calibrator, stated: float, wrong: bool) -> None:
    """Update the moving averages of the residuals."""
    counts = calibrator.counts[0]
    counts["surprise"] += _FAST_RATE * (wrong - stated - counts["surprise"])
    counts["bias"] += SLOW_RATE * (wrong - stated - counts["bias"])
    counts["drift"] += _RECOVERY_DRIFT * min(counts["bias"] + _BIAS_NOISE, 0.0) ** 2


@step
def update(
    calibrator: Calibrator,
    memo: Floats32,
    first_label: bool,
    wrong: bool,
    weight: float,
    spacing: float,
) -> None:
    """Take one Kalman step on whether a guess was wrong. Such labels are `spacing` rows apart."""
    if math.isnan(memo[MARGIN]):
        return
    counts = calibrator.counts[0]
    counts["drift"] += _DRIFT * spacing
    _fade_effect(calibrator, kind_of(memo), _remaining(spacing))
    mean, variance, lasting_variance = _log_odds(calibrator, memo, first_label, 1.0)
    weight /= discount(memo, spacing)
    probability = _error_probability(mean, lasting_variance)
    information = weight * probability * (1 - probability)
    gain = 1 / (1 + information * variance)
    kind, spread = kind_of(memo), calibrator.work[1]
    weights, covariance = calibrator.weights[kind], calibrator.covariance[kind]
    for half in range(2):
        along = load(spread, half)
        store(weights, load(weights, half) + gain * weight * (probability - wrong) * along, half)
        for index in range(INPUTS):
            at = 2 * index + half
            shrunk = load(covariance, at) - gain * information * (along * spread[index])
            store(covariance, shrunk, at)
    for index in range(INPUTS):
        if covariance[index, index] < _PRIOR:  # Clipping it could leave the matrix indefinite.
            covariance[index, index] += counts["drift"]
    counts["drift"] = 0.0
    intercept, slope = weights[_EFFECT_INTERCEPT], weights[_EFFECT_SLOPE]
    counts["intercept_effect"] += SLOW_RATE * (intercept * intercept - counts["intercept_effect"])
    counts["slope_effect"] += SLOW_RATE * (slope * slope - counts["slope_effect"])


@step
def discount(memo: Floats32, spacing: float) -> float:
    """How many such guesses, `spacing` rows apart, are worth one independent guess."""
    return 1 + _STALE_DISCOUNT * _stale(memo) / spacing


@step
def _stale(memo: Floats32) -> float:
    """A guess's staleness on a log scale, which is 1 at about a thousand rows."""
    return math.log(1.0 + memo[STALENESS]) / 7 if memo[STALENESS] else 0.0


@step
def _effect_inputs(memo: Floats32) -> tuple[float, float]:
    """The inputs of the random effect. Fresh guesses have none, since `surprise` follows them."""
    stale = _stale(memo)
    return 1.5 * stale, stale * memo[MARGIN]


@step
def _remaining(rows: float) -> float:
    """The share of the random effect that is left after so many rows."""
    return exp(-rows / _EFFECT_ROWS)


@step
def _fade_effect(calibrator: Calibrator, kind: int, remaining: float) -> None:
    """Take the Kalman filter's prediction step for the random effect."""
    weights, covariance = calibrator.weights[kind], calibrator.covariance[kind]
    factors = where(load(_IS_EFFECT, 1) > 0.0, remaining, 1.0)  # It lies in a row's second half.
    store(weights, load(weights, 1) * factors, 1)
    for index in range(INPUTS):
        store(covariance, load(covariance, 2 * index + 1) * factors, 2 * index + 1)
    for effect in range(_EFFECT_INTERCEPT, _EFFECT_SLOPE + 1):
        for at in range(2 * effect, 2 * effect + 2):
            store(covariance, load(covariance, at) * remaining, at)
        covariance[effect, effect] += _PRIOR * (1 - remaining * remaining)


@step
def _error_probability(mean: float, variance: float) -> float:
    """The logistic function averaged over normal log-odds, by MacKay's probit approximation."""
    return 1 / (1 + exp(mean / math.sqrt(1 + math.pi / 8 * variance)))


@step
def _log_odds(
    calibrator: Calibrator, memo: Floats32, first_label: bool, effect: float
) -> tuple[float, float, float]:
    """The log-odds that the guess is right: mean, variance, and variance without the effect.

    `effect` is the share of the random effect that applies.
    """
    x, spread = calibrator.work[0], calibrator.work[1]
    margin, novelty, surprise = memo[MARGIN], memo[NOVELTY], 3 * memo[SURPRISE]
    x[0], x[1], x[2] = 1.0, margin, min(_KNEE - margin, 0.0)
    x[3], x[4] = surprise, surprise * margin
    x[5] = 0.2 if first_label else -0.2
    x[6], x[7] = novelty, 0.2 * novelty * margin
    stale = _stale(memo)
    half = stale / 2  # An input's scale sets how far its weight is expected to go.
    x[8], x[9], x[10], x[11] = half, half * margin, half * x[2], half * x[5]
    x[_EFFECT_INTERCEPT] = x[_EFFECT_SLOPE] = 0.0
    x[_DOUBT], x[15] = memo[DOUBT_RISE], stale * memo[NOVELTY_RISE] * margin

    kind = kind_of(memo)
    weights, covariance = calibrator.weights[kind], calibrator.covariance[kind]
    low, high = load(covariance, 0) * x[0], load(covariance, 1) * x[0]
    for index in range(1, INPUTS):
        low += load(covariance, 2 * index) * x[index]
        high += load(covariance, 2 * index + 1) * x[index]
    lasting_variance = max(total(low * load(x, 0) + high * load(x, 1)), 0.0)

    intercept, slope = _effect_inputs(memo)
    x[_EFFECT_INTERCEPT], x[_EFFECT_SLOPE] = effect * intercept, effect * slope
    for index in range(_EFFECT_INTERCEPT, _EFFECT_SLOPE + 1):
        low += load(covariance, 2 * index) * x[index]
        high += load(covariance, 2 * index + 1) * x[index]
    store(spread, low, 0)
    store(spread, high, 1)
    mean = total(load(weights, 0) * load(x, 0) + load(weights, 1) * load(x, 1))
    return mean, max(total(low * load(x, 0) + high * load(x, 1)), 0.0), lasting_variance
