"""Parsing and encoding the cells of one row, whatever their kinds.

The rules are in `cell_features` and `Schema`. This module applies them with few Python calls.
"""

from collections.abc import Iterable, Mapping
from math import nan
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features.cell_features import cell_features, number_weight, short_text_features
from demur.features.cells import SHORT, name_key
from demur.features.codes import MAX_EXACT
from demur.features.encoder import Encoded
from demur.features.lists import ListStats, read_list
from demur.features.roles import UNUSED, parse_as, parse_short_as
from demur.features.schema import KindCounts, Plan, Schema
from demur.features.texts import TextBatch
from demur.features.tokens import token

CellTokens = tuple[list[int], list[float]]
"""One cell's tokens and their weights."""

_NO_TOKENS: CellTokens = [], []


def parse_cells(
    schema: Schema, plan: Plan, row: Mapping[Any, Any], lists: dict[str, ListStats], index: int
) -> list[Any]:
    """A flat row's cells in the plan's order. Only this step refuses rows. It updates `lists`."""
    cells: list[Any] = []
    for name, (key, role) in plan.items():
        value = row[name]
        if role is None and type(value) in (float, int) and -MAX_EXACT < value < MAX_EXACT:
            cells.append(float(value))
            continue
        try:
            is_short = type(value) is str and len(value) <= SHORT
            reader = parse_short_as if is_short else parse_as
            cell = None if role in UNUSED else reader(role, value)
            if type(cell) is np.ndarray and key not in schema.profile.ids:
                cell = read_list(key, role, cell, lists)
        except InputError as error:
            raise InputError(f"row {index + 1:,}, column {name!r}: {error}") from None
        cells.append(cell)
    return cells


def parse_next(schema: Schema, plan: Plan, row: Mapping[Any, Any]) -> list[Any]:
    """`parse_cells` for the stream's next row. If it is refused, the schema is unchanged."""
    if schema.embedded.keys:
        schema.embedded.check()
    lists = dict(schema.lists)
    cells = parse_cells(schema, plan, row, lists, schema.rows)
    schema.lists = lists
    return cells


def encode_cells(
    schema: Schema,
    plan: Plan,
    counts_by_name: Mapping[Any, KindCounts],
    row: Mapping[Any, Any],
    cells: list[Any],
    numbers: list[Any],
) -> tuple[list[CellTokens], list[TextBatch]]:
    """Write the cells' values to their slots in `numbers`, which grows with the schema.

    Gives each cell's tokens, and the texts that also have n-grams.
    """
    profile, places = schema.profile, schema.slots.places
    by_cell, texts = [_NO_TOKENS] * len(cells), list[TextBatch]()
    for index, (name, (key, role)) in enumerate(plan.items()):
        cell, counts = cells[index], counts_by_name[name]
        if role in UNUSED:
            continue
        if key in profile.ids:
            profile.check_id(key, row[name])
            continue
        if profile.rows_left:
            profile.observe(key, row[name], cell)
        is_number = type(cell) is float
        if is_number and key in profile.dense and (slot := places.get((key, "number"))) is not None:
            counts["number"] += 1
            numbers[slot] = cell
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
            if slot is None and (slot := _add_slot(schema, numbers, name, part, value)) is None:
                continue
            numbers[slot] = value if type(value) is float else value.tolist()

        if is_number and cell and schema.is_sparse(key):
            found, weight = [token(key, "")], number_weight(cell)
        elif is_text and (read_as == "text" or (features.kind == "text" and schema.meet_text(key))):
            texts.append(TextBatch(key, [cell]))
            _, words, word_weights = texts[-1].words()
            found, weight = words.tolist(), word_weights.item(0)
            slot = places.get((key, "text"))
            if slot is None:
                slot = _add_slot(schema, numbers, name, "text", 1.0)
            if slot is not None:
                numbers[slot] = 1.0
        by_cell[index] = found, [weight] * len(found)
    return by_cell, texts


def joined(numbers: Any, by_cell: Iterable[CellTokens], texts: Iterable[TextBatch] = ()) -> Encoded:
    """An encoded row: the cells' tokens end to end, and then the texts' n-grams."""
    tokens: list[int] = []
    weights: list[float] = []
    for own_tokens, own_weights in by_cell:
        tokens += own_tokens
        weights += own_weights
    if not texts:
        return numbers, tokens, weights
    packed = np.array([0, len(tokens)]), np.array(tokens, "u4"), np.array(weights, "f4")
    for text in texts:
        packed = text.with_ngrams(packed)
    return numbers, packed[1].data, packed[2].data


def _add_slot(schema: Schema, numbers: list[float], name: Any, part: str, value: Any) -> Any:
    """Add a slot for a value to the schema and to `numbers`. Returns its place, or None."""
    size = 1 if type(value) is float else len(value)
    if not schema.add_slot(name, part, size):
        return None
    numbers += [nan] * size
    return schema.slots.places[name_key(name), part]
