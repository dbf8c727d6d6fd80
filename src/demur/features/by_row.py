"""The default classifier's encoding, a row at a time.

The rules are in `cell_features` and `Schema`. This module applies them with few Python calls.
"""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features.cell_features import cell_features, number_weight, short_text_features
from demur.features.cells import SHORT, name_key
from demur.features.codes import MAX_EXACT
from demur.features.dicts import PlainRows, flattened, spelled_once
from demur.features.encoder import Encoded
from demur.features.lists import ListStats, read_list
from demur.features.roles import UNUSED, parse_as, parse_short_as
from demur.features.schema import KindCounts, Plan, Schema
from demur.features.texts import TextBatch
from demur.features.tokens import token


class RowEncoder:
    """Encodes rows given as dicts.

    All that it learns goes into the schema. It only caches what suits rows like the last one, so a
    new instance can take its place at any time.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._plan: Plan = {}
        self._counts: dict[Any, KindCounts] = {}
        self._plain: PlainRows | None = None

    def encode(self, row: Mapping[Any, Any]) -> Encoded:
        """The row's numbers, tokens and token weights. A refused row changes nothing."""
        if numbers := self.encode_plain(row):
            return numbers, (), ()
        schema = self._schema
        if schema.embedded.keys:
            schema.embedded.check()
        lists = dict(schema.lists)
        row, cells = self.parse(row, lists, schema.rows)
        schema.lists = lists
        return self._encode_cells(row, cells)

    def encode_plain(self, row: Mapping[Any, Any]) -> Sequence[float] | None:
        """Encode a row that has a number for every slot and nothing else, or else do nothing."""
        numbers = None if self._plain is None else self._plain.numbers(row)
        if numbers is not None:
            self._schema.plain_rows += 1
            self._schema.rows += 1
        return numbers

    def parse(
        self, row: Mapping[Any, Any], lists: dict[str, ListStats], index: int
    ) -> tuple[Mapping[Any, Any], list[Any]]:
        """The flattened row, and its cells in the plan's order. Only this step refuses rows."""
        row = flattened(row)
        if row.keys() != self._plan.keys():
            row = spelled_once(row)
            self._plan, self._counts, self._plain = self._schema.plan(row), {}, None
        cells: list[Any] = []
        for name, (key, role) in self._plan.items():
            value = row[name]
            if role is None and type(value) in (float, int) and -MAX_EXACT < value < MAX_EXACT:
                cells.append(float(value))
                continue
            try:
                is_short = type(value) is str and len(value) <= SHORT
                reader = parse_short_as if is_short else parse_as
                cell = None if role in UNUSED else reader(role, value)
                if type(cell) is np.ndarray and key not in self._schema.profile.ids:
                    cell = read_list(key, role, cell, lists)
            except InputError as error:
                raise InputError(f"row {index + 1:,}, column {name!r}: {error}") from None
            cells.append(cell)
        return row, cells

    def _encode_cells(self, row: Mapping[Any, Any], cells: list[Any]) -> Encoded:
        schema = self._schema
        profile, places = schema.profile, schema.slots.places
        numbers: list[Any] = [nan] * len(schema.slots.names)
        tokens: list[int] = []
        weights: list[float] = []
        texts: list[TextBatch] = []
        dense_numbers = 0
        self._counts = self._counts or {name: schema.counts(name) for name in row}
        for (name, (key, role)), cell in zip(self._plan.items(), cells, strict=True):
            counts = self._counts[name]
            if role in UNUSED:
                continue
            if key in profile.ids:
                profile.check_id(key, row[name])
                continue
            if profile.rows_left:
                profile.observe(key, row[name], cell)
            is_number = type(cell) is float
            if (
                is_number
                and key in profile.dense
                and (slot := places.get((key, "number"))) is not None
            ):
                counts["number"] += 1
                numbers[slot] = cell
                dense_numbers += 1
                continue

            is_text = type(cell) is str
            read_as = "text" if key in schema.text_columns else role
            if is_text and len(cell) <= SHORT:
                features = short_text_features(key, read_as, cell, schema.shares_hashes)
            else:
                features = cell_features(key, read_as, cell, schema.zone, schema.shares_hashes)
            values, found, weight = features.values, features.tokens, features.weight
            counts[features.kind] += 1
            if is_text and key in schema.embedded.keys:
                values = values | {"embedding": schema.embedded.vector(row[name])}
            for part, value in values.items():
                slot = places.get((key, part))
                if (role or slot is None) and not schema.fills_slot(key, part, counts):
                    continue
                if slot is None and (slot := self._add_slot(numbers, name, part, value)) is None:
                    continue
                numbers[slot] = value if type(value) is float else value.tolist()

            if is_number and cell and schema.is_sparse(key):
                found, weight = [token(key, "")], number_weight(cell)
            elif is_text and (
                read_as == "text" or (features.kind == "text" and schema.meet_text(key))
            ):
                texts.append(TextBatch(key, [cell]))
                _, words, word_weights = texts[-1].words()
                found, weight = words.tolist(), word_weights.item(0)
                slot = places.get((key, "text"))
                if (
                    slot is not None
                    or (slot := self._add_slot(numbers, name, "text", 1.0)) is not None
                ):
                    numbers[slot] = 1.0
            tokens += found
            weights += [weight] * len(found)

        schema.rows += 1
        if profile.rows_left:
            profile.end_row()
        elif dense_numbers == len(row) == len(numbers) > 0 and not self._plain:
            self._plain = PlainRows(sorted(row, key=lambda name: places[name_key(name), "number"]))
        if not texts:
            return numbers, tokens, weights
        packed = np.array([0, len(tokens)]), np.array(tokens, "u4"), np.array(weights, "f4")
        for text in texts:
            packed = text.with_ngrams(packed)
        return numbers, packed[1].tolist(), packed[2].tolist()

    def _add_slot(self, numbers: list[float], name: Any, part: str, value: Any) -> Any:
        """Add a slot for a value to the schema and to `numbers`. Returns its place, or None."""
        size = 1 if type(value) is float else len(value)
        if not self._schema.add_slot(name, part, size):
            return None
        numbers += [nan] * size
        self._plain = None
        return self._schema.slots.places[name_key(name), part]
