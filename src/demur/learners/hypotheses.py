"""What the papers' learners share in reading a hypothesis class and its positive label."""

from collections.abc import Mapping
from typing import Any, TypeVar

from demur.errors import InputError
from demur.features.labels import Labels

T = TypeVar("T")


def class_named(name: Any, classes: Mapping[str, T]) -> T:
    """The hypothesis class that the option `hypotheses` names."""
    if not isinstance(name, str) or name not in classes:
        raise InputError(f"the class must be one of {', '.join(classes)}, not {name!r}")
    return classes[name]


def positive_code(labels: Labels, positive: Any) -> int:
    """The code of the label that the option `positive` names."""
    try:
        return labels.reserve(positive)
    except InputError:
        known = " and ".join(map(repr, labels.names))
        raise InputError(
            f"the positive label {positive!r} is not one of the labels{known and ', '}{known}. "
            "Name it with --positive, or positive= in Python"
        ) from None
