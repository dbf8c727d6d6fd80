"""The plot of excess error against the drift rate, on logarithmic axes."""

import numpy as np
from matplotlib.figure import Figure

from demur.simulate.drift.sweep import Curve, theorem_rate
from demur.simulate.power_law import fit


def excess_by_rate(title: str, curves: list[Curve]) -> Figure:
    """A plot of each learner's points and fitted line, with guides for the theorems' slopes.

    The guides' heights are arbitrary.
    """
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", yscale="log", title=title, xlabel="drift rate Δ", ylabel="excess error")
    rates = [point.drift_rate for point in curves[0].points]
    for curve in curves:
        excess = [point.excess for point in curve.points]
        law = fit(rates, excess)
        label = f"{curve.learner}: " + (f"slope {law.exponent:.2f}" if law else "zeros not drawn")
        [dots] = axes.plot(rates, np.ma.masked_equal(excess, 0), "o", label=label)
        if law:
            axes.plot(rates, law.factor * np.power(rates, law.exponent), color=dots.get_color())

    guides = {"$Δ^{1/2}$": (np.sqrt(rates), "--"), "$Δ^{1/3}$": (np.cbrt(rates), ":")}
    if any(curve.learner == "theorem" for curve in curves):
        guides[r"$Δ^{1/3}\,\ln(1/Δ)$"] = np.array(theorem_rate(rates)), "-."
    anchor = 1.5 * max(curve.points[-1].excess for curve in curves) or 1.0
    for label, (values, style) in guides.items():
        axes.plot(rates, anchor * values / values[-1], style, color="grey", lw=1, label=label)
    axes.grid(alpha=0.2)
    figure.legend(loc="outside right center", frameon=False)
    return figure
