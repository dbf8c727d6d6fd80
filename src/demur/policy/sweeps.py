"""The gate during a sweep, which decides waiting rows again: how many to answer, and its accounts.

Within `sweeping`, the gate takes its risks from the `backlog`'s calibrator, and the sweep's own
threshold replaces that of the overall target. Every ledger and every other target still applies.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Floats32
from demur.policy import controller
from demur.policy.ledger import MISS
from demur.policy.state import Gate, in_force, staleness

_LITTLE_TO_LEARN = 0.1  # Further labels, as a share of those so far.
_SURE = 0.5  # Of the target.


def is_tested(gate: Gate) -> bool:
    """Whether labels from the queue have tested enough of the model's safe guesses."""
    return gate.backlog.counts[0]["safe"] >= controller.MIN_EVIDENCE / gate.ledgers[0]["rate"]


def affordable(gate: Gate, risks: Floats, waiting: int) -> int:
    """How many of so many `waiting` rows to answer now, given the candidates' ascending risks.

    Answers that are safer than the target earn credit, and riskier ones spend it. Each further
    label lowers the risks, so while the queue has much to teach only the surest are answered.
    After that, so are all that the credit covers, less a standard deviation of the mistakes.
    """
    if not is_tested(gate):
        return 0
    target, counts = gate.ledgers[0]["rate"], gate.backlog.counts[0]
    by_tests = _tested_bias(gate)
    # Bad audits lower the count, but not the number of surest rows: only answers bring new audits.
    surest = np.count_nonzero(risks + by_tests <= _SURE * target)
    risks = risks + max(by_tests, _audited_bias(gate, waiting))
    # The mistakes vary by chance, and so do those of the tests from which the risks were estimated.
    answers = counts["answers"] + np.arange(1, len(risks) + 1)
    deviation = np.sqrt(target * answers * (1 + answers / counts["safe"]))
    # Sweeps spend only what they earned, and less if audits show more errors than chance explains.
    overall = gate.controllers[0]
    credit = min(counts["credit"], overall["credit"] + controller.audit_noise(overall))
    covered = np.flatnonzero(np.cumsum(risks - target) + deviation <= credit).max(initial=-1) + 1
    count = max(covered, np.count_nonzero(risks <= target))
    if waiting - count > _LITTLE_TO_LEARN * gate.counts[0]["labels"]:
        count = min(count, surest)
    return int(count)


@contextmanager
def sweeping(gate: Gate, threshold: float) -> Iterator[None]:
    """Let the gate answer waiting rows whose risk is under `threshold`.

    It does not take them for its latest traffic, or for time passing.
    """
    controllers, averages = gate.controllers.copy(), gate.calibrator.counts.copy()
    stale_by, events = staleness(gate), gate.counts[0]["events_since_plan"]
    gate.backlog.sweep["threshold"] = threshold
    gate.counts["newest_labelled"] = gate.counts["rows"]
    try:
        yield
    finally:
        gate.backlog.sweep["threshold"] = 0.0
        gate.counts["newest_labelled"] = gate.counts["rows"] - stale_by
        gate.counts["events_since_plan"] = events
        for name in ("credit", "flood_credit"):
            controllers[name] = gate.controllers[name]
        gate.controllers[:], gate.calibrator.counts[:] = controllers, averages


def record(gate: Gate, answered: bool, risk: float, probabilities: Floats32) -> None:
    """Finish the accounts of a waiting row's new decision."""
    if answered:
        gate.backlog.counts["answers"] += 1
        gate.backlog.counts["credit"] += gate.ledgers[0]["rate"] - risk
    # Each decision adds to the misses that a label is allowed, and this row's first one has.
    ledgers = gate.ledgers[: in_force(gate)]
    limits = np.flatnonzero((ledgers["kind"] == MISS) & (ledgers["label"] != NO_LABEL))
    chances = np.nan_to_num(probabilities[ledgers["label"][limits]])
    gate.controllers["credit"][limits] -= ledgers["rate"][limits] * chances


def _tested_bias(gate: Gate) -> float:
    """By how much the waiting rows' risks may be too low, going by the tests on labelled rows."""
    tests = gate.backlog.counts[0]
    # As in Laplace's rule of succession, the tests count as having one more mistake.
    return (max(tests["excess"], 0.0) + 1) / tests["safe"]


def _audited_bias(gate: Gate, waiting: int) -> float:
    """The same, going by the audits.

    Tests on labelled rows flatter the model if those come in order and resemble each other. Audits
    do not, but they are few. So their excess mistakes are spread over the waiting rows too, or two
    unlucky audits would stop all sweeps for good.
    """
    audits = gate.controllers[0]
    safe = slice(math.ceil(controller.bin_position(gate.ledgers[0]["rate"])))
    excess = audits["excess"][safe].sum() + audits["block_excess"][safe].sum()
    return (excess - controller.audit_noise(audits)) / (audits["labelled"][safe].sum() + waiting)
