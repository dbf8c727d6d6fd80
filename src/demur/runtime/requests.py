"""What callers give the runtime: rows to decide, labels and actions."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

SERVED_RELEARNING_LIMIT = 100_000
"""How many events back a service relearns for a correction. Decisions wait while it does."""

REVIEW_NAME = "review"
"""What callers call the action of sending a row to a person, unless a label has that name."""


class NewRow(Struct, gc=False):
    """A row to decide. Without an id, it has that of its id column, or else its number."""

    row: Mapping[Any, Any]
    id: Any = None
    action: Any = None
    """What is done with it whatever the decision: a label, or "review"."""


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
    source: str | None = None
    """Who or what gave it. See `sources`."""


class NewAction(Struct, gc=False):
    """What was done with a row that was decided: a label, or "review"."""

    id: Any
    action: Any
    key: Any = None
