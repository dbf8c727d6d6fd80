"""Labels for rows that were decided earlier, and their corrections."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL
from demur.core.decisions import Outcome
from demur.core.driver import is_labelled
from demur.errors import InputError
from demur.features.serialization import id_text, label_text, valid
from demur.store import recovery
from demur.store.lines import WITHHELD, LabelLine, RowLine
from demur.store.record import CORRECT, LABEL
from demur.store.state import State

_LEARNED = Outcome.LEARNED  # Looking up a member of an enum is slow.

# A batch is taken for swapped if it contradicts this share of at least so many sure answers.
_SWAPPED, _ENOUGH = 0.8, 20
_SURE = 0.1  # The risk of a sure answer.
_GOOD = 0.25  # A good model was wrong on less than this share of its recent ones.
_RECENT = 2000


class Giving(NamedTuple):
    """How a label is given."""

    correct: bool = False
    """Whether it replaces another that the row has."""
    time: float = math.nan
    reviewer: str | None = None
    note: str | None = None
    reach: float = math.inf
    """How many events a correction may relearn. An older label is corrected in the ledgers only."""


_PLAINLY = Giving()


def find(state: State, id: Any, key: Any = None) -> RowLine | None:
    if state.key_column is None:
        return state.record.find(state.record.header.key, id_text(id))
    return find_all(state, [id], None if key is None else [key])[0]


def find_all(state: State, ids: Sequence[Any], keys: Sequence[Any] | None) -> list[RowLine | None]:
    """Without `keys`, each id must belong to one key."""
    texts, found = list(map(id_text, ids)), defaultdict[Any, list[Any]](list)
    for line in state.record.find_all(texts):
        found[line.id if keys is None else (line.key, line.id)].append(line)
    wanted = texts if keys is None else zip(map(id_text, keys), texts, strict=True)
    matches = [found.get(one, [None]) for one in wanted]
    for one, other, *_ in (lines for lines in matches if len(lines) > 1):
        raise InputError(
            f"the keys {one.key!r} and {other.key!r} both have a row with the id {one.id!r}. "
            f"Give its key too: a column {state.key_column!r}, or one that --key names"
        )
    return [lines[0] for lines in matches]


def times_of(
    state: State, times: Any, rows: Sequence[RowLine | None], first: int, parser: Any = None
) -> list[float]:
    """When these rows' labels became known, from their cells. NaN where that is not said."""
    if times is None:
        return [math.nan] * len(rows)
    of_rows = np.array([row and row.time for row in rows], float)
    return state.shared.clock.label_times(times, of_rows, first, parser).tolist()


def prefetch(state: State, rows: Sequence[RowLine]) -> None:
    """Fetch together the pending rows that are about to be labelled."""
    numbers = defaultdict(list)
    for row in rows:
        numbers[row.key].append(row.number)
    for key, some in numbers.items():
        state.streams.stream(key).fetch(some)


def teach(
    state: State, row: RowLine | None, standing: str | None, label: Any, how: Giving = _PLAINLY
) -> Outcome:
    """`standing` is the label that the row has."""
    labels = state.shared.labels
    if state.aliases:
        label = state.renamed(label)
    code = labels.find(label)
    if code == NO_LABEL:
        labels.code(label)  # It notes the spelling.
        outcome = Outcome.EMPTY
    elif row is None:
        outcome = Outcome.UNKNOWN
    elif standing is None:
        outcome = _learn(state, row, label, code, how)
    elif code is not None and code == labels.reserve(standing):
        outcome = Outcome.REPEATED
    else:
        outcome = _correct(state, row, standing, label, how) if how.correct else Outcome.CONFLICTING
    counts = state.record.header.outcomes
    counts[outcome] = counts.get(outcome, 0) + 1
    return outcome


def teach_all(
    state: State, rows: Sequence[RowLine | None], labels: Sequence[Any], hows: Sequence[Giving]
) -> list[Outcome]:
    """Each key's labels in their order, and one key after another, so that each is opened once."""
    record, known = state.record, [row for row in rows if row]
    standing = dict(zip((row.event for row in known), record.labels_of(known), strict=True))
    prefetch(state, [row for row in known if standing[row.event] is None])
    outcomes = [Outcome.UNKNOWN] * len(rows)
    for at in sorted(range(len(rows)), key=lambda at: getattr(rows[at], "key", "")):
        row = rows[at]
        earlier = record.labelled.get(row.event, standing[row.event]) if row else None
        outcomes[at] = teach(state, row, earlier, labels[at], hows[at])
    return outcomes


class SwapCheck:
    """Counts how often labels contradict sure answers."""

    def __init__(self, state: State) -> None:
        self._state, self._sure, self._contradicted = state, 0, 0
        self._codes: set[Any] = set()
        self._span = (math.inf, 0.0)
        state.flush()
        self._newest = state.record.header.event

    def add(
        self, rows: Sequence[RowLine | None], labels: Sequence[Any], outcomes: Sequence[Outcome]
    ) -> None:
        find = self._state.labels.find
        for row, label, outcome in zip(rows, labels, outcomes, strict=True):
            if outcome in (Outcome.LEARNED, Outcome.CORRECTED) and row and _is_sure(row):
                self._codes.add(code := find(self._state.renamed(label)))
                self._sure += 1
                self._contradicted += code != find(row.guess)
                self._span = min(self._span[0], row.number), max(self._span[1], row.number)

    def refuse_if_swapped(self) -> None:
        if self._sure < _ENOUGH or self._contradicted < _SWAPPED * self._sure:
            return
        # Reports of one label, such as chargebacks, contradict a few answers among many.
        if len(self._codes) == 1 and 2 * self._sure < self._span[1] - self._span[0]:
            return
        if not self._was_poor():
            raise InputError(
                f"these labels contradict {self._contradicted:,} of the {self._sure:,} answers "
                "that the model was sure of, so they are probably swapped. Nothing was learned. "
                "If they are right, give --force"
            )

    def _was_poor(self) -> bool:
        database = self._state.record.database
        latest = f"event <= {self._newest} ORDER BY event DESC LIMIT {_RECENT}"
        later = {
            line.row: line.label for line in database.select(LabelLine, f"WHERE {latest}")[::-1]
        }
        rows = database.select_among(RowLine, "WHERE event IN ({})", list(later))
        rows += [
            row for row in database.select(RowLine, f"WHERE {latest}") if row.event not in later
        ]
        find = self._state.labels.find
        wrong = [
            find(row.guess) != find(label)
            for row in rows
            if _is_sure(row) and (label := later.get(row.event, row.label))
        ]
        return len(wrong) >= _ENOUGH and sum(wrong) > _GOOD * len(wrong)


def _is_sure(row: RowLine) -> bool:
    return row.reason is None if row.risk is None else row.risk <= _SURE


def _learn(state: State, row: RowLine, label: Any, code: int | None, how: Giving) -> Outcome:
    keyed, reviewed = state.key_column is not None, False
    stream = state.streams.open(row.key) if keyed else state.streams.loaded[row.key]
    learner = stream.learner
    if keyed:
        code = learner.labels.find(label)
    # A label becomes a class only if it is learned.
    if code is None or code == NO_LABEL or code in learner.labels.unseen:
        if not stream.holds(row.number):
            return _refusal(state, row)
        state.labels.code(label)
        learner.labels.reserve(label)
    code = learner.labels.code(label)
    if learner.clock.assumes and (row.reason or row.audit):
        reviewed = how.reviewer is not None or learner.clock.reviews
    if not stream.deliver(row.number, code, how.time, reviewed):
        return _refusal(state, row)
    if keyed:
        state.labels.code(label)
    _append(state, LABEL, row, learner.labels.names[code], None, False, reviewed, how)
    return _LEARNED


def _refusal(state: State, row: RowLine) -> Outcome:
    learner = state.shared
    if not is_labelled(learner.feedback.value, row.reason is None, bool(row.audit)):
        return Outcome.NOT_ASKED
    if not learner.takes_delay:
        raise InputError(
            f"the label of id {row.id!r} is late: {learner.name} needs each before the next row"
        )
    return Outcome.EXPIRED


def _correct(state: State, row: RowLine, standing: str, label: Any, how: Giving) -> Outcome:
    record, code = state.record, state.labels.find(label)
    name = state.labels.names[state.labels.code(label) if code is None else code]
    if row.event in record.labelled:
        state.flush()
    lines = record.label_lines([row.event])
    learned_at = row.event if row.label or not lines else lines[0].event
    withheld = row.label is not None and row.delivery == WITHHELD
    oldest = max(record.checkpoints()[0].event, record.header.event - how.reach)
    relearned = withheld or (learned_at > oldest and state.shared.saves)
    if not relearned:
        new = str(label_text(name))
        recovery.amend(state.streams.open(row.key), recovery.Names(record), row, standing, new)
    elif not withheld:
        state.stale_from = min(state.stale_from, learned_at)
        amended = [line for line in lines if line.replaced and not line.relearned]
        for line in amended:
            line.relearned = 1
        record.database.put(amended)
    _append(state, CORRECT, row, name, standing, relearned, False, how)
    return Outcome.CORRECTED


def _append(
    state: State,
    kind: str,
    row: RowLine,
    name: Any,
    replaced: str | None,
    relearned: bool,
    reviewed: bool,
    how: Giving,
) -> None:
    record = state.record
    event, batch = record.count_event(kind)
    text = record.labelled[row.event] = label_text(name) or ""
    flags = 1 if relearned else 0, 1 if reviewed else 0
    line = LabelLine(
        event, row.event, row.key, row.number, batch, text, replaced, *flags, None, time.time()
    )
    if how is not _PLAINLY:
        line.time = float(how.time) if how.time == how.time else None
        line.reviewer, line.note = (
            how.reviewer and valid(how.reviewer),
            how.note and valid(how.note),
        )
    record.new_labels.append(line)
