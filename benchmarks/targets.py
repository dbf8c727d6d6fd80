"""Whether the targets hold on real streams when labels are late."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cyclopts
import numpy as np
from numpy.typing import NDArray

import demur
from benchmarks.data import Stream, read_folder
from benchmarks.measure import misses_target, percent, print_table

TARGETS = (0.05, 0.01)
KEYS = 200
LOW_RISK = 0.01


class Run(NamedTuple):
    """The rows that are scored."""

    answered: NDArray[np.bool_]
    wrong: NDArray[np.bool_]  # The guess, whether or not it was the answer.
    risk: NDArray[np.float64]
    eligible: NDArray[np.bool_]  # Neither suspect nor warming up.

    @classmethod
    def of(cls, batches: Sequence[demur.Decisions], labels: Sequence[Any]) -> "Run":
        answered, guess, risk, reason = (
            np.concatenate([getattr(batch, field) for batch in batches])
            for field in ("answered", "guess", "risk", "reason")
        )
        eligible = (reason != "suspect") & (reason != "warming-up")
        return cls(answered, guess != np.array(labels, object), risk, eligible)

    @property
    def mistakes(self) -> int:
        return int((self.answered & self.wrong).sum())

    @property
    def error(self) -> float | None:
        return self.mistakes / self.answered.sum() if self.answered.any() else None

    def misses(self, target: float) -> bool:
        return misses_target(self.mistakes, self.answered.sum(), target)

    def misses_badly(self, target: float) -> bool:
        return self.mistakes > 2 * target * self.answered.sum() + 10

    def is_overconfident(self) -> bool:
        sure = self.risk < LOW_RISK
        return (sure & self.wrong).sum() > 2.5 * LOW_RISK * sure.sum() + 5


def at_once(model: demur.Model, stream: Stream, delay: int = 0) -> Run:
    return Run.of([model.replay(stream.rows, stream.labels, delay)], stream.labels.to_pylist())


def late(model: demur.Model, stream: Stream) -> Run:
    """Labels come 2% of the stream late, and at most 1,000 rows."""
    return at_once(model, stream, stream.delay)


def daily(model: demur.Model, stream: Stream, history: int = 0, day: int = 0) -> Run:
    """After a labelled history, each day is decided and then labelled. Only the days are scored."""
    labels = stream.labels.to_pylist()
    history, day = history or len(labels) // 5, day or len(labels) // 25
    return Run.of(list(days(model, stream, history, day))[1:], labels[history:])


def days(model: demur.Model, stream: Stream, history: int, day: int) -> Iterator[demur.Decisions]:
    """The decisions on a history of so many rows, and then on each day of so many."""
    labels = stream.labels.to_pylist()
    yield model.replay(stream.rows[:history], stream.labels[:history])
    for start in range(history, len(labels), day):
        ids = range(start, min(start + day, len(labels)))
        decisions = model.replay(stream.rows[start : ids.stop], ids=ids)
        asked = ~decisions.answered | decisions.audit | (model.options["feedback"] == "all")
        due = np.array(ids)[asked].tolist()
        model.label_many(due, [labels[id] for id in due], force=True)
        yield decisions


PROTOCOLS: dict[str, Callable[[demur.Model, Stream], Run]] = {"late": late, "daily": daily}


def plain(target: float, **options: Any) -> demur.Classifier:
    return demur.Classifier(target, max_miss=None, **options)


def main_table(streams: Sequence[Stream]) -> None:
    columns = [("at once", TARGETS[0]), *((name, t) for t in TARGETS for name in PROTOCOLS)]
    runs: dict[tuple[str, str, float], Run] = {}

    def row(stream: Stream) -> list[str]:
        cells = [stream.name]
        for name, target in columns:
            run = PROTOCOLS.get(name, at_once)(plain(target), stream)
            runs[stream.name, name, target] = run
            mark = "**" if run.misses(target) else ""
            cells.append(f"{run.answered.mean():.0%} at {mark}{percent(run.error)}{mark}")
        return cells

    header = ["Stream", *(f"{target:.0%}, {name}" for name, target in columns)]
    print_table("Share answered and error, with misses in bold", header, map(row, streams))

    # clinc150 is left out of these counts, so that they compare with 0.1.0's, which refused it.
    held = [(t, run) for (s, name, t), run in runs.items() if name in PROTOCOLS and s != "clinc150"]
    first = [run for target, run in held if target == TARGETS[0]]
    lines: list[tuple[str, Any]] = [
        (f"Runs that miss, of {len(held)}", sum(run.misses(t) for t, run in held)),
        ("Runs that miss badly", sum(run.misses_badly(t) for t, run in held)),
        (f"Overconfident, of {len(first)}", sum(run.is_overconfident() for run in first)),
    ]
    for target in TARGETS:
        share = np.mean([run.answered.mean() for t, run in held if t == target])
        lines.append((f"Mean share answered at {target:.0%}", f"{share:.3f}"))
    for name, target in columns[:2]:
        own = [runs[stream.name, name, target] for stream in streams]
        share = np.mean([run.answered.mean() for run in own])
        lines.append((f"All streams, {name}: mean share answered", f"{share:.3f}"))
        lines.append((f"All streams, {name}: misses", sum(run.misses(target) for run in own)))
    print_table("In all", ["Measure", "Result"], ([name, str(value)] for name, value in lines))


def reviewed_loop(stream: Stream) -> list[str]:
    runs = [daily(plain(0.05, feedback="reviewed", seed=s), stream, 5000, 5000) for s in range(5)]
    worst = max(runs, key=lambda run: run.error or 0)
    return _cells(f"{stream.name}, reviewed, 5,000 rows a day (worst of 5 seeds)", worst)


def keyed(stream: Stream, in_turn: bool) -> list[str]:
    """Rows are dealt to the keys in turn, or else each key takes one stretch of them."""
    rows, runs = np.arange(len(stream.rows)), []
    for own in [rows[key::KEYS] for key in range(KEYS)] if in_turn else np.array_split(rows, KEYS):
        part = Stream(stream.name, stream.rows.take(own), stream.labels.take(own))
        runs.append(at_once(demur.Classifier(), part))
    whole = Run(*map(np.concatenate, zip(*runs, strict=True)))
    return _cells(f"{stream.name}, {KEYS} keys {'in turn' if in_turn else 'by stretch'}", whole)


def rare_label(stream: Stream) -> list[str]:
    run, rare = at_once(demur.Classifier(), stream), stream.labels.to_numpy() == 1
    missed = (run.answered & run.wrong)[rare].mean()
    return [*_cells(f"{stream.name}, no options", run)[:3], percent(missed)]


def _cells(title: str, run: Run) -> list[str]:
    return [title, f"{run.answered.sum():,} ({run.answered.mean():.1%})", percent(run.error), "–"]


def main(folder: Path, *names: str) -> None:
    """Count the runs that miss their target, with labels late and with labels once a day.

    Parameters
    ----------
    folder
        Holds the streams, as NAME.csv or NAME.csv.gz.
    names
        The streams to run. By default, all.
    """
    streams = {stream.name: stream for stream in read_folder(folder, names)}
    main_table(list(streams.values()))
    cases: list[tuple[str, Callable[[Stream], list[str]]]] = [
        ("elec2", reviewed_loop),
        ("elec2", partial(keyed, in_turn=False)),
        ("elec2", partial(keyed, in_turn=True)),
        ("insurance_fraud", rare_label),
    ]
    print_table(
        "Other ways to run, at 5%",
        ["Case", "Answered", "Error", "Label 1 missed"],
        (case(streams[name]) for name, case in cases if name in streams),
    )


if __name__ == "__main__":
    cyclopts.run(main)
