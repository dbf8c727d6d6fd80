"""The paper's parameter choices (appendix B.2), and what its bounds then come to."""

import math
from typing import Any, Literal, NamedTuple

from demur.abstention.weak import THETA_TENTHS
from demur.errors import InputError

_LOG_SHRINK = math.log(10 / THETA_TENTHS)


class Parameters(NamedTuple):
    """The inputs of Algorithm 1 or 7, and the bounds that Theorems 7 and 8 give, as corrected."""

    horizon: float
    alpha: float
    epsilon: float
    blocks: int
    block_size: int
    deletions: int
    tolerance: int
    update: Literal["always", "restricted"]
    log2_experts: float
    mistake_bound: float
    abstention_bound: float

    @property
    def empty(self) -> str | None:
        """The reason why the theorem promises nothing at this horizon, or None if it does."""
        if self.epsilon >= 1:
            return f"ε = {self.epsilon:.3g} is not below 1"
        for name, bound in (("abstention", self.abstention_bound), ("mistake", self.mistake_bound)):
            if bound >= self.horizon:
                return f"the {name} bound, {bound:.3g}, is not below the horizon"
        return None


def parameters(
    horizon: float,
    vc_dimension: int,
    alpha: float | None = None,
    *,
    censored: bool = False,
    reduction_dimension: int | None = None,
    c0: float = 1.0,
) -> Parameters:
    """The parameters and bounds that a theorem gives at a horizon.

    That is Theorem 2, or Theorem 5 (adaptive) with a reduction dimension, or Theorem 6 if censored.

    By default `alpha` is the one, in steps of 0.005, whose larger bound is least. `c0` is the
    constant of Theorem 7 that the paper leaves unknown. It is at least 1, so the default flatters
    the adaptive bounds. Logarithms are natural, except for layers and weights.
    """
    if alpha is None:
        model: Any = {"censored": censored, "reduction_dimension": reduction_dimension, "c0": c0}
        choices = (parameters(horizon, vc_dimension, step / 200, **model) for step in range(51))
        return min(choices, key=lambda found: max(found.mistake_bound, found.abstention_bound))
    big_d = reduction_dimension  # The paper's D.
    sizes = [vc_dimension, 1 if big_d is None else big_d]
    if not (2 <= horizon <= 1e150 and 0 <= alpha <= 0.25 and all(1 <= n <= 1e5 for n in sizes)):
        raise InputError(
            "the theorems need a horizon from 2 to 1e150, α from 0 to 0.25, "
            "and dimensions from 1 to 100,000"
        )
    d, log_t = vc_dimension, math.log(horizon)
    if big_d is not None:
        spread = big_d * math.log(big_d) + log_t
        epsilon = d**0.5 * spread**1.5 * log_t * horizon**-alpha
        blocks = c0 * (big_d * math.log(big_d) + 8 * big_d + 3 * math.log(d / epsilon))
        scale = spread**2 * log_t / d
    elif censored:
        epsilon = d**3.5 * log_t**2.5 * horizon**-alpha
        blocks, scale = 80 * d**2 * math.log(1 / epsilon) * log_t, d**3 * log_t**2
    else:
        epsilon = d**2 * log_t**1.75 * horizon**-alpha
        blocks, scale = 8 * math.log(d * horizon / epsilon), d**2 * log_t**1.5
    blocks, block_size = max(1, math.ceil(blocks)), math.ceil(2000 * d**2 / epsilon)
    deletions = math.ceil(scale * horizon ** (1 - 2 * alpha))
    # With ε ≥ 1 the paper sets M = 0, and so never predicts.
    tolerance = weak_mistake_bound(d, epsilon) + 1 if epsilon < 1 else 0
    bits = log2_labelled_subsets(horizon, blocks * block_size)
    bits += log2_labelled_subsets(horizon, tolerance) if censored else 0
    layers = math.floor(bits) + 1
    return Parameters(
        horizon,
        alpha,
        epsilon,
        blocks,
        block_size,
        deletions,
        tolerance,
        "always" if big_d is None and not censored else "restricted",
        bits,
        boosting_mistake_bound(horizon, layers, deletions, tolerance),
        deletions * float(layers) + 18 * epsilon * horizon,
    )


def weak_mistake_bound(vc_dimension: int, epsilon: float) -> int:
    """A weak learner's mistake bound: the sum in the proof of Theorem 7.

    It exceeds the stated 5d²·ln(1/ε) for every d ≤ 18.
    """
    steps = math.log(1 / epsilon) / _LOG_SHRINK
    return sum(math.ceil(k * steps) for k in range(1, vc_dimension + 1))


def boosting_mistake_bound(horizon: float, layers: int, deletions: int, tolerance: float) -> float:
    """Boosting's mistake bound: Theorem 8 with its constants and ⌊log2 L⌋ + 1 layers."""
    each = 24.0 * tolerance * (horizon / (deletions + 1)) * layers + 3 * math.log2(deletions + 1)
    return layers * each


def vote_bounds(width: int, margin: float, epsilon: float) -> tuple[float, float]:
    """Our own bounds on the mistakes and abstentions of the vote by exact volumes."""
    budget = (width + 1) * math.log(1 + 1 / margin)
    return budget / -math.log(epsilon), budget / -math.log1p(-epsilon)


def pool_mistake_bound(vc_dimension: int, window: int, experts: int) -> int:
    """The window pool's bound on the mistakes whose label is revealed, against any adversary.

    It is our own, G1 in docs/papers/abstention-proofs.md.
    """
    counts = (math.comb(window, k) for k in range(1, min(vc_dimension, window) + 1))
    return experts * sum(1 + math.floor(math.log(count) / _LOG_SHRINK) for count in counts)


def pool_abstention_bound(
    horizon: int, vc_dimension: int, reduction_dimension: int, censored: bool = False
) -> float:
    """The default window pool's bound on expected abstentions, against an adaptive adversary.

    It is our own, G5 in docs/papers/abstention-proofs.md, which also gives its conditions.
    """
    window = math.ceil(math.sqrt(horizon))
    experts, points = math.ceil(horizon / window) - 1, max(2 * window, reduction_dimension)
    patterns = 2**vc_dimension * reduction_dimension * math.log2(points)
    per_window = 5 * (patterns + 3 * math.log2(horizon) + 2)
    if censored:
        return window + per_window * experts + 1
    deleted = math.ceil(math.log2(window)) * (math.ceil(math.log2(experts)) + 1)
    return 2 * window + 2 * per_window * experts + deleted * math.log2(window + 2) + 1


def log2_labelled_subsets(times: float, most: int) -> float:
    """An upper bound on log2 of the ways to choose and label at most `most` rounds.

    The count Σ_(k ≤ most) 2^k·C(times, k) is at most 3^times and (2e·times / most)^most.
    """
    everything = times * math.log2(3)
    if most >= times:
        return everything
    if not most:
        return 0.0
    return min(everything, most * math.log2(2 * math.e * times / most))
