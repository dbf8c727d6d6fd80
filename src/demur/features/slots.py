"""Slots: the positions in a row's dense feature vector, and the column that each belongs to."""

from collections.abc import Container
from typing import Any

from demur.features.cells import name_key

MAX_SLOTS = 1024  # For single values. Vectors have a limit of their own.
MAX_VECTOR_SLOTS = 8192
# Longer lists go to the embedding expert. The others' cost grows with the square of the width.
MAX_SHORT_VECTOR = 64

PARTS = ("number", "category", "hour", "weekday", "vector", "embedding", "text")
"""What a column can give. Parts that first come in the same row get slots in this order.

Words are tokens, so the slot of a text only holds 1, to tell that the row has that column.
"""
_VECTORS = ("vector", "embedding")


class Slots:
    """The layout of the dense features. Slots are added as they are needed, and never removed."""

    def __init__(self, saved: list[list[Any]] | None = None) -> None:
        self.names: list[str] = []
        self.kinds: list[str] = []
        self.places: dict[tuple[str, str], Any] = {}  # By key and part: an index, or a slice.
        self.vector_widths: dict[str, int] = {}  # By key.
        self._added: list[list[Any]] = []
        self._singles = 0
        for name, part, size in saved or ():
            if (name_key(name), part) in self.places or not (
                0 < size <= MAX_VECTOR_SLOTS and self.add(name, part, size)
            ):
                raise ValueError("a mismatch in the columns")

    def add(self, name: Any, part: str, size: int = 1) -> bool:
        """Add a column's slot, or those of a vector. Returns whether there was room."""
        key, name, first = name_key(name), str(name).strip(), len(self.names)
        if part in _VECTORS:
            self.places[key, part] = slice(first, first + size)
            self.names += [f"{name}[{index}]" for index in range(size)]
            short = part == "vector" and size <= MAX_SHORT_VECTOR
            self.kinds += ["number" if short else "embedding"] * size
            if part == "vector":
                self.vector_widths[key] = size
        else:
            if self._singles == MAX_SLOTS:
                return False
            self._singles += 1
            self.places[key, part] = first
            timed = part in ("hour", "weekday")
            self.names.append(f"{name} ({part})" if timed else name)
            self.kinds.append("time" if timed else part)
        self._added.append([name, part, size])
        return True

    def by_column(self) -> dict[str, list[int]]:
        """Each column's slots, by its name. The first of a vector's stands for them all."""
        names, slots = dict[str, str](), dict[str, list[int]]()
        for name, part, _ in self._added:
            place = self.places[key := name_key(name), part]
            first = place.start if part in _VECTORS else place
            slots.setdefault(names.setdefault(key, name), []).append(first)
        return slots

    def anonymised(self, keys: Container[str]) -> "Slots":
        """The same layout, with the slots of these columns named by their position alone."""
        return Slots(
            [
                [f"(forgotten {index})" if name_key(name) in keys else name, part, size]
                for index, (name, part, size) in enumerate(self._added)
            ]
        )

    def snapshot(self) -> list[list[Any]]:
        """What the constructor takes to rebuild the layout."""
        return [list(added) for added in self._added]
