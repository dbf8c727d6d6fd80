"""The verbs of a state that leaves them to its `gate`."""

from collections.abc import Callable
from typing import Any

from demur.core import contract
from demur.core.contract import Row, Singles, Ticket
from demur.gate import gate


def record(state: Any, row: Row, ticket: Ticket) -> None:
    gate.record(state.gate, row, ticket)


def update(state: Any, row: Row, ticket: Ticket, label: int) -> None:
    gate.update(state.gate, row, ticket, label)


def forget(state: Any, ticket: Ticket) -> None:
    gate.forget(state.gate, ticket)


def revise(state: Any, row: Row, ticket: Ticket, assumed: int, label: int) -> None:
    gate.revise(state.gate, row, ticket, assumed, label)


def probabilities(state: Any, out: Singles) -> None:
    gate.probabilities(state.gate, out)


def implement(state_class: type, **own: Callable[..., Any]) -> None:
    """Make a compiled learner of a state, which passes to its gate each verb that it lacks."""
    shared = {verb.__name__: verb for verb in (record, update, forget, revise, probabilities)}
    contract.implement(state_class, **shared | own)
