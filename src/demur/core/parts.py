"""A learner's state as named, versioned parts, each a dict of arrays, and back.

A part is called NAME@VERSION. Its version changes whenever its arrays change in name, shape or
meaning, and the learner's `_restored` then converts the earlier versions.

Kernels check no bounds, so whatever restores a part must `require` that every count and index in
it fits its arrays. A ValueError, LookupError or TypeError is reported as a damaged file.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Parts = dict[str, Arrays]

SEALED = "#"
"""In a part's name, it says that a copy stored earlier under that name will do as well."""


def arrays_of(state: Any) -> Arrays:
    """The arrays of nested NamedTuples, by dotted name, without copying.

    A class lists in `UNSAVED` its fields that are scratch space, or that follow from the options.
    """
    return dict(_leaves("", state))


def fill(blank: Any, arrays: Arrays) -> Any:
    """Copy arrays into a state of the same shape. A table may be saved without its last rows."""
    targets = arrays_of(blank)
    require(targets.keys() == arrays.keys(), "the learner's arrays")
    for name, target in targets.items():
        saved = arrays[name]
        start = target[: len(saved)]
        require((saved.shape, saved.dtype) == (start.shape, start.dtype), name)
        # A page of zeros takes no memory until it is written. Floats could differ in sign alone.
        np.copyto(start, saved, where=saved != start if saved.dtype.kind in "iu" else True)
    return blank


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one field of a state, without its name in front."""
    start = prefix + "."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def require(condition: Any, what: str) -> None:
    """Raise ValueError, naming `what`, unless the condition holds."""
    if not condition:
        raise ValueError(f"a mismatch in {what}")


def within(values: Any, start: Any, stop: Any) -> bool:
    """Whether every value is at least `start` and under `stop`."""
    return bool(np.all((start <= values) & (values < stop)))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, np.ndarray):
        yield name, value
        return
    for field, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
        if field not in getattr(value, "UNSAVED", ()):
            yield from _leaves(f"{name}.{field}" if name else str(field), part)
