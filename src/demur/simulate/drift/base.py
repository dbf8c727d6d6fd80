"""The base class of generated streams, and the limits on their size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers
from demur.drift import ranges
from demur.errors import InputError, whole_number
from demur.simulate.drift.geometry import random_signs

_MAX_DIMENSION = 1000  # Each rotation is a QR decomposition of this size.
_MIN_DRIFT_RATE = 1e-15  # Keeps 1/Δ a whole number of rounds that fits 64 bits.
_MAX_ROUNDS = 10**7
_MAX_SEEDS = 10**5
_BATCH = 8192  # Rows drawn at a time. Changing it would change every seeded stream.
_ROWS, _ROTATIONS, _SIGNS = range(3)  # Independent sources of randomness under one seed.


class Sample(NamedTuple):
    """Rows drawn from a stream, with their noisy and clean labels."""

    x: Floats
    label: NDArray[np.int8]  # ±1, after noise.
    clean: NDArray[np.int8]
    flip_rate: Floats  # The probability with which each row's label was flipped.

    def as_table(self, with_clean: bool = False) -> pa.Table:
        """The columns x0, x1 and so on, `label` as 0 or 1, and perhaps `clean` likewise."""
        columns = {f"x{index}": values for index, values in enumerate(self.x.T)}
        columns["label"] = (self.label > 0).astype(np.int8)
        if with_clean:
            columns["clean"] = (self.clean > 0).astype(np.int8)
        return pa.table(columns)


@dataclass(frozen=True, kw_only=True)
class Stream(ABC):
    """A seeded stream, which has a distribution of labelled rows for each round from 0."""

    drift_rate: float = 1e-4
    noise: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        ranges.noise(self.noise)
        if ranges.drift_rate(self.drift_rate) < _MIN_DRIFT_RATE:
            raise InputError(f"a generated stream's drift rate must be at least {_MIN_DRIFT_RATE}")
        whole_number("seed", self.seed, 0)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.target(0)[0])

    @abstractmethod
    def target(self, time: int) -> tuple[Floats, float]:
        """The unit normal w and offset b for which this round's clean label is sgn(w·x − b)."""

    @abstractmethod
    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, Floats | float]:
        """A row for each of the times, with its clean label and its flip rate."""

    def sample(self, times: Integers, rng: Generator) -> Sample:
        """An independent row from the law of each of the times."""
        x, clean, flip_rate = self._draw(times, rng)
        label = np.where(rng.random(len(x)) < flip_rate, -clean, clean)
        return Sample(x, label.astype(np.int8), clean.astype(np.int8), np.full(len(x), flip_rate))

    def batches(self, rows: int) -> Iterator[Sample]:
        """The first rows, in pieces of bounded size. Asking for more rows only appends."""
        whole_number("rounds", rows)
        rng = np.random.default_rng([self.seed, _ROWS])
        for start in range(0, rows, _BATCH):
            batch = self.sample(np.arange(start, start + _BATCH), rng)
            yield Sample._make(field[: rows - start] for field in batch)

    def take(self, rows: int) -> Sample:
        """The first rows, in one sample."""
        return Sample._make(map(np.concatenate, zip(*self.batches(rows), strict=True)))

    def reseeded(self, count: int) -> list[Self]:
        """Independent copies, starting with this one."""
        whole_number("seeds", count, 1, _MAX_SEEDS)
        return [replace(self, seed=self.seed + offset) for offset in range(count)]

    def _rotation(self, dimension: int, number: int = 0) -> Floats:
        """A Haar-random orthogonal matrix, whose rows are the axes that the stream is built on."""
        rng = np.random.default_rng([self.seed, _ROTATIONS, number])
        axes, triangle = np.linalg.qr(rng.standard_normal((dimension, dimension)))
        return axes * np.sign(np.diag(triangle))

    def _hidden_signs(self, count: int, number: int = 0) -> Floats:
        return random_signs(count, np.random.default_rng([self.seed, _SIGNS, number]))


def check_dimension(dimension: int, least: int) -> None:
    """Refuse a dimension below `least` or above the limit."""
    whole_number("dimension", dimension, least, _MAX_DIMENSION)


def stretched(rounds: float, stretch: float) -> int:
    """A number of rounds times `stretch`, rounded up. It is refused past the limit."""
    if not 0 < rounds * stretch <= _MAX_ROUNDS:
        raise InputError(
            f"a trial takes from 1 to {_MAX_ROUNDS:,} rounds, not {rounds * stretch:.3g}: "
            "change the stretch or the drift rate"
        )
    return math.ceil(rounds * stretch)
