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
from demur.online import ledger as accounts
from demur.online import steering
from demur.online.ledger import MISS, Ledger

_ENOUGH_OF_A_LABEL = 5  # Answers begin once two labels have each come this often,
_ENOUGH_LABELS = 1000  # or this many in all: a rare label must not hold up the rest for ever.
_FIRST_PENDING = 6  # Slow start: so many answers may await labels, and two more for each settled.
_FIRST_EXPLORED = 30.0
_IDLE = 1.0
_IDLE_POWER = 2.0
_AUDIT_POWER = 0.5
_REVIEWED_SCALE = 1.0
_ANSWERED_SCALE = 1.0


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
    return Gate(counts, ledgers, np.zeros(labels, np.int64), np.zeros(labels))


@step
def memo_size(ledgers: int) -> int:
    """The gate takes the start of a memo: whether the row earns credit, then each chance."""
    return 1 + ledgers


@step
def reads_odds(gate: Gate) -> bool:
    return gate.ledgers[-1]["kind"] == MISS


@step
def explores(gate: Gate) -> bool:
    """Whether only answers get labels, so that some must be given without grounds."""
    return gate.counts[0]["feedback"] == Feedback.ANSWERED.value


@step
def judge(
    gate: Gate, guess: int, risk: float, suspect: bool, earns: bool, memo: Singles
) -> Verdict:
    """The verdict on a guess. A row that `earns` nothing can still cost the steering credit."""
    counts = gate.counts[0]
    memo[0] = earns
    for index in range(len(gate.ledgers)):
        memo[1 + index] = _chance(gate, gate.ledgers[index], guess, risk)
    reason = _reason(gate, guess, suspect, memo)
    audit = (
        reason == Reason.ANSWERED.value
        and counts["feedback"] == Feedback.REVIEWED.value
        and _coin(counts["seed"], counts["rows"]) < counts["audit"]
    )
    return Verdict(guess, math.nan if guess == NO_LABEL else risk, reason, audit)


@step
def record(gate: Gate, ticket: Ticket) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
    counts["rows"] += 1
    counts["idle"] = 0 if answered else counts["idle"] + 1
    conditions = _conditions(gate)
    for index in range(len(gate.ledgers)):
        ledger, chance = gate.ledgers[index], ticket.memo[1 + index]
        charged = answered and accounts.could_charge(ledger, verdict.guess)
        if charged and _will_be_checked(gate, verdict):
            accounts.expect_label(ledger)
        cases = chance if ledger["kind"] == MISS else 1.0 * charged
        expected = steering.allowance(ledger, conditions) * cases - charged * chance
        steering.add(ledger, conditions, expected if ticket.memo[0] else min(expected, 0.0))


@step
def update(gate: Gate, ticket: Ticket, label: int) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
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

        stake = (ledger["rate"] if ledger["kind"] == MISS else 0.0) - charged
        correction = weight**_AUDIT_POWER * stake * (mistaken - chance)
        if not ticket.memo[0]:
            correction = min(correction, 0.0)
        if chargeable and verdict.reason == Reason.UNCERTAIN.value:
            correction += steering.repayment(ledger, chance, mistaken)
        steering.add(ledger, conditions, correction)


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
    warm = counts["familiar_labels"] > 1 or counts["labels"] >= _ENOUGH_LABELS
    if guess == NO_LABEL or not (warm or explores(gate)):
        return Reason.WARMING_UP.value
    curiosity = _curiosity(gate) if explores(gate) else 0.0
    if suspect and curiosity < 1:
        return Reason.SUSPECT.value
    scale = 1.0
    if counts["feedback"] == Feedback.REVIEWED.value:
        scale = _REVIEWED_SCALE
    if explores(gate):
        scale = _ANSWERED_SCALE
    for index in range(len(gate.ledgers)):
        ledger = gate.ledgers[index]
        if accounts.could_charge(ledger, guess):
            true_chance = (memo[1 + index] - counts["noise"]) / (1 - 2 * counts["noise"])
            if true_chance > scale * steering.limit(ledger, conditions) + curiosity:
                return Reason.UNCERTAIN.value
            if not accounts.can_afford(ledger, counts["rows"] + 1, counts["audit"]):
                return Reason.OVER_BUDGET.value
    if gate.ledgers[0]["pending"] >= _FIRST_PENDING + 2 * counts["settled"]:
        return Reason.AWAITING_LABELS.value
    return Reason.ANSWERED.value


@step
def _curiosity(gate: Gate) -> float:
    """The extra risk to take for a label: any at first, and later more with each row unanswered."""
    counts = gate.counts[0]
    if counts["settled"] + gate.ledgers[0]["pending"] < _FIRST_EXPLORED:
        return 1.0
    return (counts["idle"] / (_IDLE * math.sqrt(counts["rows"]))) ** _IDLE_POWER


@step
def _will_be_checked(gate: Gate, answer: Verdict) -> bool:
    return answer.audit or gate.counts[0]["feedback"] != Feedback.REVIEWED.value


@step
def _conditions(gate: Gate) -> steering.Conditions:
    counts = gate.counts[0]
    return steering.Conditions(counts["rows"], counts["lag"], counts["audit"], counts["noise"])


@step
def _coin(seed: int, row: int) -> float:
    """A uniform number that depends on nothing but the seed and the row (SplitMix64)."""
    bits = (np.uint64(row) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53
