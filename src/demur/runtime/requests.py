"""What callers give the runtime: rows to decide, and labels."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

SERVED_RELEARNING_LIMIT = 100_000
"""How many events back a service relearns for a correction. Decisions wait while it does."""


class NewRow(Struct, gc=False):
    """A row to decide. Without an id, it has that of its id column, or else its number."""

    row: Mapping[Any, Any]
    id: Any = None


class NewLabel(Struct, gc=False):
    """The true label of a row that was decided."""

    id: Any
    label: Any
    correct: bool = False
    """Whether it replaces another label that the row has."""
    key: Any = None
    """Needed where several keys have this id."""
    time: Any = None
    """When it became known."""
    reviewer: str | None = None
    note: str | None = None
