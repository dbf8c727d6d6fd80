"""From a model's guess to a prediction: its risk, and an answer or an abstention.

A model fills `odds` and calls `judge`. It passes on `record`, `update`, `forget`, `revise` and
`probabilities`, and leaves the first `MEMO_SIZE` floats of each memo to the gate.
"""

import math
from typing import NamedTuple

from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Feedback,
    Floats,
    Floats32,
    Integers,
    Prediction,
    Reason,
    Records,
    Row,
)
from demur.core.steps import step
from demur.policy import budget, calibrator, chances, ledger, memos, sampling, threshold, zones
from demur.policy.ledger import MISS

MEMO_SIZE = memos.SIZE

_MOST_EARLY = 1000  # Labels. The earliest stale guesses count as about so many in all.
_ENOUGH_OF_A_LABEL = 5  # Answers begin once two labels have each come this often,
_ENOUGH_LABELS = 1000  # or this many in all: a rare label must not hold up the rest for ever.
RECURRING = 2  # A label that has come fewer times may be a typing error.
_PENDING_PER_CHECKED = 2  # Answers that may await labels, for each guess that has had one.
_PLAN_EVERY = 128  # Rows and labels. Planning costs as much as some ten rows.
_ALARM = 32  # What a mistake on a sure guess adds to them, so that a few bring a new plan.
_LATEST_RATE, _USUAL_RATE = 0.02, 0.001  # Of the labels' shares.
_AGEING_ROWS = 300  # Rehearsals averaged, which fixes the mean to about a point.

# When only answers get labels:
_FIRST_PENDING = 6
_ENOUGH_EXPLORED = 60
_ON_TRUST = 0.6  # No evidence comes without answers, so this share of the target needs none.
_PATIENCE = 0.42  # The longest run without an answer is this times √(rows + head start).
_HEAD_START = 1000.0
_HASTE = 0.2  # How much each mistake of credit shortens that run.


class Proposal(NamedTuple):
    """What a model says of a row."""

    guess: int
    margin: float  # At face value, the guess is right with probability Φ(margin). NaN: no idea.
    kind: int  # Each kind of row, of `calibrator.KINDS`, is calibrated apart.
    novelty: float  # From −1 for a row seen before to 1 for one far from all.
    suspect: bool  # Not to be answered.
    flood: bool  # One of many near-copies. What they earn pays for no other row's risk.


class Gate(NamedTuple):
    settings: Records
    counts: Records
    calibrator: calibrator.Calibrator
    ledgers: Records  # The first is the overall error, and those for every label come last.
    steering: Records  # One for each ledger.
    regimes: Records
    budget: Records
    utc_offsets: Floats  # Of the budget's time zone.
    seen: Integers  # Labels of each code.
    costs: Floats  # Of missing each code.
    odds: Floats  # The model's, of each code: on any scale, and 0 for a label it has not learned.
    chances: Floats  # The probability of each code, for the row last judged.
    scratch: Floats32  # A memo for rehearsals.


Gate.UNSAVED = ("settings", "utc_offsets", "costs", "odds", "chances", "scratch")  # type: ignore[attr-defined]


@step
def plain(guess: int, margin: float) -> Proposal:
    """From a model that has no guard."""
    return Proposal(guess, margin, 0, 0.0, False, False)


@step
def explores(gate: Gate) -> bool:
    """Whether only answers get labels, so that some must be given without grounds."""
    return gate.regimes[0]["feedback"] == Feedback.ANSWERED.value


@step
def staleness(gate: Gate) -> int:
    """The rows decided since the latest one that has a label."""
    return gate.counts[0]["rows"] - gate.counts[0]["newest_labelled"]


@step
def maturity(number: int, stale_by: float) -> float:
    """The weight of row `number`'s guess, which may rest on fewer labels than were outstanding.

    Under a long delay there are so many of those that they would mislead for months.
    """
    return _MOST_EARLY / stale_by if stale_by > max(number / 2, _MOST_EARLY) else 1.0


@step
def noted_staleness(memo: Floats32) -> int:
    return int(memo[memos.STALENESS])


@step
def noted_kind(memo: Floats32) -> int:
    return calibrator.kind_of(memo)


@step
def noted_risk(memo: Floats32) -> float:
    return memo[memos.RISK]


@step
def noted_guess(context: DecisionContext) -> int:
    """The model's own guess, which costs may have overruled."""
    return memos.guess(context)


@step
def judge(gate: Gate, row: Row, proposal: Proposal, memo: Floats32) -> Prediction:
    regime, cap = gate.regimes[0], gate.budget[0]
    _calibrate(gate, proposal, staleness(gate), memo)
    guess, risk, loss = _least_loss(gate, proposal.guess, memo)
    if _plan_is_due(gate):  # Only `record` marks it as done, so a preview changes nothing.
        _plan(gate)

    audits = regime["feedback"] == Feedback.REVIEWED.value
    coin = _draw(gate, risk) if audits or cap["reviews"] else 1.0
    audit = audits and coin < regime["audit"]
    if not cap["reviews"]:
        reason = _reason(gate, proposal, guess, memo)
    elif guess == NO_LABEL:
        reason = Reason.WARMING_UP.value
    elif budget.left(cap, _local_time(gate, row)) < 1:
        reason, audit = Reason.ANSWERED.value, False
    elif budget.wants(_cut_off(gate, row), loss * row.sample_weight, coin * 2.0**24 % 1):
        reason = Reason.SUSPECT.value if proposal.suspect else Reason.UNCERTAIN.value
    else:
        reason = Reason.ANSWERED.value
    return Prediction(
        guess, risk, reason, audit and reason == Reason.ANSWERED.value, loss * row.sample_weight
    )


@step
def probabilities(gate: Gate, out: Floats32) -> None:
    """Of each label, for the row last judged."""
    for code in range(min(len(out), len(gate.chances))):
        out[code] = gate.chances[code]


@step
def record(gate: Gate, row: Row, context: DecisionContext) -> None:
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    answered, flood = prediction.reason == Reason.ANSWERED.value, memo[memos.FLOOD] > 0
    planned = _plan_is_due(gate)
    if gate.budget[0]["reviews"]:
        gate.budget[0]["cut"] = _cut_off(gate, row)
    counts["events"] = 1 if planned else counts["events"] + 1
    was_stale, counts["band"] = counts["band"] == threshold.STALE, threshold.band(staleness(gate))
    counts["rows"] += 1
    counts["idle"] = 0 if answered else counts["idle"] + 1
    calibrator.record(gate.calibrator, memo, counts["rows"])
    if gate.regimes[0]["feedback"] != Feedback.ALL.value and prediction.guess != NO_LABEL:
        _track_runs(
            gate, prediction.guess, counts["rows"]
        )  # The labels are too sparse to show them.
    weight = sampling.weight(gate.regimes, counts["rows"], prediction)
    if answered:
        _count_unchecked(gate, prediction, 1)
        counts["awaited"] += weight > 0

    for index in range(in_force(gate)):
        account, steering = gate.ledgers[index], gate.steering[index]
        account["rows"] += 1 / gate.regimes[0]["audit"]
        chargeable = ledger.could_charge(account, prediction.guess)
        charged = answered and chargeable
        chance = _chance(gate, account, memos.guess(context), prediction.guess, memo)
        if charged:
            ledger.expect_label(account, weight)
            threshold.add_answer(steering, account, chance, memo)
        steering["unlabelled"] += 1
        if was_stale and counts["band"] == threshold.FRESH:
            threshold.turn_fresh(steering)
        if planned:
            threshold.fade_traffic(steering, account, memo[memos.STALENESS])
        if not flood and prediction.guess != NO_LABEL:
            steering["all_rows"] += 1
            if (chargeable and prediction.reason != Reason.SUSPECT.value) or account[
                "kind"
            ] == MISS:
                threshold.add_traffic(steering, chance, chargeable)
    if gate.budget[0]["reviews"]:
        _spend(gate, row, context, planned)


@step
def update(gate: Gate, row: Row, context: DecisionContext, label: int) -> None:
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    answered, number = prediction.reason == Reason.ANSWERED.value, counts["rows"] - context.age
    gap = number - counts["newest_labelled"]
    counts["newest_labelled"] = max(counts["newest_labelled"], number)
    _count_label(gate, label, 1)
    forget(gate, context)
    if answered:
        _count_unchecked(gate, prediction, -1)
    weight = sampling.weight(gate.regimes, number, prediction) * context.asked
    if not weight:
        counts["unasked"] += 1
        counts["unasked_mistakes"] += answered and label != prediction.guess
        return

    if gate.regimes[0]["feedback"] == Feedback.ALL.value:
        _track_runs(gate, label, counts["labels"])
    guessed = memos.guess(context)
    for index in range(in_force(gate)):
        account, steering = gate.ledgers[index], gate.steering[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, prediction.guess)
            mistaken = ledger.is_mistake(account, prediction.guess, label)
            ledger.count(account, charged, mistaken, weight)
            if charged and mistaken:
                ledger.track_burst(account, number, counts["rows"], weight)
            steering["unchecked"] -= weight * charged
            steering["unlabelled"] -= weight
            excess = weight * (mistaken - _chance(gate, account, guessed, prediction.guess, memo))
            earned = account["rate"] * weight * (mistaken and account["kind"] == MISS)
            earned -= charged * excess
            threshold.add_credit(steering, earned, memo)
    is_stale = threshold.band(memo[memos.STALENESS]) == threshold.STALE
    counts["fresh_risk"] = -1.0 if is_stale or guessed == NO_LABEL else memo[memos.RISK]
    # What a model said while it knew one label tells nothing of it once it knows more.
    if guessed != NO_LABEL and not (memos.had_no_rival(memo) and counts["distinct_labels"] > 1):
        counts["stale_checked"] += is_stale
        if prediction.reason != Reason.SUSPECT.value:  # Those say nothing of the stream at large.
            calibrator.track(gate.calibrator, memo[memos.RISK], guessed != label, gap)
        _teach_calibrator(gate, memo, number, guessed, label, calibrator.STALE_DISCOUNT)
        _add_evidence(gate, memo, number, guessed, prediction.guess, label, weight)


@step
def rehearse(gate: Gate, proposal: Proposal, stale_by: int, label: int, spacing: int) -> None:
    """Learn how a model would have fared with that staleness. It has filled `odds`, as ever.

    Rehearsals are `spacing` rows apart.
    """
    if proposal.guess != NO_LABEL:
        _calibrate(gate, proposal, stale_by, gate.scratch)
        guess = _least_loss(gate, proposal.guess, gate.scratch)[0]
        counts = gate.counts[0]
        number = counts["newest_labelled"]
        if counts["fresh_risk"] >= 0:
            counts["rehearsed"] += 1
            worse = gate.scratch[memos.RISK] - counts["fresh_risk"]
            counts["ageing"] += (worse - counts["ageing"]) / min(counts["rehearsed"], _AGEING_ROWS)
        discount = calibrator.REHEARSAL_DISCOUNT / spacing
        _teach_calibrator(gate, gate.scratch, number, proposal.guess, label, discount)
        _add_evidence(gate, gate.scratch, number, proposal.guess, guess, label, 1.0)


@step
def forget(gate: Gate, context: DecisionContext) -> None:
    counts, prediction = gate.counts[0], context.prediction
    number = counts["rows"] - context.age
    weight = sampling.weight(gate.regimes, number, prediction)
    if prediction.reason == Reason.ANSWERED.value and weight:
        counts["awaited"] = max(counts["awaited"] - 1, 0)
        for index in range(in_force(gate)):
            account = gate.ledgers[index]
            if number > account["since"] and ledger.could_charge(account, prediction.guess):
                ledger.stop_expecting(account, weight)


@step
def revise(gate: Gate, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Hear that the label that `update` was given was not the true one."""
    memo, guessed = context.memo, memos.guess(context)
    amend(gate, gate.counts[0]["rows"] - context.age, context.prediction, assumed, label)
    if context.asked and guessed != NO_LABEL:
        first = guessed == gate.counts[0]["first_label"]
        calibrator.update(gate.calibrator, memo, first, guessed != label, calibrator.STALE_DISCOUNT)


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
def _recount(gate: Gate, number: int, prediction: Prediction, label: int, sign: int) -> None:
    """Add a label to the counts, or with a `sign` of -1 take it out. Nothing is learned."""
    counts, guess = gate.counts[0], prediction.guess
    answered = prediction.reason == Reason.ANSWERED.value
    weight = sign * sampling.weight(gate.regimes, number, prediction)
    _count_label(gate, label, sign)
    if answered:
        _count_unchecked(gate, prediction, -sign)
    if not weight:
        counts["unasked"] = max(counts["unasked"] + sign, 0)
        counts["unasked_mistakes"] += sign * (answered and label != guess)
    # The memo is gone, so an answer's risk is shared evenly among the other labels.
    rival_risk = prediction.risk / max(counts["distinct_labels"] - 1, 1)
    for index in range(in_force(gate)):
        account, steering = gate.ledgers[index], gate.steering[index]
        if number > account["since"]:
            charged = answered and ledger.could_charge(account, guess)
            before = ledger.balance(account)
            ledger.count(account, charged, ledger.is_mistake(account, guess, label), weight)
            steering["credit"] += ledger.balance(account) - before
            steering["unlabelled"] -= weight
            if charged:  # Without a label, the credit counted the answer at its stated risk.
                if account["kind"] != MISS:
                    steering["credit"] += weight * (prediction.risk - account["rate"])
                elif _has_come(gate, account["label"]):
                    steering["credit"] += weight * rival_risk
                steering["unchecked"] -= weight


@step
def _calibrate(gate: Gate, proposal: Proposal, stale_by: int, memo: Floats32) -> None:
    """Fill the memo and `chances`."""
    guess, odds = proposal.guess, gate.odds
    for index in range(memos.GUESS, MEMO_SIZE):
        memo[index] = 0.0
    memo[memos.FLOOD] = proposal.flood
    calibrator.note(
        gate.calibrator, proposal.kind, proposal.margin, proposal.novelty, stale_by, memo
    )
    if guess == NO_LABEL:
        for code in range(len(odds)):
            gate.chances[code] = math.nan
        return

    risk = calibrator.risk(gate.calibrator, memo, guess == gate.counts[0]["first_label"])
    # Exploring brings too few labels for a model to relearn a reversed concept, but enough to show
    # that its guess is worse than another. Answering that one brings the labels.
    leads = not explores(gate) or math.isnan(proposal.margin)
    chances.share_risk(guess, risk, leads, odds, gate.chances, memo)


@step
def _draw(gate: Gate, risk: float) -> float:
    """The next row's uniform random number, which decides whether it is audited."""
    settings, rows = gate.settings[0], gate.counts[0]["rows"]
    if not settings["has_audit_key"]:
        return sampling.coin(settings["seed"], rows)
    return sampling.secret_coin(settings["audit_key_low"], settings["audit_key_high"], rows, risk)


@step
def _least_loss(gate: Gate, guess: int, memo: Floats32) -> tuple[int, float, float]:
    """The guess of the least expected loss, its risk, and that loss for a row of weight 1."""
    settings = gate.settings[0]
    # A budget cannot wait for the model. Until then, answer as silence would.
    if gate.budget[0]["reviews"] and settings["assumed"] != NO_LABEL and not _is_warm(gate):
        return settings["assumed"], 0.5, 0.5 * settings["highest_cost"]
    if guess == NO_LABEL:
        return guess, math.nan, settings["highest_cost"]
    risk = 1.0 * memo[memos.RISK]
    if not (settings["costed"] or explores(gate)):
        return guess, risk, risk
    best, loss = chances.least_loss(guess, gate.chances, gate.costs)
    # While only one label is known, the risk is that of some other.
    return best, risk if best == guess else 1 - gate.chances[best], loss if loss else risk


@step
def _chance(gate: Gate, account: ledger.Ledger, guessed: int, answer: int, memo: Floats32) -> float:
    """The chance that the answer is wrong or, for MISS, that the row has the ledger's label."""
    if account["kind"] == MISS:
        return memos.chance(memo, guessed, account["label"])
    return memo[memos.RISK] if answer == guessed else 1 - memos.chance(memo, guessed, answer)


@step
def _reason(gate: Gate, proposal: Proposal, guess: int, memo: Floats32) -> int:
    counts = gate.counts[0]
    curiosity = _curiosity(gate) if explores(gate) else 0.0
    if guess == NO_LABEL or (not _is_warm(gate) and curiosity < 1):
        return Reason.WARMING_UP.value
    if proposal.suspect and curiosity < 1:
        return Reason.SUSPECT.value
    most_awaited = _PENDING_PER_CHECKED * counts["checked"] + _FIRST_PENDING * explores(gate)
    if counts["awaited"] >= most_awaited:
        return Reason.AWAITING_LABELS.value
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        if ledger.could_charge(account, guess):
            chance = _chance(gate, account, proposal.guess, guess, memo) - curiosity
            permitted = threshold.permits(gate.steering[index], account, chance)
            if not permitted and _needs_evidence(gate, account, chance):
                return Reason.UNCERTAIN.value
            if not ledger.can_afford(account, 1 / gate.regimes[0]["audit"]):
                return Reason.OVER_BUDGET.value
    return Reason.ANSWERED.value


@step
def _needs_evidence(gate: Gate, account: ledger.Ledger, chance: float) -> bool:
    if account["kind"] == MISS:  # A label that has never come blocks nothing.
        return chance > 0 and _has_come(gate, account["label"])
    surprise = max(gate.calibrator.counts[0]["surprise"], 0.0)
    return chance > explores(gate) * max(_ON_TRUST * account["rate"] - surprise, 0.0)


@step
def _has_come(gate: Gate, label: int) -> bool:
    return label != NO_LABEL and gate.seen[label] > 0


@step
def _teach_calibrator(
    gate: Gate, memo: Floats32, number: int, guessed: int, label: int, discount: float
) -> None:
    counts = gate.counts[0]
    counts["checked"] += 1
    if sampling.coin(0, counts["checked"]) < maturity(number, memo[memos.STALENESS]):
        first = guessed == counts["first_label"]
        calibrator.update(gate.calibrator, memo, first, guessed != label, discount)


@step
def _add_evidence(
    gate: Gate, memo: Floats32, number: int, guessed: int, answer: int, label: int, weight: float
) -> None:
    was_sure = memo[memos.RISK] < gate.ledgers[0]["rate"]
    gate.counts[0]["events"] += 1 + _ALARM * (was_sure and answer != label)
    stale_by, audit = memo[memos.STALENESS], gate.regimes[0]["audit"]
    band, signal = threshold.band(stale_by), audit * gate.settings[0]["signal"]
    for index in range(0 if memo[memos.FLOOD] else in_force(gate)):
        account, steering = gate.ledgers[index], gate.steering[index]
        chargeable = ledger.could_charge(account, answer)
        if chargeable or account["kind"] == MISS:
            chance = _chance(gate, account, guessed, answer, memo)
            mistaken = ledger.is_mistake(account, answer, label)
            threshold.add_evidence(
                steering, account, band, chance, chargeable, mistaken, weight, explores(gate)
            )
            threshold.end_block(steering, account, number, stale_by, audit, signal)


@step
def _plan_is_due(gate: Gate) -> bool:
    """Early on, each row and label tells much, so plans are made more often."""
    counts = gate.counts[0]
    return counts["events"] >= min(gate.steering[0]["all_rows"] / 8, _PLAN_EVERY) or counts[
        "band"
    ] != threshold.band(staleness(gate))


@step
def _plan(gate: Gate) -> None:
    counts, stale_by = gate.counts[0], staleness(gate)
    steady = counts["usual_share"] * (1 - counts["usual_share"]) * _LATEST_RATE / 2
    runs = counts["wander"] / (steady + 1e-9)
    ageing, audit = max(counts["ageing"], 0.0), gate.regimes[0]["audit"]
    hints = threshold.Hints(counts["stale_checked"], ageing, runs, audit)
    for index in range(in_force(gate)):
        account = gate.ledgers[index]
        rows = counts["rows"] - account["since"]
        threshold.plan(gate.steering[index], account, rows, stale_by, hints)


@step
def _cut_off(gate: Gate, row: Row) -> float:
    """The budget's. Only `record` keeps a new one, since a preview may bear any time."""
    cap, regime, time = gate.budget[0], gate.regimes[0], _local_time(gate, row)
    if not (_plan_is_due(gate) or budget.is_new_period(cap, time)):
        return cap["cut"]
    audit = regime["audit"] * (regime["feedback"] == Feedback.REVIEWED.value)
    return budget.cut_off(cap, time, audit)


@step
def _local_time(gate: Gate, row: Row) -> float:
    """The row's time as the budget's calendar reads it."""
    offset = zones.offset_at(gate.utc_offsets, row.time)
    # An hour that daylight saving repeats is two periods, so whole hours of offset are dropped.
    return row.time + (offset % 3600 if gate.budget[0]["period"] == 3600 else offset)


@step
def _spend(gate: Gate, row: Row, context: DecisionContext, planned: bool) -> None:
    cap, regime, prediction = gate.budget[0], gate.regimes[0], context.prediction
    reviewed = prediction.audit or prediction.reason != Reason.ANSWERED.value
    priority = prediction.priority if prediction.guess != NO_LABEL else -1.0
    budget.record(cap, _local_time(gate, row), priority, reviewed, context.is_stray)
    if planned:
        budget.fade(cap)
    if cap["period"] and regime["feedback"] == Feedback.REVIEWED.value:
        # Each change is a regime to remember, so audits follow the traffic only roughly.
        audit = min(gate.settings[0]["audit"], budget.AUDIT_SHARE * budget.share(cap))
        if not 0.6 * audit <= regime["audit"] <= 1.25 * audit:
            sampling.change_audit(gate.regimes, gate.counts[0]["rows"], audit)


@step
def _count_label(gate: Gate, label: int, change: int) -> None:
    counts, before = gate.counts[0], gate.seen[label]
    after = gate.seen[label] = max(before + change, 0)
    if not counts["labels"]:
        counts["first_label"] = label
    counts["labels"] += after - before
    counts["distinct_labels"] += before == 0 and after > 0 and change > 0
    if counts["idle"] == counts["rows"]:  # Nothing has been answered yet.
        counts["early_labels"] += before < RECURRING <= after
    counts["familiar_labels"] += 1 * (after >= _ENOUGH_OF_A_LABEL) - (before >= _ENOUGH_OF_A_LABEL)


@step
def _track_runs(gate: Gate, label: int, count: int) -> None:
    counts = gate.counts[0]
    is_first, least = label == counts["first_label"], 1 / count
    counts["latest_share"] += max(_LATEST_RATE, least) * (is_first - counts["latest_share"])
    counts["usual_share"] += max(_USUAL_RATE, least) * (is_first - counts["usual_share"])
    square = (counts["latest_share"] - counts["usual_share"]) ** 2
    counts["wander"] += max(_USUAL_RATE, least) * (square - counts["wander"])


@step
def _count_unchecked(gate: Gate, answer: Prediction, change: int) -> None:
    counts = gate.counts[0]
    counts["unchecked"] = max(counts["unchecked"] + change, 0)
    total = max(counts["unchecked_risk"] + change * answer.risk, 0.0)
    counts["unchecked_risk"] = total if counts["unchecked"] else 0.0


@step
def in_force(gate: Gate) -> int:
    """How many ledgers are in force.

    The default limit on misses is waived for a stream of many labels. That is settled by the first
    answer, so a limit that has covered an answer never lapses.
    """
    settings = gate.settings[0]
    waived = gate.counts[0]["early_labels"] > settings["most_labels"]
    return settings["named_ledgers"] if waived else len(gate.ledgers)


@step
def _is_warm(gate: Gate) -> bool:
    enough = _ENOUGH_EXPLORED if explores(gate) else _ENOUGH_LABELS
    return gate.counts[0]["familiar_labels"] > 1 or gate.counts[0]["labels"] >= enough


@step
def _curiosity(gate: Gate) -> float:
    """The extra risk to take for a label: more with each row unanswered. At 1, any row will do."""
    counts = gate.counts[0]
    haste = 1 + _HASTE * max(gate.steering[0]["credit"], 0.0)
    return (counts["idle"] * haste / _PATIENCE) ** 2 / (counts["rows"] + _HEAD_START)
