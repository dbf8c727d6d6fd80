"""The mapping between a stream's two label codes and a binary learner's 1 and 0.

The first label delivered is the positive one, so decisions do not depend on which code a label has.
"""

import math

from demur.core.contract import NO_LABEL, Prediction, Reason, Records, scalars
from demur.core.parts import require
from demur.core.steps import step


def init() -> Records:
    """A mapping that knows neither label yet."""
    return scalars(positive=NO_LABEL, negative=NO_LABEL)


def check(labels: Records) -> None:
    """Refuse a restored mapping that could not have arisen."""
    possible = [(NO_LABEL, NO_LABEL), (0, NO_LABEL), (1, NO_LABEL), (0, 1), (1, 0)]
    require(labels.item() in possible, "the labels' codes")


@step
def decoded(labels: Records, inner: Prediction) -> Prediction:
    """The inner learner's prediction, guessing only a label that has been delivered."""
    positive, negative = labels[0]["positive"], labels[0]["negative"]
    if positive == NO_LABEL:
        return Prediction(NO_LABEL, math.nan, Reason.WARMING_UP.value, False, math.nan, math.nan)
    guess = positive if (inner.guess == 1) | (negative == NO_LABEL) else negative
    return Prediction(guess, inner.risk, inner.reason, inner.audit, math.nan, math.nan)


@step
def encoded(labels: Records, label: int) -> int:
    """Note a delivered label, and give it as the inner learner's 1 or 0."""
    codes = labels[0]
    if codes["positive"] == NO_LABEL:
        codes["positive"] = label
    if label == codes["positive"]:
        return 1
    codes["negative"] = label
    return 0
