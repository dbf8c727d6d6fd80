"""The default classifier: row → experts → guard → stacker → gate.

The stacker and the gate learn from what the experts said when the row was decided. Under delay they
would otherwise trust fast experts that only look good with instant labels.
"""

from typing import Any, NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import NO_LABEL, Floats, Records, Row, Singles, Ticket, Verdict, scalars
from demur.core.jit import step
from demur.core.simd import aligned, store
from demur.core.tags import without_ngrams
from demur.ensemble import classes, evidence, guard, panel, scaling, stacker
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
_AS_DECIDED, _AS_FRESH, _AS_STALE = range(3)


class State(NamedTuple):
    counts: Records
    classes: classes.Classes
    scaling: scaling.Scaling
    panel: panel.Panel
    guard: guard.Guard
    stacker: stacker.Stacker
    gate: gate.Gate
    evidence: evidence.Evidence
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
        evidence.init(shape, panel.WIDTH),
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
    memory, history = state.panel.neighbours, state.panel.history
    inputs = _inputs(state.settings, state.scaling, history, state.classes, row, memo)
    _score(state.scaling, state.panel, state.guard, inputs, state.scores, True)
    model = stacker.model_for(gate.staleness(state.gate))
    stacker.stack(state.stacker, model, state.scores, inputs.known, state.classes.utilities)
    stacker.write_lesson(state.stacker, memo[gate.MEMO_SIZE :])
    proposal = _proposal(state.classes, state.guard, memory, state.gate)
    if not state.counts[0]["labels"] and inputs.known:  # Early reports have only named classes.
        proposal = gate.plain(NO_LABEL, 0.0)
    return gate.judge(state.gate, row, proposal, memo)


def explain(state: State, row: Row, memo: Singles, out: Singles) -> None:
    history, credits = state.panel.history, state.evidence.credits
    inputs = _inputs(state.settings, state.scaling, history, state.classes, row, memo)
    contest, listed = credits.contest[0], state.stacker.classes
    contest["is_binary"] = inputs.known <= 2
    contest["leader"] = classes.leader(state.classes)[0]
    contest["rival"] = 1 - contest["leader"] if inputs.known <= 2 else listed[1]
    has_trees = boosted.has_scores(state.panel.trees, inputs.known)
    stacker.write_shares(
        state.stacker, state.stacker.lesson[0]["model"], has_trees, credits.weights
    )
    scaling.write_centred(state.scaling, credits.centred)
    evidence.clear(credits, history, len(inputs.row.tokens))
    panel.explain(state.panel, inputs, credits)
    evidence.write(state.evidence, history, inputs, out)


def record(state: State, row: Row, ticket: Ticket) -> None:
    state.settings[0]["is_scored"] = True
    gate.record(state.gate, row, ticket)
    history, model = state.panel.history, state.stacker.lesson[0]["model"]
    inputs = _inputs(state.settings, state.scaling, history, state.classes, row, ticket.memo)
    panel.record(state.panel, inputs)
    guard.record(state.guard, inputs.row)
    weight = stacker.weight(state.stacker, model, stacker.TREES)
    boosted.schedule(state.panel.trees, inputs.known, weight, _was_stale(ticket))


def update(state: State, row: Row, ticket: Ticket, label: int) -> None:
    settings, memory, history = state.settings[0], state.panel.neighbours, state.panel.history
    gate.update(state.gate, row, ticket, label)
    known_before = classes.known(state.classes)
    truth = classes.learn(state.classes, label)
    inputs = _inputs(state.settings, state.scaling, history, state.classes, row, ticket.memo)
    if ticket.age or not settings["is_scored"] or truth == known_before:
        _score(state.scaling, state.panel, state.guard, inputs, state.scores, False)
    settings["is_scored"] = False
    state.counts[0]["labels"] += 1

    stacker.stack(state.stacker, stacker.FRESH, state.scores, inputs.known, state.classes.utilities)
    best, margin = classes.leader(state.classes)
    margin, right = margin if best == truth else -margin, gate.noted_guess(ticket) == label
    # Other labels are no fair sample. And a new class is one that every expert ranks last.
    if ticket.asked and truth < known_before:
        share = state.panel.shares.labels[truth] / state.counts[0]["labels"]
        taught = state.counts, state.classes, state.stacker, state.scores
        _teach_stacker(*taught, state.guard, memory, state.gate, ticket, truth, share, margin)

    # The guard goes by what the experts say now, since a stale guess can miss an honest row.
    blocked, missed = (
        guard.blocks(state.guard, memory),
        margin < 0 if _was_stale(ticket) else not right,
    )
    guard.update(state.guard, memory, inputs.row, truth, margin, missed)
    scaling.update(state.scaling, not blocked)
    if not blocked:
        # A late label always teaches: how long the experts stay right is then the hard part.
        panel.update(state.panel, inputs, truth, ticket.age == 0 and right and margin > _SURE)
        if settings["assumed"] == NO_LABEL or label == settings["assumed"]:  # Others were noticed.
            values.note_label(history, row, ticket.age, truth)


def notice(state: State, row: Row, ticket: Ticket, label: int) -> None:
    """A report tells of its card and merchant at once, though no expert can learn it yet."""
    if label != state.settings[0]["assumed"]:
        state.settings[0]["is_scored"] = False
        classes.learn(state.classes, state.settings[0]["assumed"])
        values.locate(state.panel.history, row)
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
    settings: Records,
    scaled: scaling.Scaling,
    history: values.History,
    taught: classes.Classes,
    row: Row,
    memo: Singles,
) -> Inputs:
    known = classes.known(taught)
    heads = 1 if known <= 2 else known * (known <= settings[0]["heads"])
    features = memo[settings[0]["features"] :]
    keys = history.keys[: history.columns.counts[0]["columns"]]
    return Inputs(without_ngrams(row), row, scaled.x, scaled.single, keys, features, known, heads)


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
    values.locate(experts.history, inputs.row)
    if is_new and len(inputs.features):
        values.describe(experts.history, inputs.row, inputs.known, inputs.features)
    for block in range(max(inputs.known, 1) * panel.BLOCKS):
        store(scores, 0.0, block)
    panel.score(experts, inputs, scores)
    if not boosted.has_scores(experts.trees, inputs.known):
        stacker.stand_in_for_trees(scores, inputs.known)


@step
def _teach_stacker(
    counts: Records,
    taught: classes.Classes,
    weights: stacker.Stacker,
    scores: Floats,
    watch: guard.Guard,
    memory: neighbours.Memory,
    exit_gate: gate.Gate,
    ticket: Ticket,
    truth: int,
    share: float,
    margin: float,
) -> None:
    """A label teaches the weights that decided its row, and lets the others rehearse.

    Labels that come late still come in order, so to the experts each is fresh. And with fresh
    labels, the slow experts alone show how stale decisions would fare. `margin` is the present one.
    """
    own, was_stale, label = counts[0], _was_stale(ticket), taught.codes[truth]
    guess, known = gate.noted_guess(ticket), classes.known(taught)
    own["burst"] = 0 if guess == label else min(own["burst"], ticket.age) + 1
    for lesson in range(3):
        labels = 1.0
        if margin > _SURE and lesson == (_AS_FRESH if was_stale else _AS_DECIDED):
            own["foreseen"] += 1
            labels = _FORESEEN_BATCH * (own["foreseen"] % _FORESEEN_BATCH == 0)
        if lesson == _AS_FRESH:
            labels *= was_stale
        elif lesson == _AS_STALE and guess != NO_LABEL:
            is_needed = not was_stale and own["stale_labels"] < ENOUGH_STALE
            labels *= is_needed and own["labels"] % _REHEARSE_EVERY == 0
        if not labels:
            continue
        if lesson == _AS_DECIDED:
            labels /= max(own["burst"], 1)
            own["stale_labels"] += was_stale and guess != NO_LABEL
            stacker.read_lesson(weights, ticket.memo[gate.MEMO_SIZE :])
        else:
            if lesson == _AS_STALE:
                stacker.keep_slow(scores, known)
            model = stacker.STALE if lesson == _AS_STALE else stacker.FRESH
            stacker.stack(weights, model, scores, known, taught.utilities)
        if lesson == _AS_STALE and known > 1:
            stale_by = max(gate.noted_staleness(ticket.memo), _REHEARSED_STALENESS)
            gate.rehearse(exit_gate, _proposal(taught, watch, memory, exit_gate), stale_by, label)
        # After a row without a guess, real stale lessons will soon come.
        if (lesson != _AS_STALE or guess != NO_LABEL) and not guard.blocks(watch, memory):
            stacker.learn(weights, truth, share, labels)


@step
def _was_stale(ticket: Ticket) -> bool:
    return stacker.model_for(gate.noted_staleness(ticket.memo)) == stacker.STALE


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
    **{
        verb.__name__: verb
        for verb in (predict, explain, record, update, notice, needs_upkeep, upkeep)
    },
)
