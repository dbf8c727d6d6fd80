"""One key's pending rows in the repository, handed to its learner just before they are needed.

So a run takes the same time and memory however many rows await labels.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from demur.core.contract import NO_LABEL
from demur.core.parts import require
from demur.core.pending import ENTRY, Entries, blank_entries
from demur.core.records import as_bytes
from demur.learners.snapshots import Held, MemoLayout
from demur.storage.pending import Due
from demur.storage.records import PendingRow
from demur.storage.repository import Repository

_FIELDS = len(ENTRY.names or ())
_READ_AHEAD = 256  # Rows fetched before they are due, so that single decisions seldom query.


class PendingStore:
    """A key's pending rows as of the latest checkpoint. Each is taken once."""

    def __init__(self, repository: Repository, key: str) -> None:
        self._repository, self._key = repository, key
        self.taken: set[int] = set()
        """The numbers of the rows that the learner has been given since the checkpoint."""
        self.safe_row = self.safe_time = -math.inf
        """No row that is left here falls due or expires by this row number, or by this time."""
        self._fetched_row = self._safe_from_expiry = -math.inf
        self._layouts: dict[int, Any] = {}  # Those known to be stored, by their digests.
        self._read: dict[int, PendingRow | None] = {}  # By `read_ahead`.

    def read_ahead(self, numbers: Sequence[int]) -> None:
        """Read these rows together, so that taking them one by one needs no query."""
        numbers = [number for number in numbers if number not in self.taken]
        lines = self._repository.pending.numbered(self._key, numbers)
        self._read = dict.fromkeys(numbers) | {line.number: line for line in lines}

    def has(self, number: int) -> bool:
        """Whether the row with this number is here, and has not been taken."""
        return bool(self._lines([number]))

    def take(self, numbers: Sequence[int]) -> list[Held]:
        """The rows with these numbers."""
        return self._take(self._lines(numbers))

    def take_unfinished(self) -> list[Held]:
        """The rows that an unfinished checkpoint has closed."""
        return self._take(self._repository.pending.closed_by_unfinished_checkpoint(self._key))

    def take_due(self, rows: int, more: int, time: float, room: int) -> list[Held]:
        """The rows that `more` rows up to a time could settle, if `room` more may wait."""
        lines: list[PendingRow] = []
        self._fetched_row = self._fetch("due_row", self._fetched_row, rows + more, lines)
        self.safe_time = self._fetch("due_time", self.safe_time, time, lines)
        if rows + more > self._safe_from_expiry:
            count = more - room + _READ_AHEAD if more > room else 0
            oldest = self._repository.pending.oldest_awaited(
                self._key, count and count + len(self.taken)
            )
            untaken = [line for line in oldest if line.number not in self.taken]
            lines += untaken[:count]
            self._safe_from_expiry = math.inf if len(untaken) < count else rows + room + count
        self.safe_row = min(self._fetched_row, self._safe_from_expiry)
        return self._take(lines)

    def erase(self, numbers: Sequence[int]) -> None:
        """Blank these rows. The learner will hear that their labels never come."""
        for line in self._repository.pending.numbered(self._key, numbers):
            ((entries, layout),) = self._decoded([line])
            self._repository.pending.delete(self._key, line.number)
            if not entries.entries["assumed"][0]:
                fields = ["label", "due_row", "time", "sample_weight", "token_count"]
                entries.entries[fields] = NO_LABEL, 0, math.nan, 1, 0
                entries.numbers[:], entries.memos[:] = math.nan, 0
                self.put(entries, layout, line.opened)

    def put(self, entries: Entries, layout: MemoLayout, event: int) -> None:
        """Store rows for the checkpoint of an event."""
        found, width = entries.entries, entries.numbers.shape[1]
        code = _layout_code(width, *layout.items())
        if code not in self._layouts:
            self._layouts[code] = [width, layout, _FIELDS]
            self._repository.documents.put(f"layout {code}", self._layouts[code])
        fixed: Any = np.zeros(len(found), _line_type(width, entries.memos.shape[1], _FIELDS))
        fixed["entry"], fixed["numbers"], fixed["memo"] = found, entries.numbers, entries.memos
        data = as_bytes(fixed).tolist()
        if tokens := np.column_stack([entries.tokens, entries.weights.view(np.uint32)]).tobytes():
            starts, sizes = 8 * found["first_token"], 8 * found["token_count"]
            data = [d + tokens[at : at + n] for d, at, n in zip(data, starts, sizes, strict=True)]
        self._repository.pending.add_columns(
            key=self._key,
            number=found["row"].tolist(),
            opened=event,
            awaited=found["awaited"].astype(int).tolist(),
            due_row=nullable(found["due_row"]),
            due_time=nullable(np.minimum(found["due_time"], found["matures"])),
            layout=code,
            data=data,
        )

    def _lines(self, numbers: Sequence[int]) -> list[PendingRow]:
        numbers = [number for number in dict.fromkeys(numbers) if number not in self.taken]
        unread = [number for number in numbers if number not in self._read]
        read = filter(None, map(self._read.get, numbers))
        return [*read, *self._repository.pending.numbered(self._key, unread)]

    def _fetch(self, due: Due, fetched: float, needed: float, lines: list[PendingRow]) -> float:
        """Add the lines that fall due by `needed`, and a few more. Gives how far that reaches."""
        if not needed > fetched:
            return fetched
        queries = self._repository.pending
        until = queries.nth_due_after(self._key, due, needed, _READ_AHEAD) or math.inf
        lines += queries.due_between(self._key, due, fetched, until)
        return until

    def _take(self, lines: list[PendingRow]) -> list[Held]:
        fresh = {line.number: line for line in lines if line.number not in self.taken}
        self.taken.update(fresh)
        return list(self._decoded(list(fresh.values())))

    def _decoded(self, lines: list[PendingRow]) -> Iterator[Held]:
        by_layout = defaultdict(list)
        for line in lines:
            by_layout[line.layout].append(line.data)
        for code, data in by_layout.items():
            if code not in self._layouts:
                self._layouts[code] = self._repository.documents.get(f"layout {code}")
            width, layout, fields = self._layouts[code]
            kind = _line_type(width, sum(layout.values()), fields)
            fixed: Any = np.frombuffer(b"".join(one[: kind.itemsize] for one in data), kind)
            pairs = np.frombuffer(b"".join(one[kind.itemsize :] for one in data), np.uint32)
            entries: Any = blank_entries(len(data))
            counts = fixed["entry"]["token_count"]
            entries[list(fixed["entry"].dtype.names)] = fixed["entry"]
            sizes = [len(one) - kind.itemsize for one in data]
            require((8 * counts).tolist() == sizes and entries["open"].all(), "the pending rows")
            entries["first_token"] = np.cumsum(counts) - counts
            rest = fixed["numbers"].copy(), fixed["memo"].copy()
            yield Entries(entries, *rest, pairs[::2], pairs[1::2].view(np.float32)), layout


def nullable(numbers: Any) -> list[float | None] | None:
    """A column for the repository, with NULL for NaN and infinity."""
    known = np.isfinite(numbers)
    if not known.any():
        return None
    numbers = numbers + 0.0  # SQLite keeps no negative zero.
    return numbers.tolist() if known.all() else np.where(known, numbers, np.array(None)).tolist()


@lru_cache(maxsize=16)
def _layout_code(width: int, *sections: tuple[str, int]) -> int:
    return xxh32_intdigest(json.dumps([width, dict(sections), ENTRY.names]).encode())


@lru_cache(maxsize=16)
def _line_type(width: int, memo_size: int, fields: int) -> np.dtype[Any]:
    """The start of a line's data. Pairs of a token and its weight follow.

    A line has the first `fields` of an entry, so a release may add fields that have defaults.
    """
    entry = [(name, ENTRY[name].newbyteorder("<")) for name in (ENTRY.names or ())[:fields]]
    return np.dtype([("entry", entry), ("numbers", "<f8", (width,)), ("memo", "<f4", (memo_size,))])
