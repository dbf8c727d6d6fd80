"""Saves and restores the histories, so that a checkpoint costs about what has changed.

A large table is saved like a log-structured merge tree (O'Neil and others, 1996). The finished
epochs are split into spans by the binary digits of their count, and an entry goes into the part for
the span of its latest write. The main part holds the current epoch's entries.

A span's part is *sealed*: once stored, it need not be written again. It may then hold entries that
have changed since, but a later part holds those too, and parts are loaded in order of time.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.parts import SEALED, Arrays, Parts, arrays_of, fill, require, under, within
from demur.ensemble.arrays import restore_state
from demur.ensemble.history import columns, index, state
from demur.ensemble.history.state import History

_LEAST_SEALED = 1 << 15  # With fewer entries, the main part holds them all.
_BLOCK = 1 << 17  # The most entries in a sealed part, which bounds the memory that it takes.


class _SealedPart(Mapping[str, NDArray[Any]]):
    """A sealed part's arrays, gathered only when they are read. A deep copy is a plain dict."""

    def __init__(self, history: History, block: slice, epochs: range) -> None:
        self._arrays, self._block, self._epochs = _entry_arrays(history), block, epochs

    def __getitem__(self, name: str) -> NDArray[Any]:
        epochs = self._arrays["epochs"][self._block]
        is_within = (self._epochs.start <= epochs) & (epochs < self._epochs.stop)
        numbers = (self._block.start + np.flatnonzero(is_within)).astype(np.int32)
        return numbers if name == "numbers" else self._arrays[name].take(numbers, axis=0)

    def __iter__(self) -> Iterator[str]:
        return iter(["numbers", *self._arrays])

    def __len__(self) -> int:
        return 1 + len(self._arrays)

    def __deepcopy__(self, memo: Any) -> Arrays:
        return dict(self)


def main_part(history: History) -> Arrays:
    """Return the counters, the columns, and the entries that no sealed part holds."""
    counts = history.known.counts[0]
    epoch = counts["writes"] // index.EPOCH_WRITES
    first = epoch if counts["used"] >= _LEAST_SEALED else 0
    return {
        "counts": history.counts,
        "room": np.array([len(history.known.entries)]),
        "index.counts": history.known.counts,
        "index.digests": history.known.digests,
        **{f"columns.{name}": array for name, array in arrays_of(history.columns).items()},
        **_SealedPart(history, slice(0, counts["used"]), range(first, epoch + 1)),
    }


def sealed_parts(history: History) -> Parts:
    """Return the entries of finished epochs. They must be read before the histories change.

    A part's name holds a digest of all writes up to its end, so no other history has that name.
    """
    counts, parts = history.known.counts[0], {}
    used, epoch = int(counts["used"]), int(counts["writes"]) // index.EPOCH_WRITES
    bits = [bit for bit in range(epoch.bit_length()) if epoch >> bit & 1]
    for first in range(0, used if used >= _LEAST_SEALED else 0, _BLOCK):
        block = slice(first, min(first + _BLOCK, used))
        epochs = history.known.entries["epoch"][block].copy()
        for bit in bits:
            span = range((epoch >> bit << bit) - (1 << bit), epoch >> bit << bit)
            if ((span.start <= epochs) & (epochs < span.stop)).any():
                name = f"{span.start:09}-{span.stop}.{first}.{history.known.digests[bit]:x}"
                parts[f"history{SEALED}{name}@2"] = _SealedPart(history, block, span)
    return parts  # type: ignore[return-value]


def restore(blank: History, main: Arrays, sealed: Iterable[Arrays]) -> History:
    """Return the histories from their main part, and the sealed ones in order of time."""
    room = int(main["room"][0])
    require(index.FIRST_ENTRIES <= room <= index.MOST_ENTRIES, "the histories' size")
    known = index.init(room)
    fill(blank.counts, {"": main["counts"]})
    fill(known.counts, {"": main["index.counts"]})
    fill(known.digests, {"": main["index.digests"]})
    counts = known.counts[0]
    require(0 <= counts["used"] <= min(room, counts["writes"]), "the histories' count")
    require(0 <= counts["hand"] < room, "the histories' next entry")
    chosen = restore_state(blank.columns, under("columns", main))
    columns.check(chosen, blank.settings[0]["features"])
    history = state.with_room(blank._replace(columns=chosen, known=known))
    for part in sealed:
        _load_entries(history, part)
    _load_entries(history, main)
    index.link(known)
    return history


def from_version_1(blank: History, old: Arrays) -> Arrays:
    """Convert the part that 0.2.0 saved. Its features keep their places, and velocities start."""
    require(len(old["table.keys"]) == len(old["table.stamps"]) == len(old["values"]), "histories")
    chosen = deepcopy(blank.columns)
    fill(chosen.counts, {"": old["columns.counts"]})
    before = old["columns.chosen"][: chosen.counts[0]["columns"]]
    for column, (slot, first, is_entity) in zip(chosen.chosen, before.tolist(), strict=False):
        column["slot"], column["first"] = slot, first
        column["is_id"] = chosen.kinds[slot] == columns.CATEGORY
        if is_entity:
            column["events"] = first + columns.VALUE_FEATURES
            columns.add_features(chosen, column, "velocity")

    slots = np.flatnonzero(old["table.keys"])
    slots = slots[np.argsort(old["table.stamps"][slots], kind="stable")]
    known = index.init()
    known.counts["used"] = known.counts["writes"] = len(slots)
    return {
        **{f"columns.{name}": array for name, array in arrays_of(chosen).items()},
        **{name: old[name] for name in ("counts", "columns.amounts", "columns.sample")},
        **{name: old[name][slots] for name in ("values", "events", "amounts") if len(old[name])},
        "room": np.array([max(2 * len(slots), index.FIRST_ENTRIES)]),
        "index.counts": known.counts,
        "index.digests": known.digests,
        "numbers": np.arange(len(slots), dtype=np.int32),
        "keys": old["table.keys"][slots] & 0x7FFFFFFF,
        "epochs": (np.arange(len(slots)) // index.EPOCH_WRITES).astype(np.uint32),
    }


def _entry_arrays(history: History) -> Arrays:
    """Return views of the arrays that have a row for each entry."""
    entries = history.known.entries
    contents = {name: array for name, array in history.contents._asdict().items() if len(array)}
    return {"keys": entries["key"], "epochs": entries["epoch"], **contents}


def _load_entries(history: History, part: Arrays) -> None:
    """Copy a part's entries into place. One from before the first entity lacks some arrays."""
    numbers = part["numbers"]
    require(within(numbers, 0, history.known.counts[0]["used"]), "the histories' entries")
    for name, target in _entry_arrays(history).items():
        if name in part:
            expected = (len(numbers), *target.shape[1:]), target.dtype
            require((part[name].shape, part[name].dtype) == expected, f"the histories' {name}")
            target[numbers] = part[name]
