"""The inputs of an expert: the shape that it is built for, and its view of each row."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from demur.core import kalman
from demur.core.contract import Floats, Floats32, Integers, Row
from demur.core.steps import step

_LEAST_LOG_ODDS = -14.0  # One in a million. It caps the influence of any one expert.


class Shape(NamedTuple):
    """The columns, labels and options that fix the sizes of a state's arrays."""

    kinds: Sequence[str]  # Of each slot of a row: number, category, time, embedding or text.
    keys: Sequence[str]  # Their names, folded.
    labels: int
    heads: int  # Models of one class against the rest.
    timed: bool  # Whether rows are events in time.
    assumed: int  # The label code that silence stands for, or NO_LABEL.
    trees: bool
    seed: int
    zone: tzinfo | None = None  # That of the clock's hour and weekday. By default UTC.
    columns: Sequence[Sequence[int]] = ()  # The slots of each column that rows should have.

    def slots(self, *kinds: str) -> Integers:
        """Return the positions of a row's numbers that have one of these kinds."""
        return np.array([slot for slot, kind in enumerate(self.kinds) if kind in kinds], np.int64)

    @property
    def dimension(self) -> int:
        """The length of `Inputs.x`."""
        return 1 + self.kinds.count("number")


class Inputs(NamedTuple):
    """One row, in each of the forms that the experts read."""

    row: Row  # Without its n-grams.
    whole: Row  # With them.
    x: Floats  # The constant 1, then the standardised numbers.
    single: Floats32  # The same in float32.
    values: Integers  # The hashes of its values in the columns with histories. -1 if missing.
    features: Floats32  # What the value histories said of the row when it was decided.
    known: int  # Classes.
    heads: int  # 1 for two classes, else one for each. 0 if there are too many.
    sample_weight: float = 1.0  # How many rows its label stands for. 0 if none will be seen.


@step
def write_log_odds(logs: Floats, known: int, scores: Floats, at: int) -> None:
    """Turn log-probabilities of the classes, give or take a constant, into an expert's scores."""
    most = logs[0]
    for index in range(known):
        most = max(most, logs[index])
    for index in range(known):
        scores[index, at] = max(logs[index] - most, _LEAST_LOG_ODDS) * (2 / kalman.LOGIT_PER_PROBIT)
    if known == 2:
        scores[0, at] = (scores[0, at] - scores[1, at]) / 2
