"""The verbs of a state that leaves them to its `gate`."""

from collections.abc import Callable
from typing import Any

from demur.core import contract
from demur.core.contract import DecisionContext, Floats32, Row
from demur.policy import gate


def record(state: Any, row: Row, context: DecisionContext) -> None:
    gate.record(state.gate, row, context)


def update(state: Any, row: Row, context: DecisionContext, label: int) -> None:
    gate.update(state.gate, row, context, label)


def forget(state: Any, context: DecisionContext) -> None:
    gate.forget(state.gate, context)


def revise(state: Any, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    gate.revise(state.gate, row, context, assumed, label)


def probabilities(state: Any, out: Floats32) -> None:
    gate.probabilities(state.gate, out)


def implement(state_class: type, **own: Callable[..., Any]) -> None:
    """Make a compiled learner of a state, which passes to its gate each verb that it lacks."""
    shared = {verb.__name__: verb for verb in (record, update, forget, revise, probabilities)}
    contract.implement(state_class, **shared | own)
