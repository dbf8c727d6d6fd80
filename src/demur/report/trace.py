"""What the page needs to know about a run's rows, in memory that does not grow with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.contract import Floats, Integers, Reason, Records

MAX_BINS = 1024
FIRST_WIDTH = 25  # Doubling it keeps the bins' edges round.
RISK_STEPS = np.geomspace(1e-6, 1, 601)

UNLABELLED, RIGHT, WRONG = range(3)
_CELL = (len(Reason), 2, 3)  # Reason × audited × outcome.


@dataclass(frozen=True)
class Counts:
    """Decisions counted in a row of bins. Each method gives one number a bin."""

    cells: Integers

    def rows(self, *reasons: Reason) -> Integers:
        """Rows decided for these reasons, or for any."""
        return self.cells[:, list(reasons or Reason)].sum((1, 2, 3))

    def checked(self, *reasons: Reason, audited: bool = False) -> tuple[Integers, Integers]:
        """Among those rows, the wrong guesses and the guesses that have a label."""
        outcomes = self.cells[:, list(reasons), int(audited) :].sum((1, 2))
        return outcomes[:, WRONG], outcomes[:, RIGHT] + outcomes[:, WRONG]


class Trace:
    """Counts decisions by their place in the input, and by their risk."""

    def __init__(self) -> None:
        self.rows = 0  # Of the input. An injected row counts with the row that it follows.
        self._width = FIRST_WIDTH
        self._by_time = np.zeros((MAX_BINS, *_CELL), np.int64)
        self._by_risk = np.zeros((len(RISK_STEPS), *_CELL), np.int64)
        self._times = np.full(MAX_BINS, np.nan)  # Of each bin's first row.
        self._now = np.nan

    def add(self, cases: Records) -> None:
        places = self.rows + np.cumsum(~cases["injected"]) - 1
        self.rows = int(places[-1]) + 1
        while self.rows > self._width * MAX_BINS:
            halved = _merged(self._by_time, 2)
            self._by_time, self._width = np.vstack([halved, 0 * halved]), 2 * self._width
            self._times = np.append(self._times[::2], np.full(MAX_BINS // 2, np.nan))
        first = places % self._width == 0
        self._times[places[first] // self._width] = cases["time"][first]
        self._now = cases["time"][-1]

        guess, truth = cases["guess"], cases["truth"]
        outcome = np.where(
            (truth < 0) | (guess < 0), UNLABELLED, np.where(guess == truth, RIGHT, WRONG)
        )
        cells = np.ravel_multi_index((cases["reason"], cases["audit"], outcome), _CELL)
        _count(self._by_time, places // self._width, cells)
        rated = ~np.isnan(cases["risk"])
        _count(self._by_risk, np.searchsorted(RISK_STEPS[:-1], cases["risk"][rated]), cells[rated])

    def over_time(self, most: int = MAX_BINS) -> tuple[Integers, Counts]:
        """The edges and counts of at most `most` bins. All but the last are equally long."""
        used, factor = -(-self.rows // self._width), 1
        while used > most * factor:
            factor *= 2
        cells = _merged(self._by_time[:used], factor)
        edges = np.minimum(np.arange(len(cells) + 1) * self._width * factor, self.rows)
        return edges, Counts(cells)

    def times_at(self, rows: Any) -> Floats | None:
        """The clock after so many rows, if every row had a time."""
        starts = np.arange(0, self.rows, self._width)
        times = np.append(self._times[: len(starts)], self._now)
        return None if np.isnan(times).any() else np.interp(rows, [*starts, self.rows], times)

    def by_risk(self) -> Counts:
        """A bin for each of `RISK_STEPS`. Decisions without a risk are left out."""
        return Counts(self._by_risk)


def _count(counts: Integers, bins: Any, cells: Any) -> None:
    flat = bins * counts[0].size + cells
    counts += np.bincount(flat, minlength=counts.size).reshape(counts.shape)


def _merged(counts: Integers, factor: int) -> Integers:
    return np.add.reduceat(counts, np.arange(0, len(counts), factor))
