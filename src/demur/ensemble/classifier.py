"""The default classifier: row → experts → guard → stacker → gate.

The stacker and the gate learn from what the experts said when the row was decided. Under
delay they would otherwise trust fast experts that only look good with instant labels.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core import regression as stacker
from demur.core.contract import (
    Floats,
    Records,
    Row,
    Singles,
    Ticket,
    Verdict,
    scalars,
)
from demur.core.jit import step
from demur.core.simd import aligned
from demur.ensemble import classes, guard
from demur.ensemble import panel as experts
from demur.ensemble.experts import additive
from demur.ensemble.experts import neighbours as recent
from demur.ensemble.panel import BLOCKS
from demur.gate import gate, verbs

_STACKER_PRIOR = 0.04
_SURE = 0.02  # The risk below which a right guess counts as foreseen.
_STACKER_FLIP = 0.005
_STACKER_DRIFT = 1e-6

# The memo, after the gate's part: the classes known, and then the stacker's inputs.
_KNOWN, _SCORES = range(2)
_PER_HEAD = 8 * BLOCKS


class State(NamedTuple):
    counts: Records
    classes: classes.Classes
    experts: experts.Experts
    guard: guard.Guard
    stacker: stacker.Stacker
    contrast: Floats  # Scratch for the stacker's input.
    gate: gate.Gate


State.UNSAVED = ("gate",)  # type: ignore[attr-defined]


def memo_size(labels: int) -> int:
    return _SCORES + _PER_HEAD * experts.heads(labels)


def init(width: int, labels: int, exit_gate: gate.Gate, guarded: bool, seed: int) -> State:
    return State(
        scalars(
            fresh=False,  # Whether the row at hand is the last one recorded, as it was scored.
            burst=0,  # Mistakes in a row, all made before the label of the first had come.
        ),
        classes.init(labels),
        experts.init(width, labels, seed),
        guard.init(guarded),
        stacker.init(guard.KINDS, experts.FIRST_WEIGHTS, _STACKER_PRIOR),
        aligned((BLOCKS, 8), np.float64),
        exit_gate,
    )


def trimmed(state: State) -> State:
    """A view without unused room, to copy from."""
    panel = state.experts._replace(additive=additive.trimmed(state.experts.additive))
    return state._replace(experts=panel)


def predict(state: State, row: Row, memo: Singles) -> Verdict:
    state.counts[0]["fresh"] = False
    _look(state, row)
    kind, known = state.guard.counts[0]["kind"], classes.known(state.classes)
    best, margin = _stack(state, kind)

    own = memo[gate.MEMO_SIZE :]
    own[_KNOWN] = known
    for head in range(experts.heads(known)):
        noted, scores = own[_SCORES + head * _PER_HEAD :], state.experts.scores[head]
        for block in range(BLOCKS):
            for lane in range(8):
                noted[8 * block + lane] = scores[block, lane]
    novelty = guard.novelty(state.guard, state.experts.memory)
    guess = classes.propose(state.classes, best, state.gate)
    flood = guard.is_flood(state.guard, state.experts.memory)
    blocked = guard.blocks(state.guard, state.experts.memory)
    proposal = gate.Proposal(guess, margin, kind, novelty, blocked, flood)
    return gate.judge(state.gate, row, proposal, memo)


def record(state: State, row: Row, ticket: Ticket) -> None:
    state.counts[0]["fresh"] = True
    gate.record(state.gate, row, ticket)


def update(state: State, row: Row, ticket: Ticket, label: int) -> None:
    counts = state.counts[0]
    gate.update(state.gate, row, ticket, label)
    known_before = classes.known(state.classes)
    truth = classes.learn(state.classes, label)
    if ticket.age or not counts["fresh"] or truth == known_before:
        _look(state, row)
    counts["fresh"] = False

    own = ticket.memo[gate.MEMO_SIZE :]
    kind, known = gate.noted_kind(ticket.memo), classes.known(state.classes)
    right = gate.noted_guess(ticket) == label
    blocked = guard.blocks(state.guard, state.experts.memory)
    best, margin = _stack(state, guard.ORDINARY)
    margin = margin if best == truth else -margin
    _remember(state, row, truth, margin, not right)
    counts["burst"] = 0 if right else min(counts["burst"], ticket.age) + 1
    # A late label always teaches: how long the experts stay right is then the hard part.
    foreseen = ticket.age == 0 and right and gate.noted_risk(ticket.memo) < _SURE
    if not foreseen and own[_KNOWN] and experts.heads(int(own[_KNOWN])) == experts.heads(known):
        _teach_stacker(state, kind, own[_SCORES:], truth)
    if not blocked:
        experts.update(state.experts, row, known, truth, foreseen)


@step
def _look(state: State, row: Row) -> None:
    around = experts.locate(state.experts, row, state.guard.counts[0]["typical_gap"])
    guard.inspect(state.guard, state.experts.memory, row, around)
    experts.score(state.experts, row, classes.known(state.classes), state.guard.counts[0]["twin"])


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
def _remember(state: State, row: Row, truth: int, margin: float, missed: bool) -> None:
    memory = state.experts.memory
    refuted = guard.refutes(state.guard, memory, truth)
    marks = guard.update(state.guard, memory, row, margin, state.experts.support[truth], missed)
    if not refuted:
        recent.remember(memory, row, truth, marks)


@step
def _teach_stacker(state: State, kind: int, noted: Singles, truth: int) -> None:
    """The true class should have led its strongest rival."""
    known, contrast = classes.known(state.classes), state.contrast
    if known <= 2:
        _contrast(contrast, noted, 0, 1.0 if truth == 0 else -1.0, 0, 0.0)
    else:
        rival, most = 0, -math.inf
        for head in range(known):
            _contrast(contrast, noted, head, 1.0, 0, 0.0)
            utility = stacker.score(state.stacker, kind, contrast)
            if head != truth and utility > most:
                rival, most = head, utility
        _contrast(contrast, noted, truth, 0.5, rival, -0.5)
    weight = 1 / max(state.counts[0]["burst"], 1)  # A burst is one mistake, repeated.
    stacker.update(state.stacker, kind, contrast, weight, _STACKER_FLIP, _STACKER_DRIFT)


@step
def _contrast(out: Floats, noted: Singles, one: int, a: float, other: int, b: float) -> None:
    """Write a times one head's noted scores, plus b times the other's."""
    ones, others = noted[one * _PER_HEAD :], noted[other * _PER_HEAD :]
    for block in range(BLOCKS):
        for lane in range(8):
            out[block, lane] = a * ones[8 * block + lane] + b * others[8 * block + lane]


verbs.implement(State, predict=predict, record=record, update=update)
