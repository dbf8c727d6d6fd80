"""The model that abstains around scores from the user's own."""

from demur.learners.config import ScoredConfig
from demur.learners.scored import ScoredLearner
from demur.models.constructors import constructor
from demur.models.model import Model


class Scored(Model):
    """Answers from your own model's scores, and abstains to hold the targets of `Classifier`.

    Name either one column of scores between two labels, or a pattern for one column a label. With
    a pattern, the guess is the label of the highest score.
    """

    name = ScoredLearner.name
    __init__ = constructor(ScoredConfig, ScoredLearner)
