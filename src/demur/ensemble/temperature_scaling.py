"""A learner that puts the gate over another classifier, whose score for each label is one number.

The guess is that classifier's own. Its scores are calibrated by temperature scaling (Guo, Pleiss,
Sun and Weinberger, 2017), here by online Newton steps.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Floats,
    Floats32,
    Integers,
    Prediction,
    Records,
    Row,
    scalars,
)
from demur.core.steps import step
from demur.policy import gate, memos, reviews, verbs

_ZERO = 1e-6  # What a score of 0 counts as beside the highest, unless another score is lower.
_LEAST_ODDS = 1e-30
_FIRST_CURVATURE = 20.0  # The scores' own scale counts as about fifty labels,
_MOST_CURVATURE = 2000.0  # and the temperature follows the latest few thousand.
_MOST_GRADIENT = 10.0  # So that one wrong label cannot halve the sharpness.


class State(NamedTuple):
    """The inverse temperature (`sharpness`), the label of each score, and the gate."""

    counts: Records
    codes: Integers  # The label of each number.
    logits: Floats  # Of the current row, with the highest at 0.
    gate: gate.Gate


State.UNSAVED = ("codes", "logits", "gate")  # type: ignore[attr-defined]


def init(exit_gate: gate.Gate, codes: Sequence[int], old: State | None) -> State:
    """Return a state for scores of these label codes, with the temperature of `old` if given."""
    counts = old.counts if old else scalars(signed=False, sharpness=1.0, curvature=_FIRST_CURVATURE)
    return State(counts, np.array(codes, np.int64), np.zeros(len(codes)), exit_gate)


def predict(state: State, row: Row, memo: Floats32) -> Prediction:
    """Turn the row's scores into calibrated odds, and let the gate decide."""
    best, odds, rest = _read(state, row), state.gate.odds, _LEAST_ODDS
    for code in range(len(odds)):
        odds[code] = _LEAST_ODDS * (state.gate.seen[code] > 0)
    guess = 0 if gate.explores(state.gate) else NO_LABEL
    if best >= 0:
        guess = state.codes[best]
        for slot in range(len(state.codes)):
            weight = math.exp(state.logits[slot])
            odds[state.codes[slot]] += weight
            rest += weight * (slot != best)
    margin = -math.log(rest) / kalman.LOGIT_PER_PROBIT if best >= 0 else 0.0
    return gate.judge(state.gate, row, gate.plain(guess, margin), memo)


def record(state: State, row: Row, context: DecisionContext) -> None:
    """Count a decided row, and note whether scores can be negative."""
    state.counts[0]["signed"] |= _has_negative(row)
    gate.record(state.gate, row, context)


def update(state: State, row: Row, context: DecisionContext, label: int) -> None:
    """Update the gate, and take a Newton step on the log loss in the log temperature."""
    gate.update(state.gate, row, context, label)
    if _read(state, row) < 0:
        return
    if reviews.was_queued(state.gate, context):
        reviews.retest(state.gate, memos.guess(context), context.memo[memos.MARGIN], 0.0, label)
    own, total, mean, square = -math.inf, 0.0, 0.0, 0.0
    for slot in range(len(state.codes)):
        logit = state.logits[slot]
        if state.codes[slot] == label:
            own = logit
        if logit > -math.inf:
            weight = math.exp(logit)
            total, mean, square = total + weight, mean + weight * logit, square + weight * logit**2
    if own > -math.inf:
        counts, mean = state.counts[0], mean / total
        counts["curvature"] = min(counts["curvature"] + square / total - mean**2, _MOST_CURVATURE)
        change = max(own - mean, -_MOST_GRADIENT) / counts["curvature"]
        counts["sharpness"] = min(max(counts["sharpness"] * math.exp(change), 1e-6), 1e3)


@step
def _read(state: State, row: Row) -> int:
    """Fill in `logits`, and give the slot of the highest score, or -1.

    Scores are in proportion to probabilities, or are logits once any has been negative.
    """
    counts, scores = state.counts[0], row.numbers[: len(state.codes)]
    signed = counts["signed"] or _has_negative(row)
    best, most, least = -1, -math.inf if signed else 0.0, math.inf
    for slot in range(len(scores)):
        if scores[slot] > most:
            best, most = slot, scores[slot]
        if 0 < scores[slot] < least:
            least = scores[slot]
    for slot in range(len(state.codes) if best >= 0 else 0):
        logit = -math.inf
        if slot < len(scores) and not math.isnan(scores[slot]):
            score = scores[slot]
            logit = (
                score - most if signed else math.log(max(score, min(least, _ZERO * most)) / most)
            )
        state.logits[slot] = counts["sharpness"] * logit
    return best


@step
def _has_negative(row: Row) -> bool:
    negative = False
    for score in row.numbers:
        negative |= score < -1e-6  # One minus the others can be just below 0.
    return negative


verbs.implement(State, predict=predict, record=record, update=update)
