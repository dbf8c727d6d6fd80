"""The verbs shared by every state that ends in a `calibrator` and a `gate`."""

from typing import Any

from demur.core.contract import Row, Ticket
from demur.core.jit import step
from demur.gate import calibrator, gate


def memo_size(ledgers: int) -> int:
    """For a state that notes nothing of its own: the gate's part, then the calibrator's."""
    return gate.memo_size(ledgers) + calibrator.MEMO_SIZE


@step
def record(state: Any, row: Row, ticket: Ticket) -> None:
    calibrator.record(state.calibrator, gate.censors(state.gate))
    gate.record(state.gate, ticket)


@step
def update(state: Any, row: Row, ticket: Ticket, label: int) -> None:
    """For a state with that memo, and one kind of row."""
    gate.update(state.gate, ticket, label)
    own = ticket.memo[gate.memo_size(len(state.gate.ledgers)) :]
    calibrator.update(state.calibrator, 0, own, ticket.verdict, label, True)


@step
def forget(state: Any, ticket: Ticket) -> None:
    gate.forget(state.gate, ticket)
