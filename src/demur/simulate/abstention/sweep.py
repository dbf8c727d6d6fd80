"""Experiments that run learners on scenarios, over seeds, horizons and windows."""

import inspect
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from demur.abstention import KnownDistribution, WindowPool, enumerated
from demur.abstention.classes import Boxes, Halfspaces, Intervals, Product, Tree, VersionSpace
from demur.abstention.pool import check_options, default_window
from demur.abstention.shattering import Shattering
from demur.abstention.theory import pool_mistake_bound
from demur.abstention.vote import EPSILON, BoxVote, HalfspaceVote, midpoint
from demur.abstention.vote.state import MAX_WIDTH
from demur.core.contract import Floats
from demur.errors import InputError, whole_number
from demur.simulate.abstention.adversary import Adversary, errors_by_round
from demur.simulate.abstention.scenarios import SCENARIOS, trap
from demur.simulate.power_law import exponent

BASELINES = ("majority", "always-predict", "disagreement")
VOTES = ("vote", "majority")
LEARNERS = ("abstain-boost", "vote", *BASELINES, "known-distribution", "enumeration")
MAX_ROUNDS, MAX_SEEDS = 5_000_000, 1_000
TRADE_OFFS = {"tree": ("trap", "tree", "needle"), "thresholds × singletons": ("mixed", "needle")}
_TREES = ("tree", "trap", "ambush")
_MAX_CELLS = 5 * 10**7  # Rounds × dimensions. A run holds a few copies of them.
_FEW_CELLS = 10_000  # Up to here, a baseline that solves a program in each round takes seconds.
_LEARNERS_TAKING = {
    "window": ("abstain-boost", "enumeration"),
    "horizon_known": ("abstain-boost",),
    "update": ("abstain-boost",),
    "epsilon": ("vote",),
}


class Trial(NamedTuple):
    """The settings of one run: a scenario, a learner and their options."""

    scenario: str
    learner: str = "abstain-boost"
    rounds: int = 20_000
    window: int | None = None
    censored: bool = False
    horizon_known: bool = True
    seed: int = 0
    update: str = "always"
    epsilon: float | None = None
    dimension: int | None = None
    margin: float | None = None


class Result(NamedTuple):
    """A trial's cumulative errors under each of its seeds."""

    trial: Trial
    errors: Floats
    """Seed × sampled round × (MisErr, AbsErr), so far at each of `sampled_rounds(trial.rounds)`."""

    @property
    def mean(self) -> Floats:
        """The final MisErr and AbsErr, averaged over seeds."""
        return self.errors[:, -1].mean(0)

    @property
    def worst(self) -> Floats:
        """The highest final MisErr and AbsErr of any seed."""
        return self.errors[:, -1].max(0)


def sampled_rounds(rounds: int) -> Any:
    """The rounds, at most 200 and evenly spaced, at which cumulative errors are kept."""
    return np.unique(np.linspace(1, rounds, 200).round().astype(int))


def compare(
    trial: Trial, horizons: Sequence[int], seeds: int, executor: Executor | None = None
) -> list[Result]:
    """Run the trial's learner and then the baselines that can play, at each horizon in turn."""
    for field, learners in _LEARNERS_TAKING.items():
        if getattr(trial, field) != Trial._field_defaults[field] and trial.learner not in learners:
            name = "unknown-horizon" if field == "horizon_known" else field
            raise InputError(f"{trial.learner} takes no --{name}")
    trials = [
        trial._replace(learner=learner, rounds=rounds)
        for rounds in sorted(set(horizons))
        for learner in dict.fromkeys([trial.learner, *baselines(trial._replace(rounds=rounds))])
    ]
    return measure(trials, seeds, executor)


def baselines(trial: Trial) -> Sequence[str]:
    """The baselines that can play a trial.

    A tree has no volume for a majority, and the other two are too slow beside a long vote.
    """
    if trial.scenario in _TREES:
        return BASELINES[1:]
    return BASELINES[:1] if trial.learner in VOTES and _cells(trial) > _FEW_CELLS else BASELINES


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
        check_options(trial.window, trial.rounds, trial.seed, trial.update)
        if trial.dimension is not None:
            whole_number("dimension", trial.dimension, 2, MAX_WIDTH)
        if _cells(trial) > _MAX_CELLS:
            raise InputError(f"rounds × dimension must be at most {_MAX_CELLS:,}")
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
    """Play one trial, and give its cumulative MisErr and AbsErr at each of `sampled_rounds`."""
    adversary = adversary_of(trial)
    learner = build(trial, adversary.space, getattr(adversary, "distribution", None))
    errors = errors_by_round(learner, adversary, trial.censored)
    return errors.cumsum(0)[sampled_rounds(trial.rounds) - 1]


def adversary_of(trial: Trial) -> Adversary:
    """The adversary of a trial's scenario, with the trial's settings."""
    taken = _settings(trial.scenario)
    for name in ("dimension", "margin"):
        if getattr(trial, name) is not None and name not in taken:
            raise InputError(f"{trial.scenario} takes no --{name}")
    if trial.scenario == "trap":
        return trap(trial.rounds, build(trial, Tree()), trial.censored)
    fields = trial._asdict() | {"epsilon": _epsilon(trial)}
    given = {name: fields[name] for name in taken if fields[name] is not None}
    return SCENARIOS[trial.scenario](trial.rounds, np.random.default_rng(trial.seed), **given)


def build(trial: Trial, space: VersionSpace, distribution: Shattering | None = None) -> Any:
    """A new learner for a trial, on this class."""
    if trial.learner == "abstain-boost":
        horizon = trial.rounds if trial.horizon_known else None
        return WindowPool(
            space, trial.window, horizon, trial.censored, seed=trial.seed, update=trial.update
        )
    if trial.learner in VOTES:
        return _vote(trial, space)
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
    # With the theorems' own parameters it would always abstain at any horizon that can be run.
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


def _vote(trial: Trial, space: VersionSpace) -> Any:
    if trial.censored and _epsilon(trial) < 0.5:
        raise InputError(
            "with feedback answered the vote would abstain for ever: use the learner majority"
        )
    if isinstance(space, Halfspaces | Boxes | Intervals):
        kind = HalfspaceVote if isinstance(space, Halfspaces) else BoxVote
        return kind.blank(space.width, _epsilon(trial), trial.seed)
    if isinstance(space, Product) and trial.learner == "majority":
        return midpoint.init()
    raise InputError(
        f"{trial.learner} cannot play {trial.scenario}: choose interval, or a box or halfspace"
    )


def _epsilon(trial: Trial) -> float:
    if trial.learner == "majority":
        return 0.5
    return EPSILON if trial.epsilon is None else trial.epsilon


def _settings(scenario: str) -> Mapping[str, Any]:
    """The fields of a trial that the scenario takes, with their defaults."""
    if scenario == "trap":
        return {}
    if scenario not in SCENARIOS:
        names = ", ".join([*SCENARIOS, "trap"])
        raise InputError(f"no scenario is called {scenario!r}. There are: {names}")
    _, _, *settings = inspect.signature(SCENARIOS[scenario]).parameters.values()
    return {setting.name: setting.default for setting in settings}


def _cells(trial: Trial) -> int:
    """Rounds × dimensions for boxes and halfspaces, and 0 for a class with closed forms."""
    return trial.rounds * (trial.dimension or _settings(trial.scenario).get("dimension", 0))


def _check(rounds: int, seeds: int) -> None:
    whole_number("rounds", rounds, 1, MAX_ROUNDS)
    whole_number("seeds", seeds, 1, MAX_SEEDS)
