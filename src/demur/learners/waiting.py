"""Deciding a learner's pending rows again, from their encoded form in its pending log."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core import pending
from demur.core.batch import batch_of, plan_of
from demur.core.contract import AS_DECIDED, NO_LABEL, Floats32, Records, Row, Rows
from demur.core.decisions import Output
from demur.core.driver import DECIDE, PREVIEW, RECORDED
from demur.learners.base import Learner
from demur.policy.gate import Gate, in_force
from demur.policy.ledger import MISS


def preview(learner: Learner, numbers: Sequence[int]) -> Records:
    """What each of these pending rows would get if it came next. Nothing changes."""
    learner.make_room(learner.engine.width)
    found = [_stored(learner, number) for number in numbers]
    rows = Rows(
        np.array([row.numbers for row in found]),
        np.cumsum([0, *(len(row.tokens) for row in found)]),
        np.concatenate([row.tokens for row in found]),
        np.concatenate([row.weights for row in found]),
    )
    plan = plan_of(len(found), sample_weight=[row.sample_weight for row in found])
    learner.engine.run(batch := batch_of(rows, plan), PREVIEW)
    return batch.predictions


def decide_again(learner: Learner, number: int, recorded: Any = None) -> Output:
    """Withdraw a pending abstention, and decide its row as the stream's next.

    So an answer is booked and audited like any other, and a label is scored against the decision
    that it follows. When a record is replayed, the `recorded` prediction stands.
    The output is valid until the next decision.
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
    engine.decide(*cells, mode)
    _take_back_allowance(engine.state.gate, engine.single.probabilities[0])
    return Output(*engine.single[1:])


def _take_back_allowance(gate: Gate, probabilities: Floats32) -> None:
    """Each decision adds to the misses that a label is allowed, and this row's first one has."""
    ledgers = gate.ledgers[: in_force(gate)]
    limits = np.flatnonzero((ledgers["kind"] == MISS) & (ledgers["label"] != NO_LABEL))
    chances = np.nan_to_num(probabilities[ledgers["label"][limits]])
    gate.controllers["credit"][limits] -= ledgers["rate"][limits] * chances


def _stored(learner: Learner, number: int) -> Row:
    log = learner.engine.pending
    return pending.stored_row(log, pending.find(log, number))
