"""The gate: it turns a model's guess into a prediction, with a risk and an answer or abstention.

A model fills `odds` and calls `judge`. It passes on `record`, `update`, `forget`, `revise` and
`probabilities`, and leaves the first `MEMO_SIZE` floats of each memo to the gate.

A guess is *stale* if many rows were decided since the latest that has a label. A *rehearsal* is a
simulated stale guess on a labelled row, from which the gate learns before real ones are labelled.
"""

import math
from typing import NamedTuple

from demur.core.blocking import blocks, is_blocked
from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Feedback,
    Floats32,
    Prediction,
    Reason,
    Row,
)
from demur.core.steps import step
from demur.policy import accounting, calibrator, memos, reviews, sampling, threshold
from demur.policy.accounting import amend
from demur.policy.probabilities import least_loss, share_risk
from demur.policy.state import Gate, explores, in_force, is_warm, staleness

__all__ = ["Gate", "amend", "explores", "in_force", "staleness"]  # Besides what is defined here.

MEMO_SIZE = memos.SIZE

_EARLY_LABELS = 1000  # The earliest stale guesses count as about so many labels in all.
_PENDING_PER_CHECKED = 2  # Answers that may await labels, for each guess that has had one.
_MAX_TRAINING_WEIGHT = 10.0
_REHEARSALS_AVERAGED = 300  # Enough to fix their mean extra risk to about a point.

# When only answers get labels:
_FIRST_PENDING = 6  # Answers that may await labels before any has come.
_PATIENCE = 0.42  # The longest run without an answer is this times √(rows + head start).
_HEAD_START = 1000.0
_CREDIT_SPEED_UP = 0.2  # How much each mistake of credit shortens that run.


class Proposal(NamedTuple):
    """A model's uncalibrated output for a row."""

    guess: int
    margin: float  # Uncalibrated, the guess is right with probability Φ(margin). NaN if unknown.
    kind: int  # Each kind of row, of `calibrator.KINDS`, is calibrated apart.
    novelty: float  # From −1 for a row seen before to 1 for one far from all.
    suspect: bool  # The guard takes it for an injected row, which is not to be answered.
    flood: bool  # It is one of many near-copies, whose credit pays for no other row's risk.


@step
def plain(guess: int, margin: float) -> Proposal:
    """The proposal of a model that has no guard against injected rows."""
    return Proposal(guess, margin, 0, 0.0, False, False)


@step
def maturity(number: int, stale_by: float) -> float:
    """The training weight of row `number`'s guess, which is lower if the model knew few labels.

    Under a long delay there are so many such guesses that they would mislead for months.
    """
    return _EARLY_LABELS / stale_by if stale_by > max(number / 2, _EARLY_LABELS) else 1.0


@step
def noted_staleness(memo: Floats32) -> int:
    """The staleness when the memo's row was decided."""
    return int(memo[memos.STALENESS])


@step
def noted_guess(context: DecisionContext) -> int:
    """The model's own guess, which costs may have overruled."""
    return memos.guess(context)


@step
def training_weight(gate: Gate, context: DecisionContext) -> float:
    """The number of rows that a labelled row stands for in training.

    For an audited blocking answer it is the inverse propensity weight, truncated so that one
    reviewer's mistake cannot outweigh many labels. The ledgers use the weight in full.
    """
    prediction = context.prediction
    if (
        prediction.audit
        and prediction.audit_probability > 0
        and blocks(gate.blocking, prediction.guess)
    ):
        return min(1 / prediction.audit_probability, _MAX_TRAINING_WEIGHT)
    return 1.0


@step
def is_unseen(gate: Gate, context: DecisionContext) -> bool:
    """Whether a row's outcome is blocked and no audit or review will reveal it."""
    return not context.asked and is_blocked(gate.blocking, context.prediction, context.action)


@step
def judge(gate: Gate, row: Row, proposal: Proposal, memo: Floats32) -> Prediction:
    """Calibrate a proposal, and decide whether to answer and whether to audit."""
    _calibrate(gate, proposal, staleness(gate), memo)
    guess, risk, loss = _least_loss(gate, proposal.guess, memo)
    priority, replans = loss * row.sample_weight, accounting.plan_is_due(gate)
    if replans:  # Only `record` marks it as done, so a preview changes nothing.
        accounting.plan(gate)

    audited, has_budget = (
        reviews.audit_probability(gate, row, guess, risk),
        reviews.has_budget(gate),
    )
    drawn = reviews.draw(gate, risk) if audited > 0 or has_budget else 1.0
    if not has_budget:
        reason = _reason_by_targets(gate, proposal, guess, memo, audited)
    elif guess == NO_LABEL:
        reason = Reason.WARMING_UP.value
    elif reviews.wants_review(gate, row, priority, drawn, replans):
        reason = Reason.SUSPECT.value if proposal.suspect else Reason.UNCERTAIN.value
    else:
        reason = Reason.ANSWERED.value
    if reason != Reason.ANSWERED.value:
        audited = math.nan
    return Prediction(guess, risk, reason, drawn < audited, priority, audited)


@step
def probabilities(gate: Gate, out: Floats32) -> None:
    """Write the probability of each label for the row last judged."""
    for code in range(min(len(out), len(gate.probabilities))):
        out[code] = gate.probabilities[code]


@step
def record(gate: Gate, row: Row, context: DecisionContext) -> None:
    """Book a real decision."""
    counts, prediction = gate.counts[0], context.prediction
    replanned, band = accounting.plan_is_due(gate), threshold.band(staleness(gate))
    turned_fresh = counts["band"] == threshold.STALE and band == threshold.FRESH
    counts["events_since_plan"] = 1 if replanned else counts["events_since_plan"] + 1
    counts["band"] = band
    counts["rows"] += 1
    answered = prediction.reason == Reason.ANSWERED.value
    counts["rows_since_answer"] = 0 if answered else counts["rows_since_answer"] + 1
    calibrator.record(gate.calibrator, context.memo, counts["rows"])
    # Unless every row gets a label, the labels are too sparse to show runs, so guesses stand in.
    if gate.regimes[0]["feedback"] != Feedback.ALL.value and prediction.guess != NO_LABEL:
        accounting.track_label_share(gate, prediction.guess, counts["rows"])
    accounting.record(gate, context, replanned, turned_fresh)
    if reviews.has_budget(gate):
        reviews.record(gate, row, context, replanned)
    reviews.track_blocking(gate, row, context)


@step
def update(gate: Gate, row: Row, context: DecisionContext, label: int) -> None:
    """Learn from a row's label. One not asked for is no fair sample, and is only counted."""
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    number = counts["rows"] - context.age
    gap = number - counts["newest_labelled"]
    counts["newest_labelled"] = max(counts["newest_labelled"], number)
    weight = sampling.weight(gate.regimes, number, prediction) if context.asked else 0.0
    accounting.count_label(gate, prediction, label, 1, weight > 0)
    accounting.stop_expecting(gate, number, prediction)
    if not weight:
        return

    if gate.regimes[0]["feedback"] == Feedback.ALL.value:
        accounting.track_label_share(gate, label, counts["labels"])
    accounting.book_label(gate, context, label, weight)
    guessed = memos.guess(context)
    is_stale = threshold.band(memo[memos.STALENESS]) == threshold.STALE
    counts["fresh_risk"] = -1.0 if is_stale or guessed == NO_LABEL else memo[memos.RISK]
    # What a model said while it knew one label tells nothing of it once it knows more.
    if guessed != NO_LABEL and not (memos.had_no_rival(memo) and counts["distinct_labels"] > 1):
        counts["stale_checked"] += is_stale
        if prediction.reason != Reason.SUSPECT.value:  # Those say nothing of the stream at large.
            calibrator.track(gate.calibrator, memo[memos.RISK], guessed != label, gap)
        _train_calibrator(
            gate,
            memo,
            number,
            guessed,
            label,
            calibrator.STALE_DISCOUNT,
            training_weight(gate, context),
        )
        accounting.add_evidence(gate, memo, number, guessed, prediction.guess, label, weight)


@step
def rehearse(gate: Gate, proposal: Proposal, stale_by: int, label: int, spacing: int) -> None:
    """Learn from a simulated guess of this staleness on the row last labelled.

    The model has filled `odds`, as for `judge`. Rehearsals are `spacing` rows apart.
    """
    if proposal.guess == NO_LABEL:
        return
    counts, memo = gate.counts[0], gate.scratch
    _calibrate(gate, proposal, stale_by, memo)
    guess, number = _least_loss(gate, proposal.guess, memo)[0], counts["newest_labelled"]
    if counts["fresh_risk"] >= 0:
        counts["rehearsed"] += 1
        change = memo[memos.RISK] - counts["fresh_risk"] - counts["stale_extra_risk"]
        counts["stale_extra_risk"] += change / min(counts["rehearsed"], _REHEARSALS_AVERAGED)
    discount = calibrator.REHEARSAL_DISCOUNT / spacing
    _train_calibrator(gate, memo, number, proposal.guess, label, discount, 1.0)
    accounting.add_evidence(gate, memo, number, proposal.guess, guess, label, 1.0)


@step
def forget(gate: Gate, context: DecisionContext) -> None:
    """Note that a row's label will never come."""
    accounting.stop_expecting(gate, gate.counts[0]["rows"] - context.age, context.prediction)


@step
def revise(gate: Gate, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Replace the assumed label that `update` was given with the true one."""
    memo, guessed = context.memo, memos.guess(context)
    amend(gate, gate.counts[0]["rows"] - context.age, context.prediction, assumed, label)
    if context.asked and guessed != NO_LABEL:
        first = guessed == gate.counts[0]["first_label"]
        calibrator.update(
            gate.calibrator,
            memo,
            first,
            guessed != label,
            calibrator.STALE_DISCOUNT,
            training_weight(gate, context),
        )


@step
def _calibrate(gate: Gate, proposal: Proposal, stale_by: int, memo: Floats32) -> None:
    """Fill the memo and `probabilities`."""
    guess = proposal.guess
    for index in range(memos.GUESS, MEMO_SIZE):
        memo[index] = 0.0
    memo[memos.FLOOD] = proposal.flood
    calibrator.note(
        gate.calibrator, proposal.kind, proposal.margin, proposal.novelty, stale_by, memo
    )
    if guess == NO_LABEL:
        for code in range(len(gate.odds)):
            gate.probabilities[code] = math.nan
        return

    risk = calibrator.risk(gate.calibrator, memo, guess == gate.counts[0]["first_label"])
    # Exploring brings too few labels for a model to relearn a reversed concept, but enough to show
    # that its guess is worse than another. Answering that one brings the labels.
    leads = not explores(gate) or math.isnan(proposal.margin)
    share_risk(guess, risk, leads, gate.odds, gate.probabilities, memo)


@step
def _least_loss(gate: Gate, guess: int, memo: Floats32) -> tuple[int, float, float]:
    """The guess of the least expected loss, its risk, and that loss for a row of weight 1."""
    settings = gate.settings[0]
    # Under a budget most rows must be answered, so until the model is ready they get the assumed
    # label.
    if reviews.has_budget(gate) and settings["assumed"] != NO_LABEL and not is_warm(gate):
        return settings["assumed"], 0.5, 0.5 * settings["highest_cost"]
    if guess == NO_LABEL:
        return guess, math.nan, settings["highest_cost"]
    risk = 1.0 * memo[memos.RISK]
    if not (settings["costed"] or explores(gate)):
        return guess, risk, risk
    best, loss = least_loss(guess, gate.probabilities, gate.costs)
    # While only one label is known, the risk is that of some other.
    return best, risk if best == guess else 1 - gate.probabilities[best], loss if loss else risk


@step
def _reason_by_targets(
    gate: Gate, proposal: Proposal, guess: int, memo: Floats32, audit_probability: float
) -> int:
    counts = gate.counts[0]
    bonus = _exploration_bonus(gate) if explores(gate) else 0.0
    if guess == NO_LABEL or (not is_warm(gate) and bonus < 1):
        return Reason.WARMING_UP.value
    if proposal.suspect and bonus < 1:
        return Reason.SUSPECT.value
    most_awaited = _PENDING_PER_CHECKED * counts["checked"]
    if counts["awaited"] >= most_awaited + (_FIRST_PENDING if explores(gate) else 0):
        return Reason.AWAITING_LABELS.value
    return accounting.veto(gate, proposal.guess, guess, memo, bonus, audit_probability)


@step
def _exploration_bonus(gate: Gate) -> float:
    """The extra risk to take for a label, which grows with each row that goes unanswered."""
    counts = gate.counts[0]
    speed = 1 + _CREDIT_SPEED_UP * max(gate.controllers[0]["credit"], 0.0)
    return (counts["rows_since_answer"] * speed / _PATIENCE) ** 2 / (counts["rows"] + _HEAD_START)


@step
def _train_calibrator(
    gate: Gate,
    memo: Floats32,
    number: int,
    guessed: int,
    label: int,
    discount: float,
    weight: float,
) -> None:
    counts = gate.counts[0]
    counts["checked"] += 1
    if sampling.uniform(0, counts["checked"]) < maturity(number, memo[memos.STALENESS]):
        first = guessed == counts["first_label"]
        calibrator.update(gate.calibrator, memo, first, guessed != label, discount, weight)
