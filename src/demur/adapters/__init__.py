"""demur inside River and scikit-learn, and their classifiers inside demur."""

from demur.adapters.expert import Expert

__all__ = ["Expert"]
