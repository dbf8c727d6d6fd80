"""Streams with a real clock and real label delays, beside peers with hand-made features."""

import csv
import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import cyclopts
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import parquet

import demur
from benchmarks import data
from benchmarks.measure import (
    MAX_ERROR,
    average_precision,
    classifier,
    misses_target,
    percent,
    print_table,
    probability_of_one,
)

TIME, LABEL_TIME = "time", "label_time"
PROTOCOL = "peers.csv"
WARM_UP = 0.3  # The share of rows that is not scored.


class Peer(NamedTuple):
    """The best peer on one stream."""

    name: str
    score: float
    coverage: float  # The most that any peer answers at the target, by a threshold in hindsight.
    seconds: float


class TimedStream(NamedTuple):
    """A stream's rows, and when their labels become known."""

    name: str
    rows: pa.Table
    labels: NDArray[Any]
    delay: str | None  # A fixed delay, such as "7d". Without one, `label_times` apply.
    label_times: pa.ChunkedArray | None
    after: str | None  # If given, a row without a label time is taken for a 0 after so long.
    is_binary: bool
    peer: Peer  # As recorded in the folder.

    @property
    def scored(self) -> slice:
        """The rows that are scored."""
        return slice(int(WARM_UP * len(self.rows)), None)

    def score(self, predicted: NDArray[Any]) -> float:
        """Return the average precision of probabilities of a 1, or else the error of guesses."""
        predicted, labels = predicted[self.scored], self.labels[self.scored]
        if self.is_binary:
            return average_precision(predicted, labels)
        return float((predicted != labels).mean())

    def coverage(self, risks: NDArray[Any], is_wrong: NDArray[np.bool_]) -> float:
        """Return the largest share of scored rows that a limit on risk answers at the target."""
        mistakes = is_wrong[self.scored][np.argsort(risks[self.scored], kind="stable")].cumsum()
        within = np.flatnonzero(mistakes <= MAX_ERROR * np.arange(1, len(mistakes) + 1))
        return (within.max(initial=-1) + 1) / len(mistakes)


class Result(NamedTuple):
    """demur's figures on one stream."""

    score: float
    answered: float  # Of the scored rows.
    error: float  # Of all answers.
    misses_target: bool
    coverage: float
    seconds: float


def read_folder(folder: Path, names: tuple[str, ...] = ()) -> list[TimedStream]:
    """Read the named streams, or else all that the folder's `peers.csv` lists."""
    try:
        with (folder / PROTOCOL).open(newline="") as file:
            lines = {line["stream"]: line for line in csv.DictReader(file)}
        if missing := set(names) - lines.keys():
            sys.exit(f"{folder / PROTOCOL} does not list {', '.join(sorted(missing))}")
        return [_read(folder, lines[name]) for name in names or lines]
    except OSError as error:
        sys.exit(f"cannot read {folder}: {error}")


def replay(stream: TimedStream, **options: Any) -> demur.Decisions:
    """Run the default classifier over a stream, giving it each label when that became known."""
    labels: Any = stream.labels
    if stream.after:
        # No answer blocks an outcome in these streams.
        options |= {"assume": 0, "after": stream.after, "blocking": None}
        labels = pa.array(labels, mask=pc.is_null(stream.label_times).to_numpy())
    model = classifier(time=TIME, **{"seed": 0} | options)
    if stream.delay:
        return model.replay(stream.rows, labels, stream.delay)
    return model.replay(stream.rows, labels, label_time=stream.label_times)


def measure(stream: TimedStream, **options: Any) -> Result:
    """Replay a stream, and score the decisions."""
    start = time.process_time()
    decisions = replay(stream, **options)
    seconds = time.process_time() - start
    is_wrong, answers = decisions.guess != stream.labels, decisions.answered.sum()
    mistakes = is_wrong[decisions.answered].sum()
    return Result(
        stream.score(probability_of_one(decisions) if stream.is_binary else decisions.guess),
        decisions.answered[stream.scored].mean(),
        mistakes / max(answers, 1),
        misses_target(mistakes, answers, MAX_ERROR),
        stream.coverage(decisions.risk, is_wrong),
        seconds,
    )


def main(folder: Path, *names: str, run_peers: bool = False) -> None:
    """Run demur on Parquet files with the columns `time`, `label` and perhaps `label_time`.

    Parameters
    ----------
    folder
        Holds each stream as NAME.parquet, and a `peers.csv`. See docs/explanation/benchmarks.md.
    names
        The streams to run. By default, all.
    run_peers
        Fit the peers here, which takes minutes. By default their recorded figures are shown.
    """
    streams = read_folder(folder, names)
    classifier().replay(streams[0].rows[:1000], streams[0].labels[:1000])  # Compiles.
    lines: list[tuple[bool, Result, Peer]] = []

    def cells(stream: TimedStream) -> list[str]:
        own, peer = measure(stream), _best_peer(stream) if run_peers else stream.peer
        wins = own.score > peer.score if stream.is_binary else own.score < peer.score
        lines.append((wins, own, peer))
        show = "{:.3f}".format if stream.is_binary else percent
        return [
            stream.name,
            show(own.score),
            f"{show(peer.score)} {peer.name}",
            percent(own.answered),
            percent(own.error) + (", missed" if own.misses_target else ""),
            percent(own.coverage),
            percent(peer.coverage),
            f"{own.seconds:.1f}",
            f"{peer.seconds:.1f}",
        ]

    header = ["Stream", "demur", "Best peer", "Answered", "Error of answers", "In hindsight"]
    header += ["The peers'", "Seconds", "The peer's"]
    print_table("Average precision, or with many labels error", header, map(cells, streams))
    wins, results, peers = zip(*lines, strict=True)
    share = sum(own.seconds for own in results) / sum(peer.seconds for peer in peers)
    totals = [
        ["Beats the best peer", f"{sum(wins)} of {len(wins)}"],
        ["Mean share answered", percent(mean(own.answered for own in results))],
        ["Targets missed", str(sum(own.misses_target for own in results))],
        ["Share of the best peers' time", percent(share)],
    ]
    print_table("In all", ["Measure", "Result"], totals)


def _read(folder: Path, line: dict[str, str]) -> TimedStream:
    table = parquet.read_table(folder / f"{line['stream']}.parquet")
    figures = (line[f"peer_{name}"] for name in ("score", "hindsight_coverage", "seconds"))
    return TimedStream(
        line["stream"],
        table.select([name for name in table.column_names if name not in (data.LABEL, LABEL_TIME)]),
        table[data.LABEL].to_numpy(),
        line["delay"] or None,
        None if line["delay"] else table[LABEL_TIME],
        line["after"] or None,
        line["measure"] == "average_precision",
        Peer(line["best_peer"], *map(float, figures)),
    )


def _best_peer(stream: TimedStream) -> Peer:
    from benchmarks import timed_peers  # Its libraries are slow to import.

    table, peers = stream.rows.to_pandas(), []
    times = table.pop(TIME)
    arrivals = timed_peers.arrivals(times, stream.delay, stream.label_times, stream.after)
    for name in timed_peers.BINARY if stream.is_binary else timed_peers.MULTICLASS:
        start = time.process_time()
        guesses, scores = timed_peers.run(name, table, times, stream.labels, arrivals)
        seconds = time.process_time() - start
        confidence = abs(scores - 0.5) if stream.is_binary else scores
        coverage = stream.coverage(-confidence, guesses != stream.labels)
        score = stream.score(scores if stream.is_binary else guesses)
        peers.append(Peer(name, score, coverage, seconds))
    best = (max if stream.is_binary else min)(peers, key=lambda peer: peer.score)
    return best._replace(coverage=max(peer.coverage for peer in peers))


if __name__ == "__main__":
    cyclopts.run(main)
