"""The default classifier's encoding, a row at a time."""

from collections.abc import Mapping
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features import lists
from demur.features.cells import SHORT, Cell, name_key, parse
from demur.features.dicts import flattened, plain_numbers, spelled_once
from demur.features.encoder import Encoded
from demur.features.roles import UNUSED, kind_of, parse_as
from demur.features.schema import Plan, Schema, Tally
from demur.features.texts import Texts
from demur.features.timestamps import Time
from demur.features.tokens import cell_tokens, squashed, token


class RowEncoder:
    """It holds only shortcuts for rows like the last, so a new one can take its place."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._plan: Plan = {}
        self._tallies: dict[Any, Tally] = {}
        self._plain_keys: list[Any] | None = None  # Of rows that only fill every slot.

    def encode(self, row: Mapping[Any, Any]) -> Encoded:
        schema = self._schema
        if self._plain_keys and (numbers := plain_numbers(row, self._plain_keys)):
            schema.plain_rows += 1
            schema.rows += 1
            return numbers, [], []
        schema.embedded.check()
        return self._encode_cells(*self.parse(row, dict(schema.slots.lengths), schema.rows))

    def parse(
        self, row: Mapping[Any, Any], lengths: dict[str, int], index: int
    ) -> tuple[Mapping[Any, Any], list[Cell]]:
        """The row and its cells, in the order of the plan. Only this step refuses a row."""
        row = flattened(row)
        if row.keys() != self._plan.keys():
            row = spelled_once(row)
            self._plan, self._tallies, self._plain_keys = self._schema.plan(row), {}, None
        cells: list[Cell] = []
        for name, (_, role) in self._plan.items():
            if role in UNUSED:
                cells.append(None)
                continue
            try:
                cell = parse_as(role, row[name]) if role else parse(row[name])
                cells.append(
                    lists.read(name, role, cell, lengths) if type(cell) is np.ndarray else cell
                )
            except InputError as error:
                raise InputError(f"row {index + 1:,}, column {name!r}: {error}") from None
        return row, cells

    def _encode_cells(self, row: Mapping[Any, Any], cells: list[Cell]) -> Encoded:
        schema = self._schema
        profile, places = schema.profile, schema.slots.places
        numbers = [nan] * len(schema.slots.names)
        tokens: list[int] = []
        weights: list[float] = []
        texts: list[Texts] = []
        placed = 0
        tallies = self._tallies = self._tallies or {name: schema.tally(name) for name in row}
        for (name, (key, role)), cell in zip(self._plan.items(), cells, strict=True):
            tally = tallies[name]
            if role in UNUSED:
                continue
            if key in profile.ids:
                profile.check_id(key, row[name])
                continue
            if profile.rows_left:
                profile.observe(key, row[name], cell)
            if type(cell) is float:
                tally["number"] += 1
                if key in profile.dense and (slot := places.get((key, "number"))) is not None:
                    numbers[slot] = cell
                    placed += 1
                    continue
                if not tally["text"] or schema.is_numeric(key, tally["number"] - tally["text"]):
                    placed += self._place(numbers, name, "number", cell)
                found = [token(key, "")] if cell and schema.is_sparse(key) else []
                weight = squashed(cell)
            elif type(cell) is str:
                kind, hashed = (_short_meaning if len(cell) <= SHORT else _meaning)(key, cell)
                tally[kind] += 1
                if schema.has_ngrams(key, kind == "text"):
                    texts.append(Texts(key, [cell]))
                    _, words, given = texts[-1].words()
                    found, weight = words.tolist(), given.item(0)
                else:
                    found, weight = cell_tokens(key, role, cell)
                if role is None and (slot := places.get((key, "category"))) is not None:
                    numbers[slot] = hashed
                elif schema.is_categorical(key, tally["category"] - tally["text"]):
                    self._place(numbers, name, "category", hashed)
                if key in schema.embedded.keys:
                    vector = schema.embedded.vector(row[name])
                    self._place(numbers, name, "embedding", vector.tolist())
            else:
                tally[kind_of(cell)] += 1
                found, weight = cell_tokens(key, role, cell)
                if type(cell) is Time:
                    self._place(numbers, name, "hour", cell.hour)
                    self._place(numbers, name, "weekday", cell.weekday)
                elif type(cell) is np.ndarray:
                    self._place(numbers, name, "vector", cell.tolist())
            tokens += found
            weights += [weight] * len(found)
        schema.rows += 1
        if profile.rows_left:
            profile.end_row()
        elif placed == len(row) == len(numbers) and not self._plain_keys:
            dense = not any(schema.is_sparse(key) for key, _ in places)
            ordered = sorted(row, key=lambda name: places[name_key(name), "number"])
            self._plain_keys = ordered if dense else None
        if not texts:
            return numbers, tokens, weights
        some = np.array([0, len(tokens)]), np.array(tokens, "u4"), np.array(weights, "f4")
        for text in texts:
            some = text.with_ngrams(some)
        return numbers, some[1].tolist(), some[2].tolist()

    def _place(self, numbers: list[float], name: Any, part: str, value: Any) -> bool:
        """Put a value in its slot, if it has one or can get one."""
        if value is None:
            return False
        schema, slot = self._schema, (self._plan[name][0], part)
        if slot not in schema.slots.places:
            if not schema.add_slot(name, part, np.size(value)):
                return False
            numbers += [nan] * np.size(value)
            self._plain_keys = None
        numbers[schema.slots.places[slot]] = value if type(value) is list else float(value)
        return True


def _meaning(key: str, cell: str) -> tuple[str, float]:
    """The kind of a cell of text, and its hash."""
    return kind_of(cell), float(token(key, cell))


_short_meaning = lru_cache(maxsize=1 << 15)(_meaning)
