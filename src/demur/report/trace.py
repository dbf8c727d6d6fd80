"""What the page needs to know about a run's rows, in memory that does not grow with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.commands.deciders import Decided
from demur.core.contract import Integers, Reason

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

    def add(self, decided: Decided) -> None:
        verdicts, truth = decided.decisions.verdicts, decided.decisions.truth
        own = np.ones(len(truth), bool) if decided.injected is None else ~decided.injected
        places = self.rows + np.cumsum(own) - 1
        self.rows += int(own.sum())
        while self.rows > self._width * MAX_BINS:
            halved = _merged(self._by_time, 2)
            self._by_time, self._width = np.vstack([halved, 0 * halved]), 2 * self._width

        outcome = np.where(
            truth < 0, UNLABELLED, np.where(verdicts["guess"] == truth, RIGHT, WRONG)
        )
        cells = np.ravel_multi_index((verdicts["reason"], verdicts["audit"], outcome), _CELL)
        _count(self._by_time, places // self._width, cells)
        rated = ~np.isnan(verdicts["risk"])
        _count(
            self._by_risk, np.searchsorted(RISK_STEPS[:-1], verdicts["risk"][rated]), cells[rated]
        )

    def over_time(self, most: int = MAX_BINS) -> tuple[Integers, Counts]:
        """The edges and counts of at most `most` bins. All but the last are equally long."""
        used, factor = -(-self.rows // self._width), 1
        while used > most * factor:
            factor *= 2
        cells = _merged(self._by_time[:used], factor)
        edges = np.minimum(np.arange(len(cells) + 1) * self._width * factor, self.rows)
        return edges, Counts(cells)

    def by_risk(self) -> Counts:
        """A bin for each of `RISK_STEPS`. Decisions without a risk are left out."""
        return Counts(self._by_risk)


def rests_on_audits(summary: dict[str, Any]) -> bool:
    """Whether only the audited answers are a fair sample of all."""
    return summary["options"].get("feedback") == "reviewed" and summary["error"] is None


def _count(counts: Integers, bins: Any, cells: Any) -> None:
    flat = bins * counts[0].size + cells
    counts += np.bincount(flat, minlength=counts.size).reshape(counts.shape)


def _merged(counts: Integers, factor: int) -> Integers:
    return np.add.reduceat(counts, np.arange(0, len(counts), factor))
