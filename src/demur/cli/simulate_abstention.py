"""`demur simulate`'s commands for the abstention paper."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from demur.cli.pictures import picture

Summary = dict[str, Any]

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
}
_GROUP = "Injected points"

Learner = Literal[
    "abstain-boost", "always-predict", "disagreement", "known-distribution", "enumeration"
]


def register(app: App) -> None:
    for order, (name, about) in enumerate(SCENARIOS.items()):
        app.command(_scenario_command(name), name=name, help=about, group=_GROUP, sort_key=order)
    for command in (trade_off, bounds):
        app.command(command, group=_GROUP, sort_key=len(SCENARIOS))


def _scenario_command(scenario: str) -> Callable[..., None]:
    slow = scenario.startswith(("box", "halfspace"))

    def command(
        *,
        learner: Learner = "abstain-boost",
        rounds: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
        seeds: int | None = None,
        seed: int = 0,
        window: int | None = None,
        feedback: Literal["all", "answered"] = "all",
        unknown_horizon: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
        json: bool = False,
        plot: Path | None = None,
    ) -> None:
        """
        Args:
            learner: Which to set beside the two baselines. Default: abstain-boost.
            rounds: The horizon. Give several to fit how the errors grow. Default: 20,000, or 2,000
                for boxes and halfspaces.
            seeds: How many runs to average. Default: 10, or 1 for boxes and halfspaces.
            seed: The first of the seeds. Default: 0.
            window: Longer ones make fewer mistakes and abstain more. Default: √rounds.
            feedback: all (default), or answered to hide the label after an abstention.
            unknown_horizon: Do not tell abstain-boost how many rounds there will be.
            jobs: Run in this many processes. Default: 1.
            scheduler: Run on the Dask cluster at this address.
            json: Print JSON.
            plot: Draw the errors over time to this .png, .svg or .pdf file.
        """
        from demur.cli import terminal
        from demur.runs.executors import open_executor
        from demur.simulate.abstention import sweep

        horizons = rounds or [2_000 if slow else 20_000]
        seeds = (1 if slow else 10) if seeds is None else seeds
        censored = feedback == "answered"
        trial = sweep.Trial(scenario, learner, 0, window, censored, not unknown_horizon, seed)
        with terminal.working(), picture(plot) as path, open_executor(jobs, scheduler) as executor:
            results = sweep.compare(trial, horizons, seeds, executor)
            if path:
                from demur.simulate.abstention.plots import over_time

                over_time([r for r in results if r.trial.rounds == max(horizons)]).savefig(path)
        rows = [
            {"rounds": result.trial.rounds, "learner": result.trial.learner}
            | dict(zip(_MEASURES, [*result.mean, *result.worst], strict=True))
            for result in results
        ]
        summary = {
            "scenario": scenario,
            "seeds": seeds,
            "feedback": feedback,
            "results": rows,
            "growth_exponent": sweep.growth([r for r in results if r.trial.learner == learner]),
        }
        terminal.show(summary, _comparison, json)

    return command


def trade_off(
    *,
    rounds: int = 10_000,
    seeds: int = 5,
    jobs: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
    plot: Path | None = None,
) -> None:
    """Measure mistakes against abstentions as the window varies: the paper's Figures 1 and 2.

    Args:
        rounds: The horizon. Default: 10,000.
        seeds: How many runs to average. Default: 5.
        jobs: Run in this many processes. Default: 1.
        scheduler: Run on the Dask cluster at this address.
        json: Print JSON.
        plot: Draw the figures to this .png, .svg or .pdf file.
    """
    from demur.cli import terminal
    from demur.runs.executors import open_executor
    from demur.simulate.abstention import sweep

    with terminal.working(), picture(plot) as path, open_executor(jobs, scheduler) as executor:
        points = sweep.trade_off(rounds, seeds, executor)
        if path:
            from demur.simulate.abstention import plots

            plots.trade_off(rounds, points).savefig(path)
    rows = [
        {"class": name, "window": window, "mis_err": errors[0], "abs_err": errors[1]}
        for name, by_window in points.items()
        for window, errors in by_window.items()
    ]
    terminal.show({"rounds": rounds, "seeds": seeds, "results": rows}, lambda _: _table(rows), json)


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

    Args:
        rounds: The horizon, as in 1e40.
        vc_dimension: Of the class. Default: 1.
        alpha: From 0, for few mistakes, to 0.25, for few abstentions. Default: the best balance.
        reduction_dimension: Of the class, to face an adaptive adversary.
        feedback: all (default), or answered for the censored model.
        json: Print JSON.
    """
    from demur.abstention.theory import parameters
    from demur.cli import terminal

    found = parameters(
        rounds,
        vc_dimension,
        alpha,
        censored=feedback == "answered",
        reduction_dimension=reduction_dimension,
    )
    terminal.show(found._asdict() | {"empty": found.empty}, _bounds, json)


_MEASURES = {
    "mis_err": "MisErr",
    "abs_err": "AbsErr",
    "worst_mis_err": "worst MisErr",
    "worst_abs_err": "worst AbsErr",
}


def _comparison(summary: Summary) -> Any:
    from rich.console import Group

    lines = [
        "{scenario}: the mean and worst of {seeds} seed(s), feedback {feedback}".format(**summary),
        _table(summary["results"]),
        "MisErr counts wrong answers. AbsErr counts abstentions on clean rounds.",
    ]
    if (exponent := summary["growth_exponent"]) is not None:
        learner = summary["results"][0]["learner"]
        lines.append(f"For {learner}, MisErr + AbsErr grows as rounds^{exponent:.2f}.")
    return Group(*lines)


def _bounds(summary: Summary) -> str:
    *fields, (_, empty) = summary.items()
    lines = [
        f"{name.replace('_', ' '):18}{value if isinstance(value, str) else format(value, '.4g')}"
        for name, value in fields
    ]
    verdict = f"The bounds are empty: {empty}." if empty else "Both bounds are below the horizon."
    return "\n".join([*lines, "", verdict])


def _table(rows: list[Summary]) -> Any:
    from rich.padding import Padding
    from rich.table import Table

    def cells(row: Summary) -> Iterable[str]:
        for value in row.values():
            yield value if isinstance(value, str) else f"{value:,.1f}".removesuffix(".0")

    table = Table(box=None, header_style="cyan")
    for name, value in rows[0].items():
        table.add_column(
            _MEASURES.get(name, name), justify="left" if isinstance(value, str) else "right"
        )
    for row in rows:
        table.add_row(*cells(row))
    return Padding(table, (1, 0), expand=False)
