"""The default classifier's encoder: each cell is a number, tokens or missing, by its own value.

A row at a time and a column at a time are separate paths, which give the same bits.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import lru_cache, partial
from itertools import pairwise
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats, Rows
from demur.table.cells import Cell, Time, flattened, name_key, parse, plain_numbers, twice
from demur.table.encoder import Column, Encoded
from demur.table.frames import SPARSE, dicts_of
from demur.table.packing import Tokens, merged, packed, spread
from demur.table.probation import Probation
from demur.table.roles import UNUSED, checked_roles, kind_of, parse_as, usual_role
from demur.table.tokens import token, tokenize
from demur.table.vectors import Parsed, parse_column, parse_distinct, simplified

MAX_SLOTS = 1024
_MAX_DESCRIBED = 4096  # An open vocabulary of keys must not grow the state without end.
_PIECE_CELLS = 1 << 19
_FEW_ROWS = 16  # Up to here, a row at a time is quicker.


class Features:
    """Numbers get a slot each, while slots last. Categories, words and hours become tokens.

    A number in a sparse column is also a token, weighted by its value. Its slot alone could not
    tell {"free": 1} from a row without that key, which is read as the column's mean.
    """

    def __init__(self, roles: Mapping[str, str] | None = None) -> None:
        self.names: list[str] = []
        # Columns go by their `name_key`.
        self._roles = checked_roles(roles)
        self._slots: dict[str, int] = {}
        self._probation = Probation()
        self._tallies: dict[str, tuple[str, Counter[str]]] = {}
        self._plain_keys: list[Any] | None = None  # Of rows that only fill every slot.
        self._plain_rows = 0  # How many such rows the tallies leave out.

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        if self._plain_keys and (numbers := plain_numbers(row, self._plain_keys)):
            self._plain_rows += 1
            return numbers, [], []
        return self._encode_cells(flattened(row))

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        table = simplified(table)
        keys = [name_key(name) for name in table.column_names]
        ragged = SPARSE in table.column_names or len(set(keys)) < len(keys)
        start = len(table) if ragged or len(table) <= _FEW_ROWS else self._probation.rows_left
        yield from packed(map(self.encode_row, dicts_of(table[:start])))
        length = max(1024, _PIECE_CELLS // (1 + max(len(keys), len(self.names))))
        for offset in range(start, len(table), length):
            yield from self._encode_columns(table[offset : offset + length])

    def columns(self) -> list[Column]:
        columns = []
        for key, (name, kinds) in self._tallies.items():
            kinds = kinds + Counter(number=self._plain_rows * (key in self._slots))
            role = "id" if key in self._probation.ids else self._roles.get(key, usual_role(kinds))
            columns.append(Column(name, "ignored" if role == "ignore" else role, kinds["missing"]))
        return columns

    def snapshot(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "probation": deepcopy(vars(self._probation)),
            "tallies": [[name, dict(kinds)] for name, kinds in self._tallies.values()],
            "plain_rows": self._plain_rows,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names = list(snapshot["names"])
        self._slots = {name_key(name): slot for slot, name in enumerate(self.names)}
        vars(self._probation).update(deepcopy(snapshot["probation"]))
        self._tallies = {name_key(n): (n, Counter(kinds)) for n, kinds in snapshot["tallies"]}
        self._plain_keys, self._plain_rows = None, snapshot["plain_rows"]

    def _encode_cells(self, row: Mapping[Any, Any]) -> Encoded:
        roles, slots, probation = self._roles, self._slots, self._probation
        cells = self._parsed(row)
        numbers = [nan] * len(slots)
        tokens: list[int] = []
        weights: list[float] = []
        filled = []
        for key, name, cell in cells:
            if key in probation.ids:
                probation.check_id(key, row[name])
            elif isinstance(cell, float):
                if key not in slots and self._add_slot(key, name):
                    numbers.append(nan)
                self._tally(key, name)["number"] += 1
                if key in slots:
                    numbers[slots[key]] = cell
                    filled.append(name)
                if cell and self._is_sparse(key):
                    tokens.append(token(key, ""))
                    weights.append(_squashed(cell))
            else:
                found, weight, kind = _meaning(key, roles.get(key), cell)
                self._tally(key, name)[kind] += 1
                tokens += found
                weights += [weight] * len(found)
        if probation.rows_left:
            probation.observe([(k, row[n], cell) for k, n, cell in cells], roles)
        elif len(filled) == len(row) == len(slots) and slots.keys() <= probation.dense.keys():
            self._plain_keys = sorted(filled, key=lambda name: slots[name_key(name)])
        return numbers, tokens, weights

    def _parsed(self, row: Mapping[Any, Any]) -> list[tuple[str, Any, Cell]]:
        """The key, name and cell of each column in use, sorted by key."""
        cells = []
        for name, value in row.items():
            key = name_key(name)
            if key not in self._tallies:
                self._tally(key, name)
            if (role := self._roles.get(key)) not in UNUSED:
                cells.append((key, name, parse_as(role, value) if role else parse(value)))
        cells.sort(key=lambda entry: entry[0])
        for one, other in pairwise(entry for entry in cells if entry[2] is not None):
            if one[0] == other[0]:
                raise twice(one[1], other[1])
        return cells

    def _encode_columns(self, table: pa.Table) -> Iterator[Rows]:
        names = {name_key(name): name for name in table.column_names}
        for key, name in names.items():
            self._tally(key, name)
        columns = {
            key: self._parsed_column(key, table[names[key]])
            for key in sorted(names)
            if self._roles.get(key) not in UNUSED
        }
        # The width of the rows from each row on.
        widths = {0: len(self.names)}
        arrivals = [
            (int(np.argmin(np.isnan(column.numbers))), key)
            for key, column in columns.items()
            if key not in self._slots and not np.isnan(column.numbers).all()
        ]
        for row, key in sorted(arrivals):
            if self._add_slot(key, names[key]):
                widths[row] = len(self.names)

        absent = np.full(len(table), nan)
        slotted = [columns[key].numbers if key in columns else absent for key in self._slots]
        numbers = np.array(slotted).reshape(len(slotted), len(table)).T
        parts = [self._column_tokens(key, names[key], column) for key, column in columns.items()]
        starts, tokens, weights = merged(len(table), [part for some in parts for part in some])
        for start, stop in pairwise([*widths, len(table)]):
            kept = slice(starts[start], starts[stop])
            piece = np.ascontiguousarray(numbers[start:stop, : widths[start]])
            yield Rows(piece, starts[start : stop + 1] - starts[start], tokens[kept], weights[kept])

    def _parsed_column(self, key: str, column: pa.ChunkedArray) -> Parsed:
        """The cells that pass as ids are in neither `numbers` nor `rows`."""
        role = self._roles.get(key)
        skipped = self._probation.check_ids(key, column) if key in self._probation.ids else 0
        if role in ("category", "text", "time"):
            return parse_distinct(column, partial(parse_as, role))
        parsed = parse_column(column[skipped:])
        if role == "number":
            return parsed._replace(others=[None] * len(parsed.others))
        if skipped:
            numbers = np.concatenate([np.full(skipped, nan), parsed.numbers])
            return parsed._replace(numbers=numbers, rows=parsed.rows + skipped)
        return parsed

    def _column_tokens(self, key: str, name: str, column: Parsed) -> Iterator[Tokens]:
        """Also tallies the column's cells."""
        kinds = self._tally(key, name)
        present = ~np.isnan(column.numbers)
        kinds["number"] += int(np.count_nonzero(present))
        if self._is_sparse(key) and len(rows := np.flatnonzero(present & (column.numbers != 0))):
            tokens = np.full(len(rows), token(key, ""), np.uint32)
            yield Tokens(rows, np.ones_like(rows), tokens, _squashed(column.numbers[rows]))
        if len(column.rows):
            meanings = [_meaning(key, self._roles.get(key), cell) for cell in column.others]
            for (*_, kind), count in zip(
                meanings, np.bincount(column.codes).tolist(), strict=False
            ):
                kinds[kind] += count
            yield spread(column.rows, column.codes, [meaning[:2] for meaning in meanings])

    def _add_slot(self, key: str, name: Any) -> bool:
        if len(self.names) == MAX_SLOTS:
            return False
        self._slots[key] = len(self.names)
        self.names.append(str(name).strip())
        self._tally(key, name)["number"] -= self._plain_rows
        self._plain_keys = None
        return True

    def _is_sparse(self, key: str) -> bool:
        probation = self._probation
        return key not in self._slots or not (probation.rows_left or key in probation.dense)

    def _tally(self, key: str, name: Any) -> Counter[str]:
        """How many cells of each kind the column has had."""
        if key not in self._tallies:
            if len(self._tallies) >= _MAX_DESCRIBED and key not in self._slots:
                return Counter()
            self._tallies[key] = str(name).strip(), Counter()
        return self._tallies[key][1]


def _squashed(number: Any) -> float | Floats:
    """Between -2 and 2, with 1 left as it is. Arithmetic only, so arrays round as floats do."""
    return 2 * number / (1 + abs(number))


@lru_cache(maxsize=1024)
def _meaning(key: str, role: str | None, cell: Cell) -> tuple[list[int], float, str]:
    """The tokens of a cell that is not a number, the weight of each, and the cell's kind."""
    if isinstance(cell, str):
        tokens, weight = ([token(key, cell)], 1.0) if role == "category" else tokenize(key, cell)
        return tokens, weight, kind_of(cell)
    hour = cell.hour if isinstance(cell, Time) else None
    return [] if hour is None else [token(key, f"{hour}:00")], 1.0, kind_of(cell)
