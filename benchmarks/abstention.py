"""The figures of docs/papers/abstention-paper.md and docs/papers/vote.md."""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np

from benchmarks.data import read_folder
from benchmarks.measure import print_table
from demur.abstention import WindowPool, classes, theory
from demur.simulate.abstention import SCENARIOS, Adversary, Fixed, Rounds, play
from demur.simulate.abstention.geometry import hidden_box, hidden_halfspace
from demur.simulate.abstention.sweep import (
    BASELINES,
    Trial,
    adversary_of,
    baselines,
    build,
    growth,
    measure,
)

GEOMETRIC = [name for name in SCENARIOS if name.startswith(("box", "halfspace"))]
HORIZONS = (2_000, 6_000, 20_000, 60_000, 200_000)
SEEDS, VOTE_SEEDS, SLOW_SEEDS = 10, 5, 3
COMPARED = {name: {"learner": name} for name in ("vote", "abstain-boost", *BASELINES)}


def pair(errors: np.ndarray) -> str:
    return " / ".join(f"{value:,.1f}".removesuffix(".0") for value in errors)


def errors_of(trial: Trial, seeds: int) -> str:
    if trial.learner == "majority" and "majority" not in baselines(trial):
        return "–"
    return pair(measure([trial], seeds)[0].mean)


def table(scenarios: Sequence[str], columns: dict[str, Any], rounds: int, seeds: int) -> None:
    rows = (
        [
            f"`{name}`",
            *(errors_of(Trial(name, rounds=rounds, **o), seeds) for o in columns.values()),
        ]
        for name in scenarios
    )
    print_table(f"MisErr / AbsErr in {rounds:,} rounds", ["Scenario", *columns], rows)


def closed_forms() -> None:
    modes = {
        "Default": {},
        "Unknown horizon": {"horizon_known": False},
        "Censored": {"censored": True},
        "Restricted": {"update": "restricted"},
        "Restricted, censored": {"update": "restricted", "censored": True},
    }
    closed = [name for name in [*SCENARIOS, "trap"] if name not in GEOMETRIC]
    table(closed, modes | {name: COMPARED[name] for name in BASELINES}, 20_000, SEEDS)


def geometric() -> None:
    table(GEOMETRIC, COMPARED, 2_000, SLOW_SEEDS)


def restricted() -> None:
    """The games of random tuples that restricted updates finish in seconds."""
    columns = {"Restricted": {"update": "restricted"}}
    table(["box", "halfspace-empty", "halfspace-replay"], columns, 2_000, 1)


def timed(trial: Trial, seeds: int) -> list[str]:
    """The mean errors, and the most processor seconds of any seed, the adversary's left out."""
    found, seconds = [], []
    for seed in range(seeds):
        game, start = adversary_of(one := trial._replace(seed=seed)), time.process_time()
        found.append(play(build(one, game.space), game))
        seconds.append(time.process_time() - start)
    return [pair(np.mean(found, 0)), f"{max(seconds):.2f}"]


def vote() -> None:
    games: list[tuple[str, dict[str, Any]]] = [
        ("halfspace", {}),
        ("halfspace-replay", {}),
        ("halfspace-white-box", {}),
        ("halfspace-white-box", {"margin": 1e-6}),
    ]

    def row(name: str, options: dict[str, Any]) -> list[str]:
        trial = Trial(name, "vote", 100_000, dimension=20, **options)
        majority = errors_of(trial._replace(learner="majority"), VOTE_SEEDS)
        return [f"`{name}` {options or ''}", *timed(trial, VOTE_SEEDS), majority]

    errors_of(Trial("halfspace", "vote", 100), 1)  # Compiles.
    header = ["Scenario", "`vote`", "Seconds", "`majority`"]
    print_table("100,000 rounds in 20 dimensions", header, (row(*game) for game in games))
    columns = {f"ε = {e}": {"learner": "vote", "epsilon": e} for e in (0.01, 0.03, 0.1, 0.3)}
    table(["halfspace", "box"], columns, 2_000, SEEDS)


def dimensions() -> None:
    rounds = 20_000

    def row(name: str, dimension: int) -> list[str]:
        errors, seconds = timed(Trial(name, "vote", rounds, dimension=dimension), 1)
        return [f"`{name}`", str(dimension), errors, f"{1e6 * float(seconds) / rounds:,.0f}"]

    for name in ("halfspace", "box"):
        errors_of(Trial(name, "vote", 100), 1)  # Compiles.
    games = [("box", 3), ("box", 10), *(("halfspace", d) for d in (5, 20, 50, 100))]
    header = ["Scenario", "d", "MisErr / AbsErr", "Microseconds a round"]
    print_table(f"The vote in {rounds:,} rounds", header, (row(*game) for game in games))


def growths() -> None:
    def row(scenario: str) -> list[str]:
        results = measure([Trial(scenario, rounds=rounds) for rounds in HORIZONS], SEEDS)
        totals = [f"{result.mean.sum():.0f}" for result in results]
        return [f"`{scenario}`", *totals, f"{growth(results):.2f}"]

    header = ["Scenario", *(f"{rounds:,}" for rounds in HORIZONS), "Exponent"]
    print_table("MisErr + AbsErr by horizon", header, map(row, ["mixed", "tree"]))


def closed_form_games(rounds: int) -> Iterator[tuple[str, Adversary]]:
    random = np.random.default_rng(0)
    for name in ("needle", "mixed", "tree", "interval"):
        yield f"`{name}`", SCENARIOS[name](rounds, random)
    # No label is ever forced on these, so every expert votes on every round.
    negatives = np.zeros(rounds, bool)
    spread, falling = random.random((rounds, 1)), -np.arange(rounds, dtype=float)[:, None]
    for name, space, points in [
        ("Thresholds", classes.Thresholds(), falling),
        ("Rays", classes.Rays(), falling),
        ("Intervals", classes.Intervals(), spread),
        ("Subsets(5)", classes.Subsets(5), spread),
    ]:
        yield f"`{name}`, no label forced", Fixed(space, Rounds(points, negatives, negatives))


def cpu_seconds(game: Adversary, rounds: int) -> float:
    start = time.process_time()
    play(WindowPool(game.space, horizon=rounds), game)
    return time.process_time() - start


def speed() -> None:
    rounds = 100_000
    rates = (
        [name, f"{round(rounds / min(cpu_seconds(game, rounds) for _ in range(3)), -3):,.0f}"]
        for name, game in closed_form_games(rounds)
    )
    print_table("Closed forms, 100,000 rounds, best of 3", ["Stream", "Rounds a second"], rates)


def bounds() -> None:
    def first_useful(d: int, censored: bool) -> str:
        found = (theory.parameters(10.0**power, d, censored=censored) for power in count(1))
        return f"{next(p.horizon for p in found if p.empty is None):.0e}".replace("+", "")

    rows = ([str(d), first_useful(d, False), first_useful(d, True)] for d in (1, 2, 3))
    print_table(
        "First power of ten with both bounds below T", ["d", "Theorem 2", "Theorem 6"], rows
    )


def weather(folder: Path, rounds: int) -> None:
    (stream,) = read_folder(folder, ["weather"])
    clean = np.column_stack([column.to_numpy() for column in stream.rows.columns])[:rounds]

    def rows() -> Iterator[list[str]]:
        for name, rule in (("box", hidden_box), ("halfspace", hidden_halfspace)):
            for share in (0.3, 0.01):
                games = [rule(clean, np.random.default_rng(s), share) for s in range(SLOW_SEEDS)]
                trials = (Trial(name, learner, len(clean)) for learner in COMPARED)
                found = ([play(build(trial, g.space), g) for g in games] for trial in trials)
                yield [name, f"{share:.0%}", *(pair(np.mean(each, 0)) for each in found)]

    title = f"MisErr / AbsErr on {len(clean):,} rows of weather"
    print_table(title, ["Hidden rule", "Positive rows", *COMPARED], rows())


MEASURES = {
    "closed-forms": closed_forms,
    "geometric": geometric,
    "restricted": restricted,
    "vote": vote,
    "dimensions": dimensions,
    "growth": growths,
    "speed": speed,
    "bounds": bounds,
}


def main(*tables: str, streams: Path | None = None, rows: int = 2_000) -> None:
    """Measure the vote and AbstainBoost.

    Parameters
    ----------
    tables
        Any of closed-forms, geometric, restricted, vote, dimensions, growth, speed, bounds and
        weather. By default, all but weather.
    streams
        The folder that holds weather.csv.
    rows
        How many rows of weather to use.
    """
    if "weather" in tables and streams is None:
        sys.exit("weather needs --streams FOLDER")
    measures = MEASURES | {"weather": partial(weather, streams, rows)}
    if unknown := {*tables} - measures.keys():
        sys.exit(f"no table is called {min(unknown)}. There are: {', '.join(measures)}")
    for name in tables or MEASURES:
        measures[name]()


if __name__ == "__main__":
    cyclopts.run(main)
