"""The pending log: the rows that may still get a label, in row order, compacted when it fills."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import blocking, clock, timers
from demur.core.bisection import bisect_left
from demur.core.contract import (
    AS_DECIDED,
    NO_LABEL,
    PREDICTION,
    DecisionContext,
    Floats,
    Floats32,
    Records,
    Row,
    read_prediction,
    scalars,
)
from demur.core.records import as_bytes
from demur.core.steps import step

NEVER = math.inf
UNLIMITED = 2**62
"""The limit on awaited rows under which none expires."""

_PROGRESS: Mapping[str, float] = {
    "rows": 0,  # Decided in the model's whole life.
    "awaited": 0,  # Also counts the entries that the record holds in place of the log.
    "expired": 0,
    "ticked": 0,  # The latest row whose time the clock has seen,
    "last_on_time": 0,  # and the latest whose time was not stray.
    "jump_after": 0,  # The rows after this one,
    "jump_row": 0,  # up to this one, confirmed the clock's latest jump,
    "jump_time": math.nan,  # which was to this time.
    **clock.BLANK,
}

# Not aligned: a copy would leave garbage in the padding, and equal models would pickle unequally.
ENTRY = np.dtype(
    [
        ("row", "i8"),
        ("rank", "i8"),  # The highest row so far in the log, which `append` may leave unsorted.
        ("time", "f8"),
        ("sample_weight", "f8"),
        ("due_row", "f8"),  # `label` arrives after this row's decision,
        ("due_time", "f8"),  # or at this time if that is sooner.
        ("matures", "f8"),  # When silence counts as a label.
        ("first_token", "i8"),
        ("token_count", "i8"),
        *((name, PREDICTION[name]) for name in ("guess", "risk", "reason", "audit", "priority")),
        ("label", "i2"),  # Given, but not yet learned.
        ("open", "?"),  # If not, the slot is free for compaction.
        ("asked", "?"),  # The feedback mode asks for its label.
        ("awaited", "?"),  # It was asked for, and is neither known nor assumed. These can expire.
        ("lasting", "?"),  # It may still be given, although none is scheduled.
        ("reviewed", "?"),  # It is a reviewer's, so it is learned without waiting to mature.
        ("reported", "?"),  # It has arrived, and waits to mature.
        ("assumed", "?"),  # The row has matured without one.
        # Saved entries may lack the fields from here on. `blank_entries` has their defaults.
        ("audit_probability", "f8"),
        ("action", "i2"),
    ]
)


class Entries(NamedTuple):
    """Pending rows outside a log. Their tokens lie end to end."""

    entries: Records
    numbers: Floats
    memos: Floats32
    tokens: NDArray[np.uint32]
    weights: Floats32


class Pending(NamedTuple):
    """The log. Its arrays have spare room, and the `cursor` holds its counters and the clock."""

    cursor: Records
    entries: Records
    numbers: Floats
    memos: Floats32
    tokens: NDArray[np.uint32]
    weights: Floats32
    by_row: Floats  # Heaps of the entries' due dates.
    by_time: Floats


def init(
    limit: int | None,
    feedback: int,
    takes_delay: bool = True,
    assume: int = NO_LABEL,
    after: float = NEVER,
) -> Pending:
    """An empty log, in which the oldest rows expire while more than `limit` await labels.

    Without `takes_delay`, a label comes before the next row or never. With `assume`, silence
    stands for that label `after` so many seconds. Then no row expires, since those that did would
    be the silent ones, and only reports would be learned.
    """
    cursor = scalars(
        **_PROGRESS,
        used=0,
        tokens_used=0,
        open=0,
        oldest=0,  # No entry before this one is awaited.
        limit=UNLIMITED if limit is None or assume != NO_LABEL else limit,
        feedback=feedback,
        takes_delay=takes_delay,
        assume=assume,
        after=float(after),
    )
    return log_of(blocking.with_labels(cursor), [], 0, 0, 0, 0)


def progress(pending: Pending) -> dict[str, float]:
    """The counts of rows and the clock: all that must be saved of a log besides its entries."""
    return {name: pending.cursor[0][name].item() for name in _PROGRESS}


def restore_progress(pending: Pending, saved: Mapping[str, float]) -> None:
    """Go on from what `progress` gave. Up to 0.2.0 it had no count of stray times."""
    on_time = dict.fromkeys(("timed_rows", "last_on_time"), saved["rows"])
    fields = {**_PROGRESS, **on_time, **saved}
    for name in _PROGRESS:
        pending.cursor[name] = fields[name]


def blank_entries(count: int) -> Records:
    """Entries with no audit draw and no action, and zeros in every other field."""
    entries = np.zeros(count, ENTRY)
    entries["audit_probability"], entries["action"] = math.nan, AS_DECIDED
    return entries


def no_entries(count: int, width: int, memo_size: int, tokens: int) -> Entries:
    """Blank arrays for so many entries and tokens."""
    return Entries(
        blank_entries(count),
        np.zeros((count, width)),
        np.zeros((count, memo_size), np.float32),
        np.zeros(tokens, np.uint32),
        np.zeros(tokens, np.float32),
    )


def open_entries(pending: Pending) -> Entries:
    """A copy of the entries that are still open."""
    return selected(pending, np.flatnonzero(pending.entries[: pending.cursor[0]["used"]]["open"]))


def selected(source: Pending | Entries, indices: NDArray[np.intp]) -> Entries:
    """A copy of the entries at these indices."""
    entries = source.entries.take(indices)  # Indexing would copy a field at a time.
    counts = entries["token_count"]
    starts = np.cumsum(counts) - counts
    tokens = np.arange(counts.sum()) + np.repeat(entries["first_token"] - starts, counts)
    entries["first_token"] = starts
    rows = source.numbers.take(indices, 0), source.memos.take(indices, 0)
    return Entries(entries, *rows, source.tokens[tokens], source.weights[tokens])


def sliced(source: Entries, start: int, stop: int) -> Entries:
    """`selected` for a range that is not empty. It copies only the `entries`."""
    entries = as_bytes(source.entries[start:stop]).copy().view(ENTRY)
    first = entries["first_token"][0]
    entries["first_token"] -= first
    tokens = slice(first, first + entries["token_count"].sum())
    rows = source.numbers[start:stop], source.memos[start:stop]
    return Entries(entries, *rows, source.tokens[tokens], source.weights[tokens])


def log_of(
    cursor: Records, parts: Sequence[Entries], width: int, memo_size: int, rows: int, tokens: int
) -> Pending:
    """A log of these entries, with room for `rows` and `tokens` more."""
    count = sum(len(part.entries) for part in parts)
    room = no_entries(count + rows, width, memo_size, tokens + sum(len(p.tokens) for p in parts))
    numbers = np.concatenate([np.arange(0), *(part.entries["row"] for part in parts)])
    slots, cursor = np.argsort(np.argsort(numbers, kind="stable"), kind="stable"), cursor.copy()
    cursor[["used", "tokens_used", "open", "oldest"]] = 0
    for part in parts:
        _place(cursor[0], room, slots[cursor[0]["used"] :][: len(part.entries)], part)
    kept = room.entries[:count]
    kept["rank"] = kept["row"]

    def heap(*fields: str) -> Floats:
        dues = [np.column_stack([kept[due], kept["row"], np.arange(count)]) for due in fields]
        return timers.init(np.concatenate(dues), len(fields) * len(room.entries))

    return Pending(cursor, *room, heap("due_row"), heap("due_time", "matures"))


def append(pending: Pending, one: Entries) -> int:
    """Add an old row whose label is about to be delivered, without sorting the log again."""
    cursor = pending.cursor[0]
    slot = int(cursor["used"])
    _place(cursor, pending, np.array([slot]), one)
    entry = pending.entries[slot]
    entry["rank"] = cursor["rows"]
    start_timers(pending, slot)
    return slot


def _place(cursor: Any, log: Pending | Entries, slots: NDArray[np.intp], part: Entries) -> None:
    first, width = cursor["tokens_used"], part.numbers.shape[1]
    log.entries.put(slots, part.entries)
    log.entries["first_token"][slots] += first
    log.numbers[slots, :width], log.numbers[slots, width:] = part.numbers, np.nan
    log.memos[slots] = part.memos
    log.tokens[first : first + len(part.tokens)] = part.tokens
    log.weights[first : first + len(part.tokens)] = part.weights
    cursor["used"] += len(slots)
    cursor["open"] += len(slots)
    cursor["tokens_used"] += len(part.tokens)


@step
def has_room(pending: Pending, tokens: int) -> bool:
    """Whether the log can take one more row, of so many tokens."""
    cursor = pending.cursor[0]
    tokens_fit = cursor["tokens_used"] + tokens <= len(pending.tokens)
    return cursor["used"] < len(pending.entries) and tokens_fit


@step
def push(pending: Pending, row: Row) -> int:
    """Open an entry for the next row in the next slot, whose memo is already written."""
    cursor = pending.cursor[0]
    slot, first_token = cursor["used"], cursor["tokens_used"]
    cursor["rows"] += 1
    entry = pending.entries[slot]
    entry["row"] = entry["rank"] = cursor["rows"]
    entry["time"], entry["sample_weight"] = row.time, row.sample_weight
    entry["first_token"], entry["token_count"] = first_token, len(row.tokens)
    entry["open"], entry["reported"], entry["assumed"] = True, False, False
    for column in range(len(row.numbers)):
        pending.numbers[slot, column] = row.numbers[column]
    tokens, weights = pending.tokens[first_token:], pending.weights[first_token:]
    for index in range(len(row.tokens)):
        tokens[index], weights[index] = row.tokens[index], row.weights[index]
    cursor["used"] += 1
    cursor["tokens_used"] += len(row.tokens)
    cursor["open"] += 1
    return slot


@step
def start_timers(pending: Pending, slot: int) -> None:
    """Queue an entry's due dates."""
    entry = pending.entries[slot]
    timers.push(pending.by_row, entry["due_row"], entry["row"], slot)
    timers.push(pending.by_time, entry["due_time"], entry["row"], slot)
    timers.push(pending.by_time, entry["matures"], entry["row"], slot)


@step
def stop_waiting(pending: Pending, slot: int) -> None:
    """Take an entry out of the count of awaited rows, but leave it open."""
    pending.cursor[0]["awaited"] -= pending.entries[slot]["awaited"]
    pending.entries[slot]["awaited"] = False


@step
def close(pending: Pending, slot: int) -> None:
    """Close an entry. Closing the last one empties the log."""
    cursor = pending.cursor[0]
    stop_waiting(pending, slot)
    pending.entries[slot]["open"] = False
    cursor["open"] -= 1
    if cursor["open"] == 0:
        cursor["used"] = cursor["tokens_used"] = cursor["oldest"] = 0
        timers.clear(pending.by_row)
        timers.clear(pending.by_time)


@step
def oldest_awaited(pending: Pending) -> int:
    """The slot of the oldest awaited entry, or -1 if the log holds none."""
    cursor = pending.cursor[0]
    while cursor["oldest"] < cursor["used"]:
        if pending.entries[cursor["oldest"]]["awaited"]:
            return cursor["oldest"]
        cursor["oldest"] += 1
    return -1


@step
def find(pending: Pending, row_number: int) -> int:
    """The slot of a row's open entry, or -1, by binary search."""
    used = pending.cursor[0]["used"]
    slot = bisect_left(pending.entries["rank"], row_number, used)
    if slot == used or pending.entries[slot]["row"] != row_number:
        return -1
    return slot if pending.entries[slot]["open"] else -1


@step
def stored_row(pending: Pending, slot: int) -> Row:
    """An entry's row, as views into the log."""
    entry = pending.entries[slot]
    start, stop = entry["first_token"], entry["first_token"] + entry["token_count"]
    tokens, weights = pending.tokens[start:stop], pending.weights[start:stop]
    return Row(pending.numbers[slot], tokens, weights, entry["time"], entry["sample_weight"])


@step
def context(pending: Pending, slot: int) -> DecisionContext:
    """What the learner is told of an entry besides its row."""
    cursor, entry = pending.cursor[0], pending.entries[slot]
    age = cursor["rows"] - entry["row"]
    memo, is_stray = pending.memos[slot], cursor["last_on_time"] < entry["row"]
    return DecisionContext(
        read_prediction(entry),
        memo,
        age,
        cursor["now"],
        entry["asked"],
        is_stray,
        np.int64(entry["action"]),  # type: ignore[arg-type]
    )
