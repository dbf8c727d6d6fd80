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
from demur.policy import accounting, backlog, calibrator, censoring, memos, reviews, sampling
from demur.policy.accounting import amend
from demur.policy.probabilities import least_loss, share_risk
from demur.policy.state import (
    FAMILIAR,
    WARM_UP_LABELS,
    Gate,
    explores,
    in_force,
    is_warm,
    staleness,
)

__all__ = ["Gate", "amend", "explores", "in_force", "staleness"]  # Besides what is defined here.

MEMO_SIZE = memos.SIZE

_PENDING_PER_CHECKED = 2  # Answers that may await labels, for each guess that has had one.
_MAX_TRAINING_WEIGHT = 10.0  # See `training_weight`.
_PATIENCE = 0.42  # When only answers get labels, the longest run without one is about this × √rows.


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
def row_number(gate: Gate, context: DecisionContext) -> int:
    """A recorded row's position in the stream, counted from 1."""
    return gate.counts[0]["rows"] - context.age


@step
def maturity(gate: Gate, context: DecisionContext) -> float:
    """The training weight of a labelled row's guess: lower if the model knew few labels."""
    return _maturity(row_number(gate, context), noted_staleness(context.memo))


@step
def _maturity(number: int, stale_by: float) -> float:
    """The weight of the guess on row `number`, if the latest label was for `stale_by` rows before.

    Under a long delay there are so many such guesses that they would mislead for months. The very
    first, from a model that knew next to nothing, mislead most, so the weight rises from zero.
    """
    if stale_by <= max(number / 2, WARM_UP_LABELS):
        return 1.0
    known = number - 1 - stale_by  # Rows up to the newest that had a label. Rehearsals have none.
    ramp = 3 * (known / stale_by) ** 2 if known > 0 else 1.0  # Its mean over one delay is 1.
    return min(ramp * WARM_UP_LABELS / stale_by, 1.0)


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
    replans = accounting.plan_is_due(gate)
    if replans:  # Only `record` marks it as done, so a preview changes nothing.
        accounting.plan(gate)
    _calibrate(gate, proposal, staleness(gate), gate.counts[0]["extra_risk"], memo)
    guess, risk, loss = _least_loss(gate, proposal.guess, memo)
    priority = loss * row.sample_weight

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
    if reason == Reason.ANSWERED.value and gate.removed[guess]:
        reason = Reason.UNCERTAIN.value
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
    replanned = accounting.plan_is_due(gate)
    counts["events_since_plan"] = 1 if replanned else counts["events_since_plan"] + 1
    counts["rows"] += 1
    answered = prediction.reason == Reason.ANSWERED.value
    counts["rows_since_answer"] = 0 if answered else counts["rows_since_answer"] + 1
    calibrator.record(gate.calibrator, context.memo, counts["rows"])
    accounting.record(gate, context)
    if reviews.has_budget(gate):
        reviews.record(gate, row, context, replanned)
    reviews.track_blocking(gate, row, context)


@step
def update(gate: Gate, row: Row, context: DecisionContext, label: int) -> None:
    """Learn from a row's label. One not asked for is no fair sample, and is only counted."""
    counts, prediction, memo = gate.counts[0], context.prediction, context.memo
    number = row_number(gate, context)
    gap = max(number - counts["newest_labelled"], 1)
    counts["newest_labelled"] = max(counts["newest_labelled"], number)
    weight = sampling.weight(gate.regimes, number, prediction) if context.asked else 0.0
    accounting.count_label(gate, prediction, label, 1, weight > 0)
    accounting.stop_expecting(gate, number, prediction)
    if not weight:
        return

    accounting.book_label(gate, context, label, weight)
    censoring_weight = censoring.observe_row(gate.censoring, number, context.age, weight)
    guessed = memos.guess(context)
    # What a model said while it knew one label tells nothing of it once it knows more.
    if guessed != NO_LABEL and not (memos.had_no_rival(memo) and counts["distinct_labels"] > 1):
        # Suspect rows and a model's first guesses say nothing of how the stream is going.
        matured = maturity(gate, context)
        if prediction.reason != Reason.SUSPECT.value and matured == 1:
            stated = _with_odds_times(memo[memos.RISK], 1 / _late_report_factor(gate, guessed))
            calibrator.track(gate.calibrator, stated, guessed != label)
        stands_for = training_weight(gate, context)
        is_sparse = gate.regimes[0]["feedback"] != Feedback.ALL.value  # Few rows get a label.
        spacing = gap if is_sparse else weight / stands_for
        _train_calibrator(
            gate, memo, matured, guessed, label, stands_for * censoring_weight, spacing
        )
        accounting.add_evidence(gate, memo, guessed, prediction.guess, label, weight)


@step
def rehearse(gate: Gate, proposal: Proposal, stale_by: int, label: int, spacing: int) -> None:
    """Learn from a simulated guess of this staleness on the row last labelled.

    The model has filled `odds`, as for `judge`. Rehearsals are `spacing` rows apart.
    """
    if proposal.guess == NO_LABEL:
        return
    memo, number = gate.scratch, gate.counts[0]["newest_labelled"]
    _calibrate(gate, proposal, stale_by, 0.0, memo)
    guess = _least_loss(gate, proposal.guess, memo)[0]
    matured = _maturity(number, stale_by)
    _train_calibrator(gate, memo, matured, proposal.guess, label, 1.0, 1.0 * spacing)
    accounting.add_evidence(gate, memo, proposal.guess, guess, label, 1.0)


@step
def forget(gate: Gate, context: DecisionContext) -> None:
    """Note that a row's label will never come."""
    accounting.stop_expecting(gate, row_number(gate, context), context.prediction)


@step
def revise(gate: Gate, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Replace the assumed label that `update` was given with the true one."""
    number = row_number(gate, context)
    amend(gate, number, context.prediction, assumed, label)
    weight = sampling.weight(gate.regimes, number, context.prediction) if context.asked else 0.0
    if weight and memos.guess(context) != NO_LABEL:
        gate.counts[0]["late_reports"] += 1
        accounting.revise_evidence(gate, context, assumed, label, weight)


@step
def _calibrate(
    gate: Gate, proposal: Proposal, stale_by: int, extra_risk: float, memo: Floats32
) -> None:
    """Fill the memo and `probabilities`. `extra_risk` stands for mistakes yet to be reported."""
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

    is_first = guess == gate.counts[0]["first_label"]
    if backlog.is_sweeping(gate.backlog):
        risk = backlog.risk(gate.backlog, proposal.margin, proposal.novelty, is_first)
    else:
        risk = calibrator.risk(gate.calibrator, memo, is_first)
    risk = _with_odds_times(risk, _late_report_factor(gate, guess))
    risk += extra_risk * (1 - risk)
    leads = not _may_overrule(gate) or math.isnan(proposal.margin)
    share_risk(guess, risk, leads, gate.odds, gate.probabilities, memo)


@step
def _may_overrule(gate: Gate) -> bool:
    """Whether another label may be given a higher probability than the model's guess.

    Exploring brings too few labels for a model to relearn a reversed concept, but enough to show
    that its guess is worse than another. And only the gate learns from reports after maturity.
    """
    return explores(gate) or gate.counts[0]["late_reports"] > 0


@step
def _late_report_factor(gate: Gate, guess: int) -> float:
    """The factor by which reports that come after maturity multiply a guess's odds of being wrong.

    The model and the calibrator learn the labels as they are at maturity. Later reports are taken
    to be in proportion to those, which is the correction for label shift (Elkan and Noto, 2008).
    """
    counts, assumed = gate.counts[0], gate.settings[0]["assumed"]
    if assumed == NO_LABEL:
        return 1.0
    timely = counts["labels"] - gate.seen[assumed] - counts["late_reports"]
    factor = 1 + counts["late_reports"] / max(timely, FAMILIAR)
    return factor if guess == assumed else 1 / factor


@step
def _with_odds_times(probability: float, factor: float) -> float:
    return factor * probability / (1 + (factor - 1) * probability)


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
    if not (settings["costed"] or _may_overrule(gate)):
        return guess, risk, risk
    best, loss = least_loss(guess, gate.probabilities, gate.costs)
    # While only one label is known, the risk is that of some other.
    return best, risk if best == guess else 1 - gate.probabilities[best], loss if loss else risk


@step
def _reason_by_targets(
    gate: Gate, proposal: Proposal, guess: int, memo: Floats32, audit_probability: float
) -> int:
    bonus = _exploration_bonus(gate) if explores(gate) else 0.0
    if guess == NO_LABEL or (not is_warm(gate) and bonus < 1):
        return Reason.WARMING_UP.value
    if proposal.suspect and bonus < 1:
        return Reason.SUSPECT.value
    if _awaits_labels(gate):
        return Reason.AWAITING_LABELS.value
    return accounting.veto(gate, proposal.guess, guess, memo, bonus, audit_probability)


@step
def _awaits_labels(gate: Gate) -> bool:
    """Whether too few labels have come for more answers to be given before they do."""
    counts = gate.counts[0]
    most_awaited = _PENDING_PER_CHECKED * counts["checked"]
    if explores(gate):  # The first labels can only come from answers.
        return counts["awaited"] >= most_awaited + FAMILIAR
    is_immature = censoring.is_immature(gate.censoring, counts["rows"], counts["newest_labelled"])
    # A review queue passes over rows by its own choice, whatever their labels.
    is_queued = reviews.audit_rate(gate) > 0
    return counts["awaited"] >= most_awaited or (is_immature and not is_queued)


@step
def _exploration_bonus(gate: Gate) -> float:
    """The extra risk to take for a label, which grows with each row that goes unanswered."""
    counts = gate.counts[0]
    return (counts["rows_since_answer"] / _PATIENCE) ** 2 / (counts["rows"] + WARM_UP_LABELS)


@step
def _train_calibrator(
    gate: Gate,
    memo: Floats32,
    matured: float,
    guessed: int,
    label: int,
    weight: float,
    spacing: float,
) -> None:
    counts = gate.counts[0]
    counts["checked"] += 1
    # Immature guesses are thinned out, so the discount of stale ones must not apply a second time.
    if sampling.uniform(0, counts["checked"]) < matured * calibrator.discount(memo, spacing):
        first = guessed == counts["first_label"]
        calibrator.update(gate.calibrator, memo, first, guessed != label, weight, spacing)
