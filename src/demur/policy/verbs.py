"""Default verbs of the learner contract, for a state that delegates them to its `gate`."""

from collections.abc import Callable
from typing import Any

from demur.core import contract
from demur.core.contract import DecisionContext, Floats32, Row
from demur.policy import gate


def record(state: Any, row: Row, context: DecisionContext) -> None:
    """Book a decision in the gate."""
    gate.record(state.gate, row, context)


def update(state: Any, row: Row, context: DecisionContext, label: int) -> None:
    """Give the gate a label."""
    gate.update(state.gate, row, context, label)


def forget(state: Any, context: DecisionContext) -> None:
    """Tell the gate that a label will never come."""
    gate.forget(state.gate, context)


def revise(state: Any, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Tell the gate that an assumed label was wrong."""
    gate.revise(state.gate, row, context, assumed, label)


def probabilities(state: Any, out: Floats32) -> None:
    """Write the gate's calibrated probabilities."""
    gate.probabilities(state.gate, out)


def implement(state_class: type, **own: Callable[..., Any]) -> None:
    """Register a state as a compiled learner, with these defaults for the verbs it lacks."""
    shared = {verb.__name__: verb for verb in (record, update, forget, revise, probabilities)}
    contract.implement(state_class, **shared | own)
