"""Arrays and data frames as Arrow tables."""

from typing import Any

import numpy as np
import pyarrow as pa


def as_table(rows: Any) -> pa.Table:
    """The columns of an array are named x0, x1 and so on."""
    if isinstance(rows, np.ndarray):
        return pa.table({f"x{index}": column for index, column in enumerate(rows.T)})
    return pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows)


def as_column(values: Any) -> pa.Array:
    return values if isinstance(values, pa.Array) else pa.chunked_array([values]).combine_chunks()
