"""Blocked outcomes: acting on some answers, such as a decline, stops the true label being seen.

This is the problem of *selective labels*. Silence says nothing of a blocked row, so only a random
audit of such rows can tell how often the answer is wrong. docs/papers/promise.md has the method.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import AS_DECIDED, REVIEW, Feedback, Prediction, Reason, Records
from demur.core.steps import step

CODES = 1024  # More than any learner has.

Blocking = NDArray[np.uint8]
"""For each label code, 1 if acting on it blocks the outcome. Numba cannot nest boolean arrays."""


def of_labels(codes: list[int], all_others: bool = False) -> Blocking:
    """These label codes block or, with `all_others`, every code but these."""
    return np.isin(np.arange(CODES), codes, invert=all_others).astype(np.uint8)


def with_labels(cursor: Records) -> Records:
    """A copy of a pending log's cursor, with a field `blocking` in which no label blocks."""
    wider = np.zeros(1, np.dtype([*cursor.dtype.descr, ("blocking", "u1", CODES)], align=True))
    wider[list(cursor.dtype.names or ())] = cursor
    return wider


@step
def blocks(blocking: Blocking, code: int) -> bool:
    """Whether this is the code of a label that blocks."""
    return 0 <= code < CODES and blocking[code] != 0


@step
def is_blocked(blocking: Blocking, prediction: Prediction, action: int) -> bool:
    """Whether silence says nothing of a row.

    A blocking answer that went to an audit or a review stays blocked until a label comes, or until
    a label that does not block is recorded as its action.
    """
    if action >= 0:
        return blocks(blocking, action)
    return prediction.reason == Reason.ANSWERED.value and blocks(blocking, prediction.guess)


@step
def is_sampled(prediction: Prediction) -> bool:
    """Whether a row was either audited or in no draw, so that its label is a fair sample."""
    return prediction.audit or math.isnan(prediction.audit_probability)


@step
def given_action(cursor: Any, prediction: Prediction, action: int) -> Prediction:
    """The prediction, with the audit that applies if the row came with this action.

    That action cannot depend on the draw, so it settles by itself whether the outcome is seen.
    """
    guess, risk, reason, audit, priority, probability = prediction
    if blocks(cursor["blocking"], action):
        audit, probability = False, 0.0
    elif action != AS_DECIDED and cursor["feedback"] != Feedback.REVIEWED.value:
        audit, probability = False, math.nan
    elif action == REVIEW and reason == Reason.ANSWERED.value:
        audit, probability = True, 1.0
    return Prediction(guess, risk, reason, audit, priority, probability)
