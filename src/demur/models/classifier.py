"""The default model."""

from demur.learners.classifier import ClassifierLearner
from demur.learners.config import ClassifierConfig
from demur.models.constructors import constructor
from demur.models.model import Model


class Classifier(Model):
    """Classifies rows of numbers, categories and text, and abstains to hold an error target."""

    name = ClassifierLearner.name
    __init__ = constructor(ClassifierConfig, ClassifierLearner)
