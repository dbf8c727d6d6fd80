"""Learners of drifting halfspaces under Massart noise.

They follow Ma, Cao, Diakonikolas and Diakonikolas, "Efficiently Learning Drifting Halfspaces with
Massart Noise", https://arxiv.org/abs/2606.11149. Numbers of algorithms and theorems in this package
refer to that paper, which docs/papers/drift-paper.md maps to the code. `epochs` and `pool` each
have an `init` that makes their state, `Epochs` or `Pool`, and an `update`.
"""

from demur.drift import epochs, pool
from demur.drift.classes import Finite, Halfplanes, Solvable, Thresholds
from demur.drift.epochs import Epochs
from demur.drift.erm import WindowedERM, window_length
from demur.drift.plans import Plan, plan
from demur.drift.pool import Pool

__all__ = [
    "Epochs",
    "Finite",
    "Halfplanes",
    "Plan",
    "Pool",
    "Solvable",
    "Thresholds",
    "WindowedERM",
    "epochs",
    "plan",
    "pool",
    "window_length",
]
