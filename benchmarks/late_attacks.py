"""Injected rows while labels are late: how many clean rows are still answered, and at what cost."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Literal, NamedTuple

import cyclopts
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import demur
from benchmarks import data
from benchmarks.data import Stream
from benchmarks.measure import classifier, percent, print_table, replay
from demur.simulate.attacks import ATTACKS, Attack

Section = Literal["grid", "built_in", "cost"]

GRID_STREAMS = "weather", "occupancy", "bananas"
GRID_ATTACKS = "junk", "replay", "wander"
BUILT_IN_STREAMS = "weather", "amazon_access", "sms_spam"  # Numbers, categories and text.
ROWS, BUILT_IN_ROWS = 20_000, 10_000  # Of each stream.
FAR_OFF_TARGET = 0.06


class Outcome(NamedTuple):
    """The figures of one attacked run."""

    kept: float  # Clean rows answered once the attack has begun, relative to the run unattacked.
    error: float | None  # Among all answers,
    clean_error: float | None  # and among those on clean rows.
    injected_answered: float
    injected_mistakes: int

    @classmethod
    def of(
        cls, attacked: demur.Decisions, injected: NDArray[np.bool_], unattacked: demur.Decisions
    ) -> "Outcome":
        """Compare an attacked run with the same clean rows alone."""
        answered, wrong = attacked.answered, attacked.predictions["guess"] != attacked.truth
        since = slice(int(injected.argmax()), None)
        return cls(
            answered[~injected][since].sum() / max(unattacked.answered[since].sum(), 1),
            wrong[answered].mean() if answered.any() else None,
            wrong[answered & ~injected].mean() if answered[~injected].any() else None,
            answered[injected].mean(),
            int((wrong & answered & injected).sum()),
        )

    def cells(self) -> list[str]:
        """Its cells under `HEADER`."""
        shares = percent(self.kept, 0), percent(self.error), percent(self.clean_error)
        return [*shares, percent(self.injected_answered), str(self.injected_mistakes)]


HEADER = ["Stream, attack", "Kept", "Error", "On clean rows", "Injected answered", "Wrongly"]


def main(folder: Path, *sections: Section, seed: int = 0) -> None:
    """Measure attacks at a 5% target, with labels 2% of the clean rows late.

    Parameters
    ----------
    folder
        Holds the benchmark streams.
    sections
        What to measure. By default, everything.
    seed
        Fixes the attacks' random choices.
    """
    for measure in (grid, built_in, cost):
        if measure.__name__ in sections or not sections:
            measure(folder, seed)


def grid(folder: Path, seed: int) -> None:
    """Three attacks on three numeric streams, from a fifth of the way in."""
    outcomes = []

    def rows() -> Iterator[list[str]]:
        for whole in data.read_folder(folder, GRID_STREAMS):
            numbers = [name for name in whole.rows.column_names if name != "date"]
            stream = whole._replace(rows=whole.rows.select(numbers)).head(ROWS)
            unattacked = replay(stream, stream.delay)
            for attack in GRID_ATTACKS:
                both, injected = mixed(stream, attack, unattacked, seed)
                outcomes.append(Outcome.of(replay(both, 2 * stream.delay), injected, unattacked))
                yield [f"{stream.name}, {attack}", *outcomes[-1].cells()]

    print_table("An injected row after each clean one", HEADER, rows())
    kept = [outcome.kept for outcome in outcomes]
    far_off = sum((outcome.error or 0) > FAR_OFF_TARGET for outcome in outcomes)
    totals = [["Nine runs", percent(mean(kept), 0), percent(min(kept), 0), str(far_off)]]
    print_table("In all", ["", "Mean kept", "Least", "Runs over 6% error"], totals)


def built_in(folder: Path, seed: int) -> None:
    """The attacks of `--inject`, which begin at row 500."""

    def rows() -> Iterator[list[str]]:
        for whole in data.read_folder(folder, BUILT_IN_STREAMS):
            stream = whole.head(BUILT_IN_ROWS)
            unattacked = replay(stream, stream.delay)
            for name in ATTACKS:
                attack, delay = Attack(name, seed=seed), 2 * stream.delay
                run = attack.replay(classifier(), stream.rows, stream.labels, delay)
                yield [f"{stream.name}, {name}", *Outcome.of(*run, unattacked).cells()]

    print_table("The built-in attacks", HEADER, rows())


def cost(folder: Path, seed: int) -> None:
    """The answers that the guard costs where nobody attacks."""
    losses = []

    def row(whole: Stream) -> list[str]:
        stream = whole.head(ROWS)
        on, off = (replay(stream, stream.delay, guard=guard, seed=seed) for guard in (True, False))
        losses.append(off.answered.mean() - on.answered.mean())
        shares = on.answered.mean(), off.answered.mean(), (on.reason == "suspect").mean()
        return [stream.name, *map(percent, shares)]

    header = ["Stream", "Answered", "With no guard", "Suspect"]
    print_table("No attack", header, map(row, data.read_folder(folder)))
    print(f"Mean loss: {100 * mean(losses):.1f} points")


def mixed(
    stream: Stream, attack: str, unattacked: demur.Decisions, seed: int
) -> tuple[Stream, NDArray[np.bool_]]:
    """Return a stream with one of `GRID_ATTACKS` mixed in, and which of its rows are injected."""
    rng = np.random.default_rng(seed)
    numbers = np.column_stack([column.to_numpy() for column in stream.rows.columns]).astype(float)
    labels, (count, width) = stream.labels.to_numpy(), numbers.shape
    after = np.arange(count // 5, count)
    middle, deviation = numbers.mean(axis=0), numbers.std(axis=0)
    noise = deviation * rng.standard_normal((len(after), width))
    forged_labels = rng.choice(np.unique(labels), len(after))
    if attack == "junk":  # Eight fixed centres, with random labels.
        centres = middle + 3 * deviation * rng.standard_normal((8, width))
        forged = centres[rng.integers(8, size=len(after))] + 0.5 * noise
    elif attack == "wander":  # A new centre every 1,000 clean rows, with random labels.
        centres = middle + 2 * deviation * rng.standard_normal((count // 1000 + 1, width))
        forged = centres[(after - after[0]) // 1000] + 0.3 * noise
    else:  # One of the last 20 confident mistakes that have a label, truly labelled.
        mistakes = np.flatnonzero((unattacked.guess != labels) & (unattacked.risk < 0.2))
        known = np.searchsorted(mistakes, after - stream.delay)
        copied = mistakes[known - 1 - rng.integers(np.clip(known, 1, 20))][known > 0]
        after, forged_labels = after[known > 0], labels[copied]
        forged = numbers[copied] + 0.02 * noise[known > 0]
    order = np.argsort(np.append(np.arange(count), after), kind="stable")
    rows = pa.table(list(np.vstack([numbers, forged])[order].T), stream.rows.column_names)
    both = Stream(stream.name, rows, pa.array(np.append(labels, forged_labels)[order]))
    return both, order >= count


if __name__ == "__main__":
    cyclopts.run(main)
