"""The default classifier: row → experts → stacker → guard → gate."""

import math
from typing import NamedTuple

import numpy as np

from demur.core import scaler
from demur.core.contract import (
    NO_LABEL,
    Feedback,
    Floats,
    Integers,
    Records,
    Row,
    Singles,
    Ticket,
    Verdict,
    implement,
    scalars,
)
from demur.core.jit import step
from demur.core.lanes import aligned
from demur.drift import pool
from demur.online import additive, gate, guard, probit, stacker, trackers, waves
from demur.online import memory as recent

SCORES = 24


class State(NamedTuple):
    counts: Records
    codes: Integers
    scaler: Records
    x: Floats
    single: Singles
    unit: Singles
    scores: Floats
    utilities: Floats
    inputs: Floats
    signs: Floats
    trackers: trackers.Trackers
    additive: additive.Additive
    waves: waves.Waves
    pool: pool.Pool
    memory: recent.Memory
    guard: Records
    stacker: stacker.Stacker
    calibrator: stacker.Stacker
    gate: gate.Gate


@step
def _heads(classes: int) -> int:
    return 1 if classes <= 2 else classes


def memo_size(labels: int, ledgers: int) -> int:
    return gate.memo_size(ledgers) + 10 + SCORES * _heads(labels)


def init(width: int, labels: int, exit: gate.Gate, guarded: bool, seed: int) -> State:
    heads = _heads(labels)
    first = np.zeros(SCORES)
    first[:20] = 0.05
    return State(
        scalars(classes=0, fresh=False, surprise=0.0, slow_surprise=0.0),
        np.zeros(labels, np.int64),
        scaler.init(width),
        aligned((width + 1,), np.float64, 1),
        aligned((width + 1,), np.float32, 1),
        aligned((width + 1,), np.float32),
        aligned((heads, SCORES), np.float64),
        np.zeros(labels),
        aligned((SCORES,), np.float64),
        aligned((8,), np.float64),
        trackers.init(heads, width + 1),
        additive.init(heads, width + 1),
        waves.init(heads, width + 1, seed),
        pool.init(width + 1),
        recent.init(width),
        guard.init(guarded),
        stacker.init(3, first, np.full(SCORES, 0.02)),
        stacker.init(
            3,
            np.array([0, 1.0, 0, 0, 0, 0, 0, 0]),
            np.array([0.02, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02]),
        ),
        exit,
    )


@step
def _look(state: State, row: Row) -> None:
    x, classes = state.x, state.counts[0]["classes"]
    scaler.standardise(state.scaler, row.numbers, x[1:])
    squared_norm = 0.0
    for index in range(len(x)):
        squared_norm += x[index] * x[index]
        state.single[index] = x[index]
    shrink = 1 / math.sqrt(squared_norm)
    for index in range(len(x)):
        state.unit[index] = x[index] * shrink
    additive.locate(state.additive, x, row)
    waves.locate(state.waves, state.single)
    recent.locate(state.memory, state.single, row, state.guard[0]["typical"])
    guard.inspect(state.guard, state.memory)
    near = state.memory.counts[0]
    for head in range(_heads(classes)):
        scores = state.scores[head]
        trackers.score(state.trackers, head, x, scores[:8])
        additive.score(state.additive, head, x, row, scores[8:16])
        scores[16] = waves.score(state.waves, head) * 1.0
        sharp, broad = recent.votes(state.memory, head)
        scores[17] = 2.0 * (2 * sharp - near["sharp"]) / (near["sharp"] + 0.5)
        scores[18] = 0.5 * math.log((broad + 0.1) / (max(near["broad"] - broad, 0.0) + 0.1))
        margin = pool.score(state.pool, state.unit) if classes <= 2 else 0.0
        scores[19] = 1.0 * margin / (abs(margin) + 0.003)
        scores[20] = 3.0 * margin
        scores[21] = 0.0
        scores[22] = 0.0
        if state.guard[0]["kind"] == guard.REPEAT:
            scores[22] = 2.0 * (1.0 if state.guard[0]["twin"] == head else -1.0)


@step
def _best(state: State, kind: int) -> tuple[int, float]:
    """The class that leads, and by how much."""
    classes = state.counts[0]["classes"]
    if classes <= 2:
        utility = stacker.score(state.stacker, kind, state.scores[0])
        state.utilities[0], state.utilities[1] = utility, -utility
    else:
        for head in range(classes):
            state.utilities[head] = stacker.score(state.stacker, kind, state.scores[head])
    best = 0
    for index in range(classes):
        if state.utilities[index] > state.utilities[best]:
            best = index
    rival = -math.inf
    for index in range(max(classes, 2)):
        if index != best:
            rival = max(rival, state.utilities[index])
    return best, (state.utilities[best] - rival) / 2


def predict(state: State, row: Row, memo: Singles) -> Verdict:
    counts, watch, signs = state.counts[0], state.guard[0], state.signs
    counts["fresh"] = False
    _look(state, row)
    kind, classes = watch["kind"], counts["classes"]
    best, margin = _best(state, guard.ORDINARY)
    suspect = kind == guard.SUSPECT or (kind == guard.REPEAT and best != watch["twin"])
    if kind != guard.ORDINARY:
        best, margin = _best(state, kind)
    signs[0], signs[1], signs[2] = 1.0, margin, min(margin, 1.5) - margin
    signs[3] = counts["surprise"] * 5.0
    signs[4] = watch["wrong"] * 5.0
    signs[5] = watch["novelty"] * 0.3
    signs[6] = 0.5 if best == 0 else -0.5
    signs[7] = counts["surprise"] * margin * 3.0
    at = gate.memo_size(len(state.gate.ledgers))
    memo[at], memo[at + 1] = kind, classes
    for index in range(8):
        memo[at + 2 + index] = signs[index]
    for head in range(_heads(classes)):
        for index in range(SCORES):
            memo[at + 10 + head * SCORES + index] = state.scores[head, index]
    risk = probit.normal(-min(max(stacker.score(state.calibrator, kind, signs), -5.0), 5.0))[1]
    risk = 0.001 + (1 - 2 * 0.001) * risk
    guess = (
        state.codes[best]
        if classes or state.gate.counts[0]["feedback"] == Feedback.ANSWERED.value
        else NO_LABEL
    )
    chances = state.gate.chances
    for code in range(len(chances)):
        chances[code] = risk
    if guess != NO_LABEL:
        chances[guess] = 1 - risk
    return gate.judge(state.gate, guess, suspect, kind != guard.REPEAT or 0.0 > 0, memo)


def record(state: State, ticket: Ticket) -> None:
    state.counts[0]["fresh"] = True
    gate.record(state.gate, ticket)


def update(state: State, row: Row, ticket: Ticket, label: int) -> None:
    counts, watch, memo = state.counts[0], state.guard[0], ticket.memo
    gate.update(state.gate, ticket, label)
    truth = 0
    while truth < counts["classes"] and state.codes[truth] != label:
        truth += 1
    if truth == counts["classes"]:
        state.codes[truth] = label
        counts["classes"] += 1
        counts["fresh"] = False
    if ticket.age or not counts["fresh"]:
        _look(state, row)
    counts["fresh"] = False
    classes = counts["classes"]

    best, margin = _best(state, guard.ORDINARY)
    chance = 0.01 + 0.98 * probit.normal(margin if best == truth else -margin)[1]
    wrong = ticket.verdict.guess != label
    near = state.memory.counts[0]
    vote = recent.votes(state.memory, truth)[1] / near["broad"]
    misfit, discord = guard.update(state.guard, state.memory, chance, vote)
    excess = wrong - ticket.verdict.risk if ticket.verdict.guess != NO_LABEL else 0.0
    recent.remember(state.memory, row, (1.0 * truth, misfit, discord, excess))

    at = gate.memo_size(len(state.gate.ledgers))
    kind, then = int(memo[at]), int(memo[at + 1])
    if then:
        for index in range(8):
            state.signs[index] = memo[at + 2 + index]
        stacker.update(state.calibrator, kind, state.signs, -1.0 if wrong else 1.0, 0.001, 1e-6)
        if kind != guard.SUSPECT:
            counts["surprise"] += 0.1 * (excess - counts["surprise"])
    if then and _heads(then) == _heads(classes):
        scores = memo[at + 10 :]
        sign = 1.0
        if classes <= 2:
            sign = 1.0 if truth == 0 else -1.0
            for index in range(SCORES):
                state.inputs[index] = scores[index]
        else:
            rival, most = 0, -math.inf
            for head in range(classes):
                utility = 0.0
                for index in range(SCORES):
                    utility += scores[head * SCORES + index] * state.stacker.weights[kind, index]
                if head != truth and utility > most:
                    rival, most = head, utility
            for index in range(SCORES):
                state.inputs[index] = (
                    scores[truth * SCORES + index] - scores[rival * SCORES + index]
                ) / 2
        stacker.update(state.stacker, kind, state.inputs, sign, 0.005, 1e-6)

    if watch["kind"] == guard.SUSPECT or (
        watch["kind"] == guard.REPEAT and watch["twin"] == truth and (best != truth or 1.0 > 0)
    ):
        return
    for head in range(_heads(classes)):
        sign = 1.0 if truth == head else -1.0
        trackers.update(state.trackers, head, sign)
        additive.update(state.additive, head, state.x, row, sign)
        waves.update(state.waves, head, sign)
    if classes <= 2:
        pool.update(state.pool, state.unit, 1.0 if truth == 0 else -1.0)
    scaler.update(state.scaler, row.numbers)


def forget(state: State, ticket: Ticket) -> None:
    gate.forget(state.gate, ticket)


implement(State, predict=predict, record=record, update=update, forget=forget)
