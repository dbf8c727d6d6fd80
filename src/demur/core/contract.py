"""What every learner does, compiled or not.

A learner is a state and four verbs:

- `predict(state, row, memo)` gives a verdict and changes nothing but `memo` and scratch space.
- `record(state, ticket)` books the verdict just given, when the decision is a real one.
- `update(state, row, ticket, label)` learns from a recorded row's label, whenever it comes.
- `forget(state, ticket)` hears that a recorded row's label will never come.

Every recorded row gets at most one `update` or `forget`. A compiled state is a NamedTuple of arrays
(nested at will) registered with `implement`; any other state has the verbs as methods. Labels are
codes counted from 0. Delay and censoring belong to the driver.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from demur.core.jit import STEP_OPTIONS, step

NO_LABEL = -1

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Records = NDArray[Any]  # A structured array; with one element, the way a state holds its scalars.


class Reason(IntEnum):
    """Why a row was not answered."""

    ANSWERED = 0
    WARMING_UP = 1
    UNCERTAIN = 2
    SUSPECT = 3
    OVER_BUDGET = 4
    AWAITING_LABELS = 5


class Feedback(IntEnum):
    """Which rows get a label."""

    ALL = 0
    REVIEWED = 1  # Abstentions and audited answers.
    ANSWERED = 2


class Row(NamedTuple):
    numbers: Floats  # NaN where missing.
    tokens: NDArray[np.uint32]  # Hashes of categories and words.
    weights: Singles  # One for each token.


class Rows(NamedTuple):
    """Rows of one width. Row i owns the tokens from `starts[i]` to `starts[i + 1]`."""

    numbers: Floats
    starts: Integers
    tokens: NDArray[np.uint32]
    weights: Singles


class Verdict(NamedTuple):
    guess: int  # NO_LABEL while none is known.
    risk: float  # NaN from a learner that estimates none.
    reason: int  # The value of a Reason.
    audit: bool


class Ticket(NamedTuple):
    """What was decided about a row, handed back with its label."""

    verdict: Verdict
    memo: Singles  # Whatever `predict` wrote there.
    age: int  # Rows decided since.


def scalars(**fields: float) -> Records:
    """One record with the given fields: int64 for ints and bools, float64 for floats."""
    kinds = [(name, "f8" if isinstance(value, float) else "i8") for name, value in fields.items()]
    return np.array([tuple(fields.values())], np.dtype(kinds, align=True))


def carry_over(old: Any, new: Any) -> Any:
    """Copy each array of a compiled state into the leading corner of its twin in a larger one."""
    if isinstance(old, np.ndarray):
        new[tuple(slice(size) for size in old.shape)] = old
    elif old is not None:
        for old_part, new_part in zip(old, new, strict=True):
            carry_over(old_part, new_part)
    return new


def numeric_rows(numbers: Floats) -> Rows:
    """Rows that hold numbers only."""
    starts = np.zeros(len(numbers) + 1, np.int64)
    numbers = np.require(numbers, np.float64, ["C", "W"])
    return Rows(numbers, starts, np.empty(0, np.uint32), np.empty(0, np.float32))


@step
def row_at(rows: Rows, index: int) -> Row:
    start, stop = rows.starts[index], rows.starts[index + 1]
    return Row(rows.numbers[index], rows.tokens[start:stop], rows.weights[start:stop])


def predict(state: Any, row: Row, memo: Singles) -> Verdict:
    return state.predict(row, memo)


def record(state: Any, ticket: Ticket) -> None:
    state.record(ticket)


def update(state: Any, row: Row, ticket: Ticket, label: int) -> None:
    state.update(row, ticket, label)


def forget(state: Any, ticket: Ticket) -> None:
    state.forget(ticket)


def _do_nothing(state: Any, ticket: Ticket) -> None:
    pass


_IMPLEMENTATIONS: dict[Any, dict[str, Callable[..., Any]]] = {}


def implement(
    state_class: type,
    *,
    predict: Callable[..., Verdict],
    update: Callable[..., None],
    record: Callable[..., None] = _do_nothing,
    forget: Callable[..., None] = _do_nothing,
) -> None:
    """Make a NamedTuple class a compiled learner. The verbs are compiled as steps."""
    verbs = {"predict": predict, "record": record, "update": update, "forget": forget}
    _IMPLEMENTATIONS[state_class] = verbs


def is_compiled(state: Any) -> bool:
    return type(state) in _IMPLEMENTATIONS


def _dispatch_by_state(verb: Callable[..., Any]) -> None:
    @overload(verb, jit_options=STEP_OPTIONS, strict=False)
    def choose(state: Any, *_: Any) -> Any:
        return _IMPLEMENTATIONS[state.instance_class][verb.__name__]


for _verb in (predict, record, update, forget):
    _dispatch_by_state(_verb)
