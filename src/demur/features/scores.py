"""Encoders that read the scores of a user's own model as raw numbers, and no other column."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows, numeric_rows
from demur.errors import InputError
from demur.features.cells import name_key, parse
from demur.features.columns import parse_column, simplified
from demur.features.dicts import flattened, spelled_once
from demur.features.encoder import Column, Encoded
from demur.features.frames import SPARSE, dicts_of
from demur.features.labels import label_key
from demur.features.numbers import NumericEncoder
from demur.features.packing import packed


class ScoreEncoder(NumericEncoder):
    """An `Encoder` that reads one named column of scores."""

    def __init__(self, column: str) -> None:
        super().__init__(allow_missing=True)
        self._column = column

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        """Encode a row. Lacking the column is an error in the first, and later a missing value."""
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


class Pattern:
    """A pattern for the names of score columns, such as p_*. The star stands for a label."""

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str) or pattern.count("*") != 1:
            raise InputError(f"scores needs one * for the label, as in 'p_*', not {pattern!r}")
        self.text = pattern
        self._regex = re.compile("(.+)".join(map(re.escape, pattern.strip().split("*"))), re.I)

    def label(self, name: Any) -> str | None:
        """The label in a column's name, or None if the name does not match."""
        found = self._regex.fullmatch(str(name).strip())
        return found[1] if found and label_key(found[1]) is not None else None

    def too_few(self, count: int) -> InputError:
        """The error for a pattern that matches fewer than two columns."""
        return InputError(
            f"{self.text!r} matches {count} of the columns, and must match one for each label. "
            "For a single column between two labels, use score (--score)"
        )


class LabelScoresEncoder:
    """An `Encoder` that reads a column of scores for each label.

    A row may lack some of the columns, or bring a new one. A refused row changes nothing.
    """

    def __init__(self, pattern: Pattern, limit: int) -> None:
        self.names: list[str] = []
        self._pattern, self._limit = pattern, limit
        self._slots: dict[str, int] = {}
        self._present = np.zeros(0, np.int64)
        self._rows = 0

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        return next(self._from_dicts([flattened(row)])).numbers[0].tolist(), [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        table = simplified(table)
        names = [name for name in table.column_names if self._pattern.label(name)]
        if SPARSE not in table.column_names and len({*map(name_key, names)}) == len(names):
            columns = {name: parse_column(table[name]) for name in names}
            if all(cell is None for column in columns.values() for cell in column.others):
                return self._accept({name: columns[name].numbers for name in names}, len(table))
        return self._from_dicts(list(dicts_of(table)))

    def frozen(self) -> "LabelScoresEncoder":
        return deepcopy(self)

    def columns(self) -> list[Column]:
        counts = zip(self.names, self._present.tolist(), strict=True)
        return [Column(name, "number", self._rows - present) for name, present in counts]

    def snapshot(self) -> dict[str, Any]:
        return {"names": list(self.names), "rows": self._rows, "present": self._present.tolist()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names, self._rows = list(snapshot["names"]), snapshot["rows"]
        self._slots = {name_key(name): slot for slot, name in enumerate(self.names)}
        self._present = np.array(snapshot["present"], np.int64).reshape(len(self._slots))

    def _from_dicts(self, rows: list[Any]) -> Iterator[Rows]:
        spellings: dict[str, Any] = {}
        columns: dict[Any, list[float]] = {}
        for index, row in enumerate(rows):
            for name, value in spelled_once(row).items():
                if self._pattern.label(name):
                    if not isinstance(cell := parse(value), float | None):
                        raise InputError(
                            f"row {self._rows + index + 1:,}, column {name!r}: "
                            f"a score must be a number, not {str(value)[:40]!r}"
                        )
                    if (name := spellings.setdefault(name_key(name), name)) not in columns:
                        columns[name] = [nan] * len(rows)
                    columns[name][index] = nan if cell is None else cell
        return self._accept(columns, len(rows))

    def _accept(self, columns: Mapping[Any, Any], count: int) -> Iterator[Rows]:
        new = [str(name).strip() for name in columns if name_key(name) not in self._slots]
        if len(self.names) + len(new) < 2:
            raise self._pattern.too_few(len(new))
        if len(self.names) + len(new) > self._limit:
            raise InputError(f"{self._pattern.text!r} matches more than {self._limit:,} columns")
        for name in new:
            self._slots[name_key(name)] = len(self.names)
            self.names.append(name)
        numbers = np.full((count, len(self.names)), nan)
        for name, cells in columns.items():
            numbers[:, self._slots[name_key(name)]] = cells
        before, self._present = self._present, np.count_nonzero(numbers == numbers, axis=0)
        self._present[: len(before)] += before
        self._rows += count
        return iter([numeric_rows(numbers)])
