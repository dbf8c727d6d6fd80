"""A fast path for regular rows, which have the same columns with the same kinds of cell.

It checks and places all the numbers with loops that run in C, and looks categories up. Any other
column goes through `row_cells`. The result is the same as if all columns had.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import hypot, nan
from operator import getitem
from typing import Any

from demur.features.cell_features import cell_features
from demur.features.cells import SHORT
from demur.features.codes import MAX_EXACT
from demur.features.dicts import flattened, tuple_getter
from demur.features.encoder import Encoded
from demur.features.roles import parse_as
from demur.features.row_cells import CellTokens, encode_cells, joined, parse_next
from demur.features.schema import Plan, Schema

_CACHED_COLUMNS, _CACHED_CELLS = 256, 1024

_Category = tuple[str, float, CellTokens]
"""The kind, the slot's value and the tokens of a category, or of a missing cell."""


class _Categories(dict[Any, _Category]):
    """A cache of one column's categories. Any other kind of cell raises `KeyError`."""

    def __init__(self, key: str, role: str | None, shares_hashes: bool) -> None:
        self._key, self._role, self._shares_hashes = key, role, shares_hashes

    def __missing__(self, value: Any) -> _Category:
        is_text = type(value) is str and len(value) <= SHORT
        if not (is_text or value is None or type(value) in (int, float)):
            raise KeyError(value)
        cell = parse_as(self._role, value)
        if not (cell is None or type(cell) is str):
            raise KeyError(value)
        found = cell_features(self._key, self._role, cell, None, self._shares_hashes)
        if found.kind == "text":
            raise KeyError(value)
        tokens = found.tokens, [found.weight] * len(found.tokens)
        category = found.kind, found.values.get("category", nan), tokens
        if is_text or value is None:  # Equal numbers may be different categories, as 0 and -0.0.
            if len(self) >= _CACHED_CELLS:
                self.clear()
            self[value] = category
        return category


_categories_of = lru_cache(_CACHED_COLUMNS)(_Categories)  # So that the models of keys share them.


class RegularRows:
    """An encoder for the rows that have just a plan's columns. The profile must be complete."""

    def __init__(self, schema: Schema, plan: Plan) -> None:
        self._schema, self._width, self._made_for = schema, len(plan), _extent(schema)
        places, width = schema.slots.places, len(schema.slots.names)
        parts = {name: _usual_part(schema, *column) for name, column in plan.items()}
        slots = {name: places[plan[name][0], part] for name, part in parts.items() if part}
        numbers = sorted((name for name in plan if parts[name] == "number"), key=slots.__getitem__)
        categories = [name for name in plan if parts[name] == "category"]
        self.others = {name: column for name, column in plan.items() if not parts[name]}
        """The columns that hold neither dense numbers nor categories."""

        self._numbers, self._category_cells = tuple_getter(numbers), tuple_getter(categories)
        self._categories = [_categories_of(*plan[x], schema.shares_hashes) for x in categories]
        sources = {slots[name]: index for index, name in enumerate(numbers + categories)}
        self._by_slot = tuple_getter([sources.get(slot, -1) for slot in range(width)])
        with_tokens = {name: index for index, name in enumerate([*categories, *self.others])}
        self._in_plans_order = tuple_getter(
            [with_tokens[name] for name in plan if name in with_tokens]
        )

        self._counts = {name: schema.counts(name) for name in plan}
        self._category_counts = [self._counts[name] for name in categories]
        # `Schema.plain_rows` counts a number in every slot at once.
        is_plain = 0 < len(numbers) == sum(part == "number" for _, part in places)
        self._number_counts = None if is_plain else [self._counts[name] for name in numbers]
        self._has_only_numbers = is_plain and len(numbers) == len(plan) == width

    def is_outdated(self) -> bool:
        """Whether the schema has gained a slot or a text column. If so, it must be replaced."""
        return _extent(self._schema) != self._made_for

    def encode(self, row: Mapping[Any, Any]) -> Encoded | None:
        """Encode a row and count it in the schema. None, with no change, if it is not regular."""
        if type(row) is not dict or len(row) != self._width:
            return None
        schema, others = self._schema, self.others
        try:
            numbers = self._numbers(row)
            if not hypot(*numbers) < MAX_EXACT:  # Checks their types and sizes.
                return None
            if self._has_only_numbers:
                schema.plain_rows += 1
                schema.rows += 1
                return numbers, (), ()
            categories = [*map(getitem, self._categories, self._category_cells(row))]
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        if others and not (others.keys() <= row.keys() and flattened(row) is row):
            return None
        other_cells = parse_next(schema, others, row) if others else []

        schema.rows += 1
        schema.plain_rows += self._number_counts is None
        for counts in self._number_counts or ():
            counts["number"] += 1
        values, by_cell = [*numbers], []
        for counts, (kind, hashed, tokens) in zip(self._category_counts, categories):  # noqa: B905
            counts[kind] += 1
            values.append(hashed)
            by_cell.append(tokens)
        values.append(nan)  # For the slots that are empty so far.
        if not others:
            return joined(self._by_slot(values), by_cell)
        values = [*self._by_slot(values)]
        more, texts = encode_cells(schema, others, self._counts, row, other_cells, values)
        return joined(values, self._in_plans_order(by_cell + more), texts)


def _usual_part(schema: Schema, key: str, role: str | None) -> str | None:
    """Whether a column's cells are usually a dense "number", a "category", or neither."""
    places = schema.slots.places
    if key in schema.profile.ids:
        return None
    if (key, "number") in places:
        return "number" if role in (None, "number") and key in schema.profile.dense else None
    is_category = role in (None, "category") and key not in schema.text_columns
    is_timed = (key, "hour") in places or (key, "weekday") in places
    return "category" if is_category and not is_timed and (key, "category") in places else None


def _extent(schema: Schema) -> tuple[int, int]:
    return len(schema.slots.names), len(schema.text_columns)
