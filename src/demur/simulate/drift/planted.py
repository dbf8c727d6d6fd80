"""The testing problem behind Theorem 4.1: to find a halfspace planted in noisy labels.

The paper's law of x and its reduction were not available to us, so the instance, the reduction and
the statistic are ours. Running them illustrates the problem and proves nothing about its hardness.
"""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from demur.core.contract import Floats, Integers
from demur.errors import InputError
from demur.models.drift import DriftPool
from demur.simulate.drift.base import Sample, Stream, check_dimension, stretched

_MAX_MASS = 0.2
_MAX_CELLS = 1 << 25  # A trial holds all its rows: 256 MB.


@dataclass(frozen=True, kw_only=True)
class Planted(Stream):
    """A stream with a planted halfspace, or with none if `null`.

    It is the last m = γ^(−1/6)·Δ^(−2/3) rounds, on the cube {±1/√d}^d, where γ = 1/d.

    Under the null, x is uniform and the label is −1 with probability η, whatever x. Under the
    alternative, the mass jΔ that agrees least with a hidden corner v is negative at round j, and
    the flip rate falls so that P(label = −1) stays η. The cube's tails have only some masses, so
    each negative row also gives up one agreement with v. That parts it from the positive rows by a
    margin of 1/d at any mass. At the theorem's η = 1/3, the two changes together keep TV ≤ 2Δ.
    """

    drift_rate: float = 1e-5
    noise: float = 1 / 3
    dimension: int = 21
    stretch: float = 1.0  # Of m. The theorem's problem has 1.
    null: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_dimension(self.dimension, 3)
        if self.dimension % 2 == 0:
            raise InputError(f"the dimension must be odd, not {self.dimension}")
        if self.drift_rate < 2.0**-self.dimension:
            raise InputError("the drift rate must be at least one corner's mass, 2^-dimension")
        if self.rounds * self.drift_rate > min(_MAX_MASS, self.noise):
            raise InputError(
                f"the planted mass would reach {self.rounds * self.drift_rate:.3g}, and may exceed "
                f"neither {_MAX_MASS} nor the noise: lower the drift rate or the stretch"
            )

    @property
    def margin(self) -> float:
        """γ = 1/d."""
        return 1 / self.dimension

    @property
    def rounds(self) -> int:
        """The number m of drifting rounds."""
        return stretched(self.margin ** (-1 / 6) * self.drift_rate ** (-2 / 3), self.stretch)

    def target(self, time: int) -> tuple[Floats, float]:
        fewest_positive = int(self._agreements(self._mass(time)))
        corner = self._hidden_signs(self.dimension) / math.sqrt(self.dimension)
        return corner, (2 * fewest_positive - 1) / self.dimension - 1

    def _draw(self, times: Integers, rng: Generator) -> tuple[Floats, Floats, Floats]:
        mass, quantiles = self._mass(times), rng.random(len(times))
        negative = quantiles < mass
        agreements = self._agreements(quantiles) - negative
        agrees = rng.permuted(np.arange(self.dimension) < agreements[:, None], axis=1)
        x = np.where(agrees, 1, -1) * self.target(0)[0]
        return x, np.where(negative, -1.0, 1.0), (self.noise - mass) / (1 - 2 * mass)

    def _mass(self, times: Integers | int) -> Floats:
        return np.minimum(times + 1, self.rounds) * (0.0 if self.null else self.drift_rate)

    def _agreements(self, quantiles: Floats) -> Integers:
        """Quantiles of the number of coordinates in which a uniform corner agrees with v."""
        masses = [math.comb(self.dimension, k) / 2**self.dimension for k in range(self.dimension)]
        return np.searchsorted(np.cumsum(masses), quantiles, side="right")


def statistic(sample: Sample, noise: float) -> float:
    """A polynomial of degree 2 in x and 2 in the labels, with mean 0 and variance 1 under the null.

    It sums aᵢ·aⱼ·(xᵢ·xⱼ) over pairs of rows, where aⱼ is j times the centred label.
    """
    rounds = np.arange(1.0, len(sample.x) + 1)
    weights = rounds * (sample.label - (1 - 2 * noise))
    pairs = np.sum((weights @ sample.x) ** 2) - np.sum(weights**2)
    variances = 4 * noise * (1 - noise) * rounds**2
    null_variance = 2 * (variances.sum() ** 2 - np.sum(variances**2)) / sample.x.shape[1]
    return float(pairs / math.sqrt(null_variance))


def held_out(instance: Planted) -> int:
    """The number of last rows on which `reduction` tests a learner.

    It is enough to put the test's threshold three deviations below η, or else a quarter of m.
    """
    enough = 9 * instance.noise * (1 - instance.noise) / _gap(instance) ** 2
    return math.ceil(min(enough, instance.rounds / 4))


def reduction(instance: Planted, guesses: NDArray[np.int8], labels: NDArray[np.int8]) -> bool:
    """Whether a learner's guesses on the held-out last rows show that a halfspace is planted.

    Under the null every classifier errs at least η. The planted one errs about 2·`_gap` less.
    """
    return bool(np.mean(guesses != labels) < instance.noise - _gap(instance))


def _gap(instance: Planted) -> float:
    return instance.rounds * instance.drift_rate * (1 - 2 * instance.noise) / 2


class ExperimentResult(NamedTuple):
    """Each tester's rates of false alarms and of detections over many trials."""

    rounds: int
    held_out: int
    advantage: float  # The statistic's mean under the alternative. From 1 up it counts as solving.
    false_alarms: dict[str, float]  # For each tester, a share of the trials under the null.
    detections: dict[str, float]  # The same under the alternative.


def experiment(
    instance: Planted, trials: int, executor: Executor | None = None
) -> ExperimentResult:
    """Try the statistic, and the reduction from the pool and from an oracle that is told v."""
    if instance.rounds < 4 or instance.rounds * instance.dimension > _MAX_CELLS:
        raise InputError(
            f"a trial takes from 4 to {_MAX_CELLS // instance.dimension:,} rounds in this "
            f"dimension, not {instance.rounds:,}: change the drift rate or the stretch"
        )
    copies, run = instance.reseeded(trials), executor.map if executor else map
    null, planted = (
        np.mean(list(run(_trial, [replace(copy, null=null) for copy in copies])), axis=0).tolist()
        for null in (True, False)
    )
    testers = ("statistic", "pool", "oracle")
    alarms, detections = (dict(zip(testers, rates[1:], strict=True)) for rates in (null, planted))
    return ExperimentResult(instance.rounds, held_out(instance), planted[0], alarms, detections)


def _trial(instance: Planted) -> tuple[float, bool, bool, bool]:
    """The statistic, and whether each tester says "planted"."""
    sample, cut = instance.take(instance.rounds), instance.rounds - held_out(instance)
    x, labels = sample.x[cut:], sample.label[cut:]
    pool = DriftPool()
    pool.replay(sample.x[:cut], sample.label[:cut])
    normal, offset = replace(instance, null=False).target(cut)
    value = statistic(sample, instance.noise)
    return (
        value,
        value > 2,
        reduction(instance, pool.preview(x).guess.astype(np.int8), labels),
        reduction(instance, np.where(x @ normal >= offset, 1, -1), labels),
    )
