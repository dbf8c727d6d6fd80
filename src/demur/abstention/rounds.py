"""One round of the window pool, compiled for a closed-form class and plain Python for any other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from demur.abstention import votes
from demur.abstention.compiled import panel as closed
from demur.abstention.learner import ABSTAIN
from demur.abstention.votes import Votes
from demur.core.contract import (
    NO_LABEL,
    Floats,
    Reason,
    Records,
    Row,
    Singles,
    Ticket,
    Verdict,
    implement,
    scalars,
)
from demur.core.jit import STEP_OPTIONS, step

GROWING, NO_WINDOWS = 0, -1  # In place of a window's length.


class Asked(NamedTuple):
    """Scratch space: the row last predicted."""

    x: Floats
    facts: Records


class Pool(NamedTuple):
    clock: Records
    votes: Votes
    panel: Any  # A ClosedPanel or a Panel.
    scratch: Asked


def init(window: int, ballots: Votes, panel: Any, width: int) -> Pool:
    clock = scalars(
        window=window,
        rounds=0,
        experts=0,  # Finished windows.
        filled=0,  # Points in the current window.
        taught=0,  # The experts who take the awaited label.
        forced=ABSTAIN,  # What the consensus said the awaited label must be.
        contradicted=False,  # Compiled code cannot raise, so the pool stands still until asked.
        insists=False,  # Whether to say 0 in place of abstaining.
        positive=1,  # The code of label 1.
        negative_named=True,
    )
    return Pool(clock, ballots, panel, Asked(np.zeros(width), scalars(forced=0, voters=0)))


def _verb(name: str) -> Callable[..., Any]:
    """A panel's method in Python, and the function of that name in compiled code."""

    def call(panel: Any, *arguments: Any) -> Any:
        return getattr(panel, name)(*arguments)

    overload(call, jit_options=STEP_OPTIONS, strict=False)(lambda *_: getattr(closed, name))
    return call


_forced, _advise, _enrol, _teach = map(_verb, ["forced", "advise", "enrol", "teach"])


@step
def predict(pool: Pool, row: Row, memo: Singles) -> Verdict:
    clock, asked = pool.clock[0], pool.scratch.facts[0]
    if clock["contradicted"]:
        return Verdict(NO_LABEL, np.nan, Reason.UNCERTAIN.value, False, np.nan)
    for column in range(len(row.numbers)):
        pool.scratch.x[column] = row.numbers[column]
    answer = _forced(pool.panel, row.numbers)
    asked["forced"], asked["voters"] = answer, 0
    if answer == ABSTAIN:
        asked["voters"] = clock["experts"]
        _advise(pool.panel, clock["experts"], row.numbers, pool.votes.scratch.advice)
        answer = votes.boost(pool.votes, clock["experts"])
    reason = Reason.ANSWERED.value
    if answer == ABSTAIN and not clock["insists"]:
        reason = Reason.UNCERTAIN.value if clock["experts"] else Reason.WARMING_UP.value
    if answer == 1:
        return Verdict(clock["positive"], np.nan, reason, False, np.nan)
    if not clock["negative_named"]:
        return Verdict(NO_LABEL, np.nan, Reason.WARMING_UP.value, False, np.nan)
    return Verdict(1 - clock["positive"], np.nan, reason, False, np.nan)


@step
def record(pool: Pool, row: Row, ticket: Ticket) -> None:
    clock, asked = pool.clock[0], pool.scratch.facts[0]
    if clock["contradicted"]:
        return
    clock["rounds"] += 1
    votes.record(pool.votes, asked["voters"])
    clock["taught"], clock["forced"] = clock["experts"], asked["forced"]
    if clock["window"] != NO_WINDOWS:
        _enrol(pool.panel, clock["experts"], pool.scratch.x)
        clock["filled"] += 1
        if clock["filled"] == (clock["window"] or clock["experts"] + 1):
            clock["experts"], clock["filled"] = clock["experts"] + 1, 0


@step
def update(pool: Pool, row: Row, ticket: Ticket, code: int) -> None:
    clock = pool.clock[0]
    label = 1 if code == clock["positive"] else 0
    if clock["contradicted"]:
        return
    if clock["forced"] == 1 - label:
        clock["contradicted"] = 1
        return
    clock["negative_named"] |= 1 - label
    votes.update(pool.votes, label)
    _teach(pool.panel, clock["taught"], row.numbers, label, clock["forced"] == ABSTAIN)


implement(Pool, predict=predict, record=record, update=update)
