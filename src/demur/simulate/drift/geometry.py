"""The draws and shapes that streams are built from."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers


def random_signs(count: int, rng: Generator) -> Floats:
    """Independent fair draws of ±1."""
    return 2.0 * rng.integers(0, 2, count) - 1.0


def on_sphere(rows: int, dimension: int, rng: Generator) -> Floats:
    """Uniform points on the unit sphere, one in each row."""
    points = rng.standard_normal((rows, dimension))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def direction(angles: Floats | float) -> Floats:
    """The unit vector in the plane at each angle."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def turned(x: Floats, angles: NDArray[np.floating]) -> Floats:
    """Each row turned by its angle in the plane of the first two axes."""
    plane = (x[:, 0] + 1j * x[:, 1]) * np.exp(1j * angles)
    return np.column_stack([plane.real, plane.imag, x[:, 2:]])


def triangle_wave(times: Floats | Integers, peak: float) -> Floats:
    """A wave that rises from 0 to `peak` and falls back, with slope 1."""
    return peak - np.abs(times % (2 * peak) - peak)


def groups(keys: Integers) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Each distinct key, with a mask of its rows."""
    return ((int(key), keys == key) for key in np.unique(keys))
