"""Saving and filling large tables that are mostly zero, without touching their unused pages.

The system gives a page of zeros memory only when it is first written.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Integers

_LARGE = 1 << 18  # Bytes.
_BLOCK = 512  # Cells passed over at once if all are zero.


def cells_in_use(array: NDArray[Any]) -> Integers | None:
    """The flat indices of the cells with any bit set, or None if the array is better kept whole."""
    if array.nbytes < _LARGE or array.dtype.kind not in "fiu":
        return None
    at = _nonzero(array)
    return at if 4 * len(at) < array.size else None


def fill(array: NDArray[Any], at: Integers, values: NDArray[Any]) -> None:
    """Leave these values at these flat indices, and zero elsewhere."""
    array.put(_nonzero(array), 0)
    array.put(at, values)


def _nonzero(array: NDArray[Any]) -> Integers:
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    whole = len(bits) - len(bits) % _BLOCK
    blocks = bits[:whole].reshape(-1, _BLOCK)
    used = np.flatnonzero(blocks.max(axis=1))
    block, cell = np.divmod(np.flatnonzero(blocks[used] != 0), _BLOCK)
    return np.append(used[block] * _BLOCK + cell, whole + np.flatnonzero(bits[whole:]))
