"""Decided rows in the one flat form that every count is taken from."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.core.clock import StreamClock
from demur.core.contract import (
    AS_DECIDED,
    NO_LABEL,
    REVIEW,
    Floats,
    Integers,
    Prediction,
    Reason,
    Records,
)
from demur.features.labels import Labels
from demur.features.zones import Zone
from demur.learners.options import blocking_codes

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
    ("action", "i2", AS_DECIDED),  # The latest that was recorded: a label's code, or REVIEW.
    ("sent_to_review", "?", False),  # Whether any of its actions was REVIEW.
    ("label", "i2", NO_LABEL),  # The label that it has been given.
    ("backtest", "?", False),  # Its label is known from the past, whatever demur answered.
    ("reason", "u1", 0),
    ("audit", "?", False),
    ("injected", "?", False),  # By a simulated attack.
    # Filled in by `Scoring`.
    ("young", "?", False),  # Too young for silence to count as a label.
    ("truth", "i2", NO_LABEL),  # The label that it is judged by.
    ("drawn", "?", False),  # A blocking answer in the draw for audits, and not young.
    ("unseen", "?", False),  # Blocked, without a label, and not young.
    # Filled in by `RowSequence`.
    ("position", "i8", 0),  # Real rows before it. An injected row shares that of the row before.
    ("local_time", "f8", math.nan),  # The stream's clock, as a wall clock in the state's zone.
    ("elapsed", "f8", math.nan),  # The stream's clock without its jumps back, so it never falls.
]
ROW = np.dtype([field[:2] for field in _FIELDS])
_BLANK = np.array([tuple(field[2] for field in _FIELDS)], ROW)

NO_GUESS, ABSTAINED, UNAUDITED, AUDITED = KINDS = range(4)
"""Kinds of decision. The first two are abstentions, and the others answers."""
SAMPLE = len(KINDS)
"""A further kind, under which the audits are counted again at their inverse propensity weights."""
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
    for name, values in (decided | {"label": labels} | fields).items():
        rows[name] = values
    rows["truth"] = rows["label"]
    rows["sent_to_review"] |= rows["action"] == REVIEW
    return rows


def any_blocks(options: Mapping[str, Any]) -> bool:
    """Whether acting on some label stops the outcome from being seen."""
    blocking = options.get("blocking")
    return options.get("assume") is not None if blocking == "auto" else bool(blocking)


class Scoring:
    """Which label a row is scored against, under the options `assume` and `blocking`."""

    def __init__(self, options: Mapping[str, Any], labels: Labels) -> None:
        self.assumed = None if options.get("assume") is None else labels.reserve(options["assume"])
        """The code of the label that silence stands for."""
        self._blocking = blocking_codes(options, labels).astype(bool)
        self.any_blocks = any_blocks(options)

    def blocks(self, codes: Any) -> Any:
        """Whether acting on each of these codes stops the outcome from being seen."""
        return (codes >= 0) & self._blocking.take(codes, mode="clip")

    def is_blocked(self, rows: Records) -> Any:
        """`core.blocking.is_blocked` for many rows, but a backtest's answers blocked nothing."""
        action = rows["action"]
        return np.where(action >= 0, self.blocks(action), self._answer_blocks(rows))

    def is_silent(self, rows: Records) -> Any:
        """Whether each row lacks a label, although no recorded action blocked its outcome."""
        return (rows["label"] < 0) & ~self.blocks(rows["action"])

    def judge(self, rows: Records, young: Any) -> None:
        """Fill in what the rows are scored against. Silence never labels a blocked row.

        A young row is not judged even if it has a label. Only reports and reviews come that early,
        so a rate over them would count the mistakes alone.
        """
        truth = rows["label"]
        is_blocked = is_drawn = np.zeros(len(rows), bool)
        if self.any_blocks:
            is_blocked = self.is_blocked(rows)
            is_drawn = self._answer_blocks(rows) & (rows["audit_probability"] > 0)
        if self.assumed is not None:
            truth = np.where((truth < 0) & ~is_blocked, self.assumed, truth)
        is_mature = np.logical_not(young)
        rows["young"], rows["truth"] = young, np.where(young, NO_LABEL, truth)
        rows["drawn"] = is_drawn & is_mature
        rows["unseen"] = (is_blocked | is_drawn) & (truth < 0) & is_mature

    def _answer_blocks(self, rows: Records) -> Any:
        answered = (rows["reason"] == Reason.ANSWERED) & ~rows["backtest"]
        return answered & self.blocks(rows["guess"])


def kinds_of(rows: Records) -> Integers:
    """Each row's kind of decision."""
    answered = rows["reason"] == Reason.ANSWERED
    return np.where(answered, UNAUDITED + rows["audit"], rows["guess"] >= 0)


def outcomes_of(guess: Any, truth: Any) -> Integers:
    """How each guess fared. A row without a guess is unchecked, whatever its label."""
    return np.where((truth < 0) | (guess < 0), UNCHECKED, RIGHT + (guess != truth))


def audit_weights(audits: Records) -> Floats:
    """Each audit's inverse propensity weight (Horvitz and Thompson, 1952).

    It is a multiple of 1/256, so that sums of weights and of their squares are exact. An audit
    whose probability an earlier release did not record counts once.
    """
    return np.round(256 / np.nan_to_num(audits["audit_probability"], nan=1.0)) / 256


def weights_of(rows: Records) -> Floats:
    """The number of rows that each row's label stands for.

    Of the blocking answers in the draw, only the audits are a fair sample. Any other row, and any
    row without a label, stands for itself.
    """
    weights, drawn = np.ones(len(rows)), np.flatnonzero(rows["drawn"] & (rows["truth"] >= 0))
    audited = drawn[rows["audit"][drawn]]
    weights[drawn], weights[audited] = 0, audit_weights(rows.take(audited))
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
