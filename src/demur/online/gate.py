"""From a guess and its risk to an answer or an abstention, through every ledger."""

import math
from typing import Any, NamedTuple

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
from demur.online.ledger import MISS


class Gate(NamedTuple):
    counts: Records
    ledgers: Records
    seen: Integers  # Labels of each code.
    chances: Floats  # Of each code, for the row at hand. The caller fills it.


def init(
    ledgers: Records, labels: int, feedback: Feedback, audit: float, noise: float, seed: int
) -> Gate:
    counts = scalars(
        rows=0,
        labels=0,
        known_classes=0,
        settled=0,
        idle=0,
        lag=0.0,
        feedback=feedback.value,
        audit=float(audit),
        noise=float(noise),
        seed=seed,
    )
    return Gate(counts, ledgers, np.zeros(labels, np.int64), np.zeros(labels))


@step
def memo_size(ledgers: int) -> int:
    return 1 + ledgers


@step
def judge(gate: Gate, guess: int, suspect: bool, steers: bool, memo: Singles) -> Verdict:
    counts = gate.counts[0]
    risk = 1.0 - gate.chances[guess] if guess != NO_LABEL else math.nan
    memo[0] = steers
    for index in range(len(gate.ledgers)):
        ledger = gate.ledgers[index]
        chance = gate.chances[ledger["label"]] if ledger["kind"] == MISS else risk
        memo[1 + index] = chance if guess != NO_LABEL else 0.0
    reason = _reason(gate, guess, suspect, memo)
    audit = (
        reason == 0
        and counts["feedback"] == Feedback.REVIEWED.value
        and _coin(counts["seed"], counts["rows"]) < counts["audit"]
    )
    return Verdict(guess, risk, reason, audit)


@step
def _reason(gate: Gate, guess: int, suspect: bool, memo: Singles) -> int:
    counts = gate.counts[0]
    explores = counts["feedback"] == Feedback.ANSWERED.value
    if guess == NO_LABEL or not (
        explores or counts["known_classes"] > 1 or counts["labels"] >= 1000.0
    ):
        return Reason.WARMING_UP.value
    boost = 0.0
    if explores:
        boost = (
            1.0
            if counts["settled"] + gate.ledgers[0]["pending"] < 30.0
            else (counts["idle"] / (1.0 * math.sqrt(counts["rows"]))) ** 2.0
        )
    if suspect and boost < 1:
        return Reason.SUSPECT.value
    for index in range(len(gate.ledgers)):
        ledger = gate.ledgers[index]
        if accounts.could_charge(ledger, guess):
            chance = (memo[1 + index] - counts["noise"]) / (1 - 2 * counts["noise"])
            if chance > _threshold(gate, ledger) + boost:
                return Reason.UNCERTAIN.value
            if not accounts.can_afford(ledger, counts["rows"] + 1, counts["audit"]):
                return Reason.OVER_BUDGET.value
    if gate.ledgers[0]["pending"] >= 6 + 2 * counts["settled"]:
        return Reason.AWAITING_LABELS.value
    return Reason.ANSWERED.value


@step
def _base(gate: Gate, ledger: Any) -> float:
    counts = gate.counts[0]
    if ledger["kind"] == MISS:
        return ledger["rate"] * (ledger["cases"] + 1) / (counts["rows"] + 2)
    return (ledger["rate"] - counts["noise"]) / (1 - 2 * counts["noise"])


@step
def _width(gate: Gate, ledger: Any) -> float:
    counts = gate.counts[0]
    return 3.0 + min(0.05 * math.sqrt(ledger["cases"]), 10.0) + 0.05 * counts["lag"]


@step
def _threshold(gate: Gate, ledger: Any) -> float:
    base = _base(gate, ledger)
    credit = ledger["steering"]
    if gate.counts[0]["audit"] == 1:
        credit = min(credit, max(ledger["rate"] * ledger["cases"] - ledger["mistakes"], 0.0) + 0.0)
    return min(max(0.4, 2 * base), 1.0 * base * math.exp(credit / _width(gate, ledger)))


@step
def _steer(gate: Gate, ledger: Any, amount: float) -> None:
    width = _width(gate, ledger)
    most = width * (math.log(max(0.4 / _base(gate, ledger), 2.0)) + 0.5)
    ledger["steering"] = min(max(ledger["steering"] + amount, -2.0 * width), most)


@step
def record(gate: Gate, ticket: Ticket) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
    counts["rows"] += 1
    counts["idle"] = 0 if answered else counts["idle"] + 1
    for index in range(len(gate.ledgers)):
        ledger, chance = gate.ledgers[index], ticket.memo[1 + index]
        charged = answered and accounts.could_charge(ledger, verdict.guess)
        if charged and (verdict.audit or counts["feedback"] != Feedback.REVIEWED.value):
            ledger["pending"] += 1
            ledger["peak"] = max(ledger["peak"], ledger["pending"])
        cases = chance if ledger["kind"] == MISS else 1.0 * charged
        expected = ledger["rate"] * cases - charged * chance
        _steer(gate, ledger, expected if ticket.memo[0] else min(expected, 0.0))


@step
def update(gate: Gate, ticket: Ticket, label: int) -> None:
    counts, verdict = gate.counts[0], ticket.verdict
    answered = verdict.reason == Reason.ANSWERED.value
    counts["labels"] += 1
    counts["settled"] += answered
    counts["lag"] += (ticket.age - counts["lag"]) / min(counts["labels"], 1000)
    gate.seen[label] += 1
    counts["known_classes"] += gate.seen[label] == 5
    weight = 1 / counts["audit"] if answered else 1.0
    for index in range(len(gate.ledgers)):
        ledger, chance = gate.ledgers[index], ticket.memo[1 + index]
        chargeable = accounts.could_charge(ledger, verdict.guess)
        charged = answered and chargeable
        happened = label == ledger["label"] if ledger["kind"] == MISS else label != verdict.guess
        ledger["pending"] -= charged
        ledger["cases"] += weight * (happened if ledger["kind"] == MISS else charged)
        ledger["mistakes"] += weight * (charged and happened)
        stake = (ledger["rate"] if ledger["kind"] == MISS else 0.0) - charged
        amount = weight**0.5 * stake * (happened - chance)
        if not ticket.memo[0]:
            amount = min(amount, 0.0) * 1.0
        if (
            chargeable
            and not answered
            and ledger["steering"] < 0
            and verdict.reason == Reason.UNCERTAIN.value
            and chance < ledger["rate"]
        ):
            amount += 1.0 * (ledger["rate"] - happened)
        _steer(gate, ledger, amount)


@step
def forget(gate: Gate, ticket: Ticket) -> None:
    verdict = ticket.verdict
    if verdict.reason == Reason.ANSWERED.value and (
        verdict.audit or gate.counts[0]["feedback"] != Feedback.REVIEWED.value
    ):
        for index in range(len(gate.ledgers)):
            gate.ledgers[index]["pending"] -= accounts.could_charge(
                gate.ledgers[index], verdict.guess
            )


@step
def _coin(seed: int, row: int) -> float:
    """A uniform number that depends on nothing but the seed and the row (SplitMix64)."""
    bits = (np.uint64(row) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53
