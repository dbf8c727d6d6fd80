"""Decided rows in the one flat form that every count is taken from."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.core.clock import StreamClock
from demur.core.contract import NO_LABEL, Floats, Integers, Prediction, Reason, Records
from demur.features.zones import Zone

REVIEW = -2
"""The action of sending a row to a person. Any other action is a label's code."""

_FIELDS = [
    # What the record, or the run, knows about the row.
    ("event", "i8", 0),  # Its place in the record.
    ("time", "f8", math.nan),
    ("value", "f8", 1.0),  # What scales the cost of a mistake on it, such as a payment's amount.
    ("risk", "f8", math.nan),
    ("priority", "f8", math.nan),
    ("audit_probability", "f8", math.nan),  # NaN if it was in no draw for audits.
    ("key", "i4", 0),
    ("guess", "i2", NO_LABEL),
    ("action", "i2", REVIEW),  # What was done with it. By default, what was decided.
    ("label", "i2", NO_LABEL),  # The label that it has been given.
    ("label_source", "u1", 0),  # Who gave that label. 0 where it is not recorded.
    ("reason", "u1", 0),
    ("audit", "?", False),
    ("injected", "?", False),  # By a simulated attack.
    # Filled in by `judge`.
    ("young", "?", False),  # Too young for silence to count as a label.
    ("truth", "i2", NO_LABEL),  # The label that it is judged by.
    # Filled in by `RowSequence`.
    ("position", "i8", 0),  # Real rows before it. An injected row shares that of the row before.
    ("local_time", "f8", math.nan),  # The stream's clock, as a wall clock in the state's zone.
    ("elapsed", "f8", math.nan),  # The stream's clock without its jumps back, so it never falls.
]
ROW = np.dtype([field[:2] for field in _FIELDS])
_BLANK = np.array([tuple(field[2] for field in _FIELDS)], ROW)

NO_GUESS, ABSTAINED, UNAUDITED, AUDITED = KINDS = range(4)
"""Kinds of decision. The first two are abstentions, and the others answers."""
UNCHECKED, RIGHT, WRONG = OUTCOMES = range(3)
"""How a guess fared."""


class RowPage(NamedTuple):
    """Consecutive rows. In a keyed state, each row's `key` is an index into `keys`."""

    rows: Records
    keys: Sequence[str] = ()


def decided_rows(predictions: Any, labels: Any, **fields: Any) -> Records:
    """Rows from a column for each field of `Prediction`, label codes, and any other fields."""
    rows = np.repeat(_BLANK, len(predictions["guess"]))
    decided = {name: predictions[name] for name in Prediction._fields}
    action = np.where(decided["reason"] == Reason.ANSWERED, decided["guess"], REVIEW)
    for name, values in (decided | {"label": labels, "action": action} | fields).items():
        rows[name] = values
    rows["truth"] = rows["label"]
    return rows


def joined(parts: Sequence[Records]) -> Records:
    """The rows of all parts. They are copied as bytes, since NumPy would copy field by field."""
    return np.concatenate([part.view(f"V{ROW.itemsize}") for part in parts]).view(ROW)


def judge(rows: Records, young: Any, assumed: int) -> None:
    """Set the label that each row is judged by, where silence stands for the `assumed` one.

    A young row is not judged even if it has a label. Only reports and reviews come that early, so
    a rate over them would count the mistakes alone.
    """
    rows["young"] = young
    rows["truth"] = np.where(young, NO_LABEL, np.where(rows["label"] < 0, assumed, rows["label"]))


def kinds_of(rows: Records) -> Integers:
    """Each row's kind of decision."""
    answered = rows["reason"] == Reason.ANSWERED
    return np.where(answered, UNAUDITED + rows["audit"], rows["guess"] >= 0)


def outcomes_of(guess: Any, truth: Any) -> Integers:
    """How each guess fared. A row without a guess is unchecked, whatever its label."""
    return np.where((truth < 0) | (guess < 0), UNCHECKED, RIGHT + (guess != truth))


def weights_of(rows: Records) -> Floats:
    """Each row's inverse propensity weight (Horvitz and Thompson, 1952).

    Of the rows in a draw for audits, one that was picked stands for 1/p, and the labels of the
    others are no fair sample. Any other row, and any row without a label, stands for itself.
    """
    weights, chances = np.ones(len(rows)), rows["audit_probability"]
    drawn = np.flatnonzero(~np.isnan(chances) & (rows["truth"] >= 0))
    audited = drawn[rows["audit"][drawn]]
    # A multiple of 1/256, so that sums of weights and of their squares are exact.
    weights[drawn], weights[audited] = 0, np.round(256 / chances[audited]) / 256
    return weights


class RowSequence:
    """Gives each row of a stream its position, its time by the stream's clock, and a key code.

    `zone` is a function, since a new state's time zone is settled only by its first rows.
    """

    def __init__(self, zone: Callable[[], Zone]) -> None:
        self._zone, self._clock = zone, StreamClock()
        self._real_rows, self._jumped_back = 0, 0.0
        self.keys: dict[str, int] = {}
        """Their codes, in order of appearance."""

    def elapsed(self, now: float = math.nan) -> float:
        """The `elapsed` of the latest row, or of the time `now` if that is later."""
        return float(np.fmax(now, self._clock.now)) + self._jumped_back

    def code_keys(self, page: RowPage) -> None:
        """Replace the page's own indices of keys by codes that hold for the whole stream."""
        if page.keys:
            used, first, inverse = np.unique(page.rows["key"], True, True)
            codes = np.empty(len(used), np.int32)
            for at in np.argsort(first).tolist():
                codes[at] = self.keys.setdefault(page.keys[used[at]], len(self.keys))
            page.rows["key"] = codes[inverse]

    def place(self, rows: Records) -> None:
        """Fill in the position and the times of the next rows, of which there is at least one."""
        rows["position"] = self._real_rows + np.cumsum(~rows["injected"]) - 1
        self._real_rows = int(rows["position"][-1]) + 1
        before, clock = self._clock.now, self._clock.follow(rows["time"].copy())
        steps_back = np.fmax(-np.diff(clock, prepend=before), 0)
        jumped_back = np.cumsum(np.append(self._jumped_back, steps_back))[1:]
        rows["local_time"] = clock + self._zone().offsets(clock)
        rows["elapsed"] = clock + jumped_back
        self._jumped_back = float(jumped_back[-1])
