"""The index of the histories: from a value's hash to its entry, for up to five million values.

Entries are numbered densely in order of arrival, so memory follows the number of values. The index
is a hash table with separate chaining. Once it is full, a new value replaces the least recently
written of 16 entries, which approximates LRU as Redis does.

Writes are grouped into epochs, and each entry notes the epoch of its latest write. That serves
both eviction and incremental checkpoints (see `saving`).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Integers, Records, scalars
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.hashing import mix

MOST_ENTRIES = 5_000_000
FIRST_ENTRIES = 128
EPOCH_WRITES = 1 << 14
_SPARE = 64  # More than one row can insert.
_CANDIDATES = 16
_GROWTH = 4

_ENTRY = np.dtype([("key", "u4"), ("epoch", "u4"), ("next", "i4")])


@fields(growing=("entries", "buckets"))
class Index(NamedTuple):
    """The keys of the entries. The caller keeps their contents, in arrays of the same length."""

    counts: Records
    # For each bit b: `digest` as it stood when the last epoch began whose lowest set bit is b.
    digests: Integers
    entries: Records
    buckets: NDArray[np.int32]  # The first entry of each chain. Links count from 1, and 0 is none.


def init(room: int = FIRST_ENTRIES) -> Index:
    """Return an empty index with room for this many entries."""
    counts = scalars(
        used=0,
        writes=0,
        hand=0,  # Where the next search for an entry to evict starts.
        digest=0,  # A running hash of all writes.
    )
    return Index(counts, np.zeros(32, np.int64), aligned((room,), _ENTRY), _buckets(room))


@step
def key_of(number: float, slot: int) -> int:
    """Return the 31-bit key of a value in one column, or -1 if the value is missing."""
    return mix(int(number), int(slot)) & 0x7FFFFFFF if abs(number) < 2.0**62 else -1


@step
def find(index: Index, key: int) -> int:
    """Return the key's entry, or -1."""
    entry = index.buckets[key & (len(index.buckets) - 1)] - 1
    while entry >= 0 and index.entries[entry]["key"] != key:
        entry = index.entries[entry]["next"] - 1
    return entry


@step
def find_or_insert(index: Index, key: int, change: int) -> tuple[int, bool]:
    """Return the key's entry for writing, and whether the caller must clear it first.

    `change` is any number that tells this write from another to the same key.
    """
    counts, entry = index.counts[0], find(index, key)
    is_reused = entry < 0 and counts["used"] == len(index.entries)
    if entry < 0:
        entry = _evict(index) if is_reused else counts["used"]
        counts["used"] += not is_reused
        bucket = key & (len(index.buckets) - 1)
        index.entries[entry]["key"], index.entries[entry]["next"] = key, index.buckets[bucket]
        index.buckets[bucket] = entry + 1
    index.entries[entry]["epoch"] = counts["writes"] // EPOCH_WRITES
    counts["digest"] = mix(counts["digest"] ^ key, change & 0xFFFFFF)
    counts["writes"] += 1
    if counts["writes"] % EPOCH_WRITES == 0:
        bit = 0
        while not (counts["writes"] // EPOCH_WRITES >> bit) & 1:
            bit += 1
        index.digests[bit] = counts["digest"]
    return entry, is_reused


@step
def is_crowded(index: Index) -> bool:
    """Return whether the index is nearly full and may still grow."""
    room = len(index.entries)
    return index.counts[0]["used"] + _SPARE > room and room < MOST_ENTRIES


def grown(index: Index) -> Index:
    """Return the index with more room. Entries keep their numbers."""
    room = min(_GROWTH * len(index.entries), MOST_ENTRIES)
    larger = index._replace(entries=lengthened(index.entries, room), buckets=_buckets(room))
    link(larger)
    return larger


def link(index: Index) -> None:
    """Build the chains from the entries' keys. The buckets must be empty."""
    entries = index.entries[: index.counts[0]["used"]]
    # Bucket and entry in one number, so that a sort in place is all the memory that it takes.
    order = (entries["key"] & (len(index.buckets) - 1)).astype(np.int64)
    order <<= 32
    order |= np.arange(len(entries), dtype=np.int32)
    order.sort()
    numbers, buckets = order.view(np.int32).reshape(-1, 2).T
    follows = np.zeros(len(entries), bool)
    follows[1:] = buckets[1:] == buckets[:-1]
    entries["next"] = 0
    entries["next"][numbers[:-1][follows[1:]]] = numbers[follows] + 1
    index.buckets[buckets[~follows]] = numbers[~follows] + 1


def _buckets(room: int) -> NDArray[np.int32]:
    return aligned((1 << room.bit_length() - 1,), np.int32)


@step
def _evict(index: Index) -> int:
    """Unlink the stalest of the next few entries, and return it."""
    counts, entries = index.counts[0], index.entries
    stalest = counts["hand"]
    for _ in range(_CANDIDATES):
        if entries[counts["hand"]]["epoch"] < entries[stalest]["epoch"]:
            stalest = counts["hand"]
        counts["hand"] = (counts["hand"] + 1) % len(entries)
    bucket = entries[stalest]["key"] & (len(index.buckets) - 1)
    earlier = index.buckets[bucket] - 1
    if earlier == stalest:
        index.buckets[bucket] = entries[stalest]["next"]
    else:
        while entries[earlier]["next"] - 1 != stalest:
            earlier = entries[earlier]["next"] - 1
        entries[earlier]["next"] = entries[stalest]["next"]
    return stalest
