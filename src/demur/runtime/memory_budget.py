"""The limit on the memory that the open learners of a keyed state take in one process."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.learners.base import Learner

MAX_OPEN = 500  # Learners. Each also has Python objects, which are not measured.
MAX_BYTES = 512 << 20  # Of their arrays.
_SAMPLED_PAGES = 32


class MemoryBudget:
    """The sizes of the open learners, by key."""

    def __init__(self) -> None:
        self._sizes: dict[str, tuple[tuple[int, int], int]] = {}
        self._total = 0

    @property
    def is_exceeded(self) -> bool:
        """Whether a learner should be packed."""
        return len(self._sizes) > MAX_OPEN or self._total > MAX_BYTES

    def measure(self, key: str, learner: Learner) -> None:
        """Count an open learner. It is measured again only once it has new arrays."""
        arrays = learner.engine.state, learner.engine.pending
        identity = id(arrays[0]), id(arrays[1])
        if key not in self._sizes or self._sizes[key][0] != identity:
            self.release(key)
            size = sum(map(_resident_bytes, _arrays_in(arrays)))
            self._sizes[key], self._total = (identity, size), self._total + size

    def release(self, key: str) -> None:
        """Stop counting a learner."""
        if key in self._sizes:
            self._total -= self._sizes.pop(key)[1]


def _arrays_in(nested: tuple[Any, ...]) -> Iterator[NDArray[Any]]:
    for member in nested:
        if isinstance(member, np.ndarray):
            yield member
        elif isinstance(member, tuple):
            yield from _arrays_in(member)


def _resident_bytes(array: NDArray[Any]) -> int:
    """Estimate an array's memory. A large one has spare pages, which take none until written."""
    pages = array.nbytes // mmap.PAGESIZE
    if pages < 2 * _SAMPLED_PAGES or not array.flags.c_contiguous:
        return array.nbytes
    by_page = np.frombuffer(array, np.uint8, pages * mmap.PAGESIZE).reshape(pages, -1)
    return int(array.nbytes * by_page[:: pages // _SAMPLED_PAGES].any(axis=1).mean())
