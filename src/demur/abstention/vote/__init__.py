"""The version-space vote: answer when nearly all sampled hypotheses agree.

Our own learner, not the paper's. docs/papers/vote.md proves its bounds for exact volumes.
"""

from demur.abstention.vote.boxes import BoxVote
from demur.abstention.vote.halfspaces import HalfspaceVote
from demur.abstention.vote.state import EPSILON, VoteState

__all__ = ["EPSILON", "BoxVote", "HalfspaceVote", "VoteState"]
