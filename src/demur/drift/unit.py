"""A wrapper that passes rows of norm at most 1 to a learner, with no scaling and no intercept."""

from typing import Any, NamedTuple

from demur.core import contract
from demur.core.contract import DecisionContext, Floats32, Prediction, Records, Row
from demur.drift import labels


class Unit(NamedTuple):
    """The state of a learner of unit rows, with its mapping of labels."""

    inner: Any
    labels: Records


# Kernels are cached by the class of the whole state, so each inner learner has its own.
class UnitPool(Unit):
    """`Unit` around the pool."""


class UnitEpochs(Unit):
    """`Unit` around the epoch learner."""


def predict(state: Unit, row: Row, memo: Floats32) -> Prediction:
    """The inner learner's prediction, in the stream's label codes."""
    return labels.decoded(state.labels, contract.predict(state.inner, row, memo))


def update(state: Unit, row: Row, context: DecisionContext, label: int) -> None:
    """Give the inner learner a row and its label."""
    contract.update(state.inner, row, context, labels.encoded(state.labels, label))


for _kind in (UnitPool, UnitEpochs):
    contract.implement(_kind, predict=predict, update=update)
