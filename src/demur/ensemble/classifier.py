"""The default classifier: row → experts → guard → stacker → gate.

The stacker and the gate learn from what the experts said when the row was decided. Under delay they
would otherwise trust fast experts that only look good with instant labels.
"""

from typing import Any, NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import NO_LABEL, Floats, Records, Row, Singles, Ticket, Verdict, scalars
from demur.core.jit import step
from demur.core.simd import aligned, load, store
from demur.core.tags import without_ngrams
from demur.ensemble import classes, guard, panel, scaling, stacker
from demur.ensemble.experts import neighbours
from demur.ensemble.history import columns, values
from demur.ensemble.inputs import Inputs, Shape
from demur.ensemble.trees import boosted
from demur.gate import gate, verbs

MOST_HEADS = 48  # With more classes, the experts that need a model for each are retired.

_SURE = 2.3  # The margin, for a risk of 2%, from which a right guess counts as foreseen.
_FORESEEN_BATCH = 8  # Such labels say little, so the stacker learns one for so many.
_REHEARSE_EVERY = 7  # Fresh labels. No calendar but the week shares the period.
_REHEARSED_STALENESS = 1000
ENOUGH_STALE = 1000  # Labels of stale decisions, after which no rehearsal is needed.
_TREES_USED = 0.1  # The stacker's weight from which the trees are worth keeping up to date.
_TREES = panel.COLUMNS["trees"].start
_AS_DECIDED, _AS_FRESH, _AS_STALE = range(3)


class State(NamedTuple):
    counts: Records
    classes: classes.Classes
    scaling: scaling.Scaling
    panel: panel.Panel
    guard: guard.Guard
    stacker: stacker.Stacker
    gate: gate.Gate
    settings: Records
    scores: Floats  # Class × score, for the row at hand.

    @property
    def heads(self) -> int:
        return int(self.settings[0]["heads"])


def memo_layout(shape: Shape) -> dict[str, int]:
    """The sections after the gate's."""
    features = columns.feature_count(shape) * shape.trees
    return stacker.memo_layout(shape.labels) | {"features": features}


def init(shape: Shape, exit_gate: gate.Gate, guarded: bool, assumed: int) -> State:
    """`assumed` is the label code that silence stands for, or NO_LABEL."""
    return State(
        scalars(
            labels=0,
            stale_labels=0,
            foreseen=0,
            burst=0,  # Mistakes in a row, all made before the label of the first had come.
        ),
        classes.init(shape.labels),
        scaling.init(shape),
        panel.init(shape),
        guard.init(guarded),
        stacker.init(shape.labels),
        exit_gate,
        scalars(
            guarded=guarded,
            assumed=assumed,
            heads=shape.heads,
            features=gate.MEMO_SIZE + sum(stacker.memo_layout(shape.labels).values()),
            is_scored=False,  # Whether the row at hand is the last one recorded, as it was scored.
        ),
        aligned((shape.labels, panel.WIDTH), np.float64),
    )


def predict(state: State, row: Row, memo: Singles) -> Verdict:
    state.settings[0]["is_scored"] = False
    inputs = _inputs(state.settings, state.scaling, state.classes, row, memo)
    _score(state.scaling, state.panel, state.guard, inputs, state.scores, True)
    is_stale = gate.staleness(state.gate) >= stacker.STALE_ROWS
    model = stacker.model_for(state.guard.counts[0]["kind"], is_stale)
    stacker.stack(state.stacker, model, state.scores, inputs.known, state.classes.utilities)
    stacker.write_lesson(state.stacker, memo[gate.MEMO_SIZE :])
    proposal = _proposal(state.classes, state.guard, state.panel.neighbours, state.gate)
    if not state.counts[0]["labels"] and inputs.known:  # Early reports have only named classes.
        proposal = gate.Proposal(NO_LABEL, 0.0, proposal.kind, 0.0, False, False)
    return gate.judge(state.gate, row, proposal, memo)


def record(state: State, row: Row, ticket: Ticket) -> None:
    state.settings[0]["is_scored"] = True
    gate.record(state.gate, row, ticket)
    inputs = _inputs(state.settings, state.scaling, state.classes, row, ticket.memo)
    panel.record(state.panel, inputs)
    guard.record(state.guard, inputs.row)
    weight = stacker.weight(state.stacker, state.stacker.lesson[0]["model"], _TREES)
    boosted.schedule(state.panel.trees, inputs.known, weight > _TREES_USED)


def update(state: State, row: Row, ticket: Ticket, label: int) -> None:
    counts, settings, memory = state.counts[0], state.settings[0], state.panel.neighbours
    gate.update(state.gate, row, ticket, label)
    known_before = classes.known(state.classes)
    truth = classes.learn(state.classes, label)
    inputs = _inputs(state.settings, state.scaling, state.classes, row, ticket.memo)
    if ticket.age or not settings["is_scored"] or truth == known_before:
        _score(state.scaling, state.panel, state.guard, inputs, state.scores, False)
    settings["is_scored"] = False
    counts["labels"] += 1

    # The guard goes by what the experts say now. A stale guess can be wrong on an honest row.
    kind, blocked = state.guard.counts[0]["kind"], guard.blocks(state.guard, memory)
    right, utilities = gate.noted_guess(ticket) == label, state.classes.utilities
    stacker.stack(state.stacker, guard.ORDINARY, state.scores, inputs.known, utilities)
    best, margin = classes.leader(state.classes)
    margin = margin if best == truth else -margin
    was_stale = gate.noted_staleness(ticket.memo) >= stacker.STALE_ROWS
    guard.update(
        state.guard, memory, inputs.row, truth, margin, margin < 0 if was_stale else not right
    )

    counts["burst"] = 0 if right else min(counts["burst"], ticket.age) + 1
    # A late label always teaches: how long the experts stay right is then the hard part.
    foreseen = ticket.age == 0 and right and margin > _SURE
    counts["foreseen"] += foreseen
    for lesson in range(3 if ticket.asked else 0):
        labels = 1.0
        if lesson == _AS_DECIDED:
            if foreseen and counts["foreseen"] % _FORESEEN_BATCH:
                continue
            labels = _FORESEEN_BATCH if foreseen else 1 / max(counts["burst"], 1)
            stacker.read_lesson(state.stacker, ticket.memo[gate.MEMO_SIZE :])
            counts["stale_labels"] += was_stale and state.stacker.lesson[0]["known"] > 1
        elif lesson == _AS_FRESH:
            if not was_stale or margin > _SURE:
                continue
        else:
            had_guess = gate.noted_guess(ticket) >= 0
            if had_guess and (
                was_stale
                or counts["stale_labels"] >= ENOUGH_STALE
                or counts["labels"] % _REHEARSE_EVERY
            ):
                continue
            _keep_slow(state.scores, inputs.known)
        if lesson != _AS_DECIDED:
            model = stacker.model_for(kind, lesson == _AS_STALE)
            stacker.stack(state.stacker, model, state.scores, inputs.known, utilities)
        if lesson == _AS_STALE and known_before > 1:
            stale_by = max(gate.noted_staleness(ticket.memo), _REHEARSED_STALENESS)
            proposal = _proposal(state.classes, state.guard, memory, state.gate)
            gate.rehearse(state.gate, proposal, stale_by, label)
        stacker.learn(state.stacker, truth, labels)

    scaling.update(state.scaling, not blocked)
    if not blocked:
        if settings["assumed"] < 0 or label == settings["assumed"]:  # Others were noticed.
            values.note_label(state.panel.history, row, ticket.age, truth)
        else:
            values.locate(state.panel.history, row, True)
        panel.update(state.panel, inputs, truth, foreseen)


def notice(state: State, row: Row, ticket: Ticket, label: int) -> None:
    """A report tells of its card and merchant at once, though no expert can learn it yet."""
    if label != state.settings[0]["assumed"]:
        state.settings[0]["is_scored"] = False
        classes.learn(state.classes, state.settings[0]["assumed"])
        values.note_label(state.panel.history, row, ticket.age, classes.learn(state.classes, label))


def needs_upkeep(state: State) -> bool:
    return (
        panel.needs_upkeep(state.panel)
        | scaling.needs_upkeep(state.scaling)
        | guard.needs_upkeep(state.guard)
    )


def upkeep(state: State, jobs: dict[str, Any]) -> State:
    state.settings[0]["is_scored"] = False
    if scaling.needs_upkeep(state.scaling):
        scaling.upkeep(state.scaling)
    if guard.needs_upkeep(state.guard):
        state = state._replace(guard=guard.upkeep(state.guard))
    boosted.follow(state.panel.trees, state.panel.history.columns)
    experts = panel.upkeep(state.panel, jobs)
    return state if experts is state.panel else state._replace(panel=experts)


@step
def _inputs(
    settings: Records, scaled: scaling.Scaling, taught: classes.Classes, row: Row, memo: Singles
) -> Inputs:
    known = classes.known(taught)
    heads = 1 if known <= 2 else known * (known <= settings[0]["heads"])
    features = memo[settings[0]["features"] :]
    return Inputs(without_ngrams(row), row, scaled.x, scaled.single, features, known, heads)


@step
def _score(
    scaled: scaling.Scaling,
    experts: panel.Panel,
    watch: guard.Guard,
    inputs: Inputs,
    scores: Floats,
    is_new: bool,
) -> None:
    """Make this the row at hand. A row that `is_new` has its features written."""
    scaling.standardise(scaled, inputs.row.numbers)
    guard.inspect(watch, experts.neighbours, inputs)
    values.locate(experts.history, inputs.row, False)
    if is_new and len(inputs.features):
        values.describe(experts.history, inputs.row, inputs.known, inputs.features)
    for block in range(max(inputs.known, 1) * panel.BLOCKS):
        store(scores, 0.0, block)
    panel.score(experts, inputs, scores)


@step
def _keep_slow(scores: Floats, known: int) -> None:
    for index in range(known):
        for block in range(panel.BLOCKS):
            store(scores[index], load(scores[index], block) * load(stacker.IS_SLOW, block), block)


@step
def _proposal(
    taught: classes.Classes, watch: guard.Guard, memory: neighbours.Memory, exit_gate: gate.Gate
) -> gate.Proposal:
    """From the utilities. The margin is the probit of the leader's share of the odds."""
    best = classes.leader(taught)[0]
    guess = classes.propose(taught, best, exit_gate)
    rivals = 0.0 if classes.known(taught) > 1 else 1.0
    for index in range(classes.known(taught)):
        rivals += exit_gate.odds[taught.codes[index]] * (index != best)
    return gate.Proposal(
        guess,
        kalman.probit(1 / (1 + rivals), rivals / (1 + rivals)),
        watch.counts[0]["kind"],
        guard.novelty(watch, memory),
        guard.blocks(watch, memory),
        guard.is_flood(watch, memory),
    )


verbs.implement(
    State,
    **{verb.__name__: verb for verb in (predict, record, update, notice, needs_upkeep, upkeep)},
)
