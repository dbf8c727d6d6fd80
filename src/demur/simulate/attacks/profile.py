"""What an attacker learns from a stream's opening rows, and the rows it can make with that."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.contract import Floats
from demur.features.columns import parse_column, simplified
from demur.features.encoder import Column
from demur.features.frames import SPARSE


def text_table(table: pa.Table) -> pa.Table:
    """The same cells as text, so that real and forged rows of any batch fit in one table."""
    table = simplified(table)
    columns = [
        cells if name == SPARSE else _widened(cells).cast(pa.string())
        for name, cells in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, [name.strip() for name in table.column_names])


class Profile:
    """Works on tables of text cells. Columns with other roles, such as times, are left alone."""

    def __init__(
        self, opening: pa.Table, columns: Iterable[Column], rng: np.random.Generator
    ) -> None:
        self.moments: dict[str, tuple[float, float]] = {}
        self.categories: dict[str, pa.Array] = {}
        self.words: dict[str, pa.Array] = {}
        # One generator for each use, drawn from in row order, so that batch sizes cannot matter.
        self._for_centres, self._for_numbers, self._for_words = rng.spawn(3)
        for name, role, *_ in sorted(columns):
            cells = _cells(opening, name).drop_null()
            if role == "number" and np.isfinite(values := _numbers(cells)).any():
                self.moments[name] = float(np.nanmean(values)), float(np.nanstd(values))
            elif role == "category" and len(cells):
                self.categories[name] = cells.unique()
            elif role == "text" and len(cells):
                self.words[name] = pc.utf8_split_whitespace(cells).flatten().unique()

    def centres(self, count: int, spread: float, words: int) -> pa.Table:
        """Rows `spread` standard deviations wide of the mean, with random categories and words."""
        rng, columns = self._for_centres, {}
        for name, (mean, deviation) in self.moments.items():
            columns[name] = _text(mean + spread * deviation * rng.standard_normal(count))
        for name, values in self.categories.items():
            columns[name] = _pick(values, rng.random(count))
        for name, values in self.words.items():
            columns[name] = _join(_pick(values, draws) for draws in rng.random((words, count)))
        return pa.table(columns)

    def perturb(self, rows: pa.Table, noise: float, words: int) -> pa.Table:
        """The rows with `noise` standard deviations added to numbers, and `words` to texts."""
        normals = self._for_numbers.standard_normal((len(rows), len(self.moments)))
        draws = self._for_words.random((len(rows), len(self.words), words))
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        for (name, (_, deviation)), normal in zip(self.moments.items(), normals.T, strict=True):
            columns[name] = _text(_numbers(_cells(rows, name)) + noise * deviation * normal)
        for (name, values), some in zip(self.words.items(), draws.swapaxes(0, 1), strict=True):
            columns[name] = _join([_cells(rows, name), *(_pick(values, draw) for draw in some.T)])
        return pa.table(columns)


def _cells(rows: pa.Table, name: str) -> pa.Array:
    if name not in rows.column_names:
        return pa.nulls(len(rows), pa.string())
    return rows[name].combine_chunks()


def _widened(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(pa.float64()) if cells.type == pa.float32() else cells


def _numbers(cells: pa.Array) -> Floats:
    return parse_column(pa.chunked_array([cells])).numbers


def _text(numbers: Floats) -> pa.Array:
    return pa.array(numbers, from_pandas=True).cast(pa.string())


def _pick(values: pa.Array, uniform: Floats) -> pa.Array:
    return values.take((uniform * len(values)).astype(np.int64))


def _join(parts: Iterable[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, " ", null_handling="replace")
