"""Validation of the drift model's parameters (Definition 1.1)."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from demur.errors import InputError, whole_number


def drift_rate(value: Any) -> float:
    """A valid drift rate Δ, as a float."""
    return _checked(value, lambda rate: 0 < rate < 1, "the drift rate must be above 0 and below 1")


def margin(value: Any) -> float:
    """A valid margin γ, as a float."""
    return _checked(value, lambda gap: 0 < gap <= 1, "the margin must be above 0 and at most 1")


def noise(value: Any) -> float:
    """A valid noise bound η, as a float."""
    return _checked(value, lambda p: 0 <= p < 0.5, "the noise must be at least 0 and below 0.5")


def count(name: str, value: Any) -> int | None:
    """A setting that is a positive whole number, or None for its default."""
    return None if value is None else whole_number(name, value)


def _checked(value: Any, holds: Callable[[float], bool], rule: str) -> float:
    if not (isinstance(value, Real) and holds(float(value))):
        raise InputError(f"{rule}, not {value!r}")
    return float(value)
