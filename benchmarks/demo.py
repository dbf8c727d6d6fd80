"""The demo over five seeds: its declines, its gain on the incumbent, and the periods found."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts

from benchmarks.measure import percent, print_table
from demur.commands import demo
from demur.monitoring.summaries import Period
from demur.report import run_with_report
from demur.simulate.demo import SHADOW_DAY

SEEDS = range(5)


def lines(page: str) -> Iterator[list[str]]:
    """The figures of each seed."""
    for seed in SEEDS:
        with demo.settings(None, page, seed) as settings:
            summary = run_with_report(settings, lambda rows, share: None)
        assert summary.comparison and summary.report and summary.times
        (fraud,) = (label for label in summary.labels if label.label == "fraud")
        sides = summary.comparison.incumbent, summary.comparison.at_equal_reviews
        yield [
            str(seed),
            f"{fraud.answers:,}",
            percent(fraud.error and 1 - fraud.error.rate, 0),
            *(percent(side.stopped.of_value, 0) for side in sides),
            ", ".join(days(period, summary.times.first) for period in summary.report.periods),
        ]


def days(period: Period, first_time: str) -> str:
    """A period's kind and its days, counted from the first payment of the history."""
    first, start, end = (
        date.fromisoformat(str(time)[:10]).toordinal()
        for time in (first_time, period.start, period.end)
    )
    return f"{period.kind} {start - first + SHADOW_DAY} to {end - first + SHADOW_DAY}"


def main() -> None:
    """Measure the demo's declines, its gain on the incumbent and its periods, over five seeds."""
    header = ["Seed", "Declines", "Right", "Incumbent stopped", "demur stopped", "Periods, in days"]
    with TemporaryDirectory() as folder:
        print_table("The demo", header, lines(str(Path(folder, "report.html"))))


if __name__ == "__main__":
    cyclopts.run(main)
