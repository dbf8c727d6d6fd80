"""Rows of norm at most 1, passed to a learner as they are: no scaling and no intercept."""

from typing import Any, NamedTuple

from demur.core import contract
from demur.core.contract import DecisionContext, Floats32, Prediction, Records, Row
from demur.drift import labels


class Unit(NamedTuple):
    inner: Any
    labels: Records


# Kernels are cached by the class of the whole state, so each inner learner has its own.
class UnitPool(Unit):
    pass


class UnitEpochs(Unit):
    pass


def predict(state: Unit, row: Row, memo: Floats32) -> Prediction:
    return labels.decoded(state.labels, contract.predict(state.inner, row, memo))


def update(state: Unit, row: Row, context: DecisionContext, label: int) -> None:
    contract.update(state.inner, row, context, labels.encoded(state.labels, label))


for _kind in (UnitPool, UnitEpochs):
    contract.implement(_kind, predict=predict, update=update)
