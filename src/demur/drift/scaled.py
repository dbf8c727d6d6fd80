"""Raw rows and any two label codes, for a learner that takes unit rows and has a positive label.

Rows are standardised, given a constant for the intercept, and brought to norm 1. The first label
delivered is the positive one, so decisions do not depend on which code a label has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core import contract, scaler
from demur.core.contract import NO_LABEL, Floats, Reason, Records, Row, Singles, Ticket, Verdict
from demur.core.jit import step


class Scaled(NamedTuple):
    inner: Any  # For rows one longer than the raw ones.
    scaler: Records
    labels: Records


# Kernels are cached by the class of the whole state, so each inner learner has its own.
class ScaledPool(Scaled):
    pass


class ScaledEpochs(Scaled):
    pass


def init(kind: type[Scaled], inner: Any, width: int) -> Scaled:
    return kind(inner, scaler.init(width), contract.scalars(positive=NO_LABEL, negative=NO_LABEL))


def predict(state: Scaled, row: Row, memo: Singles) -> Verdict:
    unit = _noted(row, memo)
    _scale(state, row.numbers, unit.numbers)
    inner = contract.predict(state.inner, unit, memo[:0])
    positive, negative = state.labels[0]["positive"], state.labels[0]["negative"]
    if positive == NO_LABEL:
        return Verdict(NO_LABEL, math.nan, Reason.WARMING_UP.value, False, math.nan)
    guess = positive if (inner.guess == 1) | (negative == NO_LABEL) else negative
    return Verdict(guess, inner.risk, inner.reason, inner.audit, math.nan)


def update(state: Scaled, row: Row, ticket: Ticket, label: int) -> None:
    labels = state.labels[0]
    if labels["positive"] == NO_LABEL:
        labels["positive"] = label
    positive = label == labels["positive"]
    labels["negative"] = max(labels["negative"], NO_LABEL if positive else label)
    unit = _noted(row, ticket.memo)
    if ticket.age > 0:  # The scaler may have moved on since the decision.
        _scale(state, row.numbers, unit.numbers)
    scaler.update(state.scaler, row.numbers)
    contract.update(state.inner, unit, ticket, 1 if positive else 0)


@step
def _noted(row: Row, memo: Any) -> Row:
    """The scaled row lives in the memo, so that a prompt label need not scale it again."""
    return Row(memo[: len(row.numbers) + 1], row.tokens, row.weights, row.time, row.stake)


@step
def _scale(state: Scaled, numbers: Floats, out: Floats) -> None:
    scaler.standardise(state.scaler, numbers, out)
    out[len(numbers)] = 1.0
    squared_norm = np.float32(0)
    for value in out:
        squared_norm += value * value
    shrink = np.float32(1) / np.sqrt(squared_norm)
    for index in range(len(out)):
        out[index] *= shrink


def unscaled(state: Scaled, normal: Floats) -> tuple[Floats, float]:
    """The weights and intercept, on raw rows, of the inner learner's halfspace."""
    standardised = state.scaler["not_binary"] != 0
    weights = normal[:-1] * np.where(standardised, state.scaler["scale"], 1.0)
    return weights, float(normal[-1] - weights @ (state.scaler["mean"] * standardised))


for _kind in (ScaledPool, ScaledEpochs):
    contract.implement(_kind, predict=predict, update=update)
