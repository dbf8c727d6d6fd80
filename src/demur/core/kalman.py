"""Assumed-density filtering for a linear classifier with Gaussian weights and a probit likelihood.

The likelihood allows for flipped labels (Minka, "A family of algorithms for approximate Bayesian
inference", 2001, chapter 5). For a row x let m = w·x, k = Px and s = x·k. A label gives the Kalman
step w += mean_gain·k and P −= variance_gain·kkᵀ. All functions take scalars or SIMD lanes.
"""

from demur.core.simd import Lanes, clip, exp, maximum, sqrt, where
from demur.core.steps import step

LOGIT_PER_PROBIT = 1.7
MAX_VARIANCE = 1e3  # Caps the process noise that builds up on a weight that no row informs.
_SCORE_LIMIT = 5.0


@step
def score(mean: Lanes, variance: Lanes) -> Lanes:
    """Return the margin in standard deviations. The probability of a positive label is Φ of it."""
    return clip(mean / sqrt(1.0 + variance), _SCORE_LIMIT)


@step
def normal(z: Lanes) -> tuple[Lanes, Lanes]:
    """Return the normal density φ(z) and distribution Φ(z), within 1e-5.

    The formula is 26.2.16 of Abramowitz and Stegun.
    """
    density = 0.3989422804014327 * exp(-0.5 * z * z)
    t = 1.0 / (1.0 + 0.33267 * abs(z))
    tail = density * t * (0.4361836 + t * (0.937298 * t - 0.1201676))
    return density, where(z < 0.0, tail, 1.0 - tail)


@step
def gains(mean: Lanes, variance: Lanes, label: float, flip: Lanes) -> tuple[Lanes, Lanes]:
    """Return the gains of the mean and covariance for a ±1 label with flip probability `flip`."""
    scale = 1.0 / sqrt(1.0 + variance)
    z = clip(label * mean * scale, 6.0)
    density, chance = normal(z)
    signal = 1.0 - 2.0 * flip
    surprise = signal * density / (flip + signal * chance)
    return label * surprise * scale, maximum(surprise * (surprise + z), 0.0) * scale * scale


@step
def weighted(single: tuple[Lanes, Lanes], variance: Lanes, weight: Lanes) -> tuple[Lanes, Lanes]:
    """Return the gains for a label with a sample weight, as a power of its Gaussian factor."""
    mean_gain, variance_gain = single
    factor = weight / (1.0 + (weight - 1.0) * variance_gain * variance)
    return mean_gain * factor, variance_gain * factor
