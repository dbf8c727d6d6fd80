"""The default classifier's encoder: each cell is a number, tokens or missing, by its own value."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows
from demur.table.encoder import Column
from demur.table.tokens import tokenize


class Features:
    def __init__(self, roles: Mapping[str, str] | None = None) -> None:
        self.names: list[str] = []

    def encode_row(self, row: Mapping[Any, Any]) -> tuple[list[float], list[int], list[float]]:
        numbers, tokens, weights = {}, [], []
        for name in sorted(row):
            try:
                numbers[name] = float(row[name] if row[name] is not None else "nan")
            except ValueError:
                found, weight = tokenize(name, row[name])
                tokens += found
                weights += [weight] * len(found)
        self.names += [name for name in numbers if name not in self.names]
        return [numbers.get(name, math.nan) for name in self.names], tokens, weights

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        for row in table.to_pylist():
            numbers, tokens, weights = self.encode_row(row)
            starts = np.array([0, len(tokens)])
            yield Rows(np.array([numbers]), starts, np.uint32(tokens), np.float32(weights))

    def columns(self) -> list[Column]:
        return [Column(name, "number", 0) for name in self.names]

    def snapshot(self) -> dict[str, Any]:
        return {"names": self.names}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names = snapshot["names"]
