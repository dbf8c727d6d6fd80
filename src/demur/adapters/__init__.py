"""demur inside River and scikit-learn, and their classifiers inside demur."""

from demur.adapters.expert import Expert
from demur.adapters.wrapped import Wrapped

__all__ = ["Expert", "Wrapped"]
