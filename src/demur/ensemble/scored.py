"""A learner that calibrates one column of scores, on any scale, and decides through the gate.

It is an online probit regression on several monotone transforms of the score. That extends Platt
scaling (1999) in the manner of beta calibration (Kull, Silva Filho and Flach, 2017).
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core import kalman, regression, scaler
from demur.core.contract import DecisionContext, Floats, Floats32, Prediction, Records, Row
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble import classes
from demur.policy import gate, verbs

_STANDARD, _SQUASHED, _LOGIT, _LOW_LOGIT = 1, 2, 3, 4
_PRIOR = 4.0
_FLIP = 0.005
_DRIFT = 1e-5
_CERTAINTY = 1e-8  # Probabilities are held this far from 0 and 1.


class State(NamedTuple):
    """The calibration of a score, and the gate."""

    classes: classes.Classes
    scaler: Records
    forms: Floats  # A constant, and the score in several increasing forms.
    cut: regression.Regression
    gate: gate.Gate


State.UNSAVED = ("forms", "gate")  # type: ignore[attr-defined]


def init(exit_gate: gate.Gate, positive: int | None) -> State:
    """Return a blank state. If high scores mean the code `positive`, it starts by trusting them."""
    state = State(
        classes.init(2),
        scaler.init(1),
        aligned((1, 8), np.float64, np.eye(8)[0]),
        regression.init(1, np.zeros((1, 8)), _PRIOR),
        exit_gate,
    )
    if positive is not None:
        classes.learn(state.classes, positive)
        state.cut.weights[0, 0, _LOGIT] = 3 / kalman.LOGIT_PER_PROBIT
    return state


def predict(state: State, row: Row, memo: Floats32) -> Prediction:
    """Calibrate the row's score, and let the gate decide."""
    missing = _fill_forms(state, row)
    utilities = state.classes.utilities
    utilities[0] = regression.score(state.cut, 0, state.forms)
    utilities[1] = -utilities[0]
    best, margin = classes.leader(state.classes)
    guess = classes.propose(state.classes, best, state.gate)
    return gate.judge(state.gate, row, gate.plain(guess, math.nan if missing else margin), memo)


def update(state: State, row: Row, context: DecisionContext, label: int) -> None:
    """Update the gate and the calibration with a label."""
    gate.update(state.gate, row, context, label)
    sign = 1.0 if classes.learn(state.classes, label) == 0 else -1.0
    scaler.update(state.scaler, row.numbers)
    if not _fill_forms(state, row):
        regression.update(state.cut, 0, state.forms, sign, _FLIP, _DRIFT)


@step
def _fill_forms(state: State, row: Row) -> bool:
    """Write the transforms of the row's score. Returns whether it is missing."""
    forms, score, seen = state.forms[0], row.numbers[0], state.scaler[0]
    scaler.standardise(state.scaler, row.numbers, forms[_STANDARD:])
    forms[_SQUASHED] = forms[_STANDARD] / (0.5 + abs(forms[_STANDARD]))
    forms[_LOGIT] = 0.0
    if seen["lowest"] >= 0 and not math.isnan(score):  # A probability, or else perhaps odds.
        rest = max(1 - score, _CERTAINTY) if seen["highest"] <= 1 else 1.0
        forms[_LOGIT] = math.log(min(max(score, _CERTAINTY), 1 / _CERTAINTY) / rest) / 3
    # Its own slope below even odds, as in beta calibration, where the two tails may differ.
    forms[_LOW_LOGIT] = min(forms[_LOGIT], 0.0)
    return math.isnan(score)


verbs.implement(State, predict=predict, update=update)
