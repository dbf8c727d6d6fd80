"""`demur simulate`'s commands for the abstention paper."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App

from demur.cli.options import Jobs, Scheduler
from demur.cli.simulate.shared import SEVERAL, Command, add_group, plot_file, workers

SCENARIOS = {
    "needle": "No injections. Every point is new, and could be the one positive.",
    "bisect": "Half the rounds bisect a threshold. Clean points are uniform.",
    "mixed": "Half the rounds bisect a threshold. Half the clean points are needles.",
    "flood90": "As mixed, with 90% of the first half injected and none of the second.",
    "flood100": "As mixed, with all of the first half injected and none of the second.",
    "blink": "As mixed, with every other window injected.",
    "replay": "As mixed, and each window opens by repeating the last one's needles.",
    "tree": "Theorem 3's descent of a tree, in steps of random length.",
    "trap": "Theorem 3's descent, fitted in advance to a twin of the learner.",
    "ambush": "Theorem 3's descent, adapting to the learner's outputs.",
    "interval": "Clean points are negative. Halfway, injections start to bisect an interval.",
    "box": "A box in 3 dimensions, with half the rounds injected near its faces.",
    "box-empty": "Boxes in 3 dimensions, where every label is 0.",
    "halfspace": "A halfspace in 5 dimensions, with half the rounds injected near its boundary.",
    "halfspace-empty": "Halfspaces on a sphere in 5 dimensions, where every label is 0.",
    "halfspace-replay": "As halfspace-empty, and each window repeats what the pool last sampled.",
    "halfspace-white-box": "A halfspace, with half the rounds aimed at the vote's hypotheses.",
}

Learner = Literal[
    "abstain-boost",
    "vote",
    "majority",
    "always-predict",
    "disagreement",
    "known-distribution",
    "enumeration",
]


def register(app: App) -> None:
    """Add the abstention paper's commands to `demur simulate`."""
    add_group(app, "Injected points", SCENARIOS, _scenario_command, [trade_off, bounds])


def _scenario_command(scenario: str) -> Command:
    slow = scenario.startswith(("box", "halfspace"))

    def command(
        *,
        learner: Learner = "abstain-boost",
        rounds: Annotated[list[int] | None, SEVERAL] = None,
        seeds: int | None = None,
        seed: int = 0,
        window: int | None = None,
        update: Literal["always", "restricted"] = "always",
        epsilon: float | None = None,
        dimension: int | None = None,
        margin: float | None = None,
        feedback: Literal["all", "answered"] = "all",
        unknown_horizon: bool = False,
        jobs: Jobs = None,
        scheduler: Scheduler = None,
        json: bool = False,
        plot: Path | None = None,
    ) -> None:
        """Run this simulation.

        Parameters
        ----------
        learner
            Which to set beside the baselines. Default: abstain-boost.
        rounds
            The horizon. Give several to fit how the errors grow. Default: 20,000, or 2,000 for
            boxes and halfspaces.
        seeds
            How many runs to average. Default: 10, or 1 for boxes and halfspaces.
        seed
            The first of the seeds. Default: 0.
        window
            Longer ones make fewer mistakes and abstain more. Default: √rounds.
        update
            For abstain-boost's experts: always (default), or restricted to their own mistakes.
        epsilon
            The highest risk at which the vote answers. Default: 0.1.
        dimension
            Of boxes (default: 3) and halfspaces (default: 5), up to 100.
        margin
            The distance of halfspace-white-box's injections from the boundary. Default: 0.01.
        feedback
            all (default), or answered to hide the label after an abstention.
        unknown_horizon
            Do not tell abstain-boost how many rounds there will be.
        json
            Print JSON.
        plot
            Draw the errors over time to this .png, .svg or .pdf file.
        """
        from demur.cli import terminal
        from demur.cli.render import simulations
        from demur.simulate.abstention import sweep

        horizons = rounds or [2_000 if slow else 20_000]
        seeds = (1 if slow else 10) if seeds is None else seeds
        trial = sweep.Trial(
            scenario,
            learner,
            window=window,
            censored=feedback == "answered",
            horizon_known=not unknown_horizon,
            seed=seed,
            update=update,
            epsilon=epsilon,
            dimension=dimension,
            margin=margin,
        )
        with plot_file(plot) as path, workers(jobs, scheduler) as executor:
            results = sweep.compare(trial, horizons, seeds, executor)
            longest = [result for result in results if result.trial.rounds == max(horizons)]
            if path:
                from demur.simulate.abstention import plots

                plots.over_time(longest).savefig(path)
        rows = [
            {"rounds": result.trial.rounds, "learner": result.trial.learner}
            | dict(zip(simulations.MEASURES, [*result.mean, *result.worst], strict=True))
            for result in results
        ]
        played = {result.trial.learner for result in longest}
        summary = {
            "scenario": scenario,
            "seeds": seeds,
            "feedback": feedback,
            "results": rows,
            "left_out": [name for name in sweep.BASELINES if name not in played],
            "growth_exponent": sweep.growth([r for r in results if r.trial.learner == learner]),
        }
        terminal.show(summary, simulations.comparison, json)

    return command


def trade_off(
    *,
    rounds: int = 10_000,
    seeds: int = 5,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    json: bool = False,
    plot: Path | None = None,
) -> None:
    """Measure mistakes against abstentions as the window varies: the paper's Figures 1 and 2.

    Parameters
    ----------
    rounds
        The horizon. Default: 10,000.
    seeds
        How many runs to average. Default: 5.
    json
        Print JSON.
    plot
        Draw the figures to this .png, .svg or .pdf file.
    """
    from demur.cli import terminal
    from demur.cli.render import simulations
    from demur.simulate.abstention import sweep

    with plot_file(plot) as path, workers(jobs, scheduler) as executor:
        points = sweep.trade_off(rounds, seeds, executor)
        if path:
            from demur.simulate.abstention import plots

            plots.trade_off(rounds, points).savefig(path)
    rows = [
        {"class": name, "window": window, "mis_err": errors[0], "abs_err": errors[1]}
        for name, by_window in points.items()
        for window, errors in by_window.items()
    ]
    terminal.show({"rounds": rounds, "seeds": seeds, "results": rows}, simulations.trade_off, json)


def bounds(
    *,
    rounds: float,
    vc_dimension: int = 1,
    alpha: float | None = None,
    reduction_dimension: int | None = None,
    feedback: Literal["all", "answered"] = "all",
    json: bool = False,
) -> None:
    """Work out the parameters of Theorem 2, 5 or 6, and whether its bounds promise anything.

    Parameters
    ----------
    rounds
        The horizon, as in 1e40.
    vc_dimension
        Of the class. Default: 1.
    alpha
        From 0, for few mistakes, to 0.25, for few abstentions. Default: the best balance.
    reduction_dimension
        Of the class, to face an adaptive adversary.
    feedback
        all (default), or answered for the censored model.
    json
        Print JSON.
    """
    from demur.abstention.theory import parameters
    from demur.cli import terminal
    from demur.cli.render import simulations

    found = parameters(
        rounds,
        vc_dimension,
        alpha,
        censored=feedback == "answered",
        reduction_dimension=reduction_dimension,
    )
    terminal.show(found._asdict() | {"empty": found.empty}, simulations.bounds, json)
