"""A wrapper that standardises raw rows, appends a constant and normalises them to unit length."""

from typing import Any, NamedTuple

import numpy as np

from demur.core import contract, scaler
from demur.core.contract import DecisionContext, Floats, Floats32, Prediction, Records, Row
from demur.core.steps import step
from demur.drift import labels


class Scaled(NamedTuple):
    """The state of a learner of unit rows, with its scaler and its mapping of labels."""

    inner: Any  # For rows one longer than the raw ones.
    scaler: Records
    labels: Records


# Kernels are cached by the class of the whole state, so each inner learner has its own.
class ScaledPool(Scaled):
    """`Scaled` around the pool."""


class ScaledEpochs(Scaled):
    """`Scaled` around the epoch learner."""


def init(kind: type[Scaled], inner: Any, width: int) -> Scaled:
    """Wrap a blank learner, for raw rows of this width."""
    return kind(inner, scaler.init(width), labels.init())


def predict(state: Scaled, row: Row, memo: Floats32) -> Prediction:
    """Scale a row, and give the inner learner's prediction."""
    unit = _in_memo(row, memo)
    _scale(state, row.numbers, unit.numbers)
    return labels.decoded(state.labels, contract.predict(state.inner, unit, memo[:0]))


def update(state: Scaled, row: Row, context: DecisionContext, label: int) -> None:
    """Give the inner learner the scaled row and its label, and update the scaler."""
    unit = _in_memo(row, context.memo)
    if context.age > 0:  # The scaler may have moved on since the decision.
        _scale(state, row.numbers, unit.numbers)
    scaler.update(state.scaler, row.numbers)
    contract.update(state.inner, unit, context, labels.encoded(state.labels, label))


@step
def _in_memo(row: Row, memo: Any) -> Row:
    """The row with its numbers in the memo, so that a prompt label need not scale it again."""
    return Row(memo[: len(row.numbers) + 1], row.tokens, row.weights, row.time, row.sample_weight)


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
