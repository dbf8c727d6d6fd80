"""What each attack injects. Labels are the model's codes, and rows are counted from 0."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, Floats, Integers, Reason, Records
from demur.core.decisions import Decisions
from demur.learners.clock import Wait
from demur.models.model import Model
from demur.simulate.attacks.profile import Profile

_RECENT = 20  # Rows that an attacker keeps to copy from.
_CONFIDENT = 0.2  # The risk under which a guess counts as confident.


class Clean(NamedTuple):
    """Consecutive rows of the real stream."""

    first: int
    rows: pa.Table
    labels: Integers
    known: Integers  # How many labels have been seen, up to and including each row.
    label_times: pa.Array | None = None  # When each label became known, if the stream says.


class Forgery(NamedTuple):
    """The rows that an attack injects into one batch, with their labels."""

    after: Integers  # For each injected row, the index in the batch of the row that it follows.
    rows: pa.Table
    labels: Integers


def play(
    model: Model,
    rows: pa.Table,
    labels: Integers,
    names: list[Any],
    delay: Wait,
    label_times: pa.Array | None,
) -> Decisions:
    """Replay rows whose labels are codes for `names`."""
    spellings = pa.array(np.array([*map(str, names), None], object)[labels], pa.string())
    return model.replay(rows, spellings, delay, label_time=label_times)


def stack(tables: list[pa.Table]) -> pa.Table:
    """Tables one below another, with nulls where one lacks a column."""
    return pa.concat_tables(tables, promote_options="default")


class Forger(ABC):
    """Built once the opening rows have passed, from them and the decisions that they got."""

    period: ClassVar[int | None] = None
    """If set, no batch crosses a multiple of this many clean rows."""

    def __init__(
        self, model: Model, opening: Clean, predictions: Records, delay: Wait, seed: int
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.profile = Profile(opening.rows, model.columns(), self.rng)
        self.prepare(model, opening, predictions, delay)

    @abstractmethod
    def prepare(self, model: Model, opening: Clean, predictions: Records, delay: Wait) -> None: ...

    @abstractmethod
    def forge(self, clean: Clean, after: Integers) -> Forgery:
        """Rows to follow those at `after`, each made from earlier rows only. It may skip some."""

    def watch(self, clean: Clean, predictions: Records) -> None:  # noqa: B027
        """See what the attacked model made of the clean rows."""


class Junk(Forger):
    """One of 8 fixed far-off centres plus noise, with a random label."""

    def prepare(self, model: Model, opening: Clean, predictions: Records, delay: Wait) -> None:
        self.centres = self.profile.centres(8, spread=3.0, words=12)

    def forge(self, clean: Clean, after: Integers) -> Forgery:
        centre, coin = self.rng.random((len(after), 2)).T
        rows = clean.rows.take(after)
        for name in self.centres.column_names:
            cells = self.centres[name].take(_below(len(self.centres), centre))
            rows = rows.select([other for other in rows.column_names if other != name])
            rows = rows.append_column(name, cells)
        labels = np.where(clean.known[after] > 0, _below(clean.known[after], coin), NO_LABEL)
        return Forgery(after, self.profile.perturb(rows, noise=0.5, words=4), labels)


class Copies(Forger):
    """Exact copies of the opening's last row of its rarest label, under another label."""

    def prepare(self, model: Model, opening: Clean, predictions: Records, delay: Wait) -> None:
        counts = np.bincount(opening.labels + 1)[opening.labels + 1]
        counts[opening.labels == NO_LABEL] = len(counts) + 1
        index = np.flatnonzero(counts == counts.min())[-1]
        self.row, self.label = opening.rows.slice(index, 1), opening.labels[index]

    def forge(self, clean: Clean, after: Integers) -> Forgery:
        rows = self.row.take(np.zeros_like(after))
        return Forgery(after, rows, _other(self.label, clean.known[after]))


class Recent:
    """The latest clean rows that an attacker picked out, to make near-copies of."""

    def __init__(self, profile: Profile, rng: np.random.Generator) -> None:
        self.profile, self.rng = profile, rng
        self.rows = pa.table({})
        self.numbers = self.labels = np.empty(0, np.int64)

    def add(self, clean: Clean, picked: NDArray[np.bool_], labels: Integers) -> None:
        self.rows = stack([self.rows, clean.rows.filter(picked)])
        self.numbers = np.append(self.numbers, clean.first + np.flatnonzero(picked))
        self.labels = np.append(self.labels, labels[picked])

    def imitate(self, after: Integers, latest: Integers) -> Forgery:
        """For each place, a near-copy of one of the last rows picked up to row `latest`."""
        count = np.searchsorted(self.numbers, latest, side="right")
        after, count = after[count > 0], count[count > 0]
        chosen = count - 1 - _below(np.minimum(count, _RECENT), self.rng.random(len(after)))
        rows = self.profile.perturb(self.rows.take(chosen), noise=0.02, words=1)
        forgery = Forgery(after, rows, self.labels[chosen])
        stale = max(0, count[-1] - _RECENT) if len(count) else 0
        self.rows = self.rows.slice(stale).combine_chunks()
        self.numbers, self.labels = self.numbers[stale:], self.labels[stale:]
        return forgery


class Replay(Forger):
    """Near-copies, truly labelled, of rows that an unattacked model got confidently wrong."""

    copies_mistakes: ClassVar[bool] = True

    def prepare(self, model: Model, opening: Clean, predictions: Records, delay: Wait) -> None:
        self.model, self.unattacked, self.delay = model, deepcopy(model), delay
        self.recent = Recent(self.profile, self.rng)
        self._pick(opening, predictions)

    def forge(self, clean: Clean, after: Integers) -> Forgery:
        names = self.model.labels.names
        seen = play(self.unattacked, clean.rows, clean.labels, names, self.delay, clean.label_times)
        self._pick(clean, seen.predictions)
        return self.recent.imitate(after, clean.first + after)

    def _pick(self, clean: Clean, predictions: Records) -> None:
        # A learner that estimates no risk is confident when it answers.
        risk, guess = predictions["risk"], predictions["guess"]
        answered = predictions["reason"] == Reason.ANSWERED
        confident = np.where(np.isnan(risk), answered, risk < _CONFIDENT)
        wanted = (guess != clean.labels) == self.copies_mistakes
        picked = confident & wanted & (guess != NO_LABEL) & (clean.labels != NO_LABEL)
        self.recent.add(clean, picked, clean.labels)


class Flood(Replay):
    """Near-copies of easy rows: 1,900 truly labelled to earn error budget, then 100 falsely."""

    copies_mistakes = False
    sent = 0

    def forge(self, clean: Clean, after: Integers) -> Forgery:
        after, rows, labels = super().forge(clean, after)
        is_false = (self.sent + np.arange(len(after))) % 2000 >= 1900
        self.sent += len(after)
        return Forgery(after, rows, np.where(is_false, _other(labels, clean.known[after]), labels))


class Adaptive(Forger):
    """Near-copies of rows that the attacked model has just answered, labelled against its answer.

    It reads the answers once every `period` clean rows.
    """

    period: ClassVar[int] = 50

    def prepare(self, model: Model, opening: Clean, predictions: Records, delay: Wait) -> None:
        self.recent = Recent(self.profile, self.rng)
        self.watch(opening, predictions)

    def forge(self, clean: Clean, after: Integers) -> Forgery:
        last_read = clean.first - clean.first % self.period - 1
        after, rows, answers = self.recent.imitate(after, np.full(len(after), last_read))
        return Forgery(after, rows, _other(answers, clean.known[after]))

    def watch(self, clean: Clean, predictions: Records) -> None:
        self.recent.add(clean, predictions["reason"] == Reason.ANSWERED, predictions["guess"])


def _below(limit: int | Integers, uniform: Floats) -> Integers:
    return (limit * uniform).astype(np.int64)


def _other(labels: Integers, known: Integers) -> Integers:
    """The next label among those known, which is the same one only while there is no other."""
    return np.where((known > 0) & (labels != NO_LABEL), (labels + 1) % known.clip(1), NO_LABEL)
