"""The drift learners' rates, errors and speed, on generated streams."""

import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cyclopts
import numpy as np
import pyarrow as pa
from river import linear_model, optim

import demur
from benchmarks import data, peers
from benchmarks.measure import best_in_turns, best_seconds, percent, print_table
from demur.commands.executors import open_executor
from demur.simulate.drift import plots, sweep
from demur.simulate.drift.base import Sample, Stream
from demur.simulate.drift.streams import (
    Abrupt,
    Arcs,
    Band,
    Circle,
    Fade,
    LongServedio,
    Thresholds,
)
from demur.simulate.power_law import exponent

ROWS, UNSCORED = 200_000, 50_000
RATES = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]
SEED = 1  # The pool's constants were chosen on seed 0.

SWEEPS: dict[str, tuple[Callable[..., Stream], list[str]]] = {
    "thresholds": (Thresholds, ["drift-erm"]),
    "circle": (Circle, ["drift-erm"]),
    "fade, η = 0": (partial(Fade, noise=0), ["realizable"]),
    "fade": (Fade, ["theorem", "drift-epochs", "drift"]),
    "band, γ = 0.02": (partial(Band, margin=0.02), ["theorem", "drift-epochs"]),
}
STREAMS: dict[str, Callable[..., Stream]] = {
    "arcs, Δ = 1e-4": Arcs,
    "ls, Δ = 1e-5": LongServedio,
    "band, γ = 0.02, Δ = 1e-5": partial(Band, margin=0.02, drift_rate=1e-5),
    "band, Δ = 1e-4": Band,
    "band, Δ = 1e-3": partial(Band, drift_rate=1e-3),
    "band, Δ = 1e-5, η = 0.4": partial(Band, drift_rate=1e-5, noise=0.4),
    "band, γ = 0.001, Δ = 1e-9": partial(Band, margin=0.001, drift_rate=1e-9),
    "fade, Δ = 1e-4": Fade,
    "abrupt": Abrupt,
}
LEARNERS = ["drift", "default", "drift-epochs", "theorem"]
STEPS = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]
VW_SETTINGS = [
    *(
        f"--loss_function {loss} --noconstant --sgd --power_t 0 -l {step}"
        for loss, step in product(["logistic", "hinge"], STEPS)
    ),
    *(
        f"--loss_function logistic --noconstant -l {step}"
        for step in (0.0005, 0.005, 0.05, 0.5, 5, 50)
    ),
    "--loss_function logistic --coin",
    "--loss_function squared",
]
_POOL = "`DriftPool.replay`"

app = cyclopts.App(help=__doc__)


@app.command
def slopes(*, seeds: int = 3, jobs: int = 1, plot: Path | None = None) -> None:
    """Excess error against the drift rate, and its slope on logarithmic axes. `plot` draws fade."""

    def rows() -> Iterator[list[str]]:
        with open_executor(jobs) as executor:
            for name, (kind, learners) in SWEEPS.items():
                streams = [kind(drift_rate=rate, seed=SEED) for rate in RATES]
                curves = sweep.sweep(streams, learners, seeds=seeds, executor=executor)
                if plot and name == "fade":
                    plots.excess_by_rate(f"fade, η = {streams[0].noise}", curves).savefig(plot)
                for curve in curves:
                    yield row(name, f"`{curve.learner}`", [p.excess for p in curve.points])
        yield row("–", "Δ^(1/3)·ln(1/Δ)", sweep.theorem_rate(RATES))

    def row(stream: str, learner: str, values: list[float]) -> list[str]:
        slope = exponent(RATES, values)
        return [
            stream,
            learner,
            *(f"{v:.2g}" for v in values),
            "–" if slope is None else f"{slope:.2f}",
        ]

    header = ["Stream", "Learner", *(f"Δ = {rate:.0e}".replace("-0", "-") for rate in RATES)]
    print_table(f"Excess error, mean of {seeds} seed(s)", [*header, "Slope"], rows())


@app.command
def errors(*, skip_peers: bool = False, jobs: int = 1) -> None:
    """Error against the clean label. Each peer has the best of its settings for each stream."""
    header = ["Stream", *(f"`{learner}`" for learner in LEARNERS)]
    header += [] if skip_peers else ["River, tuned", "VW, tuned", "River's setting", "VW's setting"]
    with open_executor(jobs) as executor:
        rows = executor.map(partial(_errors_on, skip_peers=skip_peers), STREAMS)
        print_table(f"Wrong guesses on rows {UNSCORED + 1:,} to {ROWS:,}", header, rows)


@app.command
def speed(*, repeats: int = 5) -> None:
    """The pool's replay beside River and Vowpal Wabbit, and its time against the dimension."""
    sample = Band(seed=SEED).take(ROWS)
    examples = _examples(sample)
    contenders = {
        _POOL: partial(best_seconds, partial(_replay, sample.x, sample.label)),
        "River's logistic regression, with a scaler": lambda: (
            peers.river_logistic(examples).seconds
        ),
        "The same without a scaler": lambda: (
            peers.run_river(linear_model.LogisticRegression(), examples).seconds
        ),
        "VW's driver on a cache file": lambda: peers.vw(examples).seconds,
    }
    seconds = best_in_turns(contenders, repeats)
    print_table(
        f"Speed on {ROWS:,} rows of band, d = 10",
        ["Learner", "Rows a second", "The pool's ratio"],
        (
            [name, f"{ROWS / taken:,.0f}", f"{taken / seconds[_POOL]:.1f}"]
            for name, taken in seconds.items()
        ),
    )
    print_table(
        "The pool's CPU time against the dimension",
        ["d", "Nanoseconds a row", "Nanoseconds a cell"],
        (_time_at(dimension, repeats) for dimension in (10, 30, 100, 300, 1000)),
    )


def _errors_on(name: str, skip_peers: bool) -> list[str]:
    stream = STREAMS[name](seed=SEED)
    ours = [sweep.measure(sweep.Run(learner, stream, ROWS)).disagreement for learner in LEARNERS]
    if skip_peers:
        return [name, *(percent(error, 2) for error in ours)]
    sample = stream.take(ROWS)
    examples = _examples(sample)
    vw = zip(VW_SETTINGS, peers.vw_each(examples, map(str.split, VW_SETTINGS)), strict=True)
    theirs, settings = zip(_best(_river(examples), sample), _best(vw, sample), strict=True)
    return [name, *(percent(error, 2) for error in [*ours, *theirs]), *settings]


def _river(examples: peers.Examples) -> Iterator[tuple[str, peers.Result]]:
    """The streams' boundaries pass through the origin, and the tuned settings are told so."""
    yield "default, with a scaler", peers.river_logistic(examples)
    for step, l2 in product(STEPS, [0, 0.001]):
        model = linear_model.LogisticRegression(optim.SGD(step), l2=l2, intercept_lr=0)
        yield f"step {step}, l2 {l2}", peers.run_river(model, examples)


def _best(results: Iterable[tuple[str, peers.Result]], sample: Sample) -> tuple[float, str]:
    """The least error against the clean label, and the setting that gave it."""
    flipped = sample.label != sample.clean
    return min((np.mean((run.wrong != flipped)[UNSCORED:]), name) for name, run in results)


def _examples(sample: Sample) -> peers.Examples:
    table = pa.table({f"x{index}": column for index, column in enumerate(sample.x.T)})
    return peers.prepare(data.Stream("generated", table, pa.array(sample.label)))


def _time_at(dimension: int, repeats: int) -> list[str]:
    rows = max(20_000, 10 * ROWS // dimension)
    sample = Band(margin=0.02, dimension=dimension, seed=SEED).take(rows)
    timer = timeit.Timer(partial(_replay, sample.x, sample.label), timer=time.process_time)
    each = 1e9 * min(timer.repeat(repeats, number=1)) / rows
    return [f"{dimension:,}", f"{each:,.0f}", f"{each / dimension:.1f}"]


def _replay(x: np.ndarray, labels: np.ndarray) -> None:
    demur.DriftPool().replay(x, labels)


if __name__ == "__main__":
    app()
