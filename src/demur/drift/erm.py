"""Windowed empirical risk minimisation (Algorithm 3, Theorem 2.1)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, DecisionContext, Floats32, Prediction, Row
from demur.core.parts import require, within
from demur.drift.classes import Finite, Solvable
from demur.drift.massart import prediction, sign
from demur.errors import InputError


def window_length(vc_dimension: int, drift_rate: float, noise: float) -> int:
    """The window of Theorem 2.1, √(d/((1 − 2η)Δ)).

    The theorem hides a constant and logarithms, which we take to be 1.
    """
    return math.ceil(math.sqrt(vc_dimension / (1 - 2 * noise)) / math.sqrt(drift_rate))


class WindowedERM:
    """Predicts with the best fit to the last `window` labelled rows. The label code 1 is positive.

    With `refit_every=window` it works in epochs, as the paper appears to. Unless both labels are
    `named` in advance, it guesses only those that it has been given.
    """

    def __init__(self, space: Solvable, window: int, refit_every: int, named: bool) -> None:
        self.space, self.refit_every = space, refit_every
        self.rows, self.labels = np.zeros((window, space.width)), np.zeros(window)
        self.hypothesis = np.zeros(space.size)
        self.guessable = np.full(2, named)
        self.decided = self.learned = 0

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        """Predict with the latest fit, and abstain before the first."""
        try:
            # Before the first row has shown the columns, a preview has none.
            score = self.space.score(self.hypothesis, row.numbers) if len(row.numbers) else 0.0
        except InputError as error:
            raise InputError(f"row {self.decided + 1}: {error}") from None
        found = prediction(score, self.learned >= self.refit_every)
        if self.guessable[found.guess]:
            return found
        return found._replace(guess=1 - found.guess if self.learned else NO_LABEL)

    def record(self, row: Row, context: DecisionContext) -> None:
        """Count a decided row."""
        self.decided += 1

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        """Put a labelled row in the window, and refit if that is due."""
        slot = self.learned % len(self.labels)
        self.rows[slot], self.labels[slot], self.guessable[label] = row.numbers, sign(label), True
        self.learned += 1
        if self.learned % self.refit_every == 0:
            kept = slice(self.learned)
            self.hypothesis = self.space.best(self.rows[kept], self.labels[kept])

    def forget(self, context: DecisionContext) -> None:
        """Go on without a row's label."""

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """All that it has learned, as arrays."""
        return {"counts": np.array([self.decided, self.learned])} | self._arrays()

    def restore(self, snapshot: dict[str, NDArray[Any]]) -> None:
        """Go on from a snapshot, after checking it."""
        self.decided, self.learned = snapshot["counts"].tolist()
        require(snapshot["counts"].dtype == np.int64 and self.learned >= 0, "the counts of rows")
        for name, array in self._arrays().items():
            array[...] = snapshot[name].reshape(array.shape)
        if isinstance(self.space, Finite):
            hypotheses, points = self.space.table.shape
            fits = within(self.hypothesis, 0, hypotheses) and within(self.rows, 0, points)
            require(fits, "the finite class's indices")

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "rows": self.rows[: self.learned],
            "labels": self.labels[: self.learned],
            "hypothesis": self.hypothesis,
            "sayable": self.guessable,  # Its name in saved states.
        }
