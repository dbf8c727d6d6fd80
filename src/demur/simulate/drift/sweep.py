"""Experiments that measure learners' errors across drift rates."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.simulate.drift.base import Stream
from demur.simulate.drift.players import player
from demur.simulate.drift.streams import Fade
from demur.simulate.power_law import exponent

_RAMPS = (0.5, 2, 8)  # In units of the learner's memory.


class Run(NamedTuple):
    """The settings of one run: a learner, a stream and its length."""

    learner: str
    stream: Stream
    rounds: int
    iterates: int | None = None


class Point(NamedTuple):
    """A learner's errors at one drift rate."""

    drift_rate: float
    rounds: int
    disagreement: float  # The share of guesses that differ from the clean label.
    excess: float  # The expected error on noisy labels, less that of the true halfspace.


class Curve(NamedTuple):
    """A learner's errors across drift rates."""

    learner: str
    points: list[Point]
    slope: float | None  # Of log excess against log Δ.
    notes: list[str]


def measure(run: Run) -> Point:
    """A run's prequential (test-then-train) errors, leaving out the first quarter of the rows."""
    play, start = player(run.learner, run.stream, run.iterates).play, run.rounds // 4
    seen, mistakes, excess = 0, 0, 0.0
    for sample in run.stream.batches(run.rounds):
        wrong = play(sample) != (sample.clean > 0)
        wrong[: max(0, start - seen)] = False
        mistakes += int(wrong.sum())
        excess += float(np.sum(1 - 2 * sample.flip_rate[wrong]))
        seen += len(wrong)
    scored = run.rounds - start
    return Point(run.stream.drift_rate, run.rounds, mistakes / scored, excess / scored)


def sweep(
    streams: Sequence[Stream],
    learners: Sequence[str],
    *,
    seeds: int = 1,
    rounds: int | None = None,
    iterates: int | None = None,
    executor: Executor | None = None,
) -> list[Curve]:
    """A curve for each learner, with a point for each stream: the mean over seeds.

    By default a run is 100 times the learner's memory, and from 50,000 to 10 million rounds.
    The rates are for the worst stream, so a fade with no set ramp counts the worst of three.
    """
    runs: list[Run] = []
    notes: dict[str, list[str]] = {learner: [] for learner in learners}
    for learner in notes:
        for stream in dict.fromkeys(streams):
            _, memory, warm_up = player(learner, stream, iterates)
            length = min(max(100 * memory, 50_000), 10_000_000) if rounds is None else rounds
            if warm_up > length // 4:
                notes[learner].append(
                    f"At Δ = {stream.drift_rate:g}, {learner} guesses one label for its first "
                    f"epoch of {warm_up:,} rows, which outlasts the {length // 4:,} unscored."
                )
            for variant in _variants(stream, memory):
                runs += [Run(learner, copy, length, iterates) for copy in variant.reseeded(seeds)]

    measured = list(executor.map(measure, runs) if executor else map(measure, runs))
    worst: dict[str, dict[float, Point]] = {learner: {} for learner in notes}
    for start in range(0, len(runs), seeds):
        point, points = _mean(measured[start : start + seeds]), worst[runs[start].learner]
        if point.excess >= points.get(point.drift_rate, point).excess:
            points[point.drift_rate] = point
    return [_curve(learner, sorted(worst[learner].values()), notes[learner]) for learner in notes]


def theorem_rate(drift_rates: Sequence[float]) -> list[float]:
    """Δ^(1/3)·ln(1/Δ): Theorem 1.1's excess with its logarithm, up to a constant over γ."""
    return (np.cbrt(drift_rates) * -np.log(drift_rates)).tolist()


def _variants(stream: Stream, memory: int) -> list[Stream]:
    if not isinstance(stream, Fade) or stream.ramp is not None:
        return [stream]
    ramps = {min(max(1, int(times * memory)), int(1 / stream.drift_rate)) for times in _RAMPS}
    return [replace(stream, ramp=ramp) for ramp in sorted(ramps)]


def _mean(points: list[Point]) -> Point:
    return Point(*points[0][:2], *np.mean([point[2:] for point in points], axis=0).tolist())


def _curve(learner: str, points: list[Point], notes: list[str]) -> Curve:
    slope = exponent([point.drift_rate for point in points], [point.excess for point in points])
    return Curve(learner, points, slope, notes)
