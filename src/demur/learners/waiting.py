"""Deciding a learner's pending rows again, from their encoded form in its pending log."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core import pending
from demur.core.batch import batch_of, plan_of
from demur.core.contract import AS_DECIDED, NO_LABEL, Reason, Records, Row, Rows
from demur.core.decisions import Output
from demur.core.driver import DECIDE, PREVIEW, RECORDED
from demur.learners.base import Learner
from demur.policy import controller, sweeps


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
    with sweeps.sweeping(learner.engine.state.gate, controller.MAX_RISK):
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
    with sweeps.sweeping(engine.state.gate, threshold):
        engine.decide(*cells, mode)
    (made,), (probabilities,) = engine.single.predictions, engine.single.probabilities
    sweeps.record(engine.state.gate, made["reason"] == Reason.ANSWERED, made["risk"], probabilities)
    return Output(*engine.single[1:])


def _stored(learner: Learner, number: int) -> Row:
    log = learner.engine.pending
    return pending.stored_row(log, pending.find(log, number))
