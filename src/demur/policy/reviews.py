"""Which rows go to a reviewer: the random audits, and the abstentions under a review budget."""

from demur.core.contract import NO_LABEL, DecisionContext, Feedback, Reason, Row
from demur.core.steps import step
from demur.policy import budget, sampling, zones
from demur.policy.state import Gate

_HOUR = 3600.0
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
    budget.record(allowance, _local_time(gate, row), priority, reviewed, context.is_stray)
    if replans:
        budget.decay(allowance)
    if allowance["period"] and audit_rate(gate):
        audit = min(gate.settings[0]["audit"], budget.AUDIT_SHARE * budget.share(allowance))
        if not _AUDIT_BAND[0] * audit <= regime["audit"] <= _AUDIT_BAND[1] * audit:
            sampling.change_audit(gate.regimes, gate.counts[0]["rows"], audit)


@step
def _cut_off(gate: Gate, row: Row, replans: bool) -> float:
    """The budget's cut-off. Only `record` keeps a new one, since a preview may bear any time."""
    allowance, time = gate.budget[0], _local_time(gate, row)
    if replans or budget.is_new_period(allowance, time):
        return budget.cut_off(allowance, time, audit_rate(gate))
    return allowance["cut"]


@step
def _local_time(gate: Gate, row: Row) -> float:
    """The row's time as the budget's calendar reads it."""
    offset = zones.offset_at(gate.utc_offsets, row.time)
    # An hour that daylight saving repeats is two periods, so whole hours of offset are dropped.
    return row.time + (offset % _HOUR if gate.budget[0]["period"] == _HOUR else offset)
