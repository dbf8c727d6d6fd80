"""One key's pending rows in the database, handed to its learner just before they are needed.

So a run costs the same however many rows await labels.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from demur.core.contract import NO_LABEL
from demur.core.parts import require
from demur.core.pending import ENTRY, Entries
from demur.learners.snapshots import Held, MemoLayout
from demur.store.database import Database
from demur.store.lines import MetaLine, PendingLine

LATEST = "(SELECT max(event) FROM checkpoints)"
_OPEN = f"WHERE key = ? AND closed IS NULL AND opened <= {LATEST}"
_AHEAD = 256  # Rows fetched before they are due, so that single decisions seldom query.
_SLICE = 50_000


class Waiting:
    def __init__(self, database: Database, key: str) -> None:
        self.database, self.key = database, key
        self._reset()

    def _reset(self) -> None:
        self.taken: set[int] = set()
        """Rows that the learner has had since the last checkpoint."""
        # No row left in the database falls due by then, or can expire by then.
        self.safe_row = self.safe_time = self._safe_from_expiry = self._due_row = -math.inf

    def take(self, numbers: Sequence[int]) -> list[Held]:
        numbers = [number for number in dict.fromkeys(numbers) if number not in self.taken]
        return self._taken(self._numbered(numbers))

    def take_unfinished(self) -> list[Held]:
        """Those that an unfinished checkpoint has closed, which no other query finds."""
        clause = f"WHERE closed > {LATEST} AND key = ?"
        return self._taken(self.database.select(PendingLine, clause, self.key))

    def take_due(self, rows: int, more: int, time: float, room: int) -> list[Held]:
        """Those that `more` rows up to `time` could settle, if `room` more may wait."""
        lines: list[PendingLine] = []
        self._due_row = self._fetch("due_row", self._due_row, rows + more, lines)
        self.safe_time = self._fetch("due_time", self.safe_time, time, lines)
        if rows + more > self._safe_from_expiry:
            count = more - room + _AHEAD if more > room else 0
            clause = f"{_OPEN} AND awaited ORDER BY number LIMIT ?"
            limit = count and count + len(self.taken)
            found = self.database.select(PendingLine, clause, self.key, limit)
            untaken = [line for line in found if line.number not in self.taken]
            lines += untaken[:count]
            self._safe_from_expiry = math.inf if len(untaken) < count else rows + room + count
        self.safe_row = min(self._due_row, self._safe_from_expiry)
        return self._taken(lines)

    def replace(self, held: Sequence[Held], event: int) -> None:
        """At a checkpoint, put the learner's open entries in place of those that it took."""
        self.close(sorted(self.taken), event)
        for entries, layout in held:
            self.put(entries, layout, event)
        self._reset()

    def close(self, numbers: Sequence[int], event: int) -> None:
        self.database.execute_many(
            f"UPDATE pending SET closed = ? {_OPEN} AND number = ?",
            ((event, self.key, number) for number in numbers),
        )

    def withdraw(self, numbers: Sequence[int]) -> None:
        """Blank these rows. The learner will hear that their labels never come."""
        for line in self._numbered(numbers):
            ((entries, layout),) = self._decoded([line])
            self.database.execute(
                f"DELETE FROM pending {_OPEN} AND number = ?", self.key, line.number
            )
            if not entries.entries["assumed"][0]:
                fields = ["label", "due_row", "time", "sample_weight", "token_count"]
                entries.entries[fields] = NO_LABEL, 0, math.nan, 1, 0
                entries.numbers[:], entries.memos[:] = math.nan, 0
                self.put(entries, layout, line.opened)

    def _numbered(self, numbers: Sequence[int]) -> list[PendingLine]:
        clause = _OPEN.replace("WHERE", "WHERE number IN ({}) AND")
        return self.database.select_among(PendingLine, clause, numbers, self.key)

    def _fetch(self, due: str, had: float, needed: float, lines: list[PendingLine]) -> float:
        if not needed > had:
            return had
        ahead = f"SELECT {due} FROM pending {_OPEN} AND {due} > ? ORDER BY {due} LIMIT 1 OFFSET ?"
        limit = self.database.value(ahead, self.key, needed, _AHEAD) or math.inf
        clause = f"{_OPEN} AND {due} > ? AND {due} <= ?"
        lines += self.database.select(PendingLine, clause, self.key, had, limit)
        return limit

    def _taken(self, lines: list[PendingLine]) -> list[Held]:
        fresh = {line.number: line for line in lines if line.number not in self.taken}
        self.taken.update(fresh)
        return list(self._decoded(list(fresh.values())))

    def put(self, entries: Entries, layout: MemoLayout, event: int) -> None:
        if not len(entries.entries):
            return
        described = json.dumps([entries.numbers.shape[1], layout])
        code = xxh32_intdigest(described.encode())
        self.database.put([MetaLine(f"layout {code}", described)])
        tokens = np.column_stack([entries.tokens, entries.weights.view(np.uint32)]).tobytes()
        for start in range(0, len(entries.entries), _SLICE):
            part = slice(start, start + _SLICE)
            found, numbers, memos = (
                entries.entries[part],
                entries.numbers[part],
                entries.memos[part],
            )
            fixed: Any = np.zeros(len(found), _fixed(numbers.shape[1], memos.shape[1]))
            fixed["entry"], fixed["numbers"], fixed["memo"] = found, numbers, memos
            data = fixed.view(f"V{fixed.itemsize}").tolist()
            if tokens:
                spans = (8 * found[name] for name in ("first_token", "token_count"))
                data = [d + tokens[at : at + n] for d, at, n in zip(data, *spans, strict=True)]
            self.database.put_columns(
                PendingLine,
                key=self.key,
                number=found["row"].tolist(),
                opened=event,
                awaited=found["awaited"].astype(int).tolist(),
                due_row=finite(found["due_row"]),
                due_time=finite(np.minimum(found["due_time"], found["matures"])),
                layout=code,
                data=data,
            )

    def _decoded(self, lines: list[PendingLine]) -> Iterator[Held]:
        by_layout = defaultdict(list)
        for line in lines:
            by_layout[line.layout].append(line.data)
        for code, data in by_layout.items():
            (described,) = self.database.select(MetaLine, "WHERE name = ?", f"layout {code}")
            width, layout = json.loads(described.value)
            kind = _fixed(width, sum(layout.values()))
            fixed = np.frombuffer(b"".join(one[: kind.itemsize] for one in data), kind)
            pairs = np.frombuffer(b"".join(one[kind.itemsize :] for one in data), np.uint32)
            entries, counts = fixed["entry"].astype(ENTRY), fixed["entry"]["token_count"]
            sizes = [len(one) - kind.itemsize for one in data]
            require((8 * counts).tolist() == sizes and entries["open"].all(), "the pending rows")
            entries["first_token"] = np.cumsum(counts) - counts
            rest = fixed["numbers"].copy(), fixed["memo"].copy()
            yield Entries(entries, *rest, pairs[::2], pairs[1::2].view(np.float32)), layout


def finite(numbers: Any) -> list[float | None] | None:
    """A column for the database, with NULL for NaN and infinity."""
    known = np.isfinite(numbers)
    if not known.any():
        return None
    numbers = numbers + 0.0  # SQLite keeps no negative zero.
    return numbers.tolist() if known.all() else np.where(known, numbers, np.array(None)).tolist()


def _fixed(width: int, memo_size: int) -> np.dtype[Any]:
    """The start of a line's data. Pairs of a token and its weight follow."""
    entry = [(name, ENTRY[name].newbyteorder("<")) for name in ENTRY.names or ()]
    return np.dtype([("entry", entry), ("numbers", "<f8", (width,)), ("memo", "<f4", (memo_size,))])
