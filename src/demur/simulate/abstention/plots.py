"""Plots of errors over time, and the paper's trade-off figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from demur.errors import number_of
from demur.simulate.abstention.sweep import TRADE_OFFS, Result, sampled_rounds

_AXES = ("MisErr: wrong answers", "AbsErr: abstentions on clean rounds")


def over_time(results: Sequence[Result]) -> Figure:
    """A plot of each learner's mean cumulative errors, in a band from best seed to worst."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    trial = results[0].trial
    figure.suptitle(f"{trial.scenario}, {number_of(len(results[0].errors), 'seed')}")
    for kind, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        for result in results:
            rounds, errors = sampled_rounds(trial.rounds), result.errors[:, :, kind]
            axes.plot(rounds, errors.mean(0), label=result.trial.learner if kind else None)
            axes.fill_between(rounds, errors.min(0), errors.max(0), alpha=0.2)
        axes.set(title=_AXES[kind], xlabel="round", yscale="symlog", ylim=(-0.3, trial.rounds))
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.2)
    figure.legend(loc="outside lower center", ncols=len(results), frameon=False)
    return figure


def trade_off(rounds: int, points: Mapping[str, Mapping[int, Sequence[float]]]) -> Figure:
    """Figure 2 (VC dimension 1) and Figure 1 (any class), with the pool's errors by window."""
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    figure.suptitle(f"Mistakes against abstentions in {rounds:,} rounds")
    mistakes = np.geomspace(0.5, rounds, 100)
    reached = [("Remark 4", 1), ("Theorem 2", 1 / 4)]
    panels = zip(figure.subplots(1, 2, sharey=True), points.items(), reached, strict=True)
    for axes, (name, by_window), (source, power) in panels:
        promised = f"{source}: reachable (constants and logs dropped)"
        axes.fill_between(
            mistakes, rounds / mistakes**power, 2 * rounds, color="#cde8cd", label=promised
        )
        forbidden = "Theorem 3: forbidden on the tree, MisErr·AbsErr < T/64"
        axes.fill_between(mistakes, 0.1, rounds / 64 / mistakes, color="#f4c7c3", label=forbidden)
        measured = np.maximum(list(by_window.values()), 0.5)
        label = f"window pool, worst of {', '.join(TRADE_OFFS[name])} (0 drawn at 0.5)"
        axes.plot(*measured.T, "o-", color="black", label=label, clip_on=False)
        for window, point in zip(by_window, measured, strict=True):
            axes.annotate(f"W={window:,}", point, (3, 5), textcoords="offset points", fontsize=8)
        axes.set(title=name, xscale="log", yscale="log", xlabel=_AXES[0], ylabel=_AXES[1])
        axes.set(xlim=(0.5, rounds), ylim=(0.5, 2 * rounds))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), fontsize=9, frameon=False)
        axes.label_outer()
    return figure
