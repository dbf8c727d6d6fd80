"""The constants of Algorithms 1 and 2, from the drift rate Δ, the margin γ and the noise bound η.

They come from a public summary and two reproductions of the paper, not from its algorithm boxes.
"""

import math
from typing import NamedTuple

from demur.drift import ranges
from demur.errors import InputError

PRESETS = ("practical", "theorem", "realizable")
_MAX_HALF = 10**10  # Times the most iterates that can be kept, it still fits 64 bits.
_PRACTICAL_ITERATES = 32  # Each costs a dot product on every row of an epoch's second half.


class Plan(NamedTuple):
    """The hyperparameters of the epoch learner."""

    half: int  # m. An epoch trains on m rows and selects on the next m.
    step: float  # μ.
    margin: float  # The γ by which the gradient is weighted.
    signals: tuple[float, ...]  # 1 − 2η, for each η tried.
    iterates: int  # Kept for each η, evenly spaced. With `half` of them, selection is exact.
    warm_start: bool  # From the last epoch's output rather than from e₁.


def plan(
    preset: str, drift_rate: float, margin: float, noise: float | None, iterates: int | None = None
) -> Plan:
    """The hyperparameters that a preset derives from Δ, γ and η.

    `noise=None` searches over η (Theorem 3.1). `iterates=None` keeps as many as the preset does.

    - "theorem" is Theorem 1.1's learner, with exact selection.
    - "realizable" is Theorem 3.2's, with exact selection. The step γ/2 is our derivation.
    - "practical" is ours and has no theorem: short epochs, warm starts and 32 iterates.
    """
    drift_rate, margin = ranges.drift_rate(drift_rate), ranges.margin(margin)
    noise = None if noise is None else ranges.noise(noise)
    iterates = ranges.count("iterates", iterates)
    if preset not in PRESETS:
        raise InputError(f"the preset must be one of {', '.join(PRESETS)}, not {preset!r}")

    if preset == "realizable":
        if noise:
            raise InputError(f"the realizable preset is for labels without noise, not {noise}")
        half = _half_epoch(margin**-0.5 * drift_rate**-0.5 / 2)
        # |w·x| ≤ 1, so a margin of 1 turns the weighting off and leaves the perceptron's gradient.
        return Plan(half, margin / 2, 1.0, (1.0,), min(half, iterates or half), False)

    practical = preset == "practical"
    half = _half_epoch(drift_rate ** (-2 / 3) * (0.5 if practical else -math.log(drift_rate)))
    signals = _grid(drift_rate) if noise is None else (1.0 - 2 * noise,)
    kept = min(half, iterates or (_PRACTICAL_ITERATES if practical else half))
    return Plan(half, margin / math.sqrt(half), margin, signals, kept, practical)


def _grid(drift_rate: float) -> tuple[float, ...]:
    """1 − 2η for η from 0 towards 1/2, at most Δ^(1/3) apart: our choice, the excess aimed at."""
    count = math.ceil(0.5 / drift_rate ** (1 / 3))
    return tuple(1 - index / count for index in range(count))


def _half_epoch(half: float) -> int:
    if half > _MAX_HALF:
        raise InputError(f"an epoch would be over {2 * _MAX_HALF:,} rows: raise the drift rate")
    return max(1, math.floor(half + 1e-9))  # 0.001^(−2/3) falls just short of 100.
