"""Feature attribution: each input's part in the log-odds of the top class over the runner-up."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.simd import aligned
from demur.core.steps import step

MOST_TOKENS = 256


class Attributions(NamedTuple):
    """Scratch space for explaining one row. The experts add to `slots`, `features` and `tokens`."""

    comparison: Records  # The two classes that are compared.
    weights: Floats  # What each score adds to the log-odds.
    centred: Floats  # `Inputs.x`, less each column's mean.
    number_slots: Integers  # The slot of each coordinate of `Inputs.x` after the constant.
    value_slots: Integers  # The slot of each of `Inputs.values`.
    slots: Floats
    features: Floats
    tokens: Floats


def init(
    scores: int, number_slots: Integers, values: int, width: int, features: int
) -> Attributions:
    """Return blank attributions for rows of this size."""
    return Attributions(
        scalars(leader=0, rival=0, is_binary=True),
        aligned((scores,), np.float64),
        np.zeros(1 + len(number_slots)),
        number_slots,
        np.zeros(values, np.int64),
        np.zeros(width),
        np.zeros(features),
        np.zeros(MOST_TOKENS),
    )


@step
def sides(attributions: Attributions) -> int:
    """Return how many classes' rows of scores enter the log-odds: one if binary, else two."""
    return 1 if attributions.comparison[0]["is_binary"] else 2


@step
def side(attributions: Attributions, index: int) -> tuple[int, float]:
    """Return one of those rows, and its coefficient in the log-odds."""
    comparison = attributions.comparison[0]
    if comparison["is_binary"]:
        return 0, 1.0 - 2 * comparison["leader"]
    return (comparison["rival"], -0.5) if index else (comparison["leader"], 0.5)
