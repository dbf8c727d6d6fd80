"""The decisions that a model remembers by id, so that nothing is decided or learned twice."""

import struct
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, Integers, Records
from demur.core.driver import VERDICT
from demur.encoding.cells import as_text
from demur.errors import InputError
from demur.store import fingerprints
from demur.store.fingerprints import Digests

REMEMBERED = 1_000_000  # Rows kept besides those that await a label.

# One layout, read by `struct` for a single row and by NumPy for many.
RECORD = np.dtype(
    [
        ("label", "<i2"),
        ("row", "<i8"),
        ("guess", "<i2"),
        ("risk", "<f8"),
        ("reason", "u1"),
        ("audit", "?"),
        ("fingerprint", "<u8"),
    ]
)
_RECORD, _LABEL = struct.Struct("<hqhdB?8x"), struct.Struct("<h")
_UNHASHED_ROWS = 512  # Fingerprints are far cheaper in bulk.


def id_text(id: Any) -> str:
    """Ids are compared as text: 7 meets "7" and 7.0, but not "007". Empty if there is none."""
    if type(id) is int:
        return str(id)
    if type(id) is not str:
        id = "" if id is None or (isinstance(id, float) and id != id) else as_text(id)
    return id.strip()


def _reused(id: str) -> InputError:
    return InputError(
        f"id {id!r} already belongs to a row with different content. Each row needs its own id"
    )


class History:
    """Records in the order decided. A record's position is its slot."""

    def __init__(self, ids: Sequence[str] = (), records: bytes = b"") -> None:
        self.slots = dict(zip(ids, range(len(ids)), strict=True))
        self.trim_at = max(len(ids), REMEMBERED) + REMEMBERED // 4
        self._records = bytearray(records)
        self._unhashed: dict[int, dict[Any, Any]] = {}  # By slot.

    def add(self, id: str, decided: tuple[Any, ...], row: dict[Any, Any] | None = None) -> None:
        """Remember what `Engine.decide` returned. Without the row, nothing counts as its repeat."""
        slot = self.slots[id] = len(self.slots)
        self._records += _RECORD.pack(NO_LABEL, *decided)
        if row is not None:
            self._unhashed[slot] = row.copy()
            if len(self._unhashed) >= _UNHASHED_ROWS:
                self._hash_recent()

    def extend(
        self, ids: Sequence[str], digests: Digests, first_row: int, verdicts: Records, labels: Any
    ) -> None:
        records = np.empty(len(ids), RECORD)
        records[list(VERDICT.names or ())] = verdicts
        records["label"], records["fingerprint"] = labels, digests
        records["row"] = np.arange(first_row, first_row + len(ids))
        self.slots.update(zip(ids, range(len(self.slots), len(self.slots) + len(ids)), strict=True))
        self._records += records.tobytes()

    def get(self, slot: int) -> tuple[Any, ...]:
        """The label, the row's number, then the verdict's fields."""
        return _RECORD.unpack_from(self._records, slot * _RECORD.size)

    def set_label(self, slot: int, label: int) -> None:
        _LABEL.pack_into(self._records, slot * _RECORD.size, label)

    def read(self, slots: Any = slice(None)) -> Records:
        self._hash_recent()
        return np.frombuffer(self._records, RECORD)[slots].copy()

    def repeat(self, id: str, row: Mapping[Any, Any]) -> tuple[Any, ...]:
        """What was added under this id, provided that the row is the same."""
        if self.read([self.slots[id]])["fingerprint"] != fingerprints.of_rows([row]):
            raise _reused(id)
        return self.get(self.slots[id])[1:]

    def place(self, ids: Sequence[str], digests: Digests) -> tuple[Integers, NDArray[np.bool_]]:
        """The slot that each row has or will have, and which rows are new. Changes nothing."""
        known, new = self.slots, dict[str, int]()
        size = len(known)
        slots = np.array(
            [known[id] if id in known else new.setdefault(id, size + len(new)) for id in ids],
            np.int64,
        )
        is_new = slots > np.maximum.accumulate(np.append(size - 1, slots))[:-1]
        clashes = np.flatnonzero(
            self.first_values("fingerprint", digests, slots, is_new) != digests
        )
        if len(clashes):
            raise _reused(ids[clashes[0]])
        return slots, is_new

    def first_values(self, field: str, values: Any, slots: Integers, is_new: Any) -> NDArray[Any]:
        """For rows just placed, a field as it was when each row's id first came."""
        old, first = slots < len(self.slots), values.copy()
        first[old] = self.read(slots[old])[field]
        first[~old] = values[is_new][slots[~old] - len(self.slots)]
        return first

    def trimmed(self, pending_rows: Integers) -> "History":
        """Only the pending rows and the latest others."""
        records = self.read()
        kept = np.isin(records["row"], pending_rows)
        kept[np.flatnonzero(~kept)[-REMEMBERED:]] = True
        return History(list(compress(self.slots, kept.tolist())), records[kept].tobytes())

    def _hash_recent(self) -> None:
        if self._unhashed:
            digests = fingerprints.of_rows(list(self._unhashed.values()))
            np.frombuffer(self._records, RECORD)["fingerprint"][list(self._unhashed)] = digests
            self._unhashed.clear()


def verdicts_of(records: Records) -> Records:
    return records[list(VERDICT.names or ())].astype(VERDICT)
