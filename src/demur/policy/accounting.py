"""The gate's accounts: each decision and label, booked in every ledger and its controller.

A label's `weight` is its inverse propensity weight, from `sampling.weight`.
"""

import math

from demur.core.contract import NO_LABEL, DecisionContext, Floats32, Prediction, Reason
from demur.core.steps import step
from demur.policy import backlog, censoring, controller, ledger, memos, sampling
from demur.policy.ledger import MISS, Ledger
from demur.policy.state import FAMILIAR, RECURRING, Gate, explores, has_come, in_force, staleness

_PLAN_EVERY = 128  # Rows and labels. Setting the thresholds costs as much as some ten rows.


@step
def veto(
    gate: Gate, guessed: int, answer: int, memo: Floats32, bonus: float, audit_probability: float
) -> int:
    """The reason why some target refuses this answer, or ANSWERED if none does.

    `guessed` is the model's own guess. The exploration `bonus` is taken off the answer's risk.
    """
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        if ledger.could_charge(account, answer):
            risk = _mistake_probability(account, guessed, answer, memo) - bonus
            permitted = controller.permits(gate.controllers[index], account, risk)
            if index == 0 and backlog.is_sweeping(gate.backlog):
                permitted = risk < gate.backlog.sweep[0]["threshold"]
            if not permitted and _needs_evidence(gate, account, risk):
                return Reason.UNCERTAIN.value
            if not ledger.can_afford(account, _weight_if_labelled(gate, audit_probability)):
                return Reason.OVER_BUDGET.value
    return Reason.ANSWERED.value


@step
def record(gate: Gate, context: DecisionContext) -> None:
    """Book the decision on the latest row."""
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    answered = prediction.reason == Reason.ANSWERED.value
    weight = sampling.weight(gate.regimes, counts["rows"], prediction)
    if answered:
        _count_unchecked(gate, prediction, 1)
    if answered and weight:
        counts["awaited"] += 1
        censoring.expect(gate.censoring, counts["rows"], counts["awaited"], gate.ledgers[0]["rate"])
    censoring.record(gate.censoring, counts["newest_labelled"])
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        account["rows"] += _weight_if_labelled(gate, prediction.audit_probability)
        chargeable = ledger.could_charge(account, prediction.guess)
        charged = answered and chargeable
        if charged:
            ledger.expect_label(account, weight)
        if prediction.guess != NO_LABEL:
            risk = _mistake_probability(account, memos.guess(context), prediction.guess, memo)
            answerable = chargeable and prediction.reason != Reason.SUSPECT.value
            flood = memo[memos.FLOOD] > 0
            controller.record(gate.controllers[index], account, risk, answerable, charged, flood)


@step
def stop_expecting(gate: Gate, number: int, prediction: Prediction) -> None:
    """Note that the label of row `number` is no longer awaited."""
    counts, weight = gate.counts[0], sampling.weight(gate.regimes, number, prediction)
    if prediction.reason == Reason.ANSWERED.value and weight:
        counts["awaited"] = max(counts["awaited"] - 1, 0)
        censoring.stop_expecting(gate.censoring, number)
        for index in range(in_force(gate)):
            account = gate.ledgers[index]
            if number > account["since"] and ledger.could_charge(account, prediction.guess):
                ledger.stop_expecting(account, weight)


@step
def count_label(gate: Gate, prediction: Prediction, label: int, sign: int, asked: bool) -> None:
    """Add a label to the gate's own counts, or with a `sign` of -1 take it out."""
    counts, before = gate.counts[0], gate.seen[label]
    after = gate.seen[label] = max(before + sign, 0)
    if not counts["labels"]:
        counts["first_label"] = label
    counts["labels"] += after - before
    counts["distinct_labels"] += before == 0 and after > 0
    counts["familiar_labels"] += int(after >= FAMILIAR) - int(before >= FAMILIAR)
    if counts["rows_since_answer"] == counts["rows"]:  # Nothing has been answered yet.
        counts["early_labels"] += before < RECURRING <= after
    answered = prediction.reason == Reason.ANSWERED.value
    if answered:
        _count_unchecked(gate, prediction, -sign)
    if not asked:
        counts["unasked"] = max(counts["unasked"] + sign, 0)
        counts["unasked_mistakes"] += sign * (answered and label != prediction.guess)


@step
def book_label(gate: Gate, context: DecisionContext, label: int, weight: float) -> None:
    """Count a label in each ledger, and correct the credit that the stated risk was given."""
    rows, answer, memo = gate.counts[0]["rows"], context.prediction.guess, context.memo
    answered, number = context.prediction.reason == Reason.ANSWERED.value, rows - context.age
    if answered:
        censoring.observe_answer(gate.censoring, number, context.prediction.risk, answer != label)
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, answer)
            mistaken = ledger.is_mistake(account, answer, label)
            ledger.count(account, charged, mistaken, weight)
            if charged and mistaken:
                ledger.track_burst(account, number, rows, weight)
            stated = _mistake_probability(account, memos.guess(context), answer, memo)
            residual, flood = weight * (mistaken - stated), memo[memos.FLOOD] > 0
            controller.settle(gate.controllers[index], account, residual, charged, flood)


@step
def amend(gate: Gate, number: int, prediction: Prediction, old: int, new: int) -> None:
    """Make the ledgers what they would be had row `number` got the `new` label, not the `old`.

    `old` must be the label that they have counted, not one that still waits in the pending log.
    It is NO_LABEL for a row that expired or was never kept. A `new` NO_LABEL takes a label back.
    """
    if old != NO_LABEL:
        _recount(gate, number, prediction, old, -1)
    if new != NO_LABEL:
        _recount(gate, number, prediction, new, 1)


@step
def add_evidence(
    gate: Gate, memo: Floats32, guessed: int, answer: int, label: int, weight: float
) -> None:
    """Show each controller how a guess of this stated risk fared, answered or not."""
    counts, signal = gate.counts[0], gate.settings[0]["signal"]
    counts["events_since_plan"] += 1
    if memo[memos.FLOOD]:
        return
    delay = memo[memos.STALENESS] + censoring.mean_wait(gate.censoring)
    for index in range(in_force(gate)):
        account, own = gate.ledgers[index], gate.controllers[index]
        risk = _mistake_probability(account, guessed, answer, memo)
        mistaken = ledger.is_mistake(account, answer, label)
        controller.observe(
            own, account, risk, ledger.could_charge(account, answer), mistaken, weight
        )
        controller.close_block(own, account, counts["newest_labelled"], delay, signal)


@step
def revise_evidence(
    gate: Gate, context: DecisionContext, old: int, new: int, weight: float
) -> None:
    """Show each controller that a row of its evidence has another label after all."""
    answer, memo = context.prediction.guess, context.memo
    if memo[memos.FLOOD]:
        return
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        risk = _mistake_probability(account, memos.guess(context), answer, memo)
        was_mistake = ledger.is_mistake(account, answer, old)
        change = weight * ledger.is_mistake(account, answer, new) - weight * was_mistake
        chargeable = ledger.could_charge(account, answer)
        controller.revise(gate.controllers[index], account, risk, chargeable, change)


@step
def plan_is_due(gate: Gate) -> bool:
    """Whether to set the thresholds anew. That is more frequent early on, when each row matters."""
    counts = gate.counts[0]
    return counts["events_since_plan"] >= min(math.sqrt(counts["rows"]), _PLAN_EVERY)


@step
def plan(gate: Gate) -> None:
    """Set each ledger's threshold on risk for the coming rows."""
    counts = gate.counts[0]
    hidden, counts["extra_risk"] = hidden_mistakes(gate)
    hidden_share = hidden / max(counts["awaited"], 1)
    delay = staleness(gate) + censoring.mean_wait(gate.censoring)
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        rows = counts["rows"] - account["since"]
        controller.plan(gate.controllers[index], account, rows, delay, hidden_share)


@step
def hidden_mistakes(gate: Gate) -> tuple[float, float]:
    """The mistakes that overdue labels hide, and the risk that they add to a new guess.

    Under an assumed label none is overdue, since every silent row waits until it matures.
    """
    if gate.settings[0]["assumed"] != NO_LABEL:
        return 0.0, 0.0
    return censoring.assess(gate.censoring, gate.counts[0]["rows"])


@step
def _recount(gate: Gate, number: int, prediction: Prediction, label: int, sign: int) -> None:
    """Book a label without its row's memo, or with a `sign` of -1 take it out."""
    guess, answered = prediction.guess, prediction.reason == Reason.ANSWERED.value
    weight = sign * sampling.weight(gate.regimes, number, prediction)
    count_label(gate, prediction, label, sign, weight != 0)
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, guess)
            mistaken = ledger.is_mistake(account, guess, label)
            ledger.count(account, charged, mistaken, weight)
            residual = weight * (mistaken - _stated_without_memo(gate, account, prediction))
            controller.settle(gate.controllers[index], account, residual, charged, False)


@step
def _stated_without_memo(gate: Gate, account: Ledger, prediction: Prediction) -> float:
    """As `_mistake_probability`, with the risk shared evenly among the other labels."""
    if prediction.guess == NO_LABEL:
        return 0.0
    if account["kind"] != MISS:
        return prediction.risk
    if prediction.guess == account["label"]:
        return 1 - prediction.risk
    if not has_come(gate, account["label"]):
        return 0.0
    return prediction.risk / max(gate.counts[0]["distinct_labels"] - 1, 1)


@step
def _weight_if_labelled(gate: Gate, audit_probability: float) -> float:
    return 1 / (audit_probability if audit_probability > 0 else gate.regimes[0]["audit"])


@step
def _mistake_probability(account: Ledger, guessed: int, answer: int, memo: Floats32) -> float:
    """The probability that the answer is wrong or, for MISS, that the row has that label."""
    if account["kind"] == MISS:
        return memos.probability(memo, guessed, account["label"])
    return memo[memos.RISK] if answer == guessed else 1 - memos.probability(memo, guessed, answer)


@step
def _needs_evidence(gate: Gate, account: Ledger, risk: float) -> bool:
    if account["kind"] == MISS:  # A label that has never come stops no answer.
        return risk > 0 and has_come(gate, account["label"])
    if not explores(gate):
        return risk > 0
    # No evidence comes without answers, so a risk well under the target needs none.
    surprise = max(gate.calibrator.counts[0]["surprise"], 0.0)
    return risk > max((1 - controller.LEEWAY) * account["rate"] - surprise, 0.0)


@step
def _count_unchecked(gate: Gate, answer: Prediction, change: int) -> None:
    counts = gate.counts[0]
    counts["unchecked"] = max(counts["unchecked"] + change, 0)
    total = max(counts["unchecked_risk"] + change * answer.risk, 0.0)
    counts["unchecked_risk"] = total if counts["unchecked"] else 0.0
