"""Grows and restores states, some of whose arrays lengthen as they learn."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import carry_over
from demur.core.parts import Arrays, fill, require
from demur.core.simd import aligned

Class = TypeVar("Class", bound=type)


def fields(
    growing: tuple[str, ...] = (), unsaved: tuple[str, ...] = ()
) -> Callable[[Class], Class]:
    """Mark a state's arrays whose first axis grows, and those that are scratch or settings."""

    def mark(state_class: Any) -> Any:
        state_class.GROWING, state_class.UNSAVED = growing, unsaved
        return state_class

    return mark


def lengthened(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a copy of an array with a longer first axis, padded with zeros."""
    return carry_over(array, aligned((length, *array.shape[1:]), array.dtype))


def copy_to_shape(old: Any, blank: Any) -> Any:
    """Return what a state has learned, in the shape of a blank one for more columns or labels."""
    if isinstance(old, np.ndarray):
        return old if old.shape == blank.shape else carry_over(old, blank)
    parts = blank._asdict()
    for name, part in parts.items():
        if name not in getattr(blank, "UNSAVED", ()):
            learned = getattr(old, name)
            if name in getattr(blank, "GROWING", ()):
                part = aligned((len(learned), *part.shape[1:]), part.dtype)
            parts[name] = copy_to_shape(learned, part)
    return type(blank)(**parts)


def restore_state(blank: Any, arrays: Arrays) -> Any:
    """Return a state built from its saved arrays. The caller checks the counts and lengths."""
    state = fill(_sized(blank, arrays, ""), arrays)
    for array in arrays.values():
        for name in array.dtype.names or ():
            require(array.dtype[name].kind != "i" or (array[name] >= -1).all(), name)
    return state


def _sized(blank: Any, arrays: Arrays, prefix: str) -> Any:
    parts = blank._asdict()
    for name, part in parts.items():
        if name in getattr(blank, "GROWING", ()):
            parts[name] = aligned((len(arrays[prefix + name]), *part.shape[1:]), part.dtype)
        elif isinstance(part, tuple):
            parts[name] = _sized(part, arrays, f"{prefix}{name}.")
    return type(blank)(**parts)
