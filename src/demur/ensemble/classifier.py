"""The default classifier: row → experts → guard → stacker → gate.

The stacker and the gate learn from what the experts said when the row was decided. Under delay they
would otherwise trust fast experts that only look good with instant labels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Feedback,
    Floats,
    Floats32,
    Prediction,
    Reason,
    Records,
    Row,
    scalars,
)
from demur.core.simd import aligned, store
from demur.core.steps import step
from demur.core.tags import without_ngrams
from demur.ensemble import (
    classes,
    explanation,
    guard,
    missing_columns,
    novelty,
    panel,
    quotas,
    scaling,
    stacker,
    text_feature,
)
from demur.ensemble.history import columns, values
from demur.ensemble.inputs import Inputs, Shape
from demur.ensemble.trees import boosted, soft_labels
from demur.policy import backlog, gate, memos, reviews, verbs

MOST_HEADS = 48  # With more classes, the one-against-the-rest experts are switched off.

_CONFIDENT_MARGIN = 2.3  # A risk of 2%. A row guessed right with this margin is easy.
_EASY_STRIDE = 8  # One easy row in this many is learned, with this sample weight.
# A CUSUM test (Page, 1954) on the mistakes detects a change of concept.
_CUSUM_RELIEF = 4  # Subtracted for a right guess, so the sum grows only above 80% error.
_CUSUM_THRESHOLD = 20  # Mistakes beyond those that one label delay can explain.
_REHEARSE_EVERY = 7  # Fresh labels between rehearsals. A prime avoids most periods in the data.
_REHEARSED_STALENESS = 1000
ENOUGH_STALE = 1000  # Labels of stale decisions, after which no rehearsal is needed.


class State(NamedTuple):
    """Everything that the default classifier has learned, and its scratch space."""

    counts: Records
    classes: classes.Classes
    scaling: scaling.Scaling
    panel: panel.Panel
    guard: guard.Guard
    quotas: quotas.Quotas
    novelty: novelty.Novelty
    missing_columns: missing_columns.MissingColumns
    stacker: stacker.Stacker
    gate: gate.Gate
    explainer: explanation.Explainer
    settings: Records
    scores: Floats  # Class × score, for the current row.

    @property
    def heads(self) -> int:
        """The number of one-against-the-rest models that each expert has room for."""
        return int(self.settings[0]["heads"])


def memo_layout(shape: Shape) -> dict[str, int]:
    """Return the sizes of the sections that follow the gate's in a pending row's memo."""
    features = columns.feature_count(shape) * shape.trees
    return stacker.memo_layout(shape.labels) | {"quotas": quotas.MEMO_SIZE, "features": features}


def init(shape: Shape, exit_gate: gate.Gate, guarded: bool) -> State:
    """Return a blank classifier that decides through `exit_gate`."""
    taught = classes.init(shape.labels)
    if shape.assumed != NO_LABEL:  # The histories need the assumed label to be class 0.
        classes.learn(taught, shape.assumed)
    experts = panel.init(shape)
    quotas_at = gate.MEMO_SIZE + sum(stacker.memo_layout(shape.labels).values())
    return State(
        scalars(
            labels=0,
            stale_labels=0,
            foreseen=0,  # Easy rows so far.
            burst=0,  # Mistakes in a row, all made before the label of the first had come.
            losses=0,  # A CUSUM of mistakes.
        ),
        taught,
        scaling.init(shape),
        experts,
        guard.init(guarded),
        quotas.init(experts.neighbours),
        novelty.init(len(experts.embeddings.x)),
        missing_columns.init(len(shape.kinds), shape.columns),
        stacker.init(shape.labels),
        exit_gate,
        explanation.init(shape, panel.WIDTH),
        scalars(
            guarded=guarded,
            assumed=shape.assumed,
            heads=shape.heads,
            quotas=quotas_at,  # Where these two sections start in a memo.
            features=quotas_at + quotas.MEMO_SIZE,
            is_scored=False,  # Whether the current row is the last one recorded, as it was scored.
        ),
        aligned((shape.labels, panel.WIDTH), np.float64),
    )


def predict(state: State, row: Row, memo: Floats32) -> Prediction:
    """Score a row, stack the scores and let the gate decide. The memo keeps the scores."""
    state.settings[0]["is_scored"] = False
    inputs, model = _inputs(state, row, memo, 1.0), stacker.model_for(gate.staleness(state.gate))
    _score(state, inputs, True)
    novelty.inspect(state.novelty, state.panel.embeddings)
    is_held = _is_held(state, inputs.row, model, memo[state.settings[0]["quotas"] :])
    _stack(state, stacker.SURGE if guard.is_surge(state.guard) else model)
    stacker.write_example(state.stacker, memo[gate.MEMO_SIZE :])
    if backlog.is_sweeping(state.gate.backlog):
        _stack_waiting(state)
    proposal = _proposal(state, is_held)
    if not state.counts[0]["labels"] and classes.known(state.classes):  # No label is learned yet.
        proposal = gate.plain(NO_LABEL, 0.0)
    judged = _unless_novel(state, gate.judge(state.gate, row, proposal, memo))
    return missing_columns.checked(state.missing_columns, row, judged, _may_abstain(state))


def explain(state: State, row: Row, memo: Floats32, out: Floats32) -> None:
    """Write the inputs that moved the last prediction most, in the form of `evidence`."""
    inputs, attributions = _inputs(state, row, memo, 1.0), state.explainer.attributions
    comparison, model = attributions.comparison[0], state.stacker.example[0]["model"]
    comparison["is_binary"] = inputs.known <= 2
    comparison["leader"] = classes.leader(state.classes)[0]
    comparison["rival"] = (
        1 - comparison["leader"] if inputs.known <= 2 else state.stacker.classes[1]
    )
    has_trees = boosted.has_scores(state.panel.trees, inputs.known)
    stacker.write_effective_weights(state.stacker, model, has_trees, attributions.weights)
    if boosted.corrects_bias(state.panel.trees, inputs.known):
        stacker.drop_biased(attributions.weights)
    text_feature.add_indirect_weight(state.panel, inputs, attributions.weights)
    scaling.write_centred(state.scaling, attributions.centred)
    explanation.clear(state.explainer, state.panel.history, len(inputs.row.tokens))
    panel.explain(state.panel, inputs, attributions)
    history, codes = state.panel.history, state.classes.codes
    explanation.write(state.explainer, history, state.scaling, codes, inputs, out)


def record(state: State, row: Row, context: DecisionContext) -> None:
    """Count a decided row in the gate, the histories and the trees' schedule."""
    state.settings[0]["is_scored"] = True
    gate.record(state.gate, row, context)
    missing_columns.record(state.missing_columns, row)
    if not backlog.is_sweeping(state.gate.backlog):  # A waiting row was counted when it came.
        novelty.record(state.novelty, state.panel.embeddings)
    sample_weight = 0.0 if gate.is_unseen(state.gate, context) else 1.0
    inputs, model = _inputs(state, row, context.memo, sample_weight), _model_then(context)
    panel.record(state.panel, inputs)
    guard.record(state.guard, inputs.row)
    if _has_quotas(state, model):
        noted = context.memo[state.settings[0]["quotas"] :]
        quotas.record(state.quotas, state.panel.neighbours, noted)
    if context.asked and _has_soft_labels(state):
        trees = state.panel.trees
        number, groups = (
            gate.row_number(state.gate, context),
            min(inputs.known, boosted.MOST_GROUPS),
        )
        soft_labels.record(trees.soft_labels, number, trees.cells, groups)
    weight = stacker.weight(state.stacker, model, stacker.TREES)
    boosted.schedule(state.panel.trees, inputs.known, weight, model == stacker.STALE)


def update(state: State, row: Row, context: DecisionContext, label: int) -> None:
    """Learn a row's label: in the gate, the stacker, the guard and then the experts."""
    settings, memory = state.settings[0], state.panel.neighbours
    known_before = classes.known(state.classes)
    truth = classes.learn(state.classes, label)
    inputs = _inputs(state, row, context.memo, gate.training_weight(state.gate, context))
    was_stale = _model_then(context) == stacker.STALE
    if context.age or not settings["is_scored"] or truth == known_before:
        _score(state, inputs, False)
    settings["is_scored"] = False
    state.counts[0]["labels"] += 1
    missing_columns.update(state.missing_columns, row)
    if context.asked and _has_soft_labels(state):
        assumes = settings["assumed"] != NO_LABEL
        number, group = gate.row_number(state.gate, context), truth % boosted.MOST_GROUPS
        soft_labels.observe(state.panel.trees.soft_labels, number, group, assumes)

    _stack(state, stacker.FRESH)
    best, margin = classes.leader(state.classes)
    margin, right = margin if best == truth else -margin, gate.noted_guess(context) == label
    blocked, is_surge = guard.blocks(state.guard, memory), guard.is_surge(state.guard)
    noted = context.memo[settings["quotas"] :]
    was_held = noted[quotas.HELD] > 0
    _update_gate(state, row, context, label, blocked and was_stale)
    if context.asked:
        is_suspect = blocked or context.memo[memos.KIND] == guard.SUSPECT
        quotas.update(state.quotas, noted, context.memo[memos.RISK], not right, is_suspect)
    state.counts[0]["foreseen"] += margin > _CONFIDENT_MARGIN
    is_sampled = state.counts[0]["foreseen"] % _EASY_STRIDE == 0
    weight = 1.0 * (_EASY_STRIDE * is_sampled if margin > _CONFIDENT_MARGIN else 1)
    # Unsolicited labels are a biased sample, and no expert could have scored a new class.
    if context.asked and truth < known_before:
        novelty.update(state.novelty, state.panel.embeddings, context)
        _update_stacker(state, context, truth, weight, blocked or (was_held and not is_surge))
        _rehearse(state, context, label)
    if reviews.was_queued(state.gate, context) and known_before > 1 and not blocked:
        _stack_waiting(state)
        now = _proposal(state, False)
        reviews.retest(state.gate, now.guess, now.margin, now.novelty, label)

    # The guard goes by what the experts say now, since a stale guess can miss an honest row.
    was_calm, missed = not guard.repeats_surge(state.guard), margin < 0 if was_stale else not right
    guard.update_alarm(state.guard, missed, state.panel.shares.labels)
    guard.update(state.guard, memory, inputs.row, truth, margin)
    if was_calm and guard.repeats_surge(state.guard):
        stacker.copy(state.stacker, _model_then(context), stacker.SURGE)
    scaling.update(state.scaling, not blocked)
    if not blocked:
        # Copies of a few rows must not outweigh all the others.
        if not (is_surge and (right or was_held)):
            # Late labels are never subsampled, since the experts must then stay right for longer.
            if context.age or not right:
                weight = 1.0
            elif weight > 1 and _is_easy_for_slow_experts(state, truth):
                weight = 0.0
            panel.update(state.panel, inputs, truth, weight)
        if settings["assumed"] == NO_LABEL:
            values.count_label(state.panel.history, row, context.age, truth)
        elif label == settings["assumed"]:  # `notice` has counted any other label.
            values.count_assumed_label(state.panel.history, row, context.age)


def notice(state: State, row: Row, context: DecisionContext, label: int) -> None:
    """Count a reported label in its entities' histories now. Experts wait until the row matures."""
    if label != state.settings[0]["assumed"]:
        state.settings[0]["is_scored"] = False
        truth = classes.learn(state.classes, label)
        number, group = gate.row_number(state.gate, context), truth % boosted.MOST_GROUPS
        soft_labels.notice(state.panel.trees.soft_labels, number, group)
        values.locate(state.panel.history, row)
        values.count_label(state.panel.history, row, context.age, truth)


def revise(state: State, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Learn a label that was reported after its row had matured, in the gate and the trees.

    The trees get the row a second time, now with its true label (Ktena and others, 2019). They
    would otherwise never learn a kind of row that is always reported late.
    """
    gate.revise(state.gate, row, context, assumed, label)
    if context.memo[memos.KIND] != guard.SUSPECT:
        truth = classes.learn(state.classes, label)
        inputs = _inputs(state, row, context.memo, gate.training_weight(state.gate, context))
        boosted.score(state.panel.trees, inputs, state.scores, stacker.TREES)
        boosted.update(state.panel.trees, inputs, truth, 1.0)


def forget(state: State, context: DecisionContext) -> None:
    """Note that a row's label will never come."""
    gate.forget(state.gate, context)
    soft_labels.remove(state.panel.trees.soft_labels, gate.row_number(state.gate, context))


def needs_maintenance(state: State) -> bool:
    """Return whether any part must grow its arrays or refit."""
    return (
        panel.needs_maintenance(state.panel)
        | scaling.needs_maintenance(state.scaling)
        | guard.needs_maintenance(state.guard)
    )


def maintenance(state: State, jobs: dict[str, Any]) -> State:
    """Grow arrays and refit where needed, and return the state to continue with."""
    state.settings[0]["is_scored"] = False
    if scaling.needs_maintenance(state.scaling):
        scaling.maintenance(state.scaling)
        return state  # Asking each expert is slow in Python, and the driver asks them anyway.
    if guard.needs_maintenance(state.guard):
        state = state._replace(guard=guard.maintenance(state.guard))
    boosted.link_columns(state.panel.trees, state.panel.history.columns)
    experts = panel.maintenance(state.panel, jobs)
    return state if experts is state.panel else state._replace(panel=experts)


@step
def _may_abstain(state: State) -> bool:
    """Return whether an answer of the gate's may be withheld.

    A budget's cap is hard, and where only answers get labels, abstaining would teach nothing.
    """
    return not (reviews.has_budget(state.gate) or gate.explores(state.gate))


@step
def _unless_novel(state: State, judged: Prediction) -> Prediction:
    """Return the gate's prediction, or an abstention if the row resembles no known label."""
    is_open = judged.reason == Reason.ANSWERED.value or judged.reason == Reason.UNCERTAIN.value
    may_abstain = is_open and _may_abstain(state)
    if may_abstain and novelty.is_novel(state.novelty):
        reason = Reason.NOVEL.value
        return Prediction(judged.guess, judged.risk, reason, False, judged.priority, math.nan)
    return judged


@step
def _inputs(state: State, row: Row, memo: Floats32, sample_weight: float) -> Inputs:
    known, settings, history = classes.known(state.classes), state.settings[0], state.panel.history
    return Inputs(
        without_ngrams(row),
        row,
        state.scaling.x,
        state.scaling.single,
        history.keys[: history.columns.counts[0]["columns"]],
        memo[settings["features"] :],
        known,
        1 if known <= 2 else known * (known <= settings["heads"]),
        sample_weight,
    )


@step
def _score(state: State, inputs: Inputs, is_new: bool) -> None:
    """Make this the current row, and write the experts' scores.

    A row that `is_new` also has its history features written.
    """
    scaling.standardise(state.scaling, inputs.row.numbers)
    guard.inspect(state.guard, state.panel.neighbours, inputs)
    values.locate(state.panel.history, inputs.row)
    if is_new and len(inputs.features):
        values.write_features(state.panel.history, inputs.row, inputs.known, inputs.features)
    for block in range(max(inputs.known, 1) * panel.BLOCKS):
        store(state.scores, 0.0, block)
    panel.score_all_but_trees(state.panel, inputs, state.scores)
    if is_new:
        text_feature.write(state.panel, inputs, state.scores)
    boosted.score(state.panel.trees, inputs, state.scores, stacker.TREES)
    if not boosted.has_scores(state.panel.trees, inputs.known):
        stacker.stand_in_for_trees(state.scores, inputs.known)
    elif boosted.corrects_bias(state.panel.trees, inputs.known):
        for index in range(inputs.known):
            stacker.drop_biased(state.scores[index])


@step
def _has_soft_labels(state: State) -> bool:
    """Return whether the trees may fit pending rows.

    That needs every row to await a label. A review queue orders rows by what the model sees, so its
    waits say nothing more about their labels.
    """
    has_trees = len(state.panel.trees.slots) > 0
    return has_trees and state.gate.regimes[0]["feedback"] == Feedback.ALL.value


@step
def _has_quotas(state: State, model: int) -> bool:
    """Return whether quotas apply. If only answers get labels, held rows could never earn one."""
    is_guarded = state.settings[0]["guarded"] > 0
    return is_guarded and model == stacker.STALE and not gate.explores(state.gate)


@step
def _is_held(state: State, row: Row, model: int, noted: Floats32) -> bool:
    """Return whether the current row is over its quota, and fill that section of its memo."""
    for index in range(quotas.MEMO_SIZE):
        noted[index] = 0.0
    if _has_quotas(state, model):
        is_flagged = state.guard.counts[0]["flag"] > 0
        if quotas.inspect(state.quotas, state.panel.neighbours, row, is_flagged, noted):
            guard.acquit(state.guard)
    return noted[quotas.HELD] > 0


@step
def _update_gate(
    state: State, row: Row, context: DecisionContext, label: int, is_suspect: bool
) -> None:
    """Give the gate a label, of a row that the guard may have come to suspect since its decision.

    Such a row's mistake counts against the target, but is no evidence about other rows.
    """
    memo = context.memo
    kind, flood = memo[memos.KIND], memo[memos.FLOOD]
    if is_suspect:
        memo[memos.KIND], memo[memos.FLOOD] = guard.SUSPECT, True
    gate.update(state.gate, row, context, label)
    memo[memos.KIND], memo[memos.FLOOD] = kind, flood  # A saved memo is not written again.


@step
def _stack(state: State, model: int) -> None:
    known, utilities = classes.known(state.classes), state.classes.utilities
    stacker.stack(state.stacker, model, state.scores, known, utilities)


@step
def _stack_slow(state: State) -> None:
    """Stack only the slow experts, with the stale weights. This erases the fast experts' scores."""
    stacker.keep_slow(state.scores, classes.known(state.classes))
    _stack(state, stacker.STALE)


@step
def _stack_waiting(state: State) -> None:
    """Stack for a row from the queue, of which the latest labels say nothing in particular."""
    stacker.keep_slow(state.scores, classes.known(state.classes))
    _stack(state, stacker.FRESH)


@step
def _update_stacker(
    state: State, context: DecisionContext, truth: int, labels: float, blocked: bool
) -> None:
    """Train the stacker on the scores from decision time, with the sample weight `labels`.

    The row's present scores must just have been stacked with the fresh weights.
    """
    counts, label = state.counts[0], state.classes.codes[truth]
    share = state.panel.shares.labels[truth] / counts["labels"]
    if _model_then(context) == stacker.STALE:
        # Also train the fresh weights, which the guard uses. Late labels still come in order.
        if labels and not blocked and not guard.is_surge(state.guard):
            stacker.learn(state.stacker, truth, share, labels)
        counts["stale_labels"] += gate.noted_guess(context) != NO_LABEL
        labels = 1.0
    is_right = gate.noted_guess(context) == label
    counts["burst"] = 0 if is_right else min(counts["burst"], context.age) + 1
    change = context.age + _CUSUM_THRESHOLD
    losses = counts["losses"] + (-_CUSUM_RELIEF if is_right else 1)
    counts["losses"] = min(max(losses, 0), change + _CUSUM_THRESHOLD)
    if labels:
        stacker.read_example(state.stacker, context.memo[gate.MEMO_SIZE :])
        if not blocked or state.stacker.example[0]["model"] == stacker.SURGE:
            maturity = gate.maturity(state.gate, context)
            # Mistakes within one label delay are correlated, so each counts less than the last.
            # A longer run is a change of concept, and counts in full.
            is_change = counts["losses"] > change
            weight = labels * maturity / (1 if is_change else max(counts["burst"], 1))
            weight *= gate.training_weight(state.gate, context)
            stacker.learn(state.stacker, truth, 0.0 if is_change else share, weight)


@step
def _is_easy_for_slow_experts(state: State, truth: int) -> bool:
    """Return whether the slow experts alone are right and fairly confident, and may skip the row.

    If they skipped every label that the fast ones predict, then where labels come in runs they
    would train only on the rows that end a run, and do worse than chance.
    """
    _stack_slow(state)
    best, margin = classes.leader(state.classes)
    return best == truth and margin > _CONFIDENT_MARGIN / 2


@step
def _rehearse(state: State, context: DecisionContext, label: int) -> None:
    """Calibrate the gate on a simulated stale decision, until it has seen enough real ones.

    The slow experts stand in for a stale model. The stacker must not train on this, since the small
    differences between them leak the latest labels.
    """
    counts, known = state.counts[0], classes.known(state.classes)
    is_needed = _model_then(context) == stacker.FRESH and counts["stale_labels"] < ENOUGH_STALE
    is_sampled = is_needed and counts["labels"] % _REHEARSE_EVERY == 0
    had_guess = gate.noted_guess(context) != NO_LABEL
    if known > 1 and (is_sampled or not had_guess):
        _stack_slow(state)
        staleness = max(gate.noted_staleness(context.memo), _REHEARSED_STALENESS)
        spacing = _REHEARSE_EVERY if had_guess else 1
        gate.rehearse(state.gate, _proposal(state, False), staleness, label, spacing)


@step
def _model_then(context: DecisionContext) -> int:
    """Return whether labels were fresh or stale when the row was decided."""
    return stacker.model_for(gate.noted_staleness(context.memo))


@step
def _proposal(state: State, is_held: bool) -> gate.Proposal:
    """Return the guess for the gate. Its margin is its log-odds over its rivals, as a probit.

    Their odds are combined by the 2-norm. In a plain sum, many remote rivals outweigh a close one.
    """
    taught, memory = state.classes, state.panel.neighbours
    best = classes.leader(taught)[0]
    guess = classes.propose(taught, best, state.gate)
    rivals = 0.0 if classes.known(taught) > 1 else 1.0
    for index in range(classes.known(taught)):
        rivals += state.gate.odds[taught.codes[index]] ** 2 * (index != best)
    is_suspect = is_held or guard.blocks(state.guard, memory)
    return gate.Proposal(
        guess,
        -math.log(max(rivals, 1e-30)) / (2 * kalman.LOGIT_PER_PROBIT),
        guard.SUSPECT if is_held else state.guard.counts[0]["kind"],
        guard.novelty(state.guard, memory),
        is_suspect,
        is_suspect or guard.is_flood(state.guard, memory),
    )


_VERBS = predict, explain, record, update, notice, revise, forget, needs_maintenance, maintenance
verbs.implement(State, **{verb.__name__: verb for verb in _VERBS})
