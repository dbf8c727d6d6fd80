"""Mixes an attack's rows into a stream, batch after batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, PREDICTION, Records
from demur.core.decisions import Decisions
from demur.errors import InputError, whole_number
from demur.features.cells import name_key
from demur.features.frames import as_column, as_table
from demur.learners.clock import Wait
from demur.models.model import Model
from demur.simulate.attacks import forgers
from demur.simulate.attacks.forgers import Clean, Forger, play, stack
from demur.simulate.attacks.profile import text_table

_FORGERS: dict[str, type[Forger]] = {
    "junk": forgers.Junk,
    "replay": forgers.Replay,
    "copies": forgers.Copies,
    "flood": forgers.Flood,
    "adaptive": forgers.Adaptive,
}
ATTACKS = tuple(_FORGERS)
OPENING = 500  # Clean rows that pass untouched while the attacker studies them.
MAX_RATE = 0.95
_BATCH = 10_000  # Clean rows mixed at a time, which bounds memory at high rates.


class Attack:
    """Injects rows into one model's stream. How the stream is cut into batches changes nothing.

    Parameters
    ----------
    name
        One of `ATTACKS`.
    rate
        The share of rows that are injected, once the first 500 have passed. At 0.5, one follows
        every clean row.
    seed
        Fixes the attack's random choices.
    """

    def __init__(self, name: str, rate: float = 0.5, seed: int = 0) -> None:
        if name not in ATTACKS:
            raise InputError(f"there is no attack {name!r}: choose from {', '.join(ATTACKS)}")
        if not 0 < rate <= MAX_RATE:
            raise InputError(f"the injection rate must be in (0, {MAX_RATE}], not {rate}")
        whole_number("seed", seed, 0)
        self.name, self.rate, self.seed = name, rate, seed
        self._rows = self._known = 0
        self._opening: list[tuple[Clean, Records]] = []
        self._forger: Forger | None = None

    def replay(
        self, model: Model, X: Any, y: Any = None, delay: Wait = 0, *, label_time: Any = None
    ) -> tuple[Decisions, NDArray[np.bool_]]:
        """Replay a table through a model, with rows injected.

        Injected rows count towards a `delay` in rows, and take row numbers like any other. Each has
        the time and the `label_time` of the clean row that it follows.

        Parameters
        ----------
        model
            The model to attack.
        X, y, delay, label_time
            As for `Model.replay`.

        Returns
        -------
        decisions : Decisions
            One for each row, clean or injected.
        injected : array of bool
            Which of those are about injected rows.
        """
        first = model.rows + 1
        parts = [(np.empty(0, PREDICTION), np.empty(0, np.int16), np.empty(0, bool))]
        for clean in self._batches(model, as_table(X), y, label_time):
            run = self._study if clean.first < OPENING else self._inject
            decisions, injected = run(model, clean, delay)
            parts.append((decisions.predictions, decisions.truth, injected))
        predictions, truth, injected = map(np.concatenate, zip(*parts, strict=True))
        ids = range(first, first + len(truth))
        return Decisions(ids, tuple(model.labels.names), predictions, truth), injected

    def _batches(self, model: Model, table: pa.Table, y: Any, label_time: Any) -> Iterator[Clean]:
        labels = np.full(len(table), NO_LABEL)
        if y is not None:
            labels = model.labels.codes(as_column(y)).astype(np.int64)
        if len(labels) != len(table):
            raise InputError(f"there are {len(table):,} rows but {len(labels):,} labels")
        times = None if label_time is None else as_column(label_time)
        if times is not None and len(times) != len(table):
            raise InputError(f"there are {len(table):,} rows but {len(times):,} times")
        known = np.maximum.accumulate(np.append(self._known, labels + 1))
        self._known, known = known[-1], known[1:]
        start = 0
        while start < len(table):
            period = OPENING if self._rows < OPENING else _FORGERS[self.name].period or _BATCH
            part = slice(start, start + period - self._rows % period)
            rows, dated = text_table(table[part]), None if times is None else times[part]
            clean = Clean(self._rows, rows, labels[part], known[part], dated)
            start, self._rows = part.stop, self._rows + len(clean.rows)
            yield clean

    def _study(
        self, model: Model, clean: Clean, delay: Wait
    ) -> tuple[Decisions, NDArray[np.bool_]]:
        names = model.labels.names
        decisions = play(model, clean.rows, clean.labels, names, delay, clean.label_times)
        self._opening.append((clean, decisions.predictions))
        if self._rows == OPENING:
            batches, predictions = zip(*self._opening, strict=True)
            _, rows, labels, known, _ = zip(*batches, strict=True)
            opening = Clean(0, stack(list(rows)), np.concatenate(labels), np.concatenate(known))
            forger = _FORGERS[self.name]
            self._forger = forger(model, opening, np.concatenate(predictions), delay, self.seed)
        return decisions, np.zeros(len(decisions), bool)

    def _inject(
        self, model: Model, clean: Clean, delay: Wait
    ) -> tuple[Decisions, NDArray[np.bool_]]:
        assert self._forger is not None
        count = len(clean.rows)
        passed = clean.first - OPENING + np.arange(count + 1)
        owed = np.floor(passed * self.rate / (1 - self.rate) + 1e-6).astype(np.int64)
        forged = self._forger.forge(clean, np.repeat(np.arange(count), np.diff(owed)))
        places = np.append(np.arange(count), forged.after)
        order = np.argsort(places, kind="stable")
        rows = stack([clean.rows, forged.rows]).take(order)
        labels = np.append(clean.labels, forged.labels)[order]
        clock = model.learner.clock.column
        for index, name in enumerate(rows.column_names):
            if clock is not None and name_key(name) == name_key(clock):  # A copy is sent now.
                rows = rows.set_column(index, name, clean.rows[name].take(places[order]))
        times = None if clean.label_times is None else clean.label_times.take(places[order])
        decisions = play(model, rows, labels, model.labels.names, delay, times)
        injected = order >= count
        self._forger.watch(clean, decisions.predictions[~injected])
        return decisions, injected
