"""The Kalman step for a halfspace with Gaussian weights, a probit likelihood and flipped labels.

This is assumed-density filtering. For a row x let m = w·x, k = Px and s = x·k. A label moves the
mean by w += pull·k and the covariance by P −= shrink·kkᵀ. Everything works on scalars and lanes.
"""

from demur.core.simd import Lanes, clip, exp, maximum, sqrt, where
from demur.core.steps import step

LOGIT_PER_PROBIT = 1.7
MAX_VARIANCE = 1e3  # Of a weight that drifts while no row tells anything about it.
_SCORE_LIMIT = 5.0


@step
def score(mean: Lanes, variance: Lanes) -> Lanes:
    """The margin in standard deviations: the chance of a positive label is Φ(score)."""
    return clip(mean / sqrt(1.0 + variance), _SCORE_LIMIT)


@step
def normal(z: Lanes) -> tuple[Lanes, Lanes]:
    """φ(z) and Φ(z), within 1e-5 (Abramowitz and Stegun 26.2.16)."""
    density = 0.3989422804014327 * exp(-0.5 * z * z)
    t = 1.0 / (1.0 + 0.33267 * abs(z))
    tail = density * t * (0.4361836 + t * (0.937298 * t - 0.1201676))
    return density, where(z < 0.0, tail, 1.0 - tail)


@step
def gains(mean: Lanes, variance: Lanes, label: float, flip: Lanes) -> tuple[Lanes, Lanes]:
    """`pull` and `shrink` for a label of ±1 that is flipped with probability `flip`."""
    scale = 1.0 / sqrt(1.0 + variance)
    z = clip(label * mean * scale, 6.0)
    density, chance = normal(z)
    signal = 1.0 - 2.0 * flip
    surprise = signal * density / (flip + signal * chance)
    return label * surprise * scale, maximum(surprise * (surprise + z), 0.0) * scale * scale


@step
def weighted(single: tuple[Lanes, Lanes], variance: Lanes, weight: Lanes) -> tuple[Lanes, Lanes]:
    """The gains for `weight` equal labels: a single one's Gaussian factor, to that power."""
    pull, shrink = single
    factor = weight / (1.0 + (weight - 1.0) * shrink * variance)
    return pull * factor, shrink * factor
