"""The one loop over rows. It delays, hides and expires labels, so that no learner has to.

These steps run as plain Python for a Python learner, and inside the kernels for a compiled one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core import contract
from demur.core import pending as log
from demur.core.contract import NO_LABEL, Feedback, Reason, Records, Row, Rows, Verdict
from demur.core.jit import step
from demur.core.pending import UNSCHEDULED, Pending

VERDICT = np.dtype([("risk", "f8"), ("guess", "i2"), ("reason", "u1"), ("audit", "?")], align=True)


@step
def is_labelled(feedback: int, answered: Any, audit: Any) -> Any:
    """Whether a decision's label reaches the model. Works on single decisions and on arrays."""
    if feedback == Feedback.REVIEWED.value:
        return np.logical_not(answered) | audit
    return answered | (feedback == Feedback.ALL.value)


@step
def settle(state: Any, pending: Pending, slot: int, label: int) -> None:
    """Deliver an open entry's label, or with NO_LABEL the news that none will come."""
    ticket = log.ticket(pending, slot)
    if label == NO_LABEL:
        contract.forget(state, ticket)
    else:
        contract.update(state, log.stored_row(pending, slot), ticket, label)
    log.close(pending, slot)


@step
def advance(state: Any, pending: Pending, row: Row, label: Any, delay: int) -> Verdict:
    """Decide one row, schedule its label `delay` rows on, and deliver the labels now due."""
    cursor = pending.cursor[0]
    slot = cursor["used"]
    verdict = contract.predict(state, row, pending.memos[slot])
    log.push(pending, row, verdict, label, delay)
    contract.record(state, log.ticket(pending, slot))
    if not is_labelled(cursor["feedback"], verdict.reason == Reason.ANSWERED.value, verdict.audit):
        label = NO_LABEL
    else:
        slot, label = _next_to_settle(pending)
    while slot >= 0:
        settle(state, pending, slot, label)
        slot, label = _next_to_settle(pending)
    return verdict


@step
def _next_to_settle(pending: Pending) -> tuple[int, int]:
    """The slot and label of the first entry that is due or has expired. The slot is -1 if none."""
    cursor = pending.cursor[0]
    while cursor["next_due"] < cursor["used"]:
        entry = pending.entries[cursor["next_due"]]
        if entry["open"] and entry["label"] != UNSCHEDULED:
            if entry["due"] <= cursor["rows"]:
                return cursor["next_due"], int(entry["label"])
            break
        cursor["next_due"] += 1
    if cursor["open"] <= cursor["limit"]:
        return -1, NO_LABEL
    while not pending.entries[cursor["oldest"]]["open"]:
        cursor["oldest"] += 1
    cursor["expired"] += 1
    return cursor["oldest"], NO_LABEL


@step
def replay(
    state: Any, pending: Pending, rows: Rows, labels: NDArray[np.int16], delay: int, out: Records
) -> None:
    for index in range(len(out)):
        row = contract.row_at(rows, index)
        _write(out, index, advance(state, pending, row, np.int64(labels[index]), delay))


@step
def preview(state: Any, pending: Pending, rows: Rows, out: Records) -> None:
    """Predict each row as if it came next, recording nothing."""
    memo = pending.memos[pending.cursor[0]["used"]]
    for index in range(len(out)):
        _write(out, index, contract.predict(state, contract.row_at(rows, index), memo))


@step
def deliver(state: Any, pending: Pending, row_number: int, label: int) -> bool:
    """Give a row its label now. False if the row awaits none."""
    slot = log.find(pending, row_number)
    if slot >= 0:
        settle(state, pending, slot, label)
    return slot >= 0


@step
def _write(out: Records, index: int, verdict: Verdict) -> None:
    cell = out[index]
    cell["guess"], cell["risk"], cell["reason"], cell["audit"] = verdict
