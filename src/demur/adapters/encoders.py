"""The encoders that bring a wrapped classifier's rows to the driver."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from demur.adapters.external import Cells, FunctionModel, SklearnModel
from demur.core.contract import Floats, Row, Rows, numeric_rows
from demur.errors import InputError
from demur.features.encoder import Column, Encoded
from demur.features.frames import SPARSE, as_table
from demur.features.labels import label_key
from demur.features.packing import packed

_UNSAVEABLE = "a checkpoint cannot hold another library's model: use pickle"


class _UnsavedEncoder:
    """An encoder that cannot be saved and reports no columns, since another model reads them."""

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


class ProbabilityEncoder(_UnsavedEncoder):
    """Encodes a row as a fitted scikit-learn model's probability of each of `labels`."""

    def __init__(self, external: SklearnModel) -> None:
        super().__init__()
        self._external, self.labels = external, external.classes

    def encode_row(self, row: Cells) -> Encoded:
        return next(self.encode(as_table([row]))).numbers[0].tolist(), [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        if len(table):
            yield numeric_rows(self._external.predict_proba(table))


class FunctionScoreEncoder(_UnsavedEncoder):
    """Encodes a row as a function's score for each of `labels`, which grows as it names more."""

    def __init__(self, external: FunctionModel, labels: Iterable[Any], limit: int) -> None:
        super().__init__()
        self._external, self._limit = external, limit
        self.labels: list[Any] = list({label_key(label): label for label in labels}.values())

    def frozen(self) -> Self:
        return copy(self)

    def encode_row(self, row: Cells) -> Encoded:
        return self._numbers([row])[0].tolist(), [], []

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        yield numeric_rows(self._numbers(_dicts(table)))

    def _numbers(self, rows: Iterable[Cells]) -> Floats:
        """Each row's scores. If the function fails on any row, nothing changes."""
        results = [self._external.probabilities(row) for row in rows]
        known = {label_key(label): label for label in self.labels}
        keys = {label: label_key(label) for label in dict.fromkeys(chain.from_iterable(results))}
        for label, key in keys.items():
            if key is None:
                raise InputError(f"the function gave a score for {label!r}, which names no label")
            known.setdefault(key, label)
        if len(known) > self._limit:
            raise InputError(f"the function named more than {self._limit:,} labels")
        self.labels, slots = list(known.values()), {key: slot for slot, key in enumerate(known)}
        numbers = np.full((len(results), len(slots)), np.nan)
        for scores, result in zip(numbers, results, strict=True):
            scores[[slots[keys[label]] for label in result]] = list(result.values())
        return np.where(np.isfinite(numbers), numbers, np.nan)


class PickleEncoder(_UnsavedEncoder):
    """Encodes a row as its pickle, cut into tokens, for a model that learns.

    The driver then keeps the row until its label is due, as it does for every other learner.
    """

    def encode_row(self, row: Cells) -> Encoded:
        data = pickle.dumps(dict(row))
        tokens = np.frombuffer(data + bytes(-len(data) % 4), np.uint32).tolist()
        return [], tokens, [0.0] * len(tokens)

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        return packed(map(self.encode_row, _dicts(table)))

    @staticmethod
    def decode(row: Row) -> Cells:
        """The cells of an encoded row."""
        return pickle.loads(row.tokens.tobytes())


def _dicts(table: pa.Table) -> Iterator[Cells]:
    """A table's rows as dicts. Sparse columns are held as text, and become numbers again here."""
    for batch in table.to_batches(256):
        for row in batch.to_pylist():
            for name, text in row.pop(SPARSE, None) or ():
                row[name] = text
                with suppress(TypeError, ValueError):
                    row[name] = float(text)
            yield row
