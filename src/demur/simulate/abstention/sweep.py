"""Learners against scenarios, over seeds, horizons and windows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from demur.abstention import KnownDistribution, WindowPool, enumerated
from demur.abstention.classes import Tree, VersionSpace
from demur.abstention.pool import check_options, default_window
from demur.abstention.shattering import Shattering
from demur.abstention.theory import pool_mistake_bound
from demur.core.contract import Floats
from demur.errors import InputError, whole_number
from demur.simulate.abstention.adversary import Adversary, errors_by_round
from demur.simulate.abstention.scenarios import SCENARIOS, trap
from demur.simulate.power_law import exponent

BASELINES = ("always-predict", "disagreement")
LEARNERS = ("abstain-boost", *BASELINES, "known-distribution", "enumeration")
MAX_ROUNDS, MAX_SEEDS = 5_000_000, 1_000
TRADE_OFFS = {"tree": ("trap", "tree", "needle"), "thresholds × singletons": ("mixed", "needle")}


class Trial(NamedTuple):
    scenario: str
    learner: str = "abstain-boost"
    rounds: int = 20_000
    window: int | None = None
    censored: bool = False
    horizon_known: bool = True
    seed: int = 0


class Result(NamedTuple):
    trial: Trial
    errors: Floats
    """Seed × moment × (MisErr, AbsErr), so far at each of `moments(trial.rounds)`."""

    @property
    def mean(self) -> Floats:
        return self.errors[:, -1].mean(0)

    @property
    def worst(self) -> Floats:
        return self.errors[:, -1].max(0)


def moments(rounds: int) -> Any:
    return np.unique(np.linspace(1, rounds, 200).round().astype(int))


def compare(
    trial: Trial, horizons: Sequence[int], seeds: int, executor: Executor | None = None
) -> list[Result]:
    """The trial's learner and then the baselines, at each horizon in turn."""
    if trial.window is not None and trial.learner not in ("abstain-boost", "enumeration"):
        raise InputError(f"{trial.learner} takes no window")
    if not trial.horizon_known and trial.learner != "abstain-boost":
        raise InputError("only abstain-boost has a form for an unknown horizon")
    trials = [
        trial._replace(learner=learner, rounds=rounds)
        for rounds in sorted(set(horizons))
        for learner in dict.fromkeys([trial.learner, *BASELINES])
    ]
    return measure(trials, seeds, executor)


def trade_off(
    rounds: int, seeds: int, executor: Executor | None = None
) -> dict[str, dict[int, list[float]]]:
    """For each class and window, the pool's mean MisErr and AbsErr, each on its worst scenario."""
    _check(rounds, seeds)
    windows = sorted({round(rounds ** (tenths / 10)) for tenths in range(2, 10)})

    def worst(scenarios: Sequence[str], window: int) -> list[float]:
        trials = [Trial(scenario, rounds=rounds, window=window) for scenario in scenarios]
        return np.max([result.mean for result in measure(trials, seeds, executor)], 0).tolist()

    return {
        name: {window: worst(scenarios, window) for window in windows}
        for name, scenarios in TRADE_OFFS.items()
    }


def growth(results: Sequence[Result]) -> float | None:
    """The exponent a of MisErr + AbsErr ≈ c·T^a, if there are two horizons with errors."""
    erring = [result for result in results if result.mean.any()]
    return exponent([r.trial.rounds for r in erring], [r.mean.sum() for r in erring])


def measure(trials: Sequence[Trial], seeds: int, executor: Executor | None = None) -> list[Result]:
    """Run each trial on `seeds` seeds, counting from its own."""
    for trial in trials:
        _check(trial.rounds, seeds)
        check_options(trial.window, trial.rounds, trial.seed)
    # These two draw nothing at random, so one run stands for every seed.
    repeats = [1 if trial.scenario in ("trap", "ambush") else seeds for trial in trials]
    runs = [
        trial._replace(seed=trial.seed + offset)
        for trial, count in zip(trials, repeats, strict=True)
        for offset in range(count)
    ]
    errors = executor.map(run, runs) if executor else map(run, runs)
    return [
        Result(trial, np.array([next(errors) for _ in range(count)], float))
        for trial, count in zip(trials, repeats, strict=True)
    ]


def run(trial: Trial) -> Any:
    adversary: Adversary
    if trial.scenario == "trap":
        adversary = trap(trial.rounds, build(trial, Tree()), trial.censored)
    elif trial.scenario not in SCENARIOS:
        names = ", ".join([*SCENARIOS, "trap"])
        raise InputError(f"no scenario is called {trial.scenario!r}. There are: {names}")
    else:
        adversary = SCENARIOS[trial.scenario](trial.rounds, np.random.default_rng(trial.seed))
    learner = build(trial, adversary.space, getattr(adversary, "distribution", None))
    errors = errors_by_round(learner, adversary, trial.censored)
    return errors.cumsum(0)[moments(trial.rounds) - 1]


def build(trial: Trial, space: VersionSpace, distribution: Shattering | None = None) -> Any:
    if trial.learner == "abstain-boost":
        horizon = trial.rounds if trial.horizon_known else None
        return WindowPool(space, trial.window, horizon, trial.censored, seed=trial.seed)
    if trial.learner in BASELINES:
        return WindowPool.baseline(space, always_predict=trial.learner == "always-predict")
    if trial.learner == "known-distribution":
        if distribution is None:
            raise InputError(f"{trial.scenario} has no distribution to tell {trial.learner}")
        return KnownDistribution(space, distribution, trial.rounds)
    if trial.learner != "enumeration":
        raise InputError(
            f"no learner is called {trial.learner!r}. There are: {', '.join(LEARNERS)}"
        )
    # The theorems' own parameters say never to predict at any horizon that fits.
    size = min(trial.window or default_window(trial.rounds), trial.rounds)
    return enumerated(
        space,
        trial.rounds,
        epsilon=0,
        blocks=1,
        block_size=size,
        deletions=0,
        tolerance=1 if trial.censored else pool_mistake_bound(space.vc_dimension, size, 1) + 1,
        censored=trial.censored,
    )


def _check(rounds: int, seeds: int) -> None:
    whole_number("rounds", rounds, 1, MAX_ROUNDS)
    whole_number("seeds", seeds, 1, MAX_SEEDS)
