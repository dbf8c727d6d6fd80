"""`demur simulate`'s commands for the drift paper."""

import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import App, Parameter

from demur.cli.options import Jobs, Scheduler
from demur.cli.simulate.shared import SEVERAL, Command, add_group, plot_file, workers
from demur.errors import InputError

if TYPE_CHECKING:
    from demur.simulate.drift.base import Stream

S = TypeVar("S", bound="Stream")

STREAMS = {
    "band": "A boundary turns through the sphere, with an empty band around it.",
    "arcs": "Massart noise that misleads convex losses.",
    "ls": "Long and Servedio's trap for convex losses, fading from one copy to the next.",
    "fade": "Rare directions fade in and out, and change sides unseen.",
    "thresholds": "A threshold sweeps over an interval. No margin.",
    "circle": "A boundary turns on the circle. No margin.",
    "abrupt": "A control outside the model: the boundary jumps every 1/Δ rounds.",
}
_SWEEP = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]
_SAVED_ROUNDS = 200_000


def register(app: App) -> None:
    """Add the drift paper's commands to `demur simulate`."""
    add_group(app, "Drifting halfspaces", STREAMS, _stream_command, [hidden_bits, planted])


def _stream_command(name: str) -> Command:
    def command(
        *,
        learner: Annotated[list[str] | None, SEVERAL] = None,
        drift_rate: Annotated[list[float] | None, SEVERAL] = None,
        sweep: bool = False,
        rounds: int | None = None,
        seeds: int | None = None,
        seed: int = 0,
        noise: float | None = None,
        margin: float | None = None,
        dimension: int | None = None,
        ramp: int | None = None,
        iterates: int | None = None,
        json: bool = False,
        plot: Path | None = None,
        save: Path | None = None,
        with_clean: bool = False,
        jobs: Jobs = None,
        scheduler: Scheduler = None,
    ) -> None:
        """Run this simulation.

        Parameters
        ----------
        learner
            Any of drift, drift-epochs, theorem, realizable, noise-search, drift-erm and default.
            Default: those that suit the stream.
        drift_rate
            Δ. Give several to fit a slope. Default: 1e-4 (ls 1e-5, abrupt 5e-5).
        sweep
            Short for --drift-rate 1e-7 1e-6 1e-5 1e-4 1e-3.
        rounds
            The length of a run, whose first quarter is not scored. Default: to suit the learner and
            Δ, or 200,000 with --save.
        seeds
            How many runs to average. Default: 1.
        seed
            The first of the seeds. Default: 0.
        noise
            η, the highest flip rate. Default: 0.2 (arcs 0.3, ls 0.1).
        margin
            γ, for band and abrupt. Default: 0.1.
        dimension
            For band, arcs, fade and abrupt. Default: 10.
        ramp
            The rounds over which fade's directions rise. Default: the worst of three.
        iterates
            How many an epoch chooses among. Default: 32, for theorem 128, and for realizable all.
        json
            Print JSON.
        plot
            Draw excess error against Δ to this .png, .svg or .pdf file. Implies --sweep.
        save
            Only write the stream to this CSV file.
        with_clean
            Also save each label before noise, as the column clean.
        """
        from demur.simulate.drift import streams

        if sweep and drift_rate:
            raise InputError("give --sweep or --drift-rate, not both")
        shape = {"noise": noise, "margin": margin, "dimension": dimension, "ramp": ramp}
        rates: list[Any] = drift_rate or (_SWEEP if sweep or plot else [None])
        built = [
            _stream_from_flags(streams.STREAMS[name], drift_rate=r, seed=seed, **shape)
            for r in rates
        ]
        if save:
            unused = {seeds, iterates, jobs, scheduler} - {None}
            if learner or len(built) > 1 or plot or json or unused:
                raise InputError("--save writes one stream at one drift rate, and runs no learner")
            _save(built[0], _SAVED_ROUNDS if rounds is None else rounds, save, with_clean)
        elif with_clean:
            raise InputError("--with-clean needs --save")
        elif plot and len(set(rates)) < 2:
            raise InputError("--plot needs at least two drift rates")
        else:
            settings = {"seeds": 1 if seeds is None else seeds, "rounds": rounds}
            _compare(
                name, built, learner, json, plot, jobs, scheduler, iterates=iterates, **settings
            )

    return command


@Parameter(name="*")
@dataclass(kw_only=True)
class Instance:
    """The flags of the two lower-bound experiments."""

    drift_rate: float | None = None
    """Δ. Default: 1e-4 for hidden-bits, 1e-5 for planted."""
    noise: float | None = None
    """η. Default: 0.2 for hidden-bits, 1/3 for planted."""
    dimension: int | None = None
    """Default: 40 for hidden-bits, 21 for planted."""
    stretch: float | None = None
    """Drift for this many times the theorem's number of rounds, to see the problem turn easy."""
    seed: int = 0
    """The first of the seeds. Default: 0."""
    seeds: int = 200
    """How many trials to run. Default: 200."""
    json: bool = False
    """Print JSON."""
    save: Path | None = None
    """Only write one trial's rows to this CSV file."""
    jobs: Jobs = None
    scheduler: Scheduler = None


def hidden_bits(flags: Instance | None = None) -> None:
    """Theorem 2.2's hard instance, against the best possible learner."""
    from demur.cli.render import simulations
    from demur.simulate.drift.hidden_bits import HiddenBits, experiment

    _lower_bound(HiddenBits, experiment, simulations.hidden_bits, flags or Instance())


def planted(flags: Instance | None = None) -> None:
    """The testing problem of Theorem 4.1, on an instance of our own."""
    from demur.cli.render import simulations
    from demur.simulate.drift.planted import Planted, experiment

    _lower_bound(Planted, experiment, simulations.planted, flags or Instance())


def _stream_from_flags(kind: type[S], **flags: Any) -> S:
    given = {name: value for name, value in flags.items() if value is not None}
    if extra := given.keys() - {field.name for field in fields(kind)}:
        raise InputError(f"this stream takes no --{min(extra)}")
    return kind(**given)


def _save(stream: "Stream", rounds: int, path: Path, clean: bool = False) -> None:
    from demur import io
    from demur.cli import terminal

    if path.suffix.lower() != ".csv":
        raise InputError(f"cannot save to {path}: its name must end in .csv")
    with io.write_decisions(path) as file:
        for sample in stream.batches(rounds):
            file.write(sample.as_table(clean))
    hidden = " --ignore clean" if clean else ""
    command = f"demur run {shlex.quote(str(path))} --label label{hidden} --learner drift"
    terminal.suggest(f"Wrote {path}. Try:", command)


def _compare(
    name: str,
    streams: list["Stream"],
    learners: list[str] | None,
    as_json: bool,
    plot: Path | None,
    jobs: Jobs,
    scheduler: Scheduler,
    **settings: Any,
) -> None:
    from demur.cli import terminal
    from demur.cli.render import simulations
    from demur.simulate.drift import players, sweep
    from demur.simulate.power_law import exponent

    learners = learners or players.suited(streams[0])
    with plot_file(plot) as path, workers(jobs, scheduler) as executor:
        curves = sweep.sweep(streams, learners, executor=executor, **settings)
        if path:
            from demur.simulate.drift import plots

            plots.excess_by_rate(f"{name}, η = {streams[0].noise:g}", curves).savefig(path)
    rates = [point.drift_rate for point in curves[0].points]
    summary = {
        "stream": name,
        "noise": streams[0].noise,
        "seeds": settings["seeds"],
        "learners": [c._asdict() | {"points": [p._asdict() for p in c.points]} for c in curves],
        "theorem_slope": exponent(rates, sweep.theorem_rate(rates)),
    }
    terminal.show(summary, simulations.curves, as_json)


def _lower_bound(
    kind: Any, experiment: Callable[..., Any], layout: Callable[..., Any], flags: Instance
) -> None:
    from demur.cli import terminal

    shape = ("drift_rate", "noise", "dimension", "stretch", "seed")
    instance = _stream_from_flags(kind, **{name: getattr(flags, name) for name in shape})
    if flags.save:
        _save(instance, instance.rounds, flags.save)
        return
    with workers(flags.jobs, flags.scheduler) as executor:
        outcome = experiment(instance, flags.seeds, executor)
    terminal.show(asdict(instance) | {"seeds": flags.seeds} | outcome._asdict(), layout, flags.json)
