"""A hash table of bounded size, from hashes to slots in the caller's arrays.

It is set-associative, like a processor's cache: a key belongs to one bucket of 16 slots, and a full
bucket evicts its least recently used key.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats32, Records, scalars
from demur.core.parts import require
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.arrays import fields

WAYS = 16
MOST_SLOTS = 1 << 17
_USED = 1 << 31  # Set in every stored key.
_GROWTH = 4


@fields(growing=("keys", "stamps"))
class Table(NamedTuple):
    """The keys of a table. The caller keeps the values, in arrays of the same length."""

    counts: Records
    keys: NDArray[np.uint32]
    stamps: Floats32  # When each key was last inserted or updated, or 0.


def init(slots: int = WAYS, most: int = MOST_SLOTS) -> Table:
    """Return an empty table that may grow to `most` slots."""
    counts = scalars(
        used=0,
        claims=0,
        reserved=0,  # The most keys that one row has had.
        most=most,
    )
    return Table(counts, np.zeros(slots, np.uint32), np.zeros(slots, np.float32))


@step
def find(table: Table, key: int) -> int:
    """Return the key's slot, or -1."""
    first, found = _bucket(table, key), 0
    for way in range(WAYS):  # With no early exit, this compiles to one SIMD comparison.
        found |= (table.keys[first + way] == np.uint32(key | _USED)) * (way + 1)
    return first + found - 1 if found else -1


@step
def find_or_insert(table: Table, key: int) -> tuple[int, bool]:
    """Return the key's slot, and whether it is new, in which case the caller must clear it."""
    counts, slot = table.counts[0], find(table, key)
    is_new = slot < 0
    if is_new:
        first, start = _bucket(table, key), _first_way(key)
        slot = first + (start & (WAYS - 1))
        for way in range(1, WAYS):
            other = first + ((start + way) & (WAYS - 1))
            if table.stamps[other] < table.stamps[slot]:
                slot = other
        counts["used"] += table.keys[slot] == 0
        table.keys[slot] = key | _USED
    counts["claims"] += 1
    table.stamps[slot] = counts["claims"]
    return slot, is_new


@step
def _bucket(table: Table, key: int) -> int:
    """Return the first slot of a key's bucket."""
    return (key * WAYS) & (len(table.keys) - 1) & (_USED - 1)  # The compiler then knows its sign.


@step
def _first_way(key: int) -> int:
    """Return where in its bucket a key looks for room first. It suits keys of 17 and of 32 bits."""
    return (key >> 13) ^ (key >> 27)


@step
def reserve(table: Table, keys: int) -> None:
    """Ask for room to insert this many keys at once."""
    table.counts[0]["reserved"] = max(table.counts[0]["reserved"], keys)


@step
def is_crowded(table: Table) -> bool:
    """Return whether the table should grow. Up to half full, under 1 bucket in 250 overflows."""
    counts, slots = table.counts[0], len(table.keys)
    return 2 * (counts["used"] + counts["reserved"]) > slots and 2 * slots <= counts["most"]


def grown(table: Table, *contents: NDArray[Any]) -> tuple[Any, ...]:
    """Return a larger table, followed by each of the caller's arrays rearranged to match."""
    size = len(table.keys) * (_GROWTH if len(table.keys) * _GROWTH <= table.counts["most"] else 2)
    old = np.flatnonzero(table.keys)
    new = (table.keys[old].astype(np.int64) * WAYS + old % WAYS) % size

    def moved(array: NDArray[Any]) -> NDArray[Any]:
        larger = aligned((size, *array.shape[1:]), array.dtype)
        larger[new] = array.take(old, axis=0)
        return larger

    return Table(table.counts, moved(table.keys), moved(table.stamps)), *map(moved, contents)


def check(table: Table, *contents: NDArray[Any]) -> None:
    """Refuse a restored table that does not fit its arrays."""
    slots = len(table.keys)
    require(slots >= WAYS and slots & (slots - 1) == 0, "a table's size")
    require(all(len(array) == slots for array in (table.stamps, *contents)), "a table's arrays")
    require(table.counts["used"] == np.count_nonzero(table.keys), "a table's count")
    require(table.counts["most"] <= 2 * MOST_SLOTS, "a table's limit")
