"""The models for exact labels in a stream where any row may be injected."""

from demur.learners.abstain_boost import AbstainBoostLearner
from demur.learners.config import AbstainBoostConfig, VoteConfig
from demur.learners.vote import VoteLearner
from demur.models.constructors import constructor
from demur.models.model import Model


class Vote(Model):
    """For labels that a halfspace or a box fits exactly, in a stream where any row may be injected.

    It samples the hypotheses that fit the labels so far, and answers when nearly all agree. The
    risk is the share that do not. A label that no hypothesis fits raises an `InputError`. Without
    `labels`, it abstains wherever it would guess a label that it has not seen.
    """

    name = VoteLearner.name
    __init__ = constructor(VoteConfig, VoteLearner)


class AbstainBoost(Model):
    """For labels that a simple rule fits exactly, in a stream where any row may be injected.

    Every column is a raw number. A row that contradicts the class raises an `InputError`. Without
    `labels`, it abstains with no guess wherever it would name the negative label before seeing it.
    """

    name = AbstainBoostLearner.name
    __init__ = constructor(AbstainBoostConfig, AbstainBoostLearner)
