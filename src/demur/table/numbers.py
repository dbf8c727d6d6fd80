"""The papers' learners' encoder: a fixed set of columns, each a raw float64."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows, numeric_rows
from demur.table.encoder import Column


class Numbers:
    def __init__(self, allow_missing: bool) -> None:
        self.names: list[str] = []

    def encode_row(self, row: Mapping[Any, Any]) -> tuple[list[float], list[int], list[float]]:
        self.names = self.names or list(row)
        return [float(row[name]) for name in self.names], [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        self.names = self.names or table.column_names
        yield numeric_rows(np.column_stack([table[name].cast("f8") for name in self.names]))

    def columns(self) -> list[Column]:
        return [Column(name, "number", 0) for name in self.names]

    def snapshot(self) -> dict[str, Any]:
        return {"names": self.names}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names = snapshot["names"]
