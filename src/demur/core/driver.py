"""The driver: the one loop over rows and labels.

It delays, hides and expires labels, so that no learner has to. A row *matures* when it is old
enough for silence to stand for the assumed label.

These steps run as plain Python for a Python learner, and inside one kernel for a compiled one.
"""

from typing import Any

import numpy as np

from demur.core import blocking, clock, contract, timers
from demur.core import pending as log
from demur.core.batch import Batch
from demur.core.contract import NO_LABEL, REVIEW, Feedback, Prediction, Reason, Row
from demur.core.pending import NEVER, Pending
from demur.core.steps import step

DECIDE, RECORDED, PREVIEW = range(3)
"""The modes. RECORDED replays the batch's predictions, and PREVIEW changes nothing."""
DONE, PAUSED, FULL, NOT_PENDING = range(4)
"""Why the loop stopped: it is done, the learner needs maintenance, the log is full, or the row to
label is not in the log."""
_ARRIVAL, _MATURITY, _EXPIRY = range(3)


@step
def is_labelled(feedback: int, answered: Any, audit: Any) -> Any:
    """Whether the feedback mode asks for a decision's label. Works on arrays too."""
    if feedback == Feedback.REVIEWED.value:
        return np.logical_not(answered) | audit
    return answered | (feedback == Feedback.ALL.value)


@step
def drive(
    state: Any, pending: Pending, batch: Batch, mode: int, index: int, stop: int, slot: int
) -> tuple[int, int]:
    """Deliver the label of `slot` unless that is -1, then decide the rows from `index` to `stop`.

    Labels are delivered as they fall due. Gives why it stopped, and the next row's index.
    """
    cursor, event = pending.cursor[0], _ARRIVAL
    while True:
        if slot < 0 and mode != PREVIEW:
            if contract.needs_maintenance(state):
                return PAUSED, index
            slot, event = _next_event(pending)
        if slot >= 0:
            _settle(state, pending, slot, event)
            slot = -1
        elif index == stop:
            return DONE, index
        elif mode != PREVIEW and cursor["ticked"] <= cursor["rows"]:
            _tick(cursor, batch.plan[index]["time"])
        elif log.has_room(pending, batch.rows.starts[index + 1] - batch.rows.starts[index]):
            _decide(state, pending, batch, mode, index)
            index += 1
        else:
            return FULL, index


@step
def announce(pending: Pending, slot: int, label: int, time: float, reviewed: bool) -> int:
    """Give an entry its label, in place of any that waits in it.

    Gives the slot to deliver now, or -1 if `time` is yet to come.
    """
    entry = pending.entries[slot]
    replaces = entry["label"] != NO_LABEL
    entry["label"], entry["reviewed"] = label, reviewed
    if not time > pending.cursor[0]["now"]:
        return slot
    if replaces:  # The heap has room for only two timers an entry.
        timers.cancel(pending.by_time, slot)
        timers.push(pending.by_time, entry["matures"], entry["row"], slot)
    entry["due_time"], entry["reported"] = time, False
    timers.push(pending.by_time, time, entry["row"], slot)
    return -1


def record_action(pending: Pending, slot: int, action: int) -> bool:
    """Note what was done with a pending row after its decision.

    Gives whether that sends it to review for the first time. It changes no weight, since the action
    may depend on the audit.
    """
    entry = pending.entries[slot]
    was_reviewed = entry["audit"] or entry["reason"] != Reason.ANSWERED or entry["action"] == REVIEW
    entry["action"] = action
    return action == REVIEW and not was_reviewed


@step
def _tick(cursor: Any, time: float) -> None:
    """Show the clock the coming row's time, and note which rows a jump leaves misdated."""
    row, before = cursor["rows"] + 1, cursor["now"]
    if clock.tick(cursor, time):
        is_minority = 2 * cursor["last_on_time"] < row
        began_wrong = is_minority and abs(time - before) > clock.MAX_REACH
        cursor["jump_after"] = 0 if began_wrong else cursor["last_on_time"]
        cursor["jump_row"], cursor["jump_time"] = row, time
    if not cursor["strays"]:
        cursor["last_on_time"] = row
    cursor["ticked"] = row


@step
def _decide(state: Any, pending: Pending, batch: Batch, mode: int, index: int) -> None:
    """Predict one row and, unless this is a preview, record it as pending."""
    cursor, rows, plan = pending.cursor[0], batch.rows, batch.plan[index]
    start, stop = rows.starts[index], rows.starts[index + 1]
    now = plan["time"] if mode == PREVIEW and plan["time"] > cursor["now"] else cursor["now"]
    row = Row(
        rows.numbers[index],
        rows.tokens[start:stop],
        rows.weights[start:stop],
        now,
        plan["sample_weight"],
    )
    memo = pending.memos[cursor["used"]]
    prediction = contract.predict(state, row, memo)
    if batch.probabilities.shape[1]:
        contract.probabilities(state, batch.probabilities[index])
    if batch.evidence.shape[1]:
        contract.explain(state, row, memo, batch.evidence[index])
    if mode != RECORDED:
        prediction = blocking.given_action(cursor, prediction, plan["action"])
        contract.write_prediction(batch.predictions[index], prediction)
    if mode != PREVIEW:
        slot = log.push(pending, row)
        _schedule(pending, slot, contract.read_prediction(batch.predictions[index]), plan)
        contract.record(state, row, log.context(pending, slot))


@step
def _schedule(pending: Pending, slot: int, prediction: Prediction, plan: Any) -> None:
    """Set when the label of the row just decided arrives, if at all, in its entry and its plan."""
    cursor, entry = pending.cursor[0], pending.entries[slot]
    answered = prediction.reason == Reason.ANSWERED.value
    asked = is_labelled(cursor["feedback"], answered, prediction.audit)
    asked = asked and blocking.is_sampled(prediction)
    assumes, lasting, action = cursor["assume"] != NO_LABEL, plan["lasting"], plan["action"]
    is_blocked = blocking.is_blocked(cursor["blocking"], prediction, action)
    is_reviewed = prediction.audit or action == REVIEW or (not answered and action < 0)
    has_review_delay = min(plan["review_delay"], plan["review_time"]) < NEVER
    has_truth = assumes or plan["label"] != NO_LABEL
    if is_reviewed and has_truth and (has_review_delay or (is_blocked and plan["backtest"])):
        # Play the reviewer. One with no delay of their own answers by the time the row matures.
        plan["label"] = cursor["assume"] if plan["label"] == NO_LABEL else plan["label"]
        latest = plan["review_time"] if has_review_delay else plan["time"] + cursor["after"]
        plan["delay"] = min(plan["delay"], plan["review_delay"])
        plan["due_time"] = latest if latest < plan["due_time"] else plan["due_time"]
        plan["reviewed"], lasting = has_review_delay, False
    elif (is_blocked and plan["backtest"]) or not (asked or plan["volunteered"]):
        lasting = lasting and cursor["takes_delay"] != 0
        plan["label"], plan["delay"], plan["due_time"] = NO_LABEL, 0.0, NEVER
    if plan["label"] == NO_LABEL and (lasting or assumes):
        plan["delay"] = plan["due_time"] = NEVER

    contract.write_prediction(entry, prediction)
    entry["asked"] = entry["awaited"] = asked
    cursor["awaited"] += asked
    entry["label"], entry["lasting"], entry["action"] = plan["label"], lasting, action
    entry["due_row"], entry["due_time"] = entry["row"] + plan["delay"], plan["due_time"]
    # The earlier of the two dates that may prove right. `_maturity` settles which one is.
    dated = plan["time"] if plan["time"] < cursor["now"] else cursor["now"]
    entry["matures"] = dated + cursor["after"] if assumes else NEVER
    entry["reviewed"] = plan["reviewed"]
    log.start_timers(pending, slot)


@step
def _next_event(pending: Pending) -> tuple[int, int]:
    """The slot of the next entry with an event due, or -1, and that event."""
    cursor = pending.cursor[0]
    while timers.is_due(pending.by_row, cursor["rows"]):
        due, slot = timers.pop(pending.by_row)
        if pending.entries[slot]["open"] and pending.entries[slot]["due_row"] == due:
            return slot, _ARRIVAL
    # A row that is out of order must not be decided with labels from after its own time.
    while timers.is_due(pending.by_time, min(cursor["now"], cursor["last_time"])):
        due, slot = timers.pop(pending.by_time)
        entry = pending.entries[slot]
        if entry["open"] and due == entry["due_time"]:
            return slot, _ARRIVAL
        if entry["open"] and due == entry["matures"]:
            entry["matures"] = _maturity(cursor, entry)
            if entry["matures"] <= due:
                return slot, _MATURITY
            timers.push(pending.by_time, entry["matures"], entry["row"], slot)
    # A learner that takes no delay loses a row's label once the next row comes.
    overtaken = not cursor["takes_delay"] and cursor["ticked"] > cursor["rows"]
    if cursor["awaited"] > (0 if overtaken else cursor["limit"]):
        slot = log.oldest_awaited(pending)
        cursor["expired"] += slot >= 0 and not overtaken
        return slot, _EXPIRY
    return -1, _EXPIRY


@step
def _maturity(cursor: Any, entry: Any) -> float:
    """When a row matures by the stream's clock, which differs if the row's time was stray.

    The date is corrected when its timer fires, since the entry may be on disk until then.
    """
    if cursor["jump_after"] < entry["row"] <= cursor["jump_row"]:
        return cursor["jump_time"] + cursor["after"]
    by_clock = entry["time"] + cursor["after"]
    was_backdated = by_clock - entry["matures"] > clock.MIN_REACH
    return by_clock if was_backdated and entry["time"] <= cursor["now"] else entry["matures"]


@step
def _settle(state: Any, pending: Pending, slot: int, event: int) -> None:
    """Apply an event to an entry: tell the learner, and close the entry unless it still waits."""
    cursor, entry = pending.cursor[0], pending.entries[slot]
    assume = cursor["assume"]
    row, context = log.stored_row(pending, slot), log.context(pending, slot)
    label: Any = np.int64(NO_LABEL if event == _EXPIRY else entry["label"])
    stays_open = False
    if event == _MATURITY:
        entry["matures"] = NEVER
        is_scheduled = min(entry["due_row"], entry["due_time"]) < NEVER
        is_blocked = blocking.is_blocked(cursor["blocking"], context.prediction, context.action)
        if not (entry["reported"] or is_blocked):
            label, entry["assumed"], stays_open = assume, True, entry["lasting"] or is_scheduled
        elif not entry["reported"]:  # Silence never labels a blocked row.
            if is_scheduled:
                return
            label = np.int64(NO_LABEL)
    elif assume != NO_LABEL and label != NO_LABEL:
        entry["due_row"] = entry["due_time"] = NEVER
        contract.notice(state, row, context, label)
        if entry["assumed"]:
            if label != assume:
                contract.revise(state, row, context, assume, label)
            log.close(pending, slot)
            return
        # Hold a reported label until its row matures. Otherwise the recent training data would
        # contain only positives.
        if not entry["reviewed"] and entry["matures"] < NEVER:
            entry["reported"] = True
            log.stop_waiting(pending, slot)
            return
        if label == assume and entry["lasting"]:  # Reviewers err, so a report may yet revise it.
            entry["label"], entry["matures"] = NO_LABEL, NEVER
            stays_open = entry["assumed"] = True

    if label != NO_LABEL:
        contract.update(state, row, context, label)
    elif not entry["assumed"]:
        contract.forget(state, context)
    if stays_open:
        log.stop_waiting(pending, slot)
    else:
        log.close(pending, slot)
