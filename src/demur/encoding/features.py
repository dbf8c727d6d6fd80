"""The default classifier's encoder: each cell is a number, tokens or missing, by its own value.

A row at a time and a column at a time are separate paths, which give the same bits.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import lru_cache, partial
from itertools import pairwise
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import Rows
from demur.encoding.cells import SHORT, Cell, Time, name_key, parse
from demur.encoding.dicts import flattened, plain_numbers, spelled_once
from demur.encoding.encoder import Column, Encoded
from demur.encoding.frames import SPARSE, dicts_of
from demur.encoding.packing import Tokens, merged, packed, spread
from demur.encoding.profiling import Probation, Suspended
from demur.encoding.roles import KINDS, UNUSED, checked_roles, kind_of, parse_as, usual_role
from demur.encoding.tokens import token, tokenize
from demur.encoding.vectors import Parsed, parse_column, parse_distinct, simplified
from demur.encoding.vocabulary import Vocabulary

MAX_SLOTS = 1024
_MAX_DESCRIBED = 4096  # An open vocabulary of keys must not grow the state without end.
_PIECE_CELLS = 1 << 17  # Few enough to stay in the processor's cache.
_FEW_ROWS = 16  # Up to here, a row at a time is quicker.


class Features:
    """Numbers get a slot each, while slots last. Categories, words and hours become tokens.

    A number in a sparse column is also a token, weighted by its value. Its slot alone could not
    tell {"free": 1} from a row without that key, which is read as the column's mean.
    """

    def __init__(self, roles: Mapping[str, str] | None = None) -> None:
        self.names: list[str] = []
        self.vocabulary = Vocabulary()
        # Columns go by their `name_key`.
        self._roles = checked_roles(roles)
        self._slots: dict[str, int] = {}
        self._probation = Probation()
        self._tallies: dict[str, tuple[str, dict[str, int]]] = {}
        # For each name in the latest row, in order of key: its key, role and tally.
        self._plan: dict[Any, tuple[str, str | None, dict[str, int]]] = {}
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
        length = max(2048, _PIECE_CELLS // (1 + max(len(keys), len(self.names))))
        for offset in range(start, len(table), length):
            yield from self._encode_columns(table[offset : offset + length])

    def frozen(self) -> "Features":
        copy = deepcopy(self)
        copy._probation = Suspended(copy._probation)
        return copy

    def columns(self) -> list[Column]:
        columns = []
        for key, (name, kinds) in self._tallies.items():
            kinds = kinds | {"number": kinds["number"] + self._plain_rows * (key in self._slots)}
            role = "id" if key in self._probation.ids else self._roles.get(key, usual_role(kinds))
            columns.append(Column(name, "ignored" if role == "ignore" else role, kinds["missing"]))
        return columns

    def snapshot(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "probation": deepcopy(vars(self._probation)),
            "tallies": [[name, dict(kinds)] for name, kinds in self._tallies.values()],
            "plain_rows": self._plain_rows,
            "vocabulary": self.vocabulary.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.names = list(snapshot["names"])
        self.vocabulary = Vocabulary(snapshot["vocabulary"])
        self._slots = {name_key(name): slot for slot, name in enumerate(self.names)}
        vars(self._probation).update(deepcopy(snapshot["probation"]))
        self._tallies = {name_key(n): (n, dict(kinds)) for n, kinds in snapshot["tallies"]}
        self._plan, self._plain_keys, self._plain_rows = {}, None, snapshot["plain_rows"]

    def _encode_cells(self, row: Mapping[Any, Any]) -> Encoded:
        slots, probation = self._slots, self._probation
        if row.keys() != self._plan.keys():
            row = spelled_once(row)
            self._make_plan(row)
        numbers = [nan] * len(slots)
        tokens: list[int] = []
        weights: list[float] = []
        placed = 0
        for name, (key, role, kinds) in self._plan.items():
            if key in probation.ids:
                probation.check_id(key, row[name])
                continue
            if role in UNUSED:
                continue
            cell = parse_as(role, row[name]) if role else parse(row[name])
            if probation.rows_left:
                probation.observe(key, row[name], cell)
            if type(cell) is float:
                kinds["number"] += 1
                if key not in slots and self._add_slot(key, name):
                    numbers.append(nan)
                if key in slots:
                    numbers[slots[key]] = cell
                    placed += 1
                if self._is_sparse(key) and cell:
                    tokens.append(token(key, ""))
                    weights.append(_squashed(cell))
            else:
                short = type(cell) is not str or len(cell) <= SHORT
                found, weight, kind = (_cached_meaning if short else _meaning)(key, role, cell)
                kinds[kind] += 1
                if found and key in self._tallies:
                    self.vocabulary.note(key, role, cell, found)
                tokens += found
                weights += [weight] * len(found)
        if probation.rows_left:
            probation.end_row(self._roles)
        elif placed == len(row) == len(slots) and not self._plain_keys:
            dense = not any(map(self._is_sparse, slots))
            self._plain_keys = sorted(row, key=lambda n: slots[name_key(n)]) if dense else None
        return numbers, tokens, weights

    def _make_plan(self, names: Iterable[Any]) -> None:
        entries = {name: (name_key(name), self._tally(name)) for name in names}
        ordered = sorted(entries.items(), key=lambda entry: entry[1][0])
        self._plan = {name: (key, self._roles.get(key), kinds) for name, (key, kinds) in ordered}
        self._plain_keys = None

    def _encode_columns(self, table: pa.Table) -> Iterator[Rows]:
        self._make_plan(table.column_names)
        names = {key: name for name, (key, role, _) in self._plan.items() if role not in UNUSED}
        columns = {key: self._parsed_column(key, table[name]) for key, name in names.items()}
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

        numbers = np.empty((len(table), len(self.names)))
        for key, slot in self._slots.items():
            numbers[:, slot] = columns[key].numbers if key in columns else nan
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
        kinds = self._tally(name)
        present = ~np.isnan(column.numbers)
        kinds["number"] += int(np.count_nonzero(present))
        if self._is_sparse(key) and len(rows := np.flatnonzero(present & (column.numbers != 0))):
            tokens = np.full(len(rows), token(key, ""), np.uint32)
            yield Tokens(rows, np.ones_like(rows), tokens, _squashed(column.numbers[rows]))
        if len(column.rows):
            role = self._roles.get(key)
            meanings = [_meaning(key, role, cell) for cell in column.others]
            if key in self._tallies:
                for cell, (found, *_) in zip(column.others, meanings, strict=True):
                    self.vocabulary.note(key, role, cell, found)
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
        self._tally(name)["number"] -= self._plain_rows
        self._plain_keys = None
        return True

    def _is_sparse(self, key: str) -> bool:
        probation = self._probation
        return key not in self._slots or not (probation.rows_left or key in probation.dense)

    def _tally(self, name: Any) -> dict[str, int]:
        """How many cells of each kind the column has had."""
        key = name_key(name)
        if key not in self._tallies:
            if len(self._tallies) >= _MAX_DESCRIBED and key not in self._slots:
                return dict.fromkeys(KINDS, 0)
            self._tallies[key] = str(name).strip(), dict.fromkeys(KINDS, 0)
        return self._tallies[key][1]


def _squashed(number: Any) -> Any:
    """Between -2 and 2, with 1 left as it is. Arithmetic only, so arrays round as floats do."""
    return 2 * number / (1 + abs(number))


def _meaning(key: str, role: str | None, cell: Cell) -> tuple[list[int], float, str]:
    """The tokens of a cell that is not a number, the weight of each, and the cell's kind."""
    if isinstance(cell, str):
        return *tokenize(key, role, cell), kind_of(cell)
    hour = cell.hour if isinstance(cell, Time) else None
    return [] if hour is None else [token(key, f"{hour}:00")], 1.0, kind_of(cell)


_cached_meaning = lru_cache(maxsize=1 << 12)(_meaning)
