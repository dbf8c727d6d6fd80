"""Ranking the rows that wait for review by the present model, and deciding them again.

A *sweep* previews each waiting abstention, and answers those that the target can now afford. The
others are ranked by uncertainty sampling (Lewis and Gale, 1994). A sweep that answers no row leaves
the state as it was.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh32_intdigest

from demur.core.contract import Reason, Records
from demur.core.decisions import REASONS
from demur.errors import InputError
from demur.features.serialization import label_text
from demur.learners import waiting
from demur.learners.base import Learner
from demur.policy import sweeps
from demur.runtime import recording, verdicts
from demur.runtime.record import Record
from demur.runtime.state import State
from demur.storage.records import ANSWER, ReplacedDecision, StoredRow

HEAD = 50
"""The first rows of a ranking, which is meant to be renewed once they have their labels."""
MOST_ROWS = 20_000
"""A sweep covers so many of the oldest waiting rows, since it holds them in memory."""

_CHUNK = 16  # Rows in one step, for which a service's decisions may have to wait.
_SAMPLED, _FEW_SAMPLED = 25, 12  # Of the head's rows, before and after the model is tested.
_RISK_TOLERANCE = 1.1  # The factor by which a chosen row's risk may rise before its answer.


class _Previewed(NamedTuple):
    event: int
    key: str
    priority: float
    risk: float = math.inf  # Infinite if no credit would buy its answer.


def applies(options: Mapping[str, Any]) -> bool:
    """Whether a state with these options decides waiting rows again.

    A budget has already paid for its reviews. With a clock, a row's history has moved on since.
    """
    is_reviewed = options.get("feedback") == "reviewed"
    return is_reviewed and not (options["review_budget"] or options["time"])


def require_applies(learner: Learner) -> None:
    """Refuse a learner that does not decide waiting rows again."""
    if not learner.saves:
        raise InputError("a wrapped model cannot decide its rows again")
    if not applies(learner.options):
        raise InputError(
            "waiting rows are decided again only under feedback 'reviewed', "
            "and without a review budget or a time column"
        )


class Sweep:
    """One pass over the waiting abstentions. The state may change between two of its steps."""

    def __init__(self, record: Record, new_labels: int | None = None) -> None:
        """Given a count of `new_labels`, it covers only the keys that had those latest labels."""
        repository, header, keys = record.repository, record.header, None
        if new_labels and header.key_column is not None:
            keys = {label.key for label in repository.labels.latest(new_labels, 0, header.event)}
        self._keys = keys
        self._unseen = repository.replaced_decisions.waiting(
            MOST_ROWS, header.cleared, audits=False
        )
        self._previewed: list[_Previewed] = []
        self._is_tested = True
        self._chosen: list[int] | None = None
        self._thresholds: dict[str, float] = {}  # By key, the highest risk to answer at.
        self.is_done = not self._unseen
        self.answered: list[int] = []
        """The events of the rows that it has answered."""
        self.ranks: dict[int, float] = {}
        """Once it is done, the rank of each other row by its event, highest first."""

    def step(self, state: State, claimed: Collection[int] = ()) -> None:
        """Do a short part, within a transaction. Rows that reviewers have `claimed` are kept."""
        if not applies(state.streams.shared.options):
            self.is_done = True
        elif self._unseen:
            for rows in _still_waiting(state, _take_chunk(self._unseen), claimed, self._keys):
                self._preview(state, rows)
        elif self._chosen is None:
            self._chosen = self._choose(state)
        elif self._chosen:
            for rows in _still_waiting(state, _take_chunk(self._chosen), claimed):
                _decide_again(state, rows, self._thresholds[rows[0].key])
                self.answered += [row.event for row in rows if row.reason is None]
        else:
            self.ranks, self.is_done = self._rank(), True

    def _preview(self, state: State, rows: list[StoredRow]) -> None:
        """Note what each of one key's rows would get now."""
        learner = state.streams.open(rows[0].key).learner
        predictions = waiting.preview(learner, [row.number for row in rows])
        self._is_tested &= sweeps.is_tested(learner.engine.state.gate)
        for row, (guess, risk, reason, _, priority, *_) in zip(
            rows, predictions.tolist(), strict=True
        ):
            # The guard judged a suspect row by the traffic around it, which a sweep cannot see.
            if guess < 0 or row.reason == REASONS[Reason.SUSPECT]:
                seen = _Previewed(row.event, row.key, row.priority or 1.0)
            else:
                risk = risk if reason == Reason.ANSWERED else math.inf
                seen = _Previewed(row.event, row.key, priority, risk)
            self._previewed.append(seen)

    def _choose(self, state: State) -> list[int]:
        """The events of the rows to answer. Each key's safest come first, and earn its credit."""
        by_key, chosen = defaultdict(list), []
        for row in sorted(self._previewed, key=lambda row: row.risk):
            by_key[row.key].append(row)
        for key, rows in by_key.items():
            risks = np.array([row.risk for row in rows if row.risk < math.inf])
            if not len(risks):
                continue
            gate = state.streams.open(key).learner.engine.state.gate
            if count := sweeps.affordable(gate, risks, len(rows)):
                chosen += [row.event for row in rows[:count]]
                self._thresholds[key] = risks[count - 1] * _RISK_TOLERANCE
        return chosen

    def _rank(self) -> dict[int, float]:
        """Order the rows that were not answered.

        Labels of uncertain rows teach the most, but say nothing of how often surer guesses are
        right, which must be known to answer them. So a random sample fills part of the head.
        """
        answered = set(self.answered)
        left = [row for row in self._previewed if row.event not in answered]
        uncertain = sorted(left, key=lambda row: -row.priority)
        sample = sorted(left, key=_shuffled)[: _FEW_SAMPLED if self._is_tested else _SAMPLED]
        mixed = chain.from_iterable(zip_longest(sample, uncertain))
        order = dict.fromkeys(row for row in mixed if row)
        # A place in the order has the priority that belongs there, so a sampled row is not marked.
        return {row.event: place.priority for row, place in zip(order, uncertain, strict=True)}


def sweep(state: State, claimed: Collection[int] = ()) -> Sweep:
    """Do a whole sweep, within a transaction."""
    state.flush()
    whole = Sweep(state.record)
    while not whole.is_done:
        whole.step(state, claimed)
    return whole


def _shuffled(row: _Previewed) -> int:
    """A random sort key that is the same in every sweep, so that the sample stays as it is."""
    return xxh32_intdigest(str(row.event).encode())


def _take_chunk(events: list[int]) -> list[int]:
    chunk, events[:_CHUNK] = events[:_CHUNK], []
    return chunk


def _still_waiting(
    state: State, events: Sequence[int], claimed: Collection[int], keys: set[str] | None = None
) -> Iterator[list[StoredRow]]:
    """For each key, the unlabelled, unclaimed abstentions among these that its learner holds."""
    record, by_key = state.record, defaultdict(list)
    state.flush()
    rows = record.repository.rows.at([event for event in events if event not in claimed])
    for row, label in zip(rows, record.current_labels(rows), strict=True):
        is_covered = keys is None or row.key in keys
        if is_covered and label is None and row.reason and record.action_of(row) is None:
            by_key[row.key].append(row)
    for key, rows in by_key.items():
        stream = state.streams.open(key)
        stream.fetch([row.number for row in rows])
        if held := [row for row in rows if stream.holds(row.number)]:
            yield held


def _decide_again(state: State, rows: list[StoredRow], threshold: float) -> None:
    """Give one key's rows new decisions, keep those that they replace, and announce any answers."""
    record, stream = state.record, state.streams.open(rows[0].key)
    learner, header = stream.learner, record.header
    stream.changed = state.learners_changed = header.has_replaced_decisions = True
    names, replaced = learner.labels.names, []
    for row in rows:
        stream.fetch_due((math.nan,), learner.pending_limit)
        _, predictions, probabilities, evidence = waiting.decide_again(
            learner, row.number, threshold=threshold
        )
        header.event += 1
        old = row.number, row.guess, row.risk, row.reason, row.priority
        replaced.append(ReplacedDecision(header.event, row.event, row.key, *old))
        _overwrite(row, predictions[0], names)
        row.number, row.evidence = learner.rows, evidence.tobytes() or None
        row.probabilities = recording.likeliest(probabilities, names, False)[0]
        if row.reason is None:
            verdicts.announce(record, ANSWER, header.event, row).action = row.guess
    record.count_decisions(None for row in rows if row.reason is None)
    record.repository.put(replaced)
    record.repository.put(rows)


def _overwrite(row: StoredRow, prediction: Records, names: Sequence[Any]) -> None:
    guess = int(prediction["guess"])
    row.guess = label_text(names[guess]) if guess >= 0 else None
    row.reason, row.audit = REASONS[prediction["reason"]], int(prediction["audit"])
    for field in ("risk", "priority", "audit_probability"):
        value = float(prediction[field])
        setattr(row, field, None if math.isnan(value) else value)
