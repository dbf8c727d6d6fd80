"""One round of the window pool, compiled for a closed-form class and plain Python for any other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from demur.abstention import aggregation
from demur.abstention.aggregation import BoostingState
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


class PredictScratch(NamedTuple):
    """Scratch space for the row last predicted."""

    x: Floats
    outcome: Records  # Its forced label, if any, and how many experts were asked.


class PoolState(NamedTuple):
    """The window pool's state."""

    counts: Records
    votes: BoostingState
    panel: Any  # A ClosedFormPanel or a Panel.
    restricted: bool  # Whether an expert learns only from its own mistakes.
    scratch: PredictScratch


def init(window: int, votes: BoostingState, panel: Any, restricted: bool, width: int) -> PoolState:
    """A pool that has played no round. `window` is a length, GROWING or NO_WINDOWS."""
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
    return PoolState(
        counts,
        votes,
        panel,
        restricted,
        PredictScratch(np.zeros(width), scalars(forced=0, voters=0)),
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
def predict(pool: PoolState, row: Row, memo: Floats32) -> Prediction:
    """Give the label that the version space forces, or else Boosting's advice."""
    counts, outcome = pool.counts[0], pool.scratch.outcome[0]
    if counts["contradicted"]:
        return Prediction(NO_LABEL, np.nan, Reason.UNCERTAIN.value, False, np.nan, np.nan)
    for column in range(len(row.numbers)):
        pool.scratch.x[column] = row.numbers[column]
    answer = _forced(pool.panel, row.numbers)
    outcome["forced"], outcome["voters"] = answer, 0
    if answer == ABSTAIN:
        outcome["voters"] = counts["experts"]
        _advise(pool.panel, counts["experts"], row.numbers, pool.votes.scratch.advice)
        answer = aggregation.boost(pool.votes, counts["experts"])
    reason = Reason.ANSWERED.value
    if answer == ABSTAIN and not counts["always_predict"]:
        reason = Reason.UNCERTAIN.value if counts["experts"] else Reason.WARMING_UP.value
    if answer == 1:
        return Prediction(counts["positive"], np.nan, reason, False, np.nan, np.nan)
    if not counts["negative_named"]:
        return Prediction(NO_LABEL, np.nan, Reason.WARMING_UP.value, False, np.nan, np.nan)
    return Prediction(1 - counts["positive"], np.nan, reason, False, np.nan, np.nan)


@step
def record(pool: PoolState, row: Row, context: DecisionContext) -> None:
    """Commit the round just decided, and turn its window into an expert if that is now full."""
    counts, outcome = pool.counts[0], pool.scratch.outcome[0]
    if counts["contradicted"]:
        return
    counts["rounds"] += 1
    aggregation.record(pool.votes, outcome["voters"])
    counts["updating"], counts["forced"] = counts["experts"], outcome["forced"]
    if counts["window"] != NO_WINDOWS:
        _sample_point(pool.panel, counts["experts"], pool.scratch.x)
        counts["filled"] += 1
        if counts["filled"] == (counts["window"] or counts["experts"] + 1):
            counts["experts"], counts["filled"] = counts["experts"] + 1, 0


@step
def update(pool: PoolState, row: Row, context: DecisionContext, code: int) -> None:
    """Give the label to Boosting and to the experts, unless it contradicts the class."""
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


implement(PoolState, predict=predict, record=record, update=update)
