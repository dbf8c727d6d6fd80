"""One round of the window pool, compiled for a closed-form class and plain Python for any other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from demur.abstention import aggregation
from demur.abstention.aggregation import Votes
from demur.abstention.compiled import panel as closed
from demur.abstention.learner import ABSTAIN
from demur.core.contract import (
    NO_LABEL,
    DecisionContext,
    Floats,
    Floats32,
    Prediction,
    Reason,
    Records,
    Row,
    implement,
    scalars,
)
from demur.core.steps import dispatch, step

GROWING, NO_WINDOWS = 0, -1  # In place of a window's length.


class Asked(NamedTuple):
    """Scratch space: the row last predicted."""

    x: Floats
    facts: Records


class Pool(NamedTuple):
    counts: Records
    votes: Votes
    panel: Any  # A ClosedPanel or a Panel.
    restricted: bool  # Whether an expert learns only from its own mistakes.
    scratch: Asked


def init(window: int, votes: Votes, panel: Any, restricted: bool, width: int) -> Pool:
    counts = scalars(
        window=window,
        rounds=0,
        experts=0,  # Finished windows.
        filled=0,  # Points in the current window.
        updating=0,  # The experts who take the awaited label.
        forced=ABSTAIN,  # The only label that the awaited one can be, if there is just one.
        contradicted=False,  # Compiled code cannot raise, so it skips rows until Python does.
        always_predict=False,  # Whether to say 0 in place of abstaining.
        positive=1,  # The code of label 1.
        negative_named=True,
    )
    return Pool(
        counts, votes, panel, restricted, Asked(np.zeros(width), scalars(forced=0, voters=0))
    )


def _method(name: str) -> Callable[..., Any]:
    """A panel's method in Python, and the function of that name in compiled code."""

    def call(panel: Any, *arguments: Any) -> Any:
        return getattr(panel, name)(*arguments)

    dispatch(call, lambda *_: getattr(closed, name))
    return call


_forced, _advise, _sample_point, _learn = map(
    _method, ["forced", "advise", "sample_point", "learn"]
)


@step
def predict(pool: Pool, row: Row, memo: Floats32) -> Prediction:
    counts, asked = pool.counts[0], pool.scratch.facts[0]
    if counts["contradicted"]:
        return Prediction(NO_LABEL, np.nan, Reason.UNCERTAIN.value, False, np.nan)
    for column in range(len(row.numbers)):
        pool.scratch.x[column] = row.numbers[column]
    answer = _forced(pool.panel, row.numbers)
    asked["forced"], asked["voters"] = answer, 0
    if answer == ABSTAIN:
        asked["voters"] = counts["experts"]
        _advise(pool.panel, counts["experts"], row.numbers, pool.votes.scratch.advice)
        answer = aggregation.boost(pool.votes, counts["experts"])
    reason = Reason.ANSWERED.value
    if answer == ABSTAIN and not counts["always_predict"]:
        reason = Reason.UNCERTAIN.value if counts["experts"] else Reason.WARMING_UP.value
    if answer == 1:
        return Prediction(counts["positive"], np.nan, reason, False, np.nan)
    if not counts["negative_named"]:
        return Prediction(NO_LABEL, np.nan, Reason.WARMING_UP.value, False, np.nan)
    return Prediction(1 - counts["positive"], np.nan, reason, False, np.nan)


@step
def record(pool: Pool, row: Row, context: DecisionContext) -> None:
    counts, asked = pool.counts[0], pool.scratch.facts[0]
    if counts["contradicted"]:
        return
    counts["rounds"] += 1
    aggregation.record(pool.votes, asked["voters"])
    counts["updating"], counts["forced"] = counts["experts"], asked["forced"]
    if counts["window"] != NO_WINDOWS:
        _sample_point(pool.panel, counts["experts"], pool.scratch.x)
        counts["filled"] += 1
        if counts["filled"] == (counts["window"] or counts["experts"] + 1):
            counts["experts"], counts["filled"] = counts["experts"] + 1, 0


@step
def update(pool: Pool, row: Row, context: DecisionContext, code: int) -> None:
    counts = pool.counts[0]
    label = 1 if code == counts["positive"] else 0
    if counts["contradicted"]:
        return
    if counts["forced"] == 1 - label:
        counts["contradicted"] = 1
        return
    counts["negative_named"] |= 1 - label
    aggregation.update(pool.votes, label)
    experts, advice = counts["updating"], pool.votes.scratch.advice
    unforced = counts["forced"] == ABSTAIN
    if pool.restricted:  # Asked again, since a preview or a save may have come between.
        experts = experts if unforced else 0
        _advise(pool.panel, experts, row.numbers, advice)
    else:
        for expert in range(experts):
            advice[expert] = 1 - label
    _learn(pool.panel, experts, row.numbers, label, unforced, advice)


implement(Pool, predict=predict, record=record, update=update)
