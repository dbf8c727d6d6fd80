"""Figures from decisions and from the clock, and the tables that show them."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import demur
from benchmarks.data import Stream
from demur.monitoring.metrics import measure
from demur.monitoring.rows import decided_rows
from demur.monitoring.summaries import as_json

MAX_ERROR = 0.05
DELAY = 48


def classifier(**options: Any) -> demur.Classifier:
    """The default classifier with a target for the error alone, as the peers have no other."""
    return demur.Classifier(MAX_ERROR, **{"max_miss": None} | options)


def replay(stream: Stream, delay: int = 0, **options: Any) -> demur.Decisions:
    return classifier(**options).replay(stream.rows, stream.labels, delay)


def figures(
    decisions: demur.Decisions, rows: NDArray[np.bool_] | slice = slice(None)
) -> dict[str, Any]:
    """The summary that `demur run` would give of these rows."""
    decided = decided_rows(
        decisions.predictions[rows], decisions.truth[rows], audit_probability=np.nan
    )
    return as_json(measure(decided, decisions.labels))


def probability_of_one(decisions: demur.Decisions) -> NDArray[np.float64]:
    """The stated probability of the label 1, of the two labels 0 and 1. It is 0 without a guess."""
    risks = decisions.predictions["risk"]
    return np.nan_to_num(np.where(decisions.guess == 1, 1 - risks, risks))


def misses_target(mistakes: int, answers: int, target: float) -> bool:
    """Whether a run made clearly more mistakes than its target allows."""
    return mistakes > 1.1 * target * answers + 2


def average_precision(probabilities: NDArray[Any], labels: NDArray[Any]) -> float:
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(labels, probabilities))


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least wall-clock time of a few runs, which leaves out compiling."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def processor_seconds(work: Callable[[], object]) -> float:
    """The processor time that some work takes, in all threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


def best_in_turns(timers: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """The least seconds that each reports. Turns spread a slow spell of the machine over all."""
    turns = [[timer() for timer in timers.values()] for _ in range(repeats)]
    return dict(zip(timers, np.min(turns, axis=0).tolist(), strict=True))


def percent(share: float | dict[str, Any] | None, digits: int = 1) -> str:
    """A plain share, or a rate from `figures`, as a percentage."""
    share = share["rate"] if isinstance(share, dict) else share
    return "–" if share is None else f"{share:.{digits}%}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A Markdown table, each row printed as soon as it is measured."""
    print(f"{title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
