"""Evidence: the facts that moved a decision most, as float32 values that are saved with it.

It starts with the label codes of the top class and of the runner-up. Each fact then has a `Kind`, a
column's name, a weight, and up to five details. A name is 24 bits of the hash of a slot's name or
of a token, which a float32 holds exactly. The weight is in log-odds: positive for the top class,
and negative for the runner-up.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from demur.core.contract import NO_LABEL, Floats32
from demur.core.steps import step

FACTS = 4
NAMES = 1 << 24
_HEADER, _WEIGHT, _FACT_SIZE = 2, 2, 8
SIZE = _HEADER + FACTS * _FACT_SIZE

_LEAST_WEIGHT = 0.01
_VERSION_1_SIZE = 16


class Kind(IntEnum):
    """What a fact says, with its details in order. Times are in seconds, or else in rows."""

    CELL = 1  # Standard deviations from the column's mean, and that mean. NaN if it has none.
    TOKEN = 2
    HOUR = 3  # Which.
    WEEKDAY = 4  # Which.
    NEW = 5
    LABELS = 6  # A label's code, its count, all labels, its overall share, the time since its last.
    COMMONEST = 7  # A label's code, at least its count, and all labels.
    BURST = 8  # Rows with this one, the time that they span, and the usual gap or NaN.
    PAUSE = 9  # The gap before this row, and the usual gap.
    TENURE = 10  # Earlier rows, and the time since the first.
    AMOUNT = 11  # An amount's name, this row's, and the entity's mean.
    TREND = 12  # An amount's name, its recent mean, and the entity's mean.
    PARTNERS = 13  # The partner's name, at least how many values it had, and in how many rows.
    NEW_PARTNER = 14  # The partner's name, and how many latest rows lacked this value.
    SHARED = 15  # The other column's name, rows there, the time since the last, and as for LABELS
    # a label's code and its count.


class Fact(NamedTuple):
    """One fact of a decision's evidence."""

    kind: Kind
    name: int
    weight: float
    label: int  # The code of the label that it points to, or NO_LABEL if that is not known.
    details: list[float]


def name_of(key: str) -> int:
    """Return the 24-bit name of a slot."""
    return xxh3_64_intdigest(key.encode(errors="replace")) % NAMES


def read(saved: Floats32) -> list[Fact]:
    """Return the facts of saved evidence.

    0.2.0 saved no labels, and too little to word a history truly, so only its cells are read.
    """
    if len(saved) == _VERSION_1_SIZE:
        return [
            Fact(Kind(int(kind)), int(name), weight, NO_LABEL, [value, np.nan])
            for name, kind, value, weight in saved.reshape(-1, 4).tolist()
            if Kind.CELL <= kind <= Kind.WEEKDAY
        ]
    return [
        Fact(Kind(int(kind)), int(name), weight, int(saved[int(weight < 0)]), details)
        for kind, name, weight, *details in saved[_HEADER:].reshape(-1, _FACT_SIZE).tolist()
        if Kind.CELL <= kind <= max(Kind)
    ]


@step
def start(out: Floats32, leader: int, rival: int) -> None:
    """Begin the evidence for one label code against another."""
    for place in range(SIZE):
        out[place] = 0.0
    out[0], out[1] = leader, rival


@step
def is_heavy(out: Floats32, weight: float) -> bool:
    """Return whether a fact of this weight would be kept."""
    return abs(weight) > max(abs(out[SIZE - _FACT_SIZE + _WEIGHT]), _LEAST_WEIGHT)


@step
def offer(out: Floats32, kind: int, name: int, weight: float, details: tuple[float, ...]) -> None:
    """Insert a fact with five details, if it is among the heaviest so far."""
    at = SIZE - _FACT_SIZE
    if is_heavy(out, weight):
        while at > _HEADER and abs(weight) > abs(out[at - _FACT_SIZE + _WEIGHT]):
            for place in range(at, at + _FACT_SIZE):
                out[place] = out[place - _FACT_SIZE]
            at -= _FACT_SIZE
        out[at], out[at + 1], out[at + _WEIGHT] = kind, name, weight
        for place in range(len(details)):
            out[at + _WEIGHT + 1 + place] = details[place]
