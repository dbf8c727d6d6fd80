"""What the first rows tell about each column: whether it holds ids, or numbers throughout."""

import re
from collections import Counter
from collections.abc import Container
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.encoding.cells import Cell, as_text, parse
from demur.encoding.vectors import parse_column

ROWS = 32
REPEATS = 3  # A column that repeats its first values this often held no ids after all.

_FILLED = 0.9 * ROWS
_CODE = re.compile(r"(?=.*\d)[\w\-{}#:/+=]{1,130}")
_ID_NAME = re.compile(
    r"(.*[\W_]|row|user|order|record)?(id|idx|index|key|uuid|guid)|unnamed: 0|row"
)


class Probation:
    """Columns go by their `name_key`. Every attribute is a JSON value."""

    def __init__(self) -> None:
        self.rows_left = ROWS
        self.sample: dict[str, list[float | str]] = {}
        self.dense: dict[str, bool] = {}  # Whether nearly every row has a number there.
        self.ids: dict[str, list[Any]] = {}  # Their first values: all numbers, or all as typed.
        self.repeats: dict[str, int] = {}

    def observe(self, key: str, value: Any, cell: Cell) -> None:
        """Note a value in one of the first rows, and what it was parsed as."""
        if isinstance(cell, float):
            self.sample.setdefault(key, []).append(cell)
        elif isinstance(cell, str):
            code = as_text(value) if _CODE.fullmatch(cell) else None
            self.sample.setdefault(key, []).append(code or "")

    def end_row(self, roles: Container[str]) -> None:
        """The columns with given `roles` are never taken for ids."""
        self.rows_left -= 1
        if not self.rows_left:
            self._judge(roles)

    def check_id(self, key: str, value: Any) -> None:
        """Note a later cell of an id column."""
        first = self.ids[key]
        if (as_text(value) if isinstance(first[0], str) else parse(value)) in first:
            self._repeated(key)

    def check_ids(self, key: str, column: pa.ChunkedArray) -> int:
        """The same for many cells. Gives how many of them pass while it still is an id column."""
        first = self.ids[key]
        if not isinstance(first[0], str):
            found = np.isin(parse_column(column).numbers, first)
        else:
            found = pc.is_in(column.cast(pa.string()), pa.array(first)).to_numpy()
        for row in np.flatnonzero(found):
            self._repeated(key)
            if key not in self.ids:
                return int(row) + 1
        return len(column)

    def _repeated(self, key: str) -> None:
        self.repeats[key] += 1
        if self.repeats[key] == REPEATS:
            del self.ids[key], self.repeats[key]

    def _judge(self, roles: Container[str]) -> None:
        for key, values in self.sample.items():
            numbers = [value for value in values if isinstance(value, float)]
            codes = [value for value in values if isinstance(value, str)]
            if len(numbers) >= _FILLED:
                self.dense[key] = True
            if key in roles or len(set(values)) < max(len(values), _FILLED) or "" in codes:
                continue
            if len(codes) > len(numbers) or (not codes and _are_serials(key, numbers)):
                self.ids[key], self.repeats[key] = codes or numbers, 0
        self.sample = {}


class Suspended(Probation):
    """The judgements so far, which no further row changes."""

    def __init__(self, probation: Probation) -> None:
        vars(self).update(vars(probation))

    def end_row(self, roles: Container[str]) -> None:
        pass

    def _repeated(self, key: str) -> None:
        pass


def _are_serials(key: str, numbers: list[float]) -> bool:
    """Whether distinct numbers count rows, tell the time or name things, rather than measure."""
    if not all(number.is_integer() for number in numbers):
        return False
    steps = Counter(later - earlier for earlier, later in pairwise(numbers))
    ordered = min(steps) > 0 or max(steps) < 0
    counting = ordered and 2 * (steps[1] + steps[-1]) > steps.total()
    return counting or min(numbers) >= (1e9 if ordered else 1e14) or bool(_ID_NAME.fullmatch(key))
