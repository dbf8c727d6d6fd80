"""Decisions counted by position in the stream and by risk, in a fixed number of bins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.contract import Floats, Integers, Reason, Records
from demur.monitoring.counts import ROWS, WEIGHT, Table, weight_per_sample, weighted
from demur.monitoring.rows import OUTCOMES, RIGHT, WRONG, audit_weights, outcomes_of, weights_of

MAX_BINS = 1024

_FIRST_WIDTH = 25  # Rows in a bin. Doubling it keeps the bins' edges round.
_RISK_EDGES = np.geomspace(1e-6, 1, 601)
_CELL = len(Reason), 2, len(OUTCOMES)


@dataclass(frozen=True)
class Histogram:
    """Sums by bin, reason, sample and outcome. Each method gives one number for each bin.

    The first sample is of all rows, and the second of the audits alone.
    """

    sums: Floats

    def rows(self, *reasons: Reason) -> Integers:
        """The rows decided for these reasons, or for any."""
        return self.sums[ROWS][:, list(reasons or Reason), 0].sum((1, 2)).astype(np.int64)

    def weighted(self, *reasons: Reason, audited: bool = False) -> tuple[Floats, Floats]:
        """Among those rows, the weight of the wrong guesses and of all checked guesses."""
        outcomes = self._outcomes(reasons, audited)[WEIGHT]
        return outcomes[:, WRONG], outcomes[:, RIGHT:].sum(1)

    def checked(self, *reasons: Reason, audited: bool = False) -> tuple[Integers, Integers]:
        """The same, as counts in each bin's effective sample."""
        unit = weight_per_sample(self._outcomes(reasons, audited)[..., RIGHT:].sum(2))
        wrong, checked = np.round(self.weighted(*reasons, audited=audited) / unit).astype(np.int64)
        return wrong, checked

    def _outcomes(self, reasons: tuple[Reason, ...], audited: bool) -> Floats:
        return self.sums[:, :, list(reasons)][..., int(audited), :].sum(2)


class Histograms:
    """The counts behind the charts. Neighbouring bins merge as the stream grows."""

    def __init__(self) -> None:
        self._rows, self._width = 0, _FIRST_WIDTH
        self._by_position = Table(MAX_BINS, *_CELL)
        self._by_risk = Table(len(_RISK_EDGES), *_CELL)
        self._first_times, self._last_time = np.full(MAX_BINS, np.nan), np.nan

    def extend(self, rows: Records) -> None:
        """Make room for the stream's next rows, and note their times."""
        self._rows, self._last_time = int(rows["position"][-1]) + 1, rows["local_time"][-1]
        while self._rows > self._width * MAX_BINS:
            halved = _merged(self._by_position.sums, 2)
            self._by_position.sums = np.concatenate([halved, np.zeros_like(halved)], axis=1)
            self._first_times = np.append(self._first_times[::2], np.full(MAX_BINS // 2, np.nan))
            self._width *= 2
        bins, offsets = np.divmod(rows["position"], self._width)
        self._first_times[bins[offsets == 0]] = rows["local_time"][offsets == 0]

    def add(self, rows: Records, sign: int) -> None:
        """Count rows that `extend` has seen. A `sign` of -1 takes them out."""
        self._add(rows, 0, weighted(sign, weights_of(rows)))
        if len(audits := rows.compress(rows["audit"])):
            self._add(audits, 1, weighted(sign, audit_weights(audits)))

    def _add(self, rows: Records, sample: int, amounts: list[Floats]) -> None:
        rated = ~np.isnan(rows["risk"])
        cell = rows["reason"], sample, outcomes_of(rows["guess"], rows["truth"])
        self._by_position.add((np.maximum(rows["position"], 0) // self._width, *cell), amounts)
        bins = np.searchsorted(_RISK_EDGES[:-1], rows["risk"])
        self._by_risk.add((bins, *cell), [amount * rated for amount in amounts])

    def over_time(self, most: int = MAX_BINS) -> tuple[Integers, Histogram]:
        """The edges and counts of at most `most` bins. All but the last are equally long."""
        used, factor = -(-self._rows // self._width), 1
        while used > most * factor:
            factor *= 2
        sums = _merged(self._by_position.sums[:, :used], factor)
        edges = np.minimum(np.arange(sums.shape[1] + 1) * self._width * factor, self._rows)
        return edges, Histogram(sums)

    def times_at(self, rows: Any) -> Floats | None:
        """The local time after so many rows, if every row had a time."""
        starts = np.arange(0, self._rows, self._width)
        times = np.append(self._first_times[: len(starts)], self._last_time)
        return None if np.isnan(times).any() else np.interp(rows, [*starts, self._rows], times)

    def by_risk(self) -> Histogram:
        """The bins from the least risk to the most. Decisions without a risk are left out."""
        return Histogram(self._by_risk.sums)


def _merged(sums: Floats, factor: int) -> Floats:
    return np.add.reduceat(sums, np.arange(0, sums.shape[1], factor), axis=1)
