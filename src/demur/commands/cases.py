"""Decided rows in the one flat form that every count is taken from."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from demur.core.contract import NO_LABEL, PREDICTION, Records

CASE = np.dtype(
    [
        *((name, PREDICTION[name]) for name in PREDICTION.names or ()),
        ("truth", "i2"),
        ("injected", "?"),
        ("key", "i4"),
        ("event", "i8"),  # In the record, for rows that were read from one.
        ("time", "f8"),
        ("weight", "f8"),
    ]
)


def cases_of(predictions: Records, truth: object, **fields: object) -> Records:
    cases = np.zeros(len(predictions), CASE)
    decided = {name: predictions[name] for name in PREDICTION.names or ()}
    for name, values in (
        {"truth": truth, "time": math.nan, "weight": 1} | decided | fields
    ).items():
        cases[name] = values
    return cases


class Maturing:
    """Holds rows back until their silence stands for a label, as the model does."""

    def __init__(self, assumed: int, after: float) -> None:
        self._assumed, self._after = assumed, after
        self._held: deque[Records] = deque()
        self._any_silent = False
        self.young = {"rows": 0, "labels": 0}

    def add(self, cases: Records, now: float) -> Iterator[Records]:
        """Gives the blocks of rows that have matured meanwhile."""
        self._held.append(cases)
        self._any_silent |= bool((cases["truth"] < 0).any())
        while self._held and self._held[0]["time"][-1] + self._after <= now:
            yield self._filled(self._held.popleft())

    def rest(self, now: float) -> Iterator[Records]:
        """The rows still held. The young ones lose even the labels that they have.

        Those are reports and reviews, so a rate over them would count the mistakes alone.
        """
        while self._held:
            cases = self._held.popleft()
            young = ~(cases["time"] + self._after <= now) & self._any_silent
            self.young["rows"] += int(young.sum())
            self.young["labels"] += int((cases["truth"][young] >= 0).sum())
            self._filled(cases)["truth"][young] = NO_LABEL
            yield cases

    def _filled(self, cases: Records) -> Records:
        cases["truth"][cases["truth"] < 0] = self._assumed
        return cases
