"""An encoder that reads one column as raw numbers, and no other."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from demur.core.contract import Rows
from demur.encoding.cells import name_key
from demur.encoding.dicts import flattened
from demur.encoding.encoder import Encoded
from demur.encoding.frames import SPARSE, dicts_of
from demur.encoding.numbers import Numbers
from demur.encoding.packing import packed
from demur.errors import InputError


class OneColumn(Numbers):
    def __init__(self, column: str) -> None:
        super().__init__(allow_missing=True)
        self._column = column

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        """A row that lacks the column has a missing value, unless it is the first."""
        row = flattened(row)
        name = self._among(row)
        return super().encode_row({self._column: None if name is None else row[name]})

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        name = None if SPARSE in table.column_names else self._among(table.column_names)
        if name is None:
            return packed(map(self.encode_row, dicts_of(table)))
        return super().encode(pa.table({self._column: table[name]}))

    def _among(self, names: Iterable[Any]) -> Any:
        name = next((name for name in names if name_key(name) == name_key(self._column)), None)
        if name is None and not self.names:
            raise InputError(f"the first row has no column {self._column!r} to take scores from")
        return name
