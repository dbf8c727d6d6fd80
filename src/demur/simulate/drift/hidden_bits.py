"""The hard instance of Theorem 2.2, and the Bayes-optimal learner for it."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from demur.core.contract import Floats, Integers
from demur.errors import InputError
from demur.simulate.drift.base import Stream, check_dimension, stretched


@dataclass(frozen=True, kw_only=True)
class HiddenBits(Stream):
    """The hard instance of Theorem 2.2, whose target depends on one hidden bit for each axis.

    Rows lie on the axes, and those whose bit is +1 turn positive from their tips inwards.
    Only the last m rounds are generated: before them every clean label is negative, whatever the
    bits. The tips grow by Δ/(1 − 2η) a round, so TV ≤ Δ. Two repairs follow a public reproduction:
    the printed tips grow d times too slowly, and m is a quarter of the printed length.
    """

    dimension: int = 40
    stretch: float = 1.0  # Of m. The theorem's instance has 1.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_dimension(self.dimension, 40)
        if self.signal**3 <= self.dimension * self.drift_rate:
            raise InputError("Theorem 2.2 needs (1 - 2·noise)³ above dimension × drift rate")
        if self.tips(self.rounds) > 1:
            raise InputError(f"a stretch of {self.stretch} outgrows the axes: lower it")

    @property
    def signal(self) -> float:
        """1 − 2η, by which noise shrinks a label's mean."""
        return 1 - 2 * self.noise

    @property
    def rounds(self) -> int:
        """The number m of drifting rounds."""
        length = math.sqrt(self.dimension / self.signal / self.drift_rate) / 80
        return stretched(length, self.stretch)

    @property
    def bits(self) -> Floats:
        """The hidden sign of each axis."""
        return self._hidden_signs(self.dimension)

    def tips(self, times: Integers | int) -> Floats:
        """The length that is positive on each axis whose bit is +1."""
        return np.minimum(times + 1, self.rounds) * self.drift_rate / self.signal

    def target(self, time: int) -> tuple[Floats, float]:
        scale = math.sqrt(self.dimension)
        return self.bits / scale, float(1 - self.tips(time)) / scale

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, float]:
        axis, reach = rng.integers(0, self.dimension, len(times)), rng.random(len(times))
        clean = np.where(reach >= 1 - self.tips(times), self.bits[axis], -1.0)
        return reach[:, None] * np.eye(self.dimension)[axis], clean, self.noise


class ExperimentResult(NamedTuple):
    """The Bayes learner's errors over many trials, beside the theorem's lower bound."""

    rounds: int
    bits_wrong: float  # A share, averaged over trials.
    excess: float  # At the last round, averaged over trials.
    floor: float  # √(dΔ/(1 − 2η))/640, the repaired theorem's bound.
    trials_above_floor: float


def experiment(
    instance: HiddenBits, trials: int, executor: Executor | None = None
) -> ExperimentResult:
    """Run the Bayes learner, which knows all but the bits. No learner has a lower mean excess."""
    run = executor.map if executor else map
    wrong = np.array(list(run(_bits_wrong, instance.reseeded(trials))))
    excess = instance.signal * instance.tips(instance.rounds) * wrong
    floor = math.sqrt(instance.dimension * instance.drift_rate / instance.signal) / 640
    means = float(wrong.mean()), float(excess.mean())
    return ExperimentResult(instance.rounds, *means, floor, float((excess >= floor).mean()))


def _bits_wrong(instance: HiddenBits) -> float:
    """The share of bits that the Bayes learner gets wrong.

    Only rows on a tip are informative, all equally so, which makes its estimate a majority vote.
    """
    votes, start = np.zeros(instance.dimension), 0
    for x, labels, *_ in instance.batches(instance.rounds):
        on_tip = x.max(axis=1) >= 1 - instance.tips(start + np.arange(len(x)))
        votes += np.bincount(x.argmax(axis=1), on_tip * labels, instance.dimension)
        start += len(x)
    return float(np.mean((votes > 0) != (instance.bits > 0)))
