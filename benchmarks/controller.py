"""What each part of the threshold controller gains, by removing it on recorded traces.

python -m benchmarks.controller STREAMS TIMED

The default classifier runs once on each stream, which records its risks and mistakes. Each variant
of the controller is then replayed on those, behind a real ledger.
"""

import importlib.util
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cyclopts
import numba  # noqa: TID251
import numpy as np
from numpy.typing import NDArray

from benchmarks import data, targets, timed
from benchmarks.measure import print_table
from demur.core._numba.compiler import KernelCompiler
from demur.core.steps import step
from demur.policy import censoring, controller, ledger

# Each stream was paired with a similar one, and the constants were tuned on these.
TUNING_HALF = {
    *("adult", "bananas", "banking77", "elec2", "flights", "gas_drift", "insurance_fraud"),
    *("nsl_kdd_rare", "online_shoppers", "spam_katakis"),
    *("chargebacks", "food_inspections", "hotel_cancellations", "jit_defects"),
}
HELD_BACK = 10  # In one protocol, wrong guesses' labels take so many times as long.

# The names in `controller` to replace, in order to remove each part.
REMOVALS: dict[str, dict[str, Any]] = {
    "Nothing": {},
    "The design effect": {"_design_effect": lambda own: 1.0},
    "The reserve for bursts": {"_burst_reserve": lambda dispersion, exposed: 0.0},
    "The reserve for chance": {"_chance_reserve": lambda allowed: 0.0},
    "Blocks that span the delay": {"_BLOCK_SPAN": 0.0},
    "Clipping of bursts": {"_is_burst": lambda own: False},
    "No trust in a good record": {
        "_excess_rate": lambda recent, lifetime: min(recent, (recent + lifetime) / 2)
    },
    "Doubt of a surge": {"_surge_risk": lambda own, dispersion: 0.0},
    "Reversion to the mean": {"_PERSISTENCE": 1.0},
    "The brake on overspending": {
        "permits": lambda own, account, risk: controller.bin_position(risk) < own["threshold"]
    },
}


class Trace(NamedTuple):
    """A classifier's output on a stream, and when each label came."""

    stream: str
    risks: NDArray[np.float64]  # NaN without a guess.
    wrong: NDArray[np.bool_]
    eligible: NDArray[np.bool_]  # Neither suspect nor warming up.
    due: NDArray[np.int64]  # The rows decided before each label came.
    first_scored: int
    targets: Sequence[float]


def recorded(folder: Path, timed_folder: Path) -> Iterator[Trace]:
    """Each stream with labels late, held back and daily, and some with a real clock."""
    for stream in data.read_folder(folder):
        rows = np.arange(len(stream.rows))
        late = targets.late(targets.plain(0.05), stream)
        yield _trace(stream.name, late, rows + 1 + stream.delay, 0, targets.TARGETS)
        delays = stream.delay * np.where(late.wrong, HELD_BACK, 1)
        yield _trace(stream.name, late, rows + 1 + delays, 0, targets.TARGETS[:1])

        history, day = len(rows) // 5, len(rows) // 25
        batches = list(targets.days(targets.plain(0.05), stream, history, day))
        due = np.where(rows < history, rows + 1, history + ((rows - history) // day + 1) * day)
        daily = targets.Run.of(batches, stream.labels.to_pylist())
        yield _trace(stream.name, daily, due, history, targets.TARGETS)

    for clocked in timed.read_folder(timed_folder):
        if clocked.label_times and not clocked.after:  # The others' labels come in order.
            run = targets.Run.of([timed.replay(clocked)], clocked.labels.tolist())
            times = clocked.rows[timed.TIME].to_numpy()
            due = np.searchsorted(times, clocked.label_times.to_numpy())
            due = np.maximum(due, np.arange(len(due)) + 1)
            yield _trace(clocked.name, run, due, 0, targets.TARGETS[:1])


def _trace(
    name: str, run: targets.Run, due: NDArray[np.int64], first: int, rates: Sequence[float]
) -> Trace:
    return Trace(name, run.risk, run.wrong, run.eligible, due, first, rates)


def without(replacements: dict[str, Any]) -> Any:
    """A copy of the controller's module, with these constants and functions replaced."""
    spec: Any = importlib.util.spec_from_file_location("variant", controller.__file__)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, value in replacements.items():
        getattr(module, name)  # A misspelt name must not pass for a part that gains nothing.
        setattr(module, name, step(value) if callable(value) else value)
    return module


def replayer(variant: Any) -> Callable[[Trace, float, bool], targets.Run]:
    """Compile the gate's loop around this controller. The flag turns `censoring` on."""

    @numba.njit(pipeline_class=KernelCompiler)  # Not `jit.kernel`, whose cache would mix variants.
    def loop(trace: Any, order: Any, ledgers: Any, states: Any, waits: Any, censors: bool) -> Any:
        risks, wrong, eligible, due = trace
        account, own = ledgers[0], states[0]
        answered, stated = np.zeros(len(risks), np.bool_), risks.copy()
        staleness = np.zeros(len(risks))
        labels = newest = events = 0
        extra_risk = 0.0
        for row in range(len(risks)):
            while labels < row and due[order[labels]] <= row:
                old, labels = order[labels], labels + 1
                newest = max(newest, old + 1)
                if censors:
                    censoring.observe_row(waits, old + 1, row - old - 1, 1.0)
                if answered[old]:
                    ledger.stop_expecting(account, 1.0)
                    ledger.count(account, True, wrong[old], 1.0)
                    if wrong[old]:
                        ledger.track_burst(account, old + 1, row, 1.0)
                    variant.settle(own, account, wrong[old] - stated[old], True, False)
                    censoring.stop_expecting(waits, old + 1)
                    censoring.observe_answer(waits, old + 1, stated[old], wrong[old])
                if not math.isnan(stated[old]):
                    events += 1
                    variant.observe(own, account, stated[old], True, wrong[old], 1.0)
                    delay = staleness[old] + censoring.mean_wait(waits)
                    variant.close_block(own, account, newest, delay, 1.0)

            staleness[row] = row - newest
            if events >= min(math.sqrt(row), 128):
                hidden, extra_risk = censoring.assess(waits, row) if censors else (0.0, 0.0)
                hidden /= max(account["pending"], 1)
                delay = row - newest + censoring.mean_wait(waits)
                variant.plan(own, account, row, delay, hidden)
                events = 0
            events += 1
            if not math.isnan(stated[row]):
                stated[row] += extra_risk * (1 - stated[row])
                answered[row] = (
                    eligible[row]
                    and variant.permits(own, account, stated[row])
                    and ledger.can_afford(account, 1.0)
                    and not censoring.is_immature(waits, row, newest)
                )
                variant.record(own, account, stated[row], eligible[row], answered[row], False)
            account["rows"] += 1
            if answered[row]:
                ledger.expect_label(account, 1.0)
                censoring.expect(waits, row + 1, int(account["pending"]), account["rate"])
            censoring.record(waits, newest)
        return answered

    def replay(trace: Trace, target: float, censors: bool) -> targets.Run:
        ledgers = ledger.init([ledger.Target(ledger.ERROR, -1, target)])
        arrays = trace.risks, trace.wrong, trace.eligible, trace.due
        order = np.argsort(trace.due, kind="stable")
        answered = loop(arrays, order, ledgers, variant.init(1), censoring.init(), censors)
        columns: tuple[Any, ...] = answered, trace.wrong, trace.risks, trace.eligible
        return targets.Run(*(column[trace.first_scored :] for column in columns))

    return replay


def lines(traces: Sequence[Trace]) -> Iterator[list[str]]:
    """For each removal and each half: the mean share answered, and the runs that fail."""
    for name, replacements in REMOVALS.items():
        replay = replayer(without(replacements))
        yield [name, *_cells(traces, replay, True)]
        if not replacements:
            yield ["Overdue labels as evidence", *_cells(traces, replay, False)]


def _cells(
    traces: Sequence[Trace], replay: Callable[[Trace, float, bool], targets.Run], censors: bool
) -> Iterator[str]:
    for tuned in (True, False):
        half = [trace for trace in traces if (trace.stream in TUNING_HALF) == tuned]
        runs = [(replay(trace, rate, censors), rate) for trace in half for rate in trace.targets]
        yield f"{np.mean([run.answered.mean() for run, _ in runs]):.1%}"
        over = sum(run.mistakes > rate * run.answered.sum() for run, rate in runs)
        misses = sum(run.misses(rate) for run, rate in runs)
        bad = sum(run.misses_badly(rate) for run, rate in runs)
        yield f"{over} / {misses} / {bad} of {len(runs)}"


def main(folder: Path, timed_folder: Path) -> None:
    """Print the effect of removing each part of the controller.

    Parameters
    ----------
    folder
        Holds the streams of `benchmarks.targets`.
    timed_folder
        Holds those of `benchmarks.timed`.
    """
    failures = "Over / missed / badly"
    header = ["Removed", "Tuning half: answered", failures, "Other half: answered", failures]
    print_table("The controller's parts", header, lines(list(recorded(folder, timed_folder))))


if __name__ == "__main__":
    cyclopts.run(main)
