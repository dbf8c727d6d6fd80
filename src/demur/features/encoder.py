"""The interface of encoders, which turn a user's rows into a learner's features."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from demur.core.contract import Rows

Encoded = tuple[Sequence[float], Sequence[int], Sequence[float]]
"""One row's numbers, tokens and token weights."""


class Column(NamedTuple):
    """A summary of one input column."""

    name: str
    role: str  # number, category, text, time, id, ignored or empty.
    missing: int  # Cells that were empty or unusable.


class Encoder(Protocol):
    """Turns rows into numbers and weighted tokens.

    A row's encoding depends only on that row and those before it, however they were batched.
    """

    @property
    def names(self) -> list[str]:
        """The column behind each of a row's numbers. It only ever grows."""

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        """The numbers, tokens and token weights of one row."""

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        """Encode a table, in pieces cut wherever `names` grows."""

    def frozen(self) -> "Encoder":
        """A copy for previews, which encodes each row as if it came next."""

    def columns(self) -> list[Column]:
        """A summary of each column met so far."""

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values."""

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Continue from a snapshot."""
