"""The learner contract: the interface of every learner, compiled or not.

A learner is a state and four functions, its *verbs*. A *memo* is an array in which `predict` notes
what `update` will need, and which is kept with the row until its label comes.


- `predict(state, row, memo)` gives a prediction and changes nothing but `memo` and scratch space.
- `record(state, row, context)` books a real decision. While a saved record is replayed, the
  context holds the prediction that was given at the time, which need not be the one just predicted.
- `update(state, row, context, label)` learns from a recorded row's label, whenever it comes.
- `forget(state, context)` hears that a recorded row's label will never come.

Every recorded row gets at most one `update` or `forget`. The other verbs are optional:

- `probabilities(state, out)` and `explain(state, row, memo, out)` say more of the last `predict`.
- Where silence stands for a label, `update` waits until the row is old enough. `notice(state,
  row, context, label)` hears of a real label when it comes, and `revise(state, row, context,
  assumed, label)` that it contradicts the label that `update` was given.
- `needs_maintenance(state)` is asked after every row and label. If so, the driver pauses, and
  `maintenance(state, jobs)` runs in Python and gives the state to go on with. It may grow arrays or
  call a library. `jobs` is a dict for work in progress, which is lost when the model is saved.

A compiled state is a NamedTuple of arrays (nested at will) registered with `implement`; any other
state has the verbs as methods. Labels are codes counted from 0. Delay and censoring belong to the
driver.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.steps import dispatch, step

NO_LABEL = -1
AS_DECIDED, REVIEW = -1, -2
"""Actions other than a label's code. An *action* is what was really done with a row."""

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Integers = NDArray[np.int64]
Codes = NDArray[np.int16]  # Of labels.
Records = NDArray[Any]  # A structured array; with one element, the way a state holds its scalars.


class Reason(IntEnum):
    """Why a row was not answered."""

    ANSWERED = 0
    WARMING_UP = 1
    UNCERTAIN = 2
    SUSPECT = 3
    OVER_BUDGET = 4
    AWAITING_LABELS = 5
    NOVEL = 6
    MISSING_COLUMN = 7


class Feedback(IntEnum):
    """Which rows get a label."""

    ALL = 0
    REVIEWED = 1  # Abstentions and audited answers.
    ANSWERED = 2


# Numba ignores defaults: compiled code must give every field of these tuples.
class Row(NamedTuple):
    """One encoded row."""

    numbers: Floats  # NaN where missing.
    tokens: NDArray[np.uint32]  # Hashes of categories and words.
    weights: Floats32  # One for each token.
    time: float = math.nan  # The clock when it was decided, in seconds since 1970. NaN if none.
    sample_weight: float = 1.0  # What scales the cost of a mistake on it.


class Rows(NamedTuple):
    """Rows of one width. Row i owns the tokens from `starts[i]` to `starts[i + 1]`."""

    numbers: Floats
    starts: Integers
    tokens: NDArray[np.uint32]
    weights: Floats32


class Prediction(NamedTuple):
    """A learner's output for a row. It is an answer if `reason` is ANSWERED."""

    guess: int  # NO_LABEL while none is known.
    risk: float  # NaN from a learner that estimates none.
    reason: int  # The value of a Reason.
    audit: bool
    priority: float = math.nan  # The loss to expect from answering with the guess.
    # If it is a number, the row's label is a fair sample only if the row is audited, and then
    # stands for 1/p rows. It is 0 if the outcome cannot be seen, and NaN if there was no draw.
    audit_probability: float = math.nan


PREDICTION = np.dtype(
    list(zip(Prediction._fields, ("i2", "f8", "u1", "?", "f8", "f8"), strict=True)), align=True
)
"""A `Prediction` in an array."""


class DecisionContext(NamedTuple):
    """What was decided about a row, handed back with its label."""

    prediction: Prediction
    memo: Floats32  # Whatever `predict` wrote there.
    age: int  # Rows decided since.
    now: float = math.nan  # The clock.
    asked: bool = True  # Whether the feedback mode asks for its label, which is then a fair sample.
    is_stray: bool = False  # Whether its time is one that the clock has not accepted.
    action: int = AS_DECIDED


def scalars(**fields: float) -> Records:
    """One record with the given fields: int64 for ints and bools, float64 for floats."""
    kinds = [(name, "f8" if isinstance(value, float) else "i8") for name, value in fields.items()]
    return np.array([tuple(fields.values())], _record_type(*kinds))


@cache
def _record_type(*fields: tuple[str, str]) -> np.dtype[Any]:
    """Shared between states, since a new dtype is slow to build, to hash and to compare."""
    return np.dtype(list(fields), align=True)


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
def read_prediction(cell: Any) -> Prediction:
    """Read a prediction from an array element that has the fields of PREDICTION."""
    guess, reason = np.int64(cell["guess"]), np.int64(cell["reason"])
    audit, priority = cell["audit"], cell["priority"]
    return Prediction(guess, cell["risk"], reason, audit, priority, cell["audit_probability"])  # type: ignore[arg-type]


@step
def write_prediction(cell: Any, prediction: Prediction) -> None:
    """Write a prediction to an array element that has the fields of PREDICTION."""
    cell["guess"], cell["risk"], cell["reason"], cell["audit"], cell["priority"] = prediction[:5]
    cell["audit_probability"] = prediction.audit_probability


def predict(state: Any, row: Row, memo: Floats32) -> Prediction:
    """Predict a row, changing nothing but the memo and scratch space."""
    return state.predict(row, memo)


def record(state: Any, row: Row, context: DecisionContext) -> None:
    """Book a real decision."""
    state.record(row, context)


def update(state: Any, row: Row, context: DecisionContext, label: int) -> None:
    """Learn from a recorded row's label."""
    state.update(row, context, label)


def forget(state: Any, context: DecisionContext) -> None:
    """Note that a recorded row's label will never come."""
    state.forget(context)


def probabilities(state: Any, out: Floats32) -> None:
    """Write the probability of each label code. `out` starts as NaN, which means no estimate."""
    getattr(state, "probabilities", _do_nothing)(out)


def explain(state: Any, row: Row, memo: Floats32, out: Floats32) -> None:
    """Write what moved the prediction, in a form that the learner's class can put into words."""
    getattr(state, "explain", _do_nothing)(row, memo, out)


def notice(state: Any, row: Row, context: DecisionContext, label: int) -> None:
    """Note a reported label at once, though `update` must wait for the row to mature."""
    getattr(state, "notice", _do_nothing)(row, context, label)


def revise(state: Any, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
    """Note that the assumed label which `update` was given is wrong."""
    getattr(state, "revise", _do_nothing)(row, context, assumed, label)


def needs_maintenance(state: Any) -> bool:
    """Whether the driver must pause for `maintenance`."""
    return getattr(state, "needs_maintenance", _do_nothing)()


def maintenance(state: Any, jobs: dict[str, Any]) -> Any:
    """Do in Python what compiled code cannot, and give the state to go on with."""
    if is_compiled(state):
        return _IMPLEMENTATIONS[type(state)]["maintenance"](state, jobs)
    return state.maintenance(jobs)


def _do_nothing(*arguments: Any) -> bool:
    return False


_COMPILED = (
    predict,
    record,
    update,
    forget,
    probabilities,
    explain,
    notice,
    revise,
    needs_maintenance,
)
_IMPLEMENTATIONS: dict[Any, dict[str, Callable[..., Any]]] = {}


def implement(state_class: type, **verbs: Callable[..., Any]) -> None:
    """Register a NamedTuple class as a compiled learner. All but `maintenance` become steps."""
    defaults = {verb.__name__: _do_nothing for verb in (*_COMPILED, maintenance)}
    if not {"predict", "update"} <= verbs.keys() <= defaults.keys():
        raise TypeError(f"a learner has predict, update and any of {', '.join(defaults)}")
    _IMPLEMENTATIONS[state_class] = defaults | verbs


def is_compiled(state: Any) -> bool:
    """Whether the state's class is registered with `implement`."""
    return type(state) in _IMPLEMENTATIONS


def _dispatch_by_state(verb: Callable[..., Any]) -> None:
    dispatch(verb, lambda state, *_: _IMPLEMENTATIONS[state.instance_class][verb.__name__])


for _verb in _COMPILED:
    _dispatch_by_state(_verb)
