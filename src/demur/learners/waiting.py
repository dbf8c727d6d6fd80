"""Deciding a learner's pending rows again, from their encoded form in its pending log."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from demur.core import pending
from demur.core.batch import batch_of, plan_of
from demur.core.contract import AS_DECIDED, NO_LABEL, Floats, Floats32, Reason, Records, Row, Rows
from demur.core.decisions import Output
from demur.core.driver import DECIDE, PREVIEW, RECORDED
from demur.learners.base import Learner
from demur.policy import controller
from demur.policy.gate import Gate, in_force, staleness
from demur.policy.ledger import MISS

_LITTLE_TO_LEARN = 0.25  # Further labels, as a share of those so far.
_SURE = 0.5  # Of the target.


def is_tested(learner: Learner) -> bool:
    """Whether labels from the queue have tested enough of the model's safe guesses."""
    gate = learner.engine.state.gate
    return gate.backlog.counts[0]["safe"] >= controller.MIN_EVIDENCE / gate.ledgers[0]["rate"]


def affordable(learner: Learner, risks: Floats, waiting: int) -> int:
    """How many of so many `waiting` rows to answer now, given the candidates' ascending risks.

    Answers that are safer than the target earn credit, and riskier ones spend it. Each further
    label lowers the risks, so while the queue has much to teach only the surest are answered.
    After that, so are all that the credit covers, less a standard deviation of the mistakes.
    """
    if not is_tested(learner):
        return 0
    gate = learner.engine.state.gate
    target, counts = gate.ledgers[0]["rate"], gate.backlog.counts[0]
    # As in Laplace's rule of succession, the record counts as having one more mistake.
    risks = risks + max((max(counts["excess"], 0.0) + 1) / counts["safe"], _audited_bias(gate))
    answers = gate.counts[0]["unchecked"] + np.arange(1, len(risks) + 1)
    needed = np.cumsum(risks - target) + np.sqrt(target * answers)
    # Sweeps spend only what they earned, and less if audits show a standard deviation more errors.
    overall = gate.controllers[0]
    credit = min(counts["credit"], overall["credit"] + math.sqrt(overall["audit_variance"]))
    covered = np.flatnonzero(needed <= credit).max(initial=-1) + 1
    count = max(covered, np.count_nonzero(risks <= target))
    if waiting - count > _LITTLE_TO_LEARN * gate.counts[0]["labels"]:
        count = np.count_nonzero(risks <= _SURE * target)
    return int(count)


def preview(learner: Learner, numbers: Sequence[int]) -> Records:
    """What each of these pending rows would get now if credit paid for it. Nothing changes."""
    learner.make_room(learner.engine.width)
    found = [_stored(learner, number) for number in numbers]
    rows = Rows(
        np.array([row.numbers for row in found]),
        np.cumsum([0, *(len(row.tokens) for row in found)]),
        np.concatenate([row.tokens for row in found]),
        np.concatenate([row.weights for row in found]),
    )
    plan = plan_of(len(found), sample_weight=[row.sample_weight for row in found])
    with _out_of_turn(learner, controller.MAX_RISK):
        learner.engine.run(batch := batch_of(rows, plan), PREVIEW)
    return batch.predictions


def decide_again(
    learner: Learner, number: int, recorded: Any = None, threshold: float = controller.MAX_RISK
) -> Output:
    """Withdraw a pending abstention, and decide its row as the stream's next.

    So an answer is booked and audited like any other, and a label is scored against the decision
    that it follows. When a record is replayed, the `recorded` prediction stands. The overall
    target allows any risk under `threshold`. The output is valid until the next decision.
    """
    learner.make_room(learner.engine.width)
    engine = learner.engine
    row = _stored(learner, number)
    cells = row.numbers.tolist(), row.tokens.tolist(), row.weights.tolist()
    engine.deliver(number, NO_LABEL)
    if engine.wanted != (wanted := (learner.label_room, learner.evidence_size)):
        engine.want(*wanted)
    engine.plan(math.nan, row.sample_weight, AS_DECIDED)
    if recorded is not None:
        engine.single.predictions[:] = recorded
    mode = DECIDE if recorded is None else RECORDED
    with _out_of_turn(learner, threshold):
        engine.decide(*cells, mode)
    gate, (prediction,) = engine.state.gate, engine.single.predictions
    if prediction["reason"] == Reason.ANSWERED:
        gate.backlog.counts["credit"] += gate.ledgers[0]["rate"] - prediction["risk"]
    _take_back_allowance(gate, engine.single.probabilities[0])
    return Output(*engine.single[1:])


@contextmanager
def _out_of_turn(learner: Learner, threshold: float) -> Iterator[None]:
    """Decide old rows, without the gate taking them for its latest traffic or for time passing."""
    gate = learner.engine.state.gate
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


def _audited_bias(gate: Gate) -> float:
    """By how much the decisions under the target have erred more than stated, beyond chance.

    Tests on labelled rows flatter the model if those come in order and resemble each other.
    """
    own, target = gate.controllers[0], gate.ledgers[0]["rate"]
    safe = slice(math.ceil(controller.bin_position(target)))
    rows = max(own["labelled"][safe].sum(), 1.0)
    chance = controller.AUDIT_NOISE * math.sqrt(rows * target / gate.regimes[0]["audit"])
    return (own["excess"][safe].sum() + own["block_excess"][safe].sum() - chance) / rows


def _take_back_allowance(gate: Gate, probabilities: Floats32) -> None:
    """Each decision adds to the misses that a label is allowed, and this row's first one has."""
    ledgers = gate.ledgers[: in_force(gate)]
    limits = np.flatnonzero((ledgers["kind"] == MISS) & (ledgers["label"] != NO_LABEL))
    chances = np.nan_to_num(probabilities[ledgers["label"][limits]])
    gate.controllers["credit"][limits] -= ledgers["rate"][limits] * chances


def _stored(learner: Learner, number: int) -> Row:
    log = learner.engine.pending
    return pending.stored_row(log, pending.find(log, number))
