"""Quality and processor time on every stream in a folder, beside refitted and online peers."""

import time
from pathlib import Path
from statistics import mean
from typing import Literal, NamedTuple

import cyclopts
import numpy as np

from benchmarks import data, peers
from benchmarks.data import Stream
from benchmarks.measure import average_precision, percent, print_table, probability_of_one, replay


class Line(NamedTuple):
    """One stream at one delay. The figures of the guess leave out the rows before any label."""

    name: str
    error: float
    precision: float | None
    answered: float
    seconds: float
    peer_errors: dict[str, float]
    refit_seconds: float

    @property
    def best_peer(self) -> tuple[str, float]:
        return min(self.peer_errors.items(), key=lambda peer: peer[1])


def main(folder: Path, *names: str, against: Literal["all", "refit", "none"] = "all") -> None:
    """Run demur and its peers on CSV files with a column `label`, with labels at once and late.

    Parameters
    ----------
    folder
        Holds the streams, as NAME.csv or NAME.csv.gz.
    names
        The streams to run. By default, all.
    against
        The peers to run. All take about an hour on our streams, the refitted one ten minutes.
    """
    streams = data.read_folder(folder, names)
    replay(streams[0].head(1000))  # Compiles, and imports LightGBM.
    for title, is_late in ("Labels at once", False), ("Labels late", True):
        lines = [_measured(stream, stream.delay if is_late else 0, against) for stream in streams]
        header = ["Stream", "Error", "Best peer", "Its error", "Average precision", "Answered"]
        print_table(title, [*header, "Seconds", "Refit's seconds"], map(_cells, lines))
        print_table(f"{title}, in all", ["Measure", "Result"], _totals(lines))


def _measured(stream: Stream, delay: int, against: str) -> Line:
    start = time.process_time()
    decisions = replay(stream, delay)
    seconds, later = time.process_time() - start, slice(delay + 1, None)
    labels = np.array(stream.labels.to_pylist(), object)
    chosen = {"all": peers.PEERS, "refit": ["Refit"], "none": []}[against]
    results = peers.run(stream, delay, chosen)
    is_binary = set(labels) == {0, 1}
    return Line(
        stream.name,
        (decisions.guess != labels)[later].mean(),
        average_precision(probability_of_one(decisions)[later], labels[later] == 1)
        if is_binary
        else None,
        decisions.answered.mean(),
        seconds,
        {name: result.wrong[later].mean() for name, result in results.items()},
        results["Refit"].seconds if results else 0.0,
    )


def _cells(line: Line) -> list[str]:
    peer, error = line.best_peer if line.peer_errors else ("–", None)
    return [
        line.name,
        percent(line.error, 2),
        peer,
        percent(error, 2),
        "–" if line.precision is None else f"{line.precision:.3f}",
        percent(line.answered),
        f"{line.seconds:.1f}",
        f"{line.refit_seconds:.1f}" if line.peer_errors else "–",
    ]


def _totals(lines: list[Line]) -> list[list[str]]:
    seconds = sum(line.seconds for line in lines)
    totals = {
        "Mean share answered": percent(mean(line.answered for line in lines)),
        "Seconds": f"{seconds:.0f}",
    }
    if lines[0].peer_errors:
        pairs = [(line.error, line.best_peer[1]) for line in lines]
        totals |= {
            "Beats the best peer": f"{sum(own < peer for own, peer in pairs)} of {len(lines)}",
            "Above 1.05 times its error, plus 0.1 points": str(
                sum(own > 1.05 * peer + 0.001 for own, peer in pairs)
            ),
            "Share of the refit's time": percent(seconds / sum(x.refit_seconds for x in lines)),
        }
    return [list(total) for total in totals.items()]


if __name__ == "__main__":
    cyclopts.run(main)
