"""Learners that abstain when an adversary injects correctly labelled points.

They follow Yu and Blanchard, "Distribution-Free Sequential Prediction with Abstentions",
https://arxiv.org/abs/2602.17918. Numbers of algorithms and theorems in this package refer to that
paper, which docs/papers/abstention-paper.md maps to the code.
"""

from demur.abstention.boosting import Aggregate, Boosting, Delete
from demur.abstention.enumeration import enumerated
from demur.abstention.learner import ABSTAIN, ContradictionError, Expert, Learner
from demur.abstention.pool import WindowPool
from demur.abstention.weak import KnownDistribution, WeakLearner
from demur.core.contract import NO_LABEL

__all__ = [
    "ABSTAIN",
    "NO_LABEL",
    "Aggregate",
    "Boosting",
    "ContradictionError",
    "Delete",
    "Expert",
    "KnownDistribution",
    "Learner",
    "WeakLearner",
    "WindowPool",
    "enumerated",
]
