"""The default classifier: row → experts → guard → stacker → calibrator → gate.

The stacker and the calibrator learn from what the experts said when the row was decided. Under
delay they would otherwise trust fast experts that only look good with instant labels.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Records, Row, Singles, Ticket, Verdict, implement, scalars
from demur.core.jit import step
from demur.core.lanes import aligned
from demur.online import additive, calibrator, classes, experts, gate, guard, probit, stacker
from demur.online import memory as recent
from demur.online.experts import SCORES

_STACKER_PRIOR = 0.02
_STACKER_FLIP = 0.005
_STACKER_DRIFT = 1e-6
_EXCESS_SCALE = 5.0
_NOVELTY_SCALE = 0.9

# The memo, after the gate's part: the row's kind, the classes known, and then the inputs.
_KIND, _KNOWN, _CALIBRATOR = range(3)
_SCORES = _CALIBRATOR + calibrator.MEMO_SIZE


class State(NamedTuple):
    counts: Records
    classes: classes.Classes
    experts: experts.Experts
    guard: Records
    stacker: stacker.Stacker
    contrast: Floats  # Scratch for the stacker's input.
    calibrator: calibrator.Calibrator
    gate: gate.Gate


def memo_size(labels: int, ledgers: int) -> int:
    return gate.memo_size(ledgers) + _SCORES + SCORES * experts.heads(labels)


def init(width: int, labels: int, exit: gate.Gate, guarded: bool, seed: int) -> State:
    return State(
        scalars(fresh=False),  # Whether the row at hand is the last one recorded, as it was scored.
        classes.init(labels),
        experts.init(width, labels, seed),
        guard.init(guarded),
        stacker.init(guard.KINDS, experts.FIRST_WEIGHTS, _STACKER_PRIOR),
        aligned((SCORES,), np.float64),
        calibrator.init(guard.KINDS),
        exit,
    )


def trimmed(state: State) -> State:
    """A view without unused room, to copy from."""
    panel = state.experts._replace(additive=additive.trimmed(state.experts.additive))
    return state._replace(experts=panel)


def predict(state: State, row: Row, memo: Singles) -> Verdict:
    state.counts[0]["fresh"] = False
    around = _look(state, row)
    kind, known = state.guard[0]["kind"], classes.known(state.classes)
    best, margin = _stack(state, guard.ORDINARY)
    withheld = guard.withholds(state.guard, best)
    if kind != guard.ORDINARY:
        best, margin = _stack(state, kind)

    own = memo[gate.memo_size(len(state.gate.ledgers)) :]
    own[_KIND], own[_KNOWN] = kind, known
    for head in range(experts.heads(known)):
        for index in range(SCORES):
            own[_SCORES + head * SCORES + index] = state.experts.scores[head, index]
    novelty = guard.novelty(state.guard, state.experts.memory)
    hints = _EXCESS_SCALE * around.excess, _NOVELTY_SCALE * novelty
    risk = calibrator.risk(state.calibrator, kind, margin, best == 0, hints, own[_CALIBRATOR:])
    guess = classes.propose(state.classes, best, state.gate)
    return gate.judge(state.gate, guess, risk, withheld, guard.earns_credit(state.guard), memo)


def record(state: State, ticket: Ticket) -> None:
    state.counts[0]["fresh"] = True
    gate.record(state.gate, ticket)


def update(state: State, row: Row, ticket: Ticket, label: int) -> None:
    gate.update(state.gate, ticket, label)
    known_before = classes.known(state.classes)
    truth = classes.learn(state.classes, label)
    if ticket.age or not state.counts[0]["fresh"] or truth == known_before:
        _look(state, row)
    state.counts[0]["fresh"] = False

    own = ticket.memo[gate.memo_size(len(state.gate.ledgers)) :]
    kind, verdict, known = int(own[_KIND]), ticket.verdict, classes.known(state.classes)
    admitted = guard.admits(state.guard, truth)
    _remember(state, row, truth, calibrator.excess(verdict, label))
    typical = kind != guard.SUSPECT
    calibrator.update(state.calibrator, kind, own[_CALIBRATOR:], verdict, label, typical)
    if own[_KNOWN] and experts.heads(int(own[_KNOWN])) == experts.heads(known):
        _teach_stacker(state, kind, own[_SCORES:], truth)
    if admitted:
        experts.update(state.experts, row, known, truth)


def forget(state: State, ticket: Ticket) -> None:
    gate.forget(state.gate, ticket)


@step
def _look(state: State, row: Row) -> recent.Marks:
    around = experts.locate(state.experts, row, state.guard[0]["typical_gap"])
    guard.inspect(state.guard, state.experts.memory, around)
    experts.score(state.experts, row, classes.known(state.classes), state.guard)
    return around


@step
def _stack(state: State, kind: int) -> tuple[int, float]:
    """The class that leads under one kind's weights, and its margin."""
    known, utilities = classes.known(state.classes), state.classes.utilities
    for head in range(experts.heads(known)):
        utilities[head] = stacker.score(state.stacker, kind, state.experts.scores[head])
    if known <= 2:
        utilities[1] = -utilities[0]
    return classes.leader(state.classes)


@step
def _remember(state: State, row: Row, truth: int, excess: float) -> None:
    memory = state.experts.memory
    best, margin = _stack(state, guard.ORDINARY)
    chance = 0.01 + 0.98 * probit.normal(margin if best == truth else -margin)[1]
    vote = recent.votes(memory, truth)[1] / memory.counts[0]["broad"]
    misfit, discord = guard.update(state.guard, memory, chance, vote)
    recent.remember(memory, row, truth, recent.Marks(misfit, discord, excess))


@step
def _teach_stacker(state: State, kind: int, scores: Singles, truth: int) -> None:
    """The true class should have led its strongest rival."""
    known, contrast = classes.known(state.classes), state.contrast
    if known <= 2:
        for index in range(SCORES):
            contrast[index] = scores[index] if truth == 0 else -scores[index]
    else:
        rival, most = 0, -math.inf
        for head in range(known):
            for index in range(SCORES):
                contrast[index] = scores[head * SCORES + index]
            utility = stacker.score(state.stacker, kind, contrast)
            if head != truth and utility > most:
                rival, most = head, utility
        for index in range(SCORES):
            contrast[index] = (scores[truth * SCORES + index] - scores[rival * SCORES + index]) / 2
    stacker.update(state.stacker, kind, contrast, 1.0, _STACKER_FLIP, _STACKER_DRIFT)


implement(State, predict=predict, record=record, update=update, forget=forget)
