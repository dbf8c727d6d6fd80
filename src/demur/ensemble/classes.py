"""The labels that a learner has learned, numbered as classes in order of first appearance.

Label codes will not do: in a backtest a label has its code long before it arrives, so codes would
leak the future.
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import NO_LABEL, Floats, Integers, Records, scalars
from demur.core.parts import require, within
from demur.core.simd import exp
from demur.core.steps import step
from demur.policy import gate
from demur.policy.gate import Gate


class Classes(NamedTuple):
    """The label code of each class, and its utility for the current row."""

    counts: Records
    codes: Integers
    utilities: Floats  # Half the difference of two utilities is a probit.


def init(labels: int) -> Classes:
    """Return an empty set with room for `labels` classes."""
    return Classes(scalars(known=0), np.zeros(labels, np.int64), np.zeros(labels))


def check(classes: Classes) -> int:
    """Refuse restored classes that do not fit their arrays. Returns how many are known."""
    count, codes = known(classes), classes.codes
    require(0 <= count <= len(codes) and within(codes, 0, len(codes)), "the classes")
    require(len(set(codes[:count])) == count, "the classes' codes")
    return count


@step
def known(classes: Classes) -> int:
    """Return the number of classes seen so far."""
    return classes.counts[0]["known"]


@step
def learn(classes: Classes, label: int) -> int:
    """Return the class of a label code, adding a class if the label is new."""
    index = 0
    while index < known(classes) and classes.codes[index] != label:
        index += 1
    classes.codes[index] = label
    classes.counts[0]["known"] = max(known(classes), index + 1)
    return index


@step
def leader(classes: Classes) -> tuple[int, float]:
    """Return the class of the highest utility, and its margin over the runner-up."""
    utilities, best, rival = classes.utilities, 0, -math.inf
    for index in range(known(classes)):
        if utilities[index] > utilities[best]:
            best = index
    for index in range(max(known(classes), 2)):
        if index != best:
            rival = max(rival, utilities[index])
    return best, (utilities[best] - rival) / 2


@step
def propose(classes: Classes, best: int, exit_gate: Gate) -> int:
    """Return the label code to guess for the class `best`, and give the gate every class's odds."""
    for index in range(known(classes)):
        lead = classes.utilities[index] - classes.utilities[best]
        exit_gate.odds[classes.codes[index]] = exp(kalman.LOGIT_PER_PROBIT * lead / 2)
    return classes.codes[best] if known(classes) or gate.explores(exit_gate) else NO_LABEL
