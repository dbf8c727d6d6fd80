"""The encoder of the papers' learners: a fixed set of columns, each a raw float64."""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows, numeric_rows
from demur.errors import InputError
from demur.features.cells import name_key, parse
from demur.features.columns import parse_column, simplified
from demur.features.dicts import PlainRows, flattened, twice
from demur.features.encoder import Column, Encoded
from demur.features.frames import SPARSE, dicts_of
from demur.features.packing import packed


class NumericEncoder:
    """An `Encoder` for numeric columns, which the first row fixes. A refusal changes nothing."""

    def __init__(self, allow_missing: bool) -> None:
        self.names: list[str] = []
        self._allow_missing = allow_missing
        self._rows = 0
        self._missing: list[int] = []
        self._plain: PlainRows | None = None  # With the keys as the last row spelled them.

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        numbers = self._plain.numbers(row) if self._plain else None
        if not numbers:
            row = flattened(row)
            names = self._in_order(row)
            numbers = [self._number(row[name], name, 0) for name in names]
            self._accept(names, np.isnan(numbers).tolist())
        self._rows += 1
        return numbers, [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        table = simplified(table)
        if SPARSE in table.column_names or not len(table):
            yield from packed(map(self.encode_row, dicts_of(table)))
            return
        names = self._in_order(table.column_names)
        columns = [parse_column(table[name]) for name in names]
        faults = []
        for name, column in zip(names, columns, strict=True):
            refused = [cell is not None or not self._allow_missing for cell in column.others]
            faults += [
                (row, name) for row in column.rows[np.array(refused, bool)[column.codes]][:1]
            ]
        if faults:
            row, name = min(faults, key=lambda fault: fault[0])
            self._number(table[name][row].as_py(), name, row)
        self._accept(names, [len(column.rows) for column in columns])
        self._rows += len(table)
        yield numeric_rows(np.column_stack([column.numbers for column in columns]))

    def frozen(self) -> "NumericEncoder":
        return deepcopy(self)

    def columns(self) -> list[Column]:
        counts = zip(self.names, self._missing, strict=True)
        return [Column(name, "number", missing) for name, missing in counts]

    def snapshot(self) -> dict[str, Any]:
        return {"names": list(self.names), "rows": self._rows, "missing": list(self._missing)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names, self._missing = list(snapshot["names"]), list(snapshot["missing"])
        self._rows, self._plain = snapshot["rows"], None

    def _in_order(self, names: Collection[Any]) -> list[Any]:
        """A row's own spellings of the columns."""
        given: dict[str, Any] = {}
        for name in names:
            if name_key(name) in given:
                raise twice(given[name_key(name)], name)
            given[name_key(name)] = name
        known = {name_key(name): name for name in self.names} or given
        changes = [f"lacks the column {known[key]!r}" for key in known if key not in given]
        changes += [f"has a new column {given[key]!r}" for key in given if key not in known]
        if changes:
            raise InputError(
                f"row {self._rows + 1} {changes[0]}: this learner needs a fixed set of columns"
            )
        if not known:
            raise InputError(f"row {self._rows + 1} is empty: this learner needs a numeric column")
        return [given[key] for key in known]

    def _number(self, value: Any, name: Any, rows_ahead: int) -> float:
        cell = parse(value)
        if isinstance(cell, float):
            return cell
        if cell is None and self._allow_missing:
            return nan
        place = f"row {self._rows + rows_ahead + 1}, column {name!r}"
        if cell is None:
            raise InputError(f"{place}: this learner takes no missing values, such as {value!r}")
        raise InputError(f"{place}: this learner takes only numbers, not {str(value)[:40]!r}")

    def _accept(self, names: list[Any], missing: list[int]) -> None:
        self.names = self.names or [str(name).strip() for name in names]
        before = self._missing or [0] * len(names)
        self._missing = [old + new for old, new in zip(before, missing, strict=True)]
        self._plain = PlainRows(names)
