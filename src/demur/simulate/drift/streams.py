"""Streams that obey the paper's model, each with the reason why, and one control that does not.

In the model, successive rounds' laws of (x, label) are within Δ in total variation, and a label is
a halfspace's, flipped with probability at most η. The constructions are ours.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from demur.core.contract import Floats, Integers
from demur.drift import ranges
from demur.errors import InputError
from demur.simulate.drift.base import Stream, check_dimension
from demur.simulate.drift.geometry import (
    direction,
    groups,
    on_sphere,
    random_signs,
    triangle_wave,
    turned,
)


@dataclass(frozen=True, kw_only=True)
class Band(Stream):
    """Uniform on the sphere outside a band of half-width γ about a boundary that turns steadily.

    In a turn of θ, each circle of radius at least γ in the turning plane loses an arc of at most θ
    on either side. Those circles hold (1 − γ²)^((d−2)/2) of the sphere, which fixes θ for TV ≤ Δ.
    """

    margin: float = 0.1
    dimension: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        ranges.margin(self.margin)
        check_dimension(self.dimension, 2)
        if self._outside < 0.01:
            raise InputError(
                f"a margin of {self.margin} leaves under 1% of the sphere in {self.dimension} "
                "dimensions: lower the margin or the dimension"
            )

    @property
    def _outside(self) -> float:
        """The share of the sphere that lies outside the band."""
        areas = []
        for reach in (math.acos(self.margin), math.pi / 2):
            angles = np.linspace(0, reach, 4096)
            areas.append(np.trapezoid(np.sin(angles) ** (self.dimension - 2), angles))
        return float(areas[0] / areas[1])

    @property
    def _turn(self) -> float:
        circles = (1 - self.margin**2) ** (self.dimension / 2 - 1)
        return math.pi * self.drift_rate * self._outside / circles

    def target(self, time: int) -> tuple[Floats, float]:
        return direction(self._turn * time) @ self._rotation(self.dimension)[:2], 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        x, clean = self._about_first_axis(len(times), rng)
        return turned(x, self._turn * times) @ self._rotation(self.dimension), clean, self.noise

    def _about_first_axis(self, rows: int, rng: Generator) -> tuple[Floats, Floats]:
        squares = np.zeros(rows)
        while (inside := np.flatnonzero(squares < self.margin**2)).size:
            squares[inside] = rng.beta(0.5, (self.dimension - 1) / 2, inside.size)
        clean = random_signs(rows, rng)
        rest = np.sqrt(1 - squares)[:, None] * on_sphere(rows, self.dimension - 1, rng)
        return np.column_stack([clean * np.sqrt(squares), rest]), clean


@dataclass(frozen=True, kw_only=True)
class Abrupt(Band):
    """A control outside the model: a still band, replaced by a new one every 1/Δ rows."""

    drift_rate: float = 5e-5

    def target(self, time: int) -> tuple[Floats, float]:
        return self._rotation(self.dimension, time // round(1 / self.drift_rate))[0], 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        x, clean = self._about_first_axis(len(times), rng)
        for era, rows in groups(times // round(1 / self.drift_rate)):
            x[rows] = x[rows] @ self._rotation(self.dimension, era)
        return x, clean, self.noise


@dataclass(frozen=True, kw_only=True)
class Arcs(Stream):
    """Massart noise that misleads convex losses: three turning arcs, with noise on the safest.

    The arcs are equally long, and each sheds a share Δ of its length a round, so TV ≤ Δ.
    """

    noise: float = 0.3
    dimension: int = 10
    margin = 0.1
    _radius = 0.9
    _length = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_dimension(self.dimension, 3)

    def target(self, time: int) -> tuple[Floats, float]:
        angle = self._length * self.drift_rate * time
        return direction(angle) @ self._rotation(self.dimension)[:2], 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, Floats]:
        rows, edge = len(times), math.acos(self.margin / self._radius)
        arc = rng.choice(3, rows, p=[0.40, 0.45, 0.15])
        starts = np.array([-self._length / 2, edge - self._length, -edge])
        angles = starts[arc] + self._length * (rng.random(rows) + self.drift_rate * times)
        clean = random_signs(rows, rng)
        plane = self._radius * clean[:, None] * direction(angles)
        rest = math.sqrt(1 - self._radius**2) * on_sphere(rows, self.dimension - 2, rng)
        x = np.hstack([plane, rest]) @ self._rotation(self.dimension)
        return x, clean, np.where(arc == 0, self.noise, 0.0)


@dataclass(frozen=True, kw_only=True)
class LongServedio(Stream):
    """Long and Servedio's trap for convex losses, fading from one rotated copy into the next.

    Successive copies use alternate halves of the coordinates, so one halfspace fits both. The
    mixture's weight moves by Δ a round, so TV = Δ.
    """

    drift_rate: float = 1e-5
    noise: float = 0.1
    margin = 1 / (21 * math.sqrt(2))

    def target(self, time: int) -> tuple[Floats, float]:
        copy = int(time * self.drift_rate)
        return (self._axes(copy) + self._axes(copy + 1)).sum(axis=0) / math.sqrt(42), 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        rows = len(times)
        kind = rng.choice(3, (rows, 1), p=[0.25, 0.25, 0.5])
        parts = [np.tile(np.arange(size) < up, (rows, 1)) for size, up in ((11, 5), (10, 6))]
        penalisers = np.hstack([rng.permuted(part, axis=1) for part in parts])
        ups = np.where(kind == 2, penalisers, (kind == 0) | (np.arange(21) < 11))
        clean = random_signs(rows, rng)
        corners = clean[:, None] * np.where(ups, 1, -1) / math.sqrt(21)
        x = np.empty((rows, 42))
        for copy, members in groups((times * self.drift_rate + rng.random(rows)).astype(int)):
            x[members] = corners[members] @ self._axes(copy)
        return x, clean, self.noise

    def _axes(self, copy: int) -> Floats:
        return np.roll(np.pad(self._rotation(21, copy), ((0, 0), (0, 21))), 21 * copy, axis=1)


@dataclass(frozen=True, kw_only=True)
class Fade(Stream):
    """Rare directions fade in and out, and change sides unseen: the target jumps, yet TV = Δ.

    Their mass rises by Δ a round for `ramp` rounds (0.2/Δ by default), then falls back to 0.
    """

    dimension: int = 10
    ramp: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_dimension(self.dimension, 2)
        if not 1 <= self._ramp <= 1 / self.drift_rate:
            raise InputError(f"the ramp must be from 1 to 1/drift rate rounds, not {self.ramp}")

    @property
    def margin(self) -> float:
        """γ = 1/√d, since the rows are axes and the target is a corner of the cube."""
        return 1 / math.sqrt(self.dimension)

    @property
    def _ramp(self) -> int:
        return math.ceil(0.2 / self.drift_rate) if self.ramp is None else self.ramp

    def target(self, time: int) -> tuple[Floats, float]:
        sides = self._sides(time // (2 * self._ramp))
        return self.margin * sides @ self._rotation(self.dimension), 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        rows = len(times)
        rare = rng.random(rows) < self.drift_rate * triangle_wave(times, self._ramp)
        axis = np.where(rare, rng.integers(1, self.dimension, rows), 0)
        clean = random_signs(rows, rng)
        signs = clean.copy()
        for era, members in groups(times // (2 * self._ramp)):
            signs[members] *= self._sides(era)[axis[members]]
        return signs[:, None] * self._rotation(self.dimension)[axis], clean, self.noise

    def _sides(self, era: int) -> Floats:
        return np.append(1.0, self._hidden_signs(self.dimension - 1, era))


@dataclass(frozen=True, kw_only=True)
class Thresholds(Stream):
    """Uniform on [0, 1], with a threshold that sweeps to and fro between 1/4 and 3/4. No margin.

    It moves Δ/(1 − 2η) a round, and the label's law changes by 1 − 2η where it passed, so TV ≤ Δ.
    """

    def target(self, time: int) -> tuple[Floats, float]:
        return np.ones(1), float(self._threshold(np.array(time)))

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        x = rng.random(len(times))
        return x[:, None], np.where(x >= self._threshold(times), 1.0, -1.0), self.noise

    def _threshold(self, times: Integers) -> Floats:
        return 0.25 + triangle_wave(times * self.drift_rate / (1 - 2 * self.noise), 0.5)


@dataclass(frozen=True, kw_only=True)
class Circle(Stream):
    """Uniform on the circle, with a boundary that turns steadily. No margin.

    A turn of πΔ/(1 − 2η) a round passes a share Δ/(1 − 2η) of the circle, so TV ≤ Δ.
    """

    def target(self, time: int) -> tuple[Floats, float]:
        return direction(self._turn * time), 0.0

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        x = on_sphere(len(times), 2, rng)
        return turned(x, self._turn * times), np.where(x[:, 0] >= 0, 1.0, -1.0), self.noise

    @property
    def _turn(self) -> float:
        return math.pi * self.drift_rate / (1 - 2 * self.noise)


STREAMS: dict[str, type[Stream]] = {
    "band": Band,
    "arcs": Arcs,
    "ls": LongServedio,
    "fade": Fade,
    "thresholds": Thresholds,
    "circle": Circle,
    "abrupt": Abrupt,
}
