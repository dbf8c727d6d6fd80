"""The default model."""

from demur.learners.classifier import ClassifierLearner
from demur.learners.config import ClassifierConfig
from demur.models.constructors import constructor
from demur.models.model import Model


class Classifier(Model):
    """Classifies rows of numbers, categories and text, and abstains to hold an error target.

    This is the default model. It takes 2 to 1,000 labels.

    Examples
    --------
    >>> import demur
    >>> model = demur.Classifier(max_error=0.05)
    >>> model.decide({"amount": 12.5, "country": "FR"}, id="a17").reason
    'warming-up'
    >>> model.label("a17", "fraud")
    <Outcome.LEARNED: 'learned'>
    """

    name = ClassifierLearner.name
    __init__ = constructor(ClassifierConfig, ClassifierLearner)
