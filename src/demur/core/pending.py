"""The rows that await their labels: a log in row order, compacted when it fills."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Records, Row, Singles, Ticket, Verdict, scalars
from demur.core.jit import step

UNSCHEDULED = -2  # In place of a label: none is scheduled, but one may be given at any time.

_ENTRY = np.dtype(
    [
        ("row", "i8"),
        ("due", "i8"),  # The row after whose decision `label` is delivered.
        ("first_token", "i8"),
        ("token_count", "i8"),
        ("risk", "f8"),
        ("guess", "i2"),
        ("label", "i2"),
        ("reason", "u1"),
        ("audit", "?"),
        ("open", "?"),
    ],
    align=True,
)


class Pending(NamedTuple):
    cursor: Records
    entries: Records
    numbers: Floats
    memos: Singles
    tokens: NDArray[np.uint32]
    weights: Singles


def init(limit: int, feedback: int) -> Pending:
    cursor = scalars(
        rows=0,  # Decided in the model's whole life.
        used=0,
        tokens_used=0,
        open=0,
        oldest=0,  # No entry before this one is open.
        next_due=0,  # No entry before this one has a label to deliver.
        expired=0,
        limit=limit,
        feedback=feedback,
    )
    return Pending(
        cursor,
        np.zeros(0, _ENTRY),
        np.zeros((0, 0)),
        np.zeros((0, 0), np.float32),
        np.zeros(0, np.uint32),
        np.zeros(0, np.float32),
    )


def has_room(pending: Pending, rows: int, tokens: int) -> bool:
    cursor = pending.cursor[0]
    rows_fit = cursor["used"] + rows <= len(pending.entries)
    return bool(rows_fit and cursor["tokens_used"] + tokens <= len(pending.tokens))


def compacted(pending: Pending, width: int, memo_size: int, rows: int, tokens: int) -> Pending:
    """A log of the open entries alone, with room for exactly `rows` and `tokens` more."""
    log = pending.entries[: pending.cursor[0]["used"]]
    kept = np.flatnonzero(log["open"])
    kept_tokens = np.flatnonzero(np.repeat(log["open"], log["token_count"]))
    count, token_count = len(kept), len(kept_tokens)
    fresh = Pending(
        pending.cursor.copy(),
        np.zeros(count + rows, _ENTRY),
        np.zeros((count + rows, width)),
        np.zeros((count + rows, memo_size), np.float32),
        np.zeros(token_count + tokens, np.uint32),
        np.zeros(token_count + tokens, np.float32),
    )
    entries = fresh.entries[:count]
    entries[:] = log[kept]
    entries["first_token"] = np.cumsum(entries["token_count"]) - entries["token_count"]
    fresh.numbers[:count] = np.nan
    fresh.numbers[:count, : pending.numbers.shape[1]] = pending.numbers[kept]
    fresh.memos[:count, : pending.memos.shape[1]] = pending.memos[kept]
    fresh.tokens[:token_count] = pending.tokens[kept_tokens]
    fresh.weights[:token_count] = pending.weights[kept_tokens]
    fresh.cursor[["used", "tokens_used", "oldest", "next_due"]] = (count, token_count, 0, 0)
    return fresh


@step
def push(pending: Pending, row: Row, verdict: Verdict, label: int, delay: int) -> None:
    """Open an entry in the next slot, whose memo is already written."""
    cursor = pending.cursor[0]
    slot, first_token = cursor["used"], cursor["tokens_used"]
    cursor["rows"] += 1
    entry = pending.entries[slot]
    entry["row"], entry["due"], entry["label"] = cursor["rows"], cursor["rows"] + delay, label
    entry["guess"], entry["risk"], entry["reason"], entry["audit"] = verdict
    entry["first_token"], entry["token_count"], entry["open"] = first_token, len(row.tokens), True
    for column in range(len(row.numbers)):
        pending.numbers[slot, column] = row.numbers[column]
    for index in range(len(row.tokens)):
        pending.tokens[first_token + index] = row.tokens[index]
        pending.weights[first_token + index] = row.weights[index]
    cursor["used"] += 1
    cursor["tokens_used"] += len(row.tokens)
    cursor["open"] += 1


@step
def close(pending: Pending, slot: int) -> None:
    cursor = pending.cursor[0]
    pending.entries[slot]["open"] = False
    cursor["open"] -= 1
    if cursor["open"] == 0:
        cursor["used"] = cursor["tokens_used"] = cursor["oldest"] = cursor["next_due"] = 0


@step
def find(pending: Pending, row_number: int) -> int:
    """The slot of an open entry, or -1."""
    low, high = 0, pending.cursor[0]["used"]
    while low < high:
        middle = (low + high) // 2
        entry = pending.entries[middle]
        if entry["row"] == row_number:
            return middle if entry["open"] else -1
        if entry["row"] < row_number:
            low = middle + 1
        else:
            high = middle
    return -1


@step
def stored_row(pending: Pending, slot: int) -> Row:
    start = pending.entries[slot]["first_token"]
    stop = start + pending.entries[slot]["token_count"]
    return Row(pending.numbers[slot], pending.tokens[start:stop], pending.weights[start:stop])


@step
def ticket(pending: Pending, slot: int) -> Ticket:
    entry = pending.entries[slot]
    guess, reason = np.int64(entry["guess"]), np.int64(entry["reason"])
    verdict = Verdict(guess, entry["risk"], reason, entry["audit"])  # type: ignore[arg-type]
    return Ticket(verdict, pending.memos[slot], pending.cursor[0]["rows"] - entry["row"])
