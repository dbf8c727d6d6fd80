"""What `demur simulate` prints."""

from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from demur.cli.render.parts import Summary
from demur.errors import number_of

MEASURES = {
    "mis_err": "MisErr",
    "abs_err": "AbsErr",
    "worst_mis_err": "worst MisErr",
    "worst_abs_err": "worst AbsErr",
}


def comparison(summary: Summary) -> RenderableType:
    """The learners' errors in one scenario, side by side."""
    lines = [
        "{scenario}: the mean and worst of {0}, feedback {feedback}".format(
            number_of(summary["seeds"], "seed"), **summary
        ),
        _errors(summary["results"]),
        "MisErr counts wrong answers. AbsErr counts abstentions on clean rounds.",
    ]
    if summary["left_out"]:
        lines.append(f"Baselines that cannot play this game: {', '.join(summary['left_out'])}.")
    if (exponent := summary["growth_exponent"]) is not None:
        learner = summary["results"][0]["learner"]
        lines.append(f"For {learner}, MisErr + AbsErr grows as rounds^{exponent:.2f}.")
    return Group(*lines)


def trade_off(summary: Summary) -> RenderableType:
    """Mistakes against abstentions, over a range of windows."""
    return _errors(summary["results"])


def bounds(summary: Summary) -> RenderableType:
    """The parameters and bounds that the abstention paper's theorem gives."""
    *fields, (_, empty) = summary.items()
    lines = [
        f"{name.replace('_', ' '):18}{value if isinstance(value, str) else format(value, '.4g')}"
        for name, value in fields
    ]
    verdict = f"The bounds are empty: {empty}." if empty else "Both bounds are below the horizon."
    return "\n".join([*lines, "", verdict])


def curves(summary: Summary) -> RenderableType:
    """Each learner's excess error against the rate of drift."""
    rows = (
        [curve["learner"], *map(format, point.values(), ("g", ",", ".5f", ".5f"))]
        for curve in summary["learners"]
        for point in curve["points"]
    )
    lines = [
        "{stream}: noise {noise:g}, mean of {0}".format(
            number_of(summary["seeds"], "seed"), **summary
        ),
        _table(["learner", "Δ", "rounds", "disagreement", "excess"], rows),
        "Disagreement is with the clean label. Excess is over the true halfspace's error.",
    ]
    for curve in summary["learners"]:
        if curve["slope"] is not None:
            line = "For {learner}, excess grows as Δ^{slope:.2f}.".format(**curve)
            if curve["learner"] == "theorem":
                line += f" Its theorem's Δ^(1/3)·ln(1/Δ) fits Δ^{summary['theorem_slope']:.2f}."
            lines.append(line)
        lines += curve["notes"]
    return Group(*lines)


def hidden_bits(summary: Summary) -> RenderableType:
    """The result of the drift paper's hidden-bits lower bound."""
    return (
        "hidden-bits: {dimension} bits, {rounds:,} rounds of drift, {0}\n\n"
        "The Bayes learner gets {bits_wrong:.1%} of the bits wrong: an excess of {excess:.3g}.\n"
        "Theorem 2.2's floor is {floor:.3g}. {trials_above_floor:.0%} of trials are at or above it."
    ).format(number_of(summary["seeds"], "trial"), **summary)


def planted(summary: Summary) -> RenderableType:
    """Each tester's false alarms and detections on the planted problem."""
    rows = (
        [tester, f"{alarms:.0%}", f"{summary['detections'][tester]:.0%}"]
        for tester, alarms in summary["false_alarms"].items()
    )
    return Group(
        "planted: dimension {dimension}, {rounds:,} rounds of which learners are tested on "
        "{held_out:,}, {0}".format(number_of(summary["seeds"], "trial"), **summary),
        _table(["tester", "false alarms", "detections"], rows),
        f"Planting moves the statistic by {summary['advantage']:.2f} of its null deviation.",
        "The instance is ours, and no experiment on it proves or disproves hardness.",
    )


def _errors(results: list[Summary]) -> RenderableType:
    def cell(value: str | float) -> str:
        return value if isinstance(value, str) else f"{value:,.1f}".removesuffix(".0")

    headers = [MEASURES.get(name, name) for name in results[0]]
    return _table(headers, (map(cell, result.values()) for result in results))


def _table(headers: Sequence[str], rows: Iterable[Iterable[str]]) -> RenderableType:
    """Every row, however many."""
    table = Table(box=None, header_style="cyan")
    for header in headers:
        is_name = header in ("learner", "class", "tester")
        table.add_column(header, justify="left" if is_name else "right")
    for row in rows:
        table.add_row(*row)
    return Padding(table, (1, 0), expand=False)
