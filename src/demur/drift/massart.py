"""The step that the drift paper's learners share (Algorithm 2)."""

from demur.core.jit import step
from demur.core.lanes import Lanes, maximum, where


@step
def slope(score: Lanes, label: float, signal: Lanes, margin: Lanes) -> Lanes:
    """The gradient at a row x is `slope` times x, for score = w·x, label ±1 and signal = 1 − 2η.

    It descends the leaky ReLU signal·|score| − label·score, weighted by 1/max(|score|, margin).
    The paper prints that loss with a plus, which would favour mistakes.
    """
    return (where(score >= 0.0, signal, -signal) - label) / maximum(abs(score), margin)
