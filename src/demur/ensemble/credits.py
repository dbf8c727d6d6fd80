"""How much each input of the row at hand adds to the leading class's log-odds over its rival's."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Integers, Records, scalars
from demur.core.simd import aligned
from demur.core.steps import step

MOST_TOKENS = 256


class Credits(NamedTuple):
    """The experts add to `slots`, `features` and `tokens`."""

    contest: Records
    weights: Floats  # What each score adds to the log-odds.
    centred: Floats  # `Inputs.x`, less each column's mean.
    number_slots: Integers  # Of each coordinate after the first,
    value_slots: Integers  # and of each of `Inputs.values`.
    slots: Floats
    features: Floats
    tokens: Floats


def init(scores: int, number_slots: Integers, values: int, width: int, features: int) -> Credits:
    return Credits(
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
def sides(credits: Credits) -> int:
    """How many rows of scores take part."""
    return 1 if credits.contest[0]["is_binary"] else 2


@step
def side(credits: Credits, index: int) -> tuple[int, float]:
    """One such row, and the factor with which it counts."""
    contest = credits.contest[0]
    if contest["is_binary"]:
        return 0, 1.0 - 2 * contest["leader"]
    return (contest["rival"], -0.5) if index else (contest["leader"], 0.5)
