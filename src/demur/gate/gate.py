"""From a guess and its risk to an answer or an abstention, through every ledger."""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import (
    NO_LABEL,
    Feedback,
    Floats,
    Integers,
    Reason,
    Records,
    Singles,
    Ticket,
    Verdict,
    scalars,
)
from demur.core.jit import step
from demur.gate import ledger as accounts
from demur.gate import threshold
from demur.gate.ledger import MISS, Ledger

_ENOUGH_OF_A_LABEL = 5  # Answers begin once two labels have each come this often,
_ENOUGH_LABELS = 1000  # or this many in all: a rare label must not hold up the rest for ever.
_FIRST_PENDING = 6  # Slow start: so many answers may await labels, and two more for each settled.
_RESIZE_EVERY = 16
_AUDIT_TRUST = 0.6  # Audits are noisy, so the steering shrinks them towards the estimated risks.

# When only answers get labels:
_ENOUGH_EXPLORED = 60
_PATIENCE = 0.42  # The longest run without an answer is this times √(rows + head start).
_HEAD_START = 1000.0
_HASTE = 0.2  # How much each mistake in hand shortens that run.


class Gate(NamedTuple):
    counts: Records
    ledgers: Records  # The first is the overall error.
    seen: Integers  # Labels of each code.
    odds: Floats  # Relative odds of the codes other than the guess. The caller fills it, if read.


def init(
    ledgers: Records, labels: int, feedback: Feedback, audit: float, noise: float, seed: int
) -> Gate:
    counts = scalars(
        rows=0,
        labels=0,
        familiar_labels=0,
        settled=0,  # Answers whose label has come.
        idle=0,  # Rows since the last answer.
        lag=0.0,
        feedback=feedback.value,
        audit=float(audit),
        noise=float(noise),
        seed=seed,
    )
    gate = Gate(counts, ledgers, np.zeros(labels, np.int64), np.zeros(labels))
    _resize(gate)
    return gate


@step
def memo_size(ledgers: int) -> int:
    """The gate takes the start of a memo: whether the row is of a flood, then each chance."""
    return 1 + ledgers


@step
def reads_odds(gate: Gate) -> bool:
    return gate.ledgers[-1]["kind"] == MISS


@step
def censors(gate: Gate) -> bool:
    return gate.counts[0]["feedback"] != Feedback.ALL.value


@step
def explores(gate: Gate) -> bool:
    """Whether only answers get labels, so that some must be given without grounds."""
    return gate.counts[0]["feedback"] == Feedback.ANSWERED.value


@step
def judge(
    gate: Gate, guess: int, risk: float, suspect: bool, flood: bool, memo: Singles
) -> Verdict:
    """The verdict on a guess. What the rows of a `flood` earn pays for no other row's risk."""
    counts = gate.counts[0]
    memo[0] = flood
    for index in range(len(gate.ledgers)):
        memo[1 + index] = _chance(gate, gate.ledgers[index], guess, risk)
    reason = _reason(gate, guess, suspect, memo)
    audit = (
        reason == Reason.ANSWERED.value
        and counts["feedback"] == Feedback.REVIEWED.value
        and _coin(counts["seed"], counts["rows"]) < counts["audit"]
    )
    return Verdict(guess, math.nan if guess == NO_LABEL else risk, reason, audit, math.nan)


@step
def record(gate: Gate, ticket: Ticket) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
    counts["rows"] += 1
    counts["idle"] = 0 if answered else counts["idle"] + 1
    if counts["rows"] % _RESIZE_EVERY == 0:
        _resize(gate)
    conditions = _conditions(gate)
    for index in range(len(gate.ledgers)):
        ledger, chance = gate.ledgers[index], ticket.memo[1 + index]
        charged = answered and accounts.could_charge(ledger, verdict.guess)
        if charged and _will_be_checked(gate, verdict):
            accounts.expect_label(ledger)
        cases = chance if ledger["kind"] == MISS else 1.0 * charged
        threshold.add(ledger, conditions, cases, charged * chance, ticket.memo[0] > 0)


@step
def update(gate: Gate, ticket: Ticket, label: int) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
    if not ticket.asked:
        return
    counts["labels"] += 1
    counts["settled"] += answered
    counts["lag"] += (ticket.age - counts["lag"]) / min(counts["labels"], 1000)
    gate.seen[label] += 1
    counts["familiar_labels"] += gate.seen[label] == _ENOUGH_OF_A_LABEL
    conditions = _conditions(gate)
    weight = 1 / counts["audit"] if answered else 1.0
    for index in range(len(gate.ledgers)):
        ledger, chance = gate.ledgers[index], ticket.memo[1 + index]
        chargeable = accounts.could_charge(ledger, verdict.guess)
        charged = answered and chargeable
        mistaken = label == ledger["label"] if ledger["kind"] == MISS else label != verdict.guess
        accounts.settle(ledger, charged, mistaken, weight)

        excess = (1 + _AUDIT_TRUST * (weight - 1)) * (mistaken - chance)
        cases = excess if ledger["kind"] == MISS else 0.0
        if chargeable and verdict.reason == Reason.UNCERTAIN.value:
            threshold.repay(ledger, chance, mistaken)
        threshold.add(ledger, conditions, cases, charged * excess, ticket.memo[0] > 0)


@step
def forget(gate: Gate, ticket: Ticket) -> None:
    verdict = ticket.verdict
    if verdict.reason == Reason.ANSWERED.value and _will_be_checked(gate, verdict):
        for index in range(len(gate.ledgers)):
            ledger = gate.ledgers[index]
            ledger["pending"] -= accounts.could_charge(ledger, verdict.guess)


@step
def _chance(gate: Gate, ledger: Ledger, guess: int, risk: float) -> float:
    """The chance that the guess is wrong or, for MISS, that the row has the ledger's label."""
    if guess == NO_LABEL:
        return 0.0
    if ledger["kind"] != MISS:
        return risk
    if guess == ledger["label"]:
        return 1 - risk
    others = 1e-300
    for code in range(len(gate.odds)):
        others += gate.odds[code] * (code != guess)
    return risk * gate.odds[ledger["label"]] / others


@step
def _reason(gate: Gate, guess: int, suspect: bool, memo: Singles) -> int:
    counts, conditions = gate.counts[0], _conditions(gate)
    curiosity = _curiosity(gate) if explores(gate) else 0.0
    if guess == NO_LABEL or (not _is_warm(gate) and curiosity < 1):
        return Reason.WARMING_UP.value
    if suspect and curiosity < 1:
        return Reason.SUSPECT.value
    for index in range(len(gate.ledgers)):
        ledger = gate.ledgers[index]
        if accounts.could_charge(ledger, guess):
            if not threshold.permits(ledger, conditions, memo[1 + index] - curiosity):
                return Reason.UNCERTAIN.value
            if not accounts.can_afford(ledger, counts["rows"] + 1, counts["audit"]):
                return Reason.OVER_BUDGET.value
    if gate.ledgers[0]["pending"] >= _FIRST_PENDING + 2 * counts["settled"]:
        return Reason.AWAITING_LABELS.value
    return Reason.ANSWERED.value


@step
def _is_warm(gate: Gate) -> bool:
    enough = _ENOUGH_EXPLORED if explores(gate) else _ENOUGH_LABELS
    return gate.counts[0]["familiar_labels"] > 1 or gate.counts[0]["labels"] >= enough


@step
def _curiosity(gate: Gate) -> float:
    """The extra risk to take for a label: more with each row unanswered. At 1, any row will do."""
    counts = gate.counts[0]
    haste = 1 + _HASTE * max(gate.ledgers[0]["lifetime"], 0.0)
    return (counts["idle"] * haste / _PATIENCE) ** 2 / (counts["rows"] + _HEAD_START)


@step
def _will_be_checked(gate: Gate, answer: Verdict) -> bool:
    return answer.audit or gate.counts[0]["feedback"] != Feedback.REVIEWED.value


@step
def _resize(gate: Gate) -> None:
    for index in range(len(gate.ledgers)):
        threshold.resize(gate.ledgers[index], _conditions(gate))


@step
def _conditions(gate: Gate) -> threshold.Conditions:
    counts = gate.counts[0]
    rows, lag, audit, noise = counts["rows"], counts["lag"], counts["audit"], counts["noise"]
    return threshold.Conditions(rows, lag, audit, noise, explores(gate))


@step
def _coin(seed: int, row: int) -> float:
    """A uniform number that depends on nothing but the seed and the row (SplitMix64)."""
    bits = (np.uint64(row) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53
