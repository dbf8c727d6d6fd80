"""The default classifier's encoder, for tables with columns of any kind.

It encodes by row (`by_row`) or by column (`by_column`). The two share their rules, and give the
same bits.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows
from demur.features import lists
from demur.features.by_column import encode_columns
from demur.features.by_row import RowEncoder
from demur.features.cells import name_key
from demur.features.codes import Code
from demur.features.columns import simplified
from demur.features.dicts import flattened
from demur.features.embedded import Embedded
from demur.features.encoder import Column, Encoded
from demur.features.frames import SPARSE, dicts_of
from demur.features.packing import packed
from demur.features.roles import UNUSED, checked_roles, parse_as
from demur.features.schema import Schema
from demur.features.tokens import terms, token
from demur.features.zones import Zone

_PIECE_CELLS = 1 << 17  # Few enough to stay in the processor's cache.
_PIECE_BYTES = 1 << 19  # Of a text column. Its n-grams take about 16 times as much.
_FEW_ROWS = 16  # Up to here, a row at a time is quicker.


class TableEncoder:
    """An `Encoder` that infers what each cell is, and needs no declared schema.

    Numbers, categories, times and vectors get dense slots while there is room. Categories, words
    and hours are also hashed tokens. Once a column has held free text, its cells give n-grams too.

    A number in a sparse column is also a token, weighted by its value. Its slot alone could not
    tell {"free": 1} from a row without that key, whose gap is filled with the column's mean.
    """

    def __init__(
        self,
        roles: Mapping[str, str] | None = None,
        embed: Iterable[str] | str | None = None,
        embed_model: str | None = None,
    ) -> None:
        given = checked_roles(roles)
        self._schema = Schema(given, Embedded(embed, embed_model, given))
        self.row_encoder = RowEncoder(self._schema)

    @property
    def names(self) -> list[str]:
        return self._schema.slots.names

    @property
    def kinds(self) -> list[str]:
        """The kind of each slot: number, category (its hash), time, embedding or text."""
        return self._schema.slots.kinds

    def feature_slots(self, width: int) -> dict[str, list[int]]:
        """The slots, among the first `width`, of each column that is still a feature."""
        return {
            name: [slot for slot in slots if slot < width]
            for name, slots in self._schema.slots.by_column().items()
            if slots[0] < width and self._schema.role(name_key(name)) not in UNUSED
        }

    def use_zone(self, zone: Zone) -> None:
        """Give hours and weekdays in this zone from now on, and not as they are written."""
        self._schema.zone = zone

    def notes(self) -> list[str]:
        """Sentences that a summary of the rows so far should carry."""
        return self._schema.embedded.notes()

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        return self.row_encoder.encode(row)

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        """Encode a table. If any row is refused, nothing changes."""
        table, profile = simplified(table, lists=True), self._schema.profile
        keys = [name_key(name) for name in table.column_names]
        ragged = SPARSE in table.column_names or len(set(keys)) < len(keys)
        by_row = ragged or len(table) <= _FEW_ROWS or (profile.frozen and profile.rows_left > 0)
        self._check(table, by_row)
        start = len(table) if by_row else profile.rows_left
        yield from packed(map(self.encode_row, dicts_of(table[:start])))
        length = max(2048, _PIECE_CELLS // (1 + max(len(keys), len(self.names))))
        if text := max((c.nbytes for c in table.columns if c.type == pa.string()), default=0):
            length = min(length, max(_FEW_ROWS, _PIECE_BYTES * len(table) // text))
        for offset in range(start, len(table), length):
            self.row_encoder = RowEncoder(self._schema)
            yield from encode_columns(self._schema, table[offset : offset + length])

    def encode_text(self, text: str, width: int) -> Rows:
        """A row of `width` numbers that has only this text, in each embedded column.

        It is no part of the stream, so no count changes.
        """
        embedded, keys = self._schema.embedded, sorted(self._schema.embedded.keys)
        words = TableEncoder(dict.fromkeys(keys, "text"))
        (rows,) = packed([words.encode_row(dict.fromkeys(keys, text))])
        numbers = np.full((1, len(self.names)), np.nan)
        for key in keys:
            if place := self._schema.slots.places.get((key, "embedding")):
                numbers[:, place] = embedded.vector(text)
        return rows._replace(numbers=np.ascontiguousarray(numbers[:, :width]))

    def frozen(self) -> "TableEncoder":
        copy = deepcopy(self)
        copy._schema.profile.frozen = True
        return copy

    def columns(self) -> list[Column]:
        return self._schema.columns()

    def terms(self, row: Mapping[Any, Any]) -> dict[int, tuple[str, str]]:
        """The column and the word or category behind each token that a row's text gives."""
        found = {}
        for name, value in flattened(row).items():
            key, role = name_key(name), self._schema.role(name_key(name))
            if role not in UNUSED and key not in self._schema.profile.ids:
                cell = parse_as(role, value)
                if isinstance(cell, Code):
                    cell = cell.text
                elif isinstance(cell, np.ndarray) and key not in self._schema.slots.vector_widths:
                    cell = lists.as_bag(cell)
                for term in terms(role, cell) if isinstance(cell, str) else ():
                    found[token(key, term)] = str(name).strip(), term
        return found

    def snapshot(self) -> dict[str, Any]:
        return self._schema.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._schema.restore(snapshot)
        self.row_encoder = RowEncoder(self._schema)

    def forget_columns(self, names: Iterable[str]) -> None:
        """Remove these columns' names from the encoder and its snapshots. No slot moves."""
        self._schema.forget(names)
        self.row_encoder = RowEncoder(self._schema)

    def _check(self, table: pa.Table, by_row: bool) -> None:
        """Raise the error of the first row that would be refused, before any row is encoded."""
        schema = self._schema
        schema.embedded.check()
        if not by_row:
            used = [n for n in table.column_names if schema.role(name_key(n)) not in UNUSED]
            table = table.select([name for name in used if lists.may_be_refused(table[name])])
        if table.num_columns and len(table) > 1:
            reader, list_stats = RowEncoder(schema), dict(schema.lists)
            for index, row in enumerate(dicts_of(table)):
                reader.check(row, list_stats, schema.rows + index)


def snapshot_without_columns(snapshot: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """An encoder's saved snapshot, less the names of these columns. No slot moves.

    The snapshot of any other encoder, whose columns are fixed and numeric, comes back unchanged.
    """
    if "tallies" not in snapshot:
        return snapshot
    encoder = TableEncoder()
    encoder.restore(snapshot)
    encoder.forget_columns(names)
    return encoder.snapshot()
