"""Explicit SIMD arithmetic on 64 bytes: 16 float32 or 8 float64 lanes, often one model to a lane.

Numba leaves short fixed loops scalar, and vectorises sums only under fastmath, which makes results
depend on the machine. These operations are LLVM vectors with IEEE rounding. The Python body of each
function is its definition in NumPy, and is what runs outside compiled code.
"""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from demur.core.steps import step

Lanes = Any  # A vector in compiled code, a short array in Python. Scalars broadcast to either.

BYTES = 64
_LARGE = 1 << 18


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: Any = 0) -> NDArray[Any]:
    """Return a new array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE:
        memory = np.zeros(size + BYTES, np.uint8)
    else:  # NumPy would ask for huge pages, of which one touched cell claims 2 MB.
        memory = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    start = -memory.ctypes.data % BYTES
    array = memory[start : start + size].view(dtype).reshape(shape)
    if np.count_nonzero(
        fill
    ):  # Zeros stay untouched, so that unused pages of a table cost no memory.
        array[...] = fill
    return array


def load(cells: NDArray[Any], at: int = 0) -> Lanes:
    """Load the lanes of block `at` of a contiguous array, where a block is 64 bytes.

    In an inner loop, counting blocks with `at` is much cheaper than indexing the array.
    """
    return cells.reshape(-1, BYTES // cells.itemsize)[at].copy()


def store(cells: NDArray[Any], lanes: Lanes, at: int = 0) -> None:
    """Store lanes in block `at` of a contiguous array."""
    cells.reshape(-1, BYTES // cells.itemsize)[at] = lanes


def load_wide(cells: NDArray[Any], at: int = 0) -> Lanes:
    """Load 8 float64 lanes from 8 cells of either precision, so that tables can be float32."""
    return cells.reshape(-1, 8)[at].astype(np.float64)


def store_wide(cells: NDArray[Any], lanes: Lanes, at: int = 0) -> None:
    """Store 8 float64 lanes in 8 cells of either precision."""
    cells.reshape(-1, 8)[at] = lanes


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Select between two values, lane by lane."""
    chosen: Any = np.where(np.asarray(condition), if_true, if_false)
    return chosen[()]


def sqrt(lanes: Lanes) -> Lanes:
    """Return the square root of each lane."""
    return np.sqrt(lanes)


def floor(lanes: Lanes) -> Lanes:
    """Round each lane down."""
    return np.floor(lanes)


def power_of_two(whole: Lanes) -> Lanes:
    """Return 2 to the power of each lane, which must be a whole, valid exponent."""
    return np.exp2(whole)


def least(lanes: Lanes) -> Any:
    """Return the smallest lane."""
    return np.min(lanes)


def total(lanes: Lanes) -> Any:
    """Return the sum of the lanes, added pairwise in a fixed order."""
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]


@step
def zeros(like: NDArray[Any]) -> Lanes:
    """Return zero lanes of the type that `like` holds. Its first cells must be finite."""
    return load(like) * 0.0


@step
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value in each lane."""
    return where(a > b, a, b)


@step
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller value in each lane."""
    return where(a < b, a, b)


@step
def clip(lanes: Lanes, limit: float) -> Lanes:
    """Clip each lane to ±`limit`."""
    return minimum(maximum(lanes, -limit), limit)


@step
def exp(lanes: Lanes) -> Lanes:
    """Return the exponential of each lane, clipped to ±80 first, with a relative error under 1e-5.

    It uses range reduction to a power of two, and a Taylor polynomial for the rest.
    """
    exponent = clip(lanes, 80.0) * 1.4426950408889634
    whole = floor(exponent + 0.5)
    rest = (exponent - whole) * 0.6931471805599453
    square = rest * rest
    series = (1.0 + rest) + square * ((0.5 + rest * (1 / 6)) + square * (1 / 24 + rest * (1 / 120)))
    return series * power_of_two(whole)
