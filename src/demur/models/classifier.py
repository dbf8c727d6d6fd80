"""The default model."""

from demur.learners.classifier import Classifier as Classifier
