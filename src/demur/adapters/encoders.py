"""How a wrapped classifier's rows reach the driver."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pyarrow as pa

from demur.adapters.advisers import Cells, Scikit
from demur.core.contract import Row, Rows, numeric_rows
from demur.encoding.encoder import Column, Encoded
from demur.encoding.frames import SPARSE, as_table
from demur.encoding.packing import packed
from demur.errors import InputError

_UNSAVEABLE = "a checkpoint cannot hold another library's model: use pickle"


class _Opaque:
    """What the columns mean is the wrapped classifier's affair, and so is saving it."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def frozen(self) -> Self:
        return self

    def columns(self) -> list[Column]:
        return []

    def snapshot(self) -> dict[str, Any]:
        raise InputError(_UNSAVEABLE)

    def restore(self, snapshot: dict[str, Any]) -> None:
        raise InputError(_UNSAVEABLE)


class Asking(_Opaque):
    """For a model that no longer learns: a row's numbers are its probabilities, by label code."""

    def __init__(self, adviser: Scikit, codes: list[int]) -> None:
        super().__init__()
        self._adviser, self._codes = adviser, codes

    def encode_row(self, row: Cells) -> Encoded:
        return next(self.encode(as_table([row]))).numbers[0].tolist(), [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        if len(table):
            chances = np.zeros((len(table), max(self._codes) + 1))
            chances[:, self._codes] = self._adviser.many(table)
            yield numeric_rows(chances)


class Verbatim(_Opaque):
    """For a model that learns: a row's tokens are its pickle.

    The driver then keeps the row until its label is due, as it does for every other learner.
    """

    def encode_row(self, row: Cells) -> Encoded:
        data = pickle.dumps(dict(row))
        tokens = np.frombuffer(data + bytes(-len(data) % 4), np.uint32).tolist()
        return [], tokens, [0.0] * len(tokens)

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        rows = (row for batch in table.to_batches(256) for row in batch.to_pylist())
        return packed(self.encode_row(_with_sparse_cells(row)) for row in rows)

    @staticmethod
    def decode(row: Row) -> Cells:
        return pickle.loads(row.tokens.tobytes())


def _with_sparse_cells(row: dict[str, Any]) -> Cells:
    """A table holds its rare columns as text, and a bag of words needs its counts back."""
    for name, text in row.pop(SPARSE, None) or ():
        row[name] = text
        with suppress(TypeError, ValueError):
            row[name] = float(text)
    return row
