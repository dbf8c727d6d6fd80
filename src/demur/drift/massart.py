"""What the drift paper's learners share: Algorithm 2's gradient, and labels as signs."""

import math

from demur.core.contract import Prediction, Reason
from demur.core.simd import Lanes, maximum, where
from demur.core.steps import step


@step
def slope(score: Lanes, label: float, signal: Lanes, margin: Lanes) -> Lanes:
    """The factor by which a row x is multiplied to give Algorithm 2's gradient.

    Here score = w·x, the label is ±1 and signal = 1 − 2η. The loss is the leaky ReLU signal·|score|
    − label·score, weighted by 1/max(|score|, margin). The paper prints that loss with a plus, which
    would favour mistakes.
    """
    return (where(score >= 0.0, signal, -signal) - label) / maximum(abs(score), margin)


@step
def sign(label: int) -> float:
    """A label code as ±1: 1 is positive, and 0 is negative."""
    return 2.0 * label - 1.0


@step
def prediction(score: float, ready: bool) -> Prediction:
    """A halfspace's prediction. As in the paper, a score of zero counts as positive."""
    reason = Reason.ANSWERED.value if ready else Reason.WARMING_UP.value
    return Prediction(1 if score >= 0 else 0, math.nan, reason, False, math.nan, math.nan)
