"""Ranking the rows that wait for review by the present model, and deciding them again.

A *sweep* previews each waiting abstention. A row that would now be answered is decided again. The
others are ranked by uncertainty sampling (Lewis and Gale, 1994), and the first of them are decided
again too, so that their labels test the present model and not the one that first saw them.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from xxhash import xxh32_intdigest

from demur.core.contract import Reason, Records
from demur.core.decisions import REASONS
from demur.errors import InputError
from demur.features.serialization import label_text
from demur.learners import waiting
from demur.learners.base import Learner
from demur.runtime import recording, verdicts
from demur.runtime.record import Record
from demur.runtime.state import State
from demur.storage.records import ANSWER, LAST_EVENT, ReplacedDecision, StoredRow

HEAD = 50
"""The first rows of a ranking, which is meant to be renewed once they have their labels."""
MOST_ROWS = 20_000
"""A sweep covers so many of the oldest waiting rows, since it holds them in memory."""

_CHUNK = 64  # Rows in one step, for which a service's decisions may have to wait.
_SAMPLED = 25  # Of the head's rows.
_OUTDATED = 1.5  # The factor by which a risk must have changed to be recorded anew.


class _Previewed(NamedTuple):
    event: int
    priority: float
    is_outdated: bool  # Its recorded guess or risk is no longer the model's.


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

    def __init__(self, record: Record, until: int = LAST_EVENT) -> None:
        """It covers the rows up to the event `until`."""
        queries, cleared = record.repository.replaced_decisions, record.header.cleared
        self._left = [x for x in queries.waiting(MOST_ROWS, cleared, audits=False) if x <= until]
        self._previewed: list[_Previewed] = []
        self.is_done = not self._left
        self.answered: list[int] = []
        """The events of the rows that it has answered."""
        self.ranks: dict[int, float] = {}
        """Once it is done, the rank of each other row by its event, highest first."""

    def step(self, state: State, claimed: Collection[int] = ()) -> None:
        """Do a short part, within a transaction. Rows that reviewers have `claimed` are kept."""
        if not applies(state.streams.shared.options):
            self.is_done = True
        elif self._left:
            events, self._left = self._left[:_CHUNK], self._left[_CHUNK:]
            for rows in _still_waiting(state, [x for x in events if x not in claimed]):
                self._decide(state, self._preview(state, rows))
        else:
            self._rank(state, claimed)
            self.is_done = True

    def _preview(self, state: State, rows: list[StoredRow]) -> list[StoredRow]:
        """Note what each row would get now. Gives those that would be answered."""
        learner = state.streams.open(rows[0].key).learner
        predictions = waiting.preview(learner, [row.number for row in rows])
        names = learner.labels.names
        answerable = []
        for row, (guess, risk, reason, _, priority, *_) in zip(
            rows, predictions.tolist(), strict=True
        ):
            if reason == Reason.ANSWERED:
                answerable.append(row)
            if guess >= 0:
                is_outdated = row.guess != label_text(names[guess]) or _differ(row.risk, risk)
                self._previewed.append(_Previewed(row.event, priority, is_outdated))
            else:
                self._previewed.append(_Previewed(row.event, row.priority or 1.0, False))
        return answerable

    def _rank(self, state: State, claimed: Collection[int]) -> None:
        """Order the rows that were not answered, and bring the first ones' decisions up to date.

        Labels of uncertain rows teach the most, but say nothing of how often surer guesses are
        right, which the gate must know to answer them. So a random sample fills part of the head.
        """
        answered = set(self.answered)
        left = [row for row in self._previewed if row.event not in answered]
        uncertain = sorted(left, key=lambda row: -row.priority)
        sample = sorted(left, key=_shuffled)[:_SAMPLED]
        mixed = chain.from_iterable(zip_longest(sample, uncertain))
        order = list(dict.fromkeys(row for row in mixed if row))
        outdated = [x.event for x in order[:HEAD] if x.is_outdated and x.event not in claimed]
        for rows in _still_waiting(state, outdated):
            self._decide(state, rows)
        # A place in the order has the priority that belongs there, so a sampled row is not marked.
        ranks = {row.event: place.priority for row, place in zip(order, uncertain, strict=True)}
        answered = set(self.answered)
        self.ranks = {event: rank for event, rank in ranks.items() if event not in answered}

    def _decide(self, state: State, rows: list[StoredRow]) -> None:
        if rows:
            _decide_again(state, rows)
            self.answered += [row.event for row in rows if row.reason is None]


def sweep(state: State, claimed: Collection[int] = ()) -> Sweep:
    """Do a whole sweep, within a transaction."""
    state.flush()
    whole = Sweep(state.record)
    while not whole.is_done:
        whole.step(state, claimed)
    return whole


def _differ(recorded: float | None, risk: float) -> bool:
    return recorded is None or not recorded / _OUTDATED <= risk <= recorded * _OUTDATED


def _shuffled(row: _Previewed) -> int:
    """A random sort key that is the same in every sweep, so that the sample stays as it is."""
    return xxh32_intdigest(str(row.event).encode())


def _still_waiting(state: State, events: Sequence[int]) -> Iterator[list[StoredRow]]:
    """For each key, those of these rows that are unlabelled abstentions which its learner holds."""
    record, by_key = state.record, defaultdict(list)
    state.flush()
    rows = record.repository.rows.at(events)
    for row, label in zip(rows, record.current_labels(rows), strict=True):
        if label is None and row.reason and record.action_of(row) is None:
            by_key[row.key].append(row)
    for key, rows in by_key.items():
        stream = state.streams.open(key)
        stream.fetch([row.number for row in rows])
        if held := [row for row in rows if stream.holds(row.number)]:
            yield held


def _decide_again(state: State, rows: list[StoredRow]) -> None:
    """Give one key's rows new decisions, keep those that they replace, and announce any answers."""
    record, stream = state.record, state.streams.open(rows[0].key)
    learner, header = stream.learner, record.header
    stream.changed = state.learners_changed = header.has_replaced_decisions = True
    names, replaced = learner.labels.names, []
    for row in rows:
        stream.fetch_due((math.nan,), learner.pending_limit)
        _, predictions, probabilities, evidence = waiting.decide_again(learner, row.number)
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


def last_change(record: Record) -> int:
    """The event of the latest label or change of settings. It is 0 if no sweep applies."""
    if not applies(record.settings()):
        return 0
    labelled = record.repository.labels.latest_events(1, record.header.event)
    return max([record.repository.settings_changes()[-1].event, *labelled])
