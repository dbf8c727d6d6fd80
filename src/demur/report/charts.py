"""The page's charts as plain shapes.

Positions are percentages of the plot's width and height. The shapes stretch to any screen and the
text stays HTML, so that it is as legible on a phone as on paper.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demur.core.contract import Floats, Integers, Reason
from demur.core.decisions import REASONS
from demur.features.zones import DAY
from demur.monitoring.counts import proportion
from demur.monitoring.histograms import Histogram
from demur.monitoring.wording import moments, percent
from demur.report.tradeoff import MIN_LABELS, Curve

MAX_BARS = 64


@dataclass
class Chart:
    """A plot of the values from 0 to `right` across, and from 0 to `top` upwards."""

    right: float
    top: float
    x_ticks: list[tuple[float, str]]
    shapes: list[tuple[str, str]] = field(default_factory=list)
    """A CSS class and an SVG path."""
    tips: list[tuple[float, float, str]] = field(default_factory=list)
    """Where a strip starts and ends, and what to say when it is pointed at."""
    dot: tuple[float, float] | None = None
    shares: bool = True
    """If not, the heights are counts."""

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        """Each tick's height and text."""
        return [(y, f"{100 * y:g}%" if self.shares else _short(y)) for y in _ticks(self.top)]

    def x(self, value: float) -> float:
        """A value's position across the plot."""
        return round(100 * value / self.right, 2)

    def y(self, value: float) -> float:
        """A value's position down the plot."""
        return round(100 - 100 * min(value / self.top, 1), 2)

    def line(self, kind: str, points: Iterable[tuple[float, float]]) -> None:
        """Draw a line of this CSS class."""
        self.shapes.append((kind, "M" + " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)))

    def steps(self, kind: str, edges: Integers, high: Floats, low: Floats | None = None) -> None:
        """A level for each bin, or with `low` the area between two. NaN leaves a gap."""
        for run in np.ma.clump_unmasked(np.ma.masked_invalid(high)):
            xs = np.repeat(edges[run.start : run.stop + 1], 2)[1:-1]
            points = list(zip(xs, np.repeat(high[run], 2), strict=True))
            if low is not None:
                points += zip(xs[::-1], np.repeat(low[run], 2)[::-1], strict=True)
            self.line(kind, points)

    def limit(self, level: float | None) -> None:
        """Draw a target's level, if there is one."""
        if level is not None:
            self.line("limit", [(0, level), (self.right, level)])


def answered(edges: Integers, counts: Histogram, times: Floats | None = None) -> Chart:
    """Each bin's rows, stacked by what became of them. `times` has the clock at each edge."""
    chart, rows = _over_time(edges, times, 1.0), counts.rows()
    low = np.zeros(len(rows))
    for reason in Reason:
        if (share := counts.rows(reason) / rows).any():
            chart.steps(f"area {REASONS[reason] or 'answered'}", edges, low + share, low)
            low = low + share
    shares = counts.rows(Reason.ANSWERED) / rows
    chart.tips = _tips(edges, times, [f"{percent(share, 1)} answered" for share in shares])
    return chart


def error(
    edges: Integers,
    wrong: Integers,
    checked: Integers,
    limit: float | Floats | None,
    times: Floats | None = None,
    what: str = "checked answers wrong",
    fewest: int = MIN_LABELS,
) -> Chart:
    """A rate of mistakes. Bins with under `fewest` labels are pooled, and empty ones are gaps.

    The limit may have a value for each bin, with NaN where none applied.
    """
    limits = np.broadcast_to(np.array(limit, float), len(checked))
    pools = _pools(checked, fewest)
    pooled = list(map(proportion, np.bincount(pools, wrong), np.bincount(pools, checked)))
    rates = [pooled[pool] if count else None for pool, count in zip(pools, checked, strict=True)]
    rate, low, high = np.transpose([(x.rate, x.low, x.high) if x else [np.nan] * 3 for x in rates])
    chart = _over_time(edges, times, _round_up(np.nanmax([*high, *(1.5 * limits)])))
    chart.steps("band", edges, high, low)
    chart.steps("line", edges, rate)
    chart.steps("limit", edges, limits)
    texts = [f"{w:,} of {c:,} {what}" for w, c in zip(wrong, checked, strict=True)]
    chart.tips = _tips(edges, times, texts)
    return chart


def trade_off(curve: Curve, run: tuple[float, float] | None, limit: float | None) -> Chart:
    """The error against the share answered, with a dot for the run itself."""
    highest = max(curve.error.max(), run[1] if run else 0, 1.2 * (limit or 0))
    chart = Chart(1.0, _round_up(highest), [(x / 4, f"{25 * x}%") for x in range(5)], dot=run)
    points = list(zip(curve.answered, curve.error, strict=True))
    chart.line("line", points if len(points) > 1 else 2 * points)  # One point alone is not drawn.
    chart.limit(limit)
    return chart


def reviews(by_day: dict[str, int], limit: float | None) -> Chart:
    """The reviews on each day that had rows."""
    edges, counts = np.arange(len(by_day) + 1), np.array([*by_day.values()], float)
    days = np.array([*by_day], "datetime64[s]").astype(float)
    step = _step(most := max(counts.max(), 1.1 * (limit or 0), 5))
    chart = _over_time(edges, np.append(days, days[-1]), math.ceil(most / step) * step)
    chart.shares = False
    chart.steps("area reviews", edges, counts, 0 * counts)
    chart.limit(limit)
    chart.tips = [(at, at + 1, f"{day}: {n:,}") for at, (day, n) in enumerate(by_day.items())]
    return chart


def _over_time(edges: Integers, times: Floats | None, top: float) -> Chart:
    """The axis counts rows. With a clock, its ticks give the time of the row."""
    end = int(edges[-1])
    if times is None or not (span := np.ptp(times)):
        return Chart(end, top, [(x, _short(x)) for x in _ticks(end) if x == int(x)])
    places = np.linspace(0, end, 4 if span < 3 * DAY else 5)
    dates = np.interp(places, edges, times).astype("datetime64[s]").tolist()
    form = "%b %Y" if span > 500 * DAY else "%d %b" if span >= 3 * DAY else "%a %H:%M"
    texts = [date.strftime(form).removeprefix("0") for date in dates]
    return Chart(end, top, list(zip(places.tolist(), texts, strict=True)))


def _tips(
    edges: Integers, times: Floats | None, texts: Sequence[str]
) -> list[tuple[Any, Any, str]]:
    dates = [""] * len(texts)
    if times is not None:
        dates = [f", from {date}" for date in moments(times[:-1], np.ptp(times) / len(texts))]
    spans = zip(edges[:-1].tolist(), edges[1:].tolist(), dates, texts, strict=True)
    return [(a, b, f"Rows {a + 1:,} to {b:,}{date}: {text}") for a, b, date, text in spans]


def _pools(checked: Integers, fewest: int) -> Integers:
    """For each bin, the number of its pool: neighbours with `fewest` labels between them."""
    pools, pool, held = np.empty(len(checked), np.int64), 0, 0
    for index, remaining in enumerate(np.cumsum(checked[::-1])[::-1]):
        if held >= fewest and remaining >= fewest:
            pool, held = pool + 1, 0
        pools[index], held = pool, held + checked[index]
    return pools


def _step(end: float) -> float:
    """The least round number of which five reach the end."""
    unit = 10.0 ** math.floor(math.log10(end / 5))
    return next(factor * unit for factor in (1, 2, 5, 10) if 5 * factor * unit >= end * (1 - 1e-9))


def _ticks(end: float) -> list[float]:
    step = _step(end)
    return [index * step for index in range(math.floor(end / step + 1e-9) + 1)]


def _round_up(share: float) -> float:
    step = _step(share := max(share, 0.01))
    return math.ceil(share / step - 1e-9) * step


def _short(rows: float) -> str:
    return f"{rows / 1e6:,g}M" if rows >= 1e6 else f"{rows:,.0f}"
