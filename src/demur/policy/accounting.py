"""The gate's accounts: each decision and label, booked in every ledger and its controller.

A label's `weight` is its inverse propensity weight, from `sampling.weight`.
"""

from demur.core.contract import NO_LABEL, DecisionContext, Floats32, Prediction, Reason
from demur.core.steps import step
from demur.policy import ledger, memos, sampling, threshold
from demur.policy.ledger import MISS, Ledger
from demur.policy.state import FAMILIAR, RECURRING, Gate, explores, has_come, in_force, staleness

_PLAN_EVERY = 128  # Rows and labels. Setting the thresholds costs as much as some ten rows.
_SURE_MISTAKE_EVENTS = 32  # What a mistake on a sure guess counts, so that a few bring a new plan.
_FAST_RATE, _SLOW_RATE = 0.02, 0.001  # Of the moving averages of the first label's share.
# When only answers get labels, no evidence comes without answers. So a risk up to this share of the
# target needs none.
_FREE_RISK = 0.6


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
            permitted = threshold.permits(gate.controllers[index], account, risk)
            if not permitted and _needs_evidence(gate, account, risk):
                return Reason.UNCERTAIN.value
            if not ledger.can_afford(account, _weight_if_labelled(gate, audit_probability)):
                return Reason.OVER_BUDGET.value
    return Reason.ANSWERED.value


@step
def record(gate: Gate, context: DecisionContext, replanned: bool, turned_fresh: bool) -> None:
    """Book the decision on the latest row."""
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    answered = prediction.reason == Reason.ANSWERED.value
    weight = sampling.weight(gate.regimes, counts["rows"], prediction)
    if answered:
        _count_unchecked(gate, prediction, 1)
        counts["awaited"] += weight > 0
    for index in range(in_force(gate)):
        account, controller = gate.ledgers[index], gate.controllers[index]
        account["rows"] += _weight_if_labelled(gate, prediction.audit_probability)
        chargeable = ledger.could_charge(account, prediction.guess)
        risk = _mistake_probability(account, memos.guess(context), prediction.guess, memo)
        if answered and chargeable:
            ledger.expect_label(account, weight)
            threshold.add_answer(controller, account, risk, memo)
        controller["unlabelled"] += 1
        if turned_fresh:
            threshold.turn_fresh(controller)
        if replanned:
            threshold.fade_traffic(controller, account, memo[memos.STALENESS])
        if not memo[memos.FLOOD] > 0 and prediction.guess != NO_LABEL:
            controller["all_rows"] += 1
            answerable = chargeable and prediction.reason != Reason.SUSPECT.value
            if answerable or account["kind"] == MISS:
                threshold.add_traffic(controller, risk, chargeable)


@step
def stop_expecting(gate: Gate, number: int, prediction: Prediction) -> None:
    """Note that the label of row `number` is no longer awaited."""
    counts, weight = gate.counts[0], sampling.weight(gate.regimes, number, prediction)
    if prediction.reason == Reason.ANSWERED.value and weight:
        counts["awaited"] = max(counts["awaited"] - 1, 0)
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
    for index in range(in_force(gate)):
        account, controller = gate.ledgers[index], gate.controllers[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, answer)
            mistaken = ledger.is_mistake(account, answer, label)
            ledger.count(account, charged, mistaken, weight)
            if charged and mistaken:
                ledger.track_burst(account, number, rows, weight)
            controller["unchecked"] -= weight * charged
            controller["unlabelled"] -= weight
            stated = _mistake_probability(account, memos.guess(context), answer, memo)
            earned = account["rate"] * weight * (mistaken and account["kind"] == MISS)
            if charged:
                earned -= weight * (mistaken - stated)
            threshold.add_credit(controller, earned, memo)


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
    gate: Gate, memo: Floats32, number: int, guessed: int, answer: int, label: int, weight: float
) -> None:
    """Show each controller how a guess of this stated risk fared, answered or not."""
    was_sure = memo[memos.RISK] < gate.ledgers[0]["rate"]
    gate.counts[0]["events_since_plan"] += 1
    if was_sure and answer != label:
        gate.counts[0]["events_since_plan"] += _SURE_MISTAKE_EVENTS
    if memo[memos.FLOOD]:
        return
    stale_by, audit = memo[memos.STALENESS], gate.regimes[0]["audit"]
    band, signal = threshold.band(stale_by), audit * gate.settings[0]["signal"]
    for index in range(in_force(gate)):
        account, controller = gate.ledgers[index], gate.controllers[index]
        chargeable = ledger.could_charge(account, answer)
        if chargeable or account["kind"] == MISS:
            risk = _mistake_probability(account, guessed, answer, memo)
            mistaken = ledger.is_mistake(account, answer, label)
            threshold.add_evidence(
                controller, account, band, risk, chargeable, mistaken, weight, explores(gate)
            )
            threshold.end_block(controller, account, number, stale_by, audit, signal)


@step
def track_label_share(gate: Gate, label: int, count: int) -> None:
    """Follow how much the first label's share varies over time, which shows runs of one label."""
    counts = gate.counts[0]
    is_first, least = label == counts["first_label"], 1 / count
    counts["fast_share"] += max(_FAST_RATE, least) * (is_first - counts["fast_share"])
    counts["slow_share"] += max(_SLOW_RATE, least) * (is_first - counts["slow_share"])
    square = (counts["fast_share"] - counts["slow_share"]) ** 2
    counts["share_variance"] += max(_SLOW_RATE, least) * (square - counts["share_variance"])


@step
def plan_is_due(gate: Gate) -> bool:
    """Whether to set the thresholds anew. That is more frequent early on, when each row matters."""
    counts = gate.counts[0]
    interval = min(gate.controllers[0]["all_rows"] / 8, _PLAN_EVERY)
    changed_band = counts["band"] != threshold.band(staleness(gate))
    return counts["events_since_plan"] >= interval or changed_band


@step
def plan(gate: Gate) -> None:
    """Set each ledger's threshold on risk for the coming rows."""
    counts = gate.counts[0]
    # The variance that the fast moving average would have if labels were independent.
    independent = counts["slow_share"] * (1 - counts["slow_share"]) * _FAST_RATE / 2
    dispersion = counts["share_variance"] / (independent + 1e-9)
    extra_risk, audit = max(counts["stale_extra_risk"], 0.0), gate.regimes[0]["audit"]
    hints = threshold.Hints(counts["stale_checked"], extra_risk, dispersion, audit)
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        rows = counts["rows"] - account["since"]
        threshold.plan(gate.controllers[index], account, rows, staleness(gate), hints)


@step
def _recount(gate: Gate, number: int, prediction: Prediction, label: int, sign: int) -> None:
    """Book a label without its row's memo, or with a `sign` of -1 take it out."""
    guess, answered = prediction.guess, prediction.reason == Reason.ANSWERED.value
    weight = sign * sampling.weight(gate.regimes, number, prediction)
    count_label(gate, prediction, label, sign, weight != 0)
    # Without the memo, an answer's risk is shared evenly among the other labels.
    rival_risk = prediction.risk / max(gate.counts[0]["distinct_labels"] - 1, 1)
    for index in range(in_force(gate)):
        account, controller = gate.ledgers[index], gate.controllers[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, guess)
            before = ledger.balance(account)
            ledger.count(account, charged, ledger.is_mistake(account, guess, label), weight)
            controller["credit"] += ledger.balance(account) - before
            controller["unlabelled"] -= weight
            if charged:  # Without a label, the credit counted the answer at its stated risk.
                if account["kind"] != MISS:
                    controller["credit"] += weight * (prediction.risk - account["rate"])
                elif has_come(gate, account["label"]):
                    controller["credit"] += weight * rival_risk
                controller["unchecked"] -= weight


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
    surprise = max(gate.calibrator.counts[0]["surprise"], 0.0)
    return risk > max(_FREE_RISK * account["rate"] - surprise, 0.0)


@step
def _count_unchecked(gate: Gate, answer: Prediction, change: int) -> None:
    counts = gate.counts[0]
    counts["unchecked"] = max(counts["unchecked"] + change, 0)
    total = max(counts["unchecked_risk"] + change * answer.risk, 0.0)
    counts["unchecked_risk"] = total if counts["unchecked"] else 0.0
