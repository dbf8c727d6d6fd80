"""Windowed empirical risk minimisation (Algorithm 3, Theorem 2.1), with three exact solvers.

A solver takes rows and their labels ±1, and returns a hypothesis with the fewest mistakes on them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from demur.core.contract import Floats, Row, Singles, Ticket, Verdict
from demur.drift import ranges
from demur.drift.massart import sign, verdict
from demur.errors import InputError

Hypothesis = Callable[[Floats], float]  # A row's score, whose sign is its label.
Solver = Callable[[Floats, Floats], Hypothesis]


def window_length(vc_dimension: int, drift_rate: float, noise: float) -> int:
    """√(d/((1 − 2η)Δ)). The theorem hides a constant and logarithms, which we take to be 1."""
    ranges.check(drift_rate=drift_rate, noise=noise)
    return math.ceil(math.sqrt(vc_dimension / (1 - 2 * noise) / drift_rate))


class WindowedERM:
    """Predicts with the best fit to the last `window` labelled rows. The label code 1 is positive.

    With `refit_every=window` it works in epochs, as the paper appears to.
    """

    def __init__(self, solver: Solver, width: int, window: int, refit_every: int = 1) -> None:
        if min(window, refit_every) < 1:
            raise InputError("the window and the time between refits must be at least 1 row")
        self.solver, self.refit_every = solver, refit_every
        self.rows, self.labels = np.zeros((window, width)), np.zeros(window)
        self.seen = 0
        self.hypothesis: Hypothesis | None = None

    def predict(self, row: Row, memo: Singles) -> Verdict:
        if self.hypothesis is None:
            return verdict(0.0, False)
        return verdict(self.hypothesis(row.numbers), True)

    def record(self, ticket: Ticket) -> None:
        pass

    def update(self, row: Row, ticket: Ticket, label: int) -> None:
        slot = self.seen % len(self.labels)
        self.rows[slot], self.labels[slot] = row.numbers, sign(label)
        self.seen += 1
        if self.seen % self.refit_every == 0:
            self.hypothesis = self.solver(self.rows[: self.seen], self.labels[: self.seen])

    def forget(self, ticket: Ticket) -> None:
        pass


@dataclass(frozen=True)
class Halfspace:
    normal: Floats
    offset: float = 0.0

    def __call__(self, x: Floats) -> float:
        return float(self.normal @ x) - self.offset


def best_threshold(x: Floats, labels: Floats) -> Halfspace:
    """Among the rules "positive from a threshold up" on one column, the middle of the best gap."""
    values, groups = np.unique(x[:, 0], return_inverse=True)
    # Passing a positive row adds a mistake, and passing a negative one removes one.
    gap = np.append(0, np.cumsum(np.bincount(groups, labels))).argmin()
    if gap in (0, len(values)):
        return Halfspace(np.ones(1), math.inf if gap else -math.inf)
    low, high = values[gap - 1 : gap + 1]
    return Halfspace(np.ones(1), max(low / 2 + high / 2, np.nextafter(low, high)))


def best_halfplane(x: Floats, labels: Floats) -> Halfspace:
    """Among the lines through the origin that touch no other row, the middle of the best gap."""
    weights = np.where(x.any(axis=1), labels, 0.0)
    # A turning normal takes in each row a quarter turn before its angle, and drops it one after.
    angles = np.arctan2(x[:, 1], x[:, 0])
    events = np.concatenate([angles - math.pi / 2, angles + math.pi / 2]) % math.tau
    order = events.argsort()
    gains = np.cumsum(np.concatenate([weights, -weights])[order])
    gaps = np.diff(events[order], append=events.min() + math.tau)
    best = np.where(gaps > 1e-12, gains, -math.inf).argmax()  # Narrower gaps are rounding.
    angle = events[order[best]] + gaps[best] / 2
    return Halfspace(np.array([math.cos(angle), math.sin(angle)]))


class FiniteClass:
    """The solver for a table of ±1, hypothesis × point. A row is one number: its point's index."""

    def __init__(self, table: ArrayLike) -> None:
        self.table = np.array(table, np.float64)
        if self.table.ndim != 2 or not self.table.size or (np.abs(self.table) != 1).any():
            raise InputError(
                "a finite class is a table of 1 and -1, with a row for each hypothesis"
            )

    def __call__(self, x: Floats, labels: Floats) -> Hypothesis:
        votes = np.bincount([self._point(row) for row in x], labels, self.table.shape[1])
        return partial(self._label, int((self.table @ votes).argmax()))

    def _label(self, hypothesis: int, x: Floats) -> float:
        return self.table[hypothesis, self._point(x)]

    def _point(self, x: Floats) -> int:
        if not (0 <= x[0] < self.table.shape[1] and x[0] % 1 == 0):
            raise InputError(f"{x[0]} is not a point from 0 to {self.table.shape[1] - 1}")
        return int(x[0])
