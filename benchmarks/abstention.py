"""The figures of docs/abstention-results.md.

python -m benchmarks.abstention errors growth speed bounds
python -m benchmarks.abstention weather --streams FOLDER
"""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import cyclopts
import numpy as np

from benchmarks.data import read_folder
from benchmarks.measure import print_table
from demur.abstention import WindowPool, classes, theory
from demur.simulate.abstention import SCENARIOS, Adversary, Fixed, Rounds, play
from demur.simulate.abstention.geometry import hidden_box, hidden_halfspace
from demur.simulate.abstention.sweep import BASELINES, Trial, build, growth, measure

GEOMETRIC = ("box", "box-empty", "halfspace", "halfspace-empty")
HORIZONS = (2_000, 6_000, 20_000, 60_000, 200_000)
SEEDS, SLOW_SEEDS = 10, 3


def pair(errors: np.ndarray) -> str:
    return " / ".join(f"{value:,.1f}".removesuffix(".0") for value in errors)


def errors() -> None:
    def table(scenarios: Sequence[str], columns: dict[str, Any], rounds: int, seeds: int) -> None:
        def row(scenario: str) -> list[str]:
            trials = [Trial(scenario, rounds=rounds, **options) for options in columns.values()]
            return [f"`{scenario}`", *(pair(result.mean) for result in measure(trials, seeds))]

        title = f"MisErr / AbsErr in {rounds:,} rounds"
        print_table(title, ["Scenario", *columns], map(row, scenarios))

    modes = {"Unknown horizon": {"horizon_known": False}, "Censored": {"censored": True}}
    baselines = {name: {"learner": name} for name in BASELINES}
    closed = [name for name in [*SCENARIOS, "trap"] if name not in GEOMETRIC]
    table(closed, {"abstain-boost": {}} | modes | baselines, 20_000, SEEDS)
    table(GEOMETRIC, {"abstain-boost": {}} | baselines, 2_000, SLOW_SEEDS)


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

    def slowest(name: str) -> list[str]:
        games = (SCENARIOS[name](2_000, np.random.default_rng(seed)) for seed in range(SLOW_SEEDS))
        return [f"`{name}`", f"{max(cpu_seconds(game, 2_000) for game in games):.1f}"]

    print_table("2,000 rounds, slowest seed", ["Scenario", "Seconds"], map(slowest, GEOMETRIC))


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
    learners = ("abstain-boost", *BASELINES)

    def rows() -> Iterator[list[str]]:
        for name, rule in (("box", hidden_box), ("halfspace", hidden_halfspace)):
            for share in (0.3, 0.01):
                games = [rule(clean, np.random.default_rng(s), share) for s in range(SLOW_SEEDS)]
                trials = (Trial(name, learner, len(clean)) for learner in learners)
                found = ([play(build(trial, g.space), g) for g in games] for trial in trials)
                yield [name, f"{share:.0%}", *(pair(np.mean(each, 0)) for each in found)]

    title = f"MisErr / AbsErr on {len(clean):,} rows of weather"
    print_table(title, ["Hidden rule", "Positive rows", *learners], rows())


def main(
    *tables: Literal["errors", "growth", "speed", "bounds", "weather"],
    streams: Path | None = None,
    rows: int = 2_000,
) -> None:
    """Measure AbstainBoost.

    Parameters
    ----------
    tables
        What to measure. By default, all that need no data.
    streams
        The folder that holds weather.csv.
    rows
        How many rows of weather to use.
    """
    if "weather" in tables and streams is None:
        sys.exit("weather needs --streams FOLDER")
    generated = {"errors": errors, "growth": growths, "speed": speed, "bounds": bounds}
    measures = generated | {"weather": partial(weather, streams, rows)}
    for name in tables or generated:
        measures[name]()


if __name__ == "__main__":
    cyclopts.run(main)
