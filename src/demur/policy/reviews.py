"""Which rows go to a reviewer: the random audits, and the abstentions under a review budget."""

import math

from demur.core.blocking import blocks
from demur.core.contract import NO_LABEL, REVIEW, DecisionContext, Feedback, Reason, Row
from demur.core.steps import step
from demur.policy import backlog, budget, sampling, zones
from demur.policy.state import Gate, has_many_labels

_HOUR = 3600.0
_BLOCKING_AUDIT = 0.05  # The mean share of blocking answers that is audited without a budget.
_BLOCKING_BUDGET_SHARE = 0.2  # Under a budget, those audits take so much of it,
_MOST_BLOCKING_AUDIT = 0.5  # up to this mean share of the blocking answers.
_FLOOR = 0.5  # Of the mean share. So no label stands for more than twice the usual number of rows.
# Each change of the audit rate is a regime to remember, so it changes only outside this band.
_AUDIT_BAND = 0.6, 1.25


@step
def has_budget(gate: Gate) -> bool:
    """Whether a review budget, and not the targets, decides which rows are answered."""
    return gate.budget[0]["reviews"] > 0


@step
def audit_rate(gate: Gate) -> float:
    """The share of answers that the feedback mode audits."""
    regime = gate.regimes[0]
    return regime["audit"] if regime["feedback"] == Feedback.REVIEWED.value else 0.0


@step
def audit_probability(gate: Gate, row: Row, answer: int, risk: float) -> float:
    """The probability of auditing an answer, or NaN if it is in no draw.

    For a blocking answer it is a floor, plus a part in proportion to the answer's score.
    """
    rate = audit_rate(gate)
    if rate and rate < 1 and has_many_labels(gate) and not has_budget(gate):
        # Neyman allocation: in proportion to the standard deviation of the answer's mistake. With
        # few labels audits stay uniform, since a rare label's misses hide among the sure answers.
        target = gate.ledgers[0]["rate"]
        rate = min(rate * max(math.sqrt(risk * (1 - risk) / (target * (1 - target))), _FLOOR), 1.0)
    if blocks(gate.blocking, answer):
        usual = gate.counts[0]["audit_score"]
        relative = _audit_score(gate, row, risk) / usual if usual > 0 else 1.0
        rate = max(rate, min(_blocking_audit_rate(gate) * (_FLOOR + (1 - _FLOOR) * relative), 1.0))
    if not rate:
        return math.nan
    return 0.0 if is_spent(gate, row) else rate


@step
def track_blocking(gate: Gate, row: Row, context: DecisionContext) -> None:
    """Update the moving averages that set the next blocking answers' audit probabilities."""
    counts, prediction = gate.counts[0], context.prediction
    is_blocking = (
        prediction.reason == Reason.ANSWERED.value
        and blocks(gate.blocking, prediction.guess)
        and not math.isnan(prediction.audit_probability)
    )
    rate = max(1 / counts["rows"], counts["blocking_share"] / budget.REMEMBERED)
    counts["blocking_share"] += rate * (is_blocking - counts["blocking_share"])
    if is_blocking:
        counts["blocking_answers"] += 1
        rate = 1 / min(counts["blocking_answers"], budget.REMEMBERED)
        counts["blocking_weight"] += rate * (row.sample_weight - counts["blocking_weight"])
        score = _audit_score(gate, row, prediction.risk)
        counts["audit_score"] += rate * (score - counts["audit_score"])


@step
def was_queued(gate: Gate, context: DecisionContext) -> bool:
    """Whether a label comes from a review queue whose rows may be decided again."""
    return context.asked and context.age > 0 and audit_rate(gate) > 0 and not has_budget(gate)


@step
def retest(gate: Gate, guess: int, margin: float, novelty: float, label: int) -> None:
    """Learn how the present model's guess fares on a row that `was_queued`."""
    is_first, target = guess == gate.counts[0]["first_label"], gate.ledgers[0]["rate"]
    backlog.observe(gate.backlog, margin, novelty, is_first, guess != label, target)


@step
def draw(gate: Gate, risk: float) -> float:
    """The next row's uniform random number, which decides whether it is audited."""
    settings, rows = gate.settings[0], gate.counts[0]["rows"]
    if not settings["has_audit_key"]:
        return sampling.uniform(settings["seed"], rows)
    key = settings["audit_key_low"], settings["audit_key_high"]
    return sampling.secret_uniform(*key, rows, risk)


@step
def is_spent(gate: Gate, row: Row) -> bool:
    """Whether there is a budget, and it has no review left for this row."""
    return has_budget(gate) and budget.left(gate.budget[0], _local_time(gate, row)) < 1


@step
def wants_review(gate: Gate, row: Row, priority: float, drawn: float, replans: bool) -> bool:
    """Whether the budget spends a review on a row of this priority. `drawn` is from `draw`."""
    tie_break = drawn * 2.0**24 % 1  # The low bits, which are all but independent of the audit.
    return not is_spent(gate, row) and budget.wants(
        _cut_off(gate, row, replans), priority, tie_break
    )


@step
def record(gate: Gate, row: Row, context: DecisionContext, replans: bool) -> None:
    """Charge a decision to the budget, and keep the cut-off that it was made with."""
    allowance, regime, prediction = gate.budget[0], gate.regimes[0], context.prediction
    allowance["cut"] = _cut_off(gate, row, replans)
    reviewed = prediction.audit or prediction.reason != Reason.ANSWERED.value
    priority = prediction.priority if prediction.guess != NO_LABEL else -1.0
    if context.action == REVIEW:  # At the top of the histogram, the cut-off leaves room for more.
        reviewed, priority = True, math.inf
    budget.record(allowance, _local_time(gate, row), priority, reviewed, context.is_stray)
    if replans:
        budget.decay(allowance)
    if allowance["period"] and audit_rate(gate):
        audit = min(gate.settings[0]["audit"], budget.AUDIT_SHARE * budget.share(allowance))
        if not _AUDIT_BAND[0] * audit <= regime["audit"] <= _AUDIT_BAND[1] * audit:
            sampling.change_audit(gate.regimes, gate.counts[0]["rows"], audit)


@step
def _audit_score(gate: Gate, row: Row, risk: float) -> float:
    """How much auditing a blocking answer is worth, by Neyman allocation with unequal costs.

    That is the standard deviation of its mistake over the root of its cost. The cost is a fixed
    part, for the reviewer, and as much again for a usual weight, which letting it through may lose.
    """
    usual = gate.counts[0]["blocking_weight"]
    cost = 1 + (row.sample_weight / usual if usual > 0 else 1.0)
    return math.sqrt(risk * (1 - risk) / cost)


@step
def _blocking_audit_rate(gate: Gate) -> float:
    """The mean share of blocking answers to audit."""
    chosen = gate.settings[0]["blocking_audit"]
    if not has_budget(gate):
        return chosen if chosen else _BLOCKING_AUDIT
    room = _BLOCKING_BUDGET_SHARE * budget.share(gate.budget[0])
    most, share = chosen if chosen else _MOST_BLOCKING_AUDIT, gate.counts[0]["blocking_share"]
    return most if most * share <= room else room / share


@step
def _cut_off(gate: Gate, row: Row, replans: bool) -> float:
    """The budget's cut-off. Only `record` keeps a new one, since a preview may bear any time."""
    allowance, time = gate.budget[0], _local_time(gate, row)
    if replans or budget.is_new_period(allowance, time):
        audits = audit_rate(gate) + gate.counts[0]["blocking_share"] * _blocking_audit_rate(gate)
        return budget.cut_off(allowance, time, audits)
    return allowance["cut"]


@step
def _local_time(gate: Gate, row: Row) -> float:
    """The row's time as the budget's calendar reads it."""
    offset = zones.offset_at(gate.utc_offsets, row.time)
    # An hour that daylight saving repeats is two periods, so whole hours of offset are dropped.
    return row.time + (offset % _HOUR if gate.budget[0]["period"] == _HOUR else offset)
