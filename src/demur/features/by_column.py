"""The default classifier's encoding, a column at a time.

The rules are in `cell_features` and `Schema`. This module applies them to each distinct cell once,
and to plain numbers as arrays. `benchmarks/encoding.py` measures what that gains over `by_row`.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats, Integers, Rows
from demur.features.cell_features import (
    KINDS,
    CellFeatures,
    cell_features,
    is_free_text,
    number_weight,
    short_text_features,
)
from demur.features.cells import SHORT, name_key
from demur.features.columns import (
    ParsedColumn,
    distinct,
    fewer_times,
    parse_column,
    parse_distinct,
    parsed_cells,
)
from demur.features.lists import read_list
from demur.features.packing import Tokens, merged, spread
from demur.features.roles import UNUSED, parse_all_as
from demur.features.schema import KindCounts, Schema
from demur.features.slots import PARTS
from demur.features.texts import TextBatch
from demur.features.tokens import token

_KIND_INDEX = {kind: index for index, kind in enumerate(KINDS)}
# The features of the strings in a text column, by `is_free_text`. `TextBatch` makes their tokens.
_UNHASHED = [CellFeatures(kind, {}, [], 1.0) for kind in ("category", "text")]


class _ColumnFeatures(NamedTuple):
    """The features that one column gives some rows."""

    values: dict[str, Floats]  # By part, with NaN for the rows that have none.
    tokens: list[Tokens]
    texts: TextBatch | None  # The cells that give n-grams.


class _Distinct(NamedTuple):
    """The features of a column's cells that are not numbers, dictionary-encoded."""

    features: list[CellFeatures]
    codes: Integers  # For each of the column's `rows`, an index into `features`.

    def kinds(self) -> Integers:
        return np.array([_KIND_INDEX[cell.kind] for cell in self.features])[self.codes]


def encode_columns(schema: Schema, table: pa.Table) -> Iterator[Rows]:
    """Encode a simplified table that has no row to refuse, in pieces cut where a slot is added."""
    for name in table.column_names:  # Summaries list the columns in this order.
        schema.counts(name)
    plan = schema.plan(table.column_names)
    columns = {
        name: _encode_column(schema, name, role, table[name])
        for name, (_, role) in plan.items()
        if role not in UNUSED
    }
    values = {
        (name_key(name), part): (name, given)
        for name, column in columns.items()
        for part, given in column.values.items()
    }
    widths = _add_slots(schema, values)
    numbers = np.empty((len(table), len(schema.slots.names)))
    for slot, place in schema.slots.places.items():
        numbers[:, place] = values[slot][1] if slot in values else nan
    packed = merged(len(table), [part for column in columns.values() for part in column.tokens])
    for column in columns.values():
        packed = column.texts.with_ngrams(packed) if column.texts else packed
    starts, tokens, weights = packed
    schema.rows += len(table)
    for start, stop in pairwise([*widths, len(table)]):
        kept = slice(starts[start], starts[stop])
        piece = np.ascontiguousarray(numbers[start:stop, : widths[start]])
        yield Rows(piece, starts[start : stop + 1] - starts[start], tokens[kept], weights[kept])


def _add_slots(schema: Schema, values: dict[tuple[str, str], tuple[str, Floats]]) -> dict[int, int]:
    """Add slots in the order that rows first fill them. Gives the rows' width from each row on."""
    arrivals = []
    for (key, part), (_, given) in values.items():
        if (key, part) not in schema.slots.places:
            filled = np.flatnonzero(~np.isnan(given.reshape(len(given), -1)).all(axis=1))
            arrivals += [(int(row), key, PARTS.index(part)) for row in filled[:1]]
    widths = {0: len(schema.slots.names)}
    for row, key, index in sorted(arrivals):
        name, given = values[key, PARTS[index]]
        if schema.add_slot(name, PARTS[index], given[0].size):
            widths[row] = len(schema.slots.names)
    return widths


def _encode_column(
    schema: Schema, name: str, role: str | None, cells: pa.ChunkedArray
) -> _ColumnFeatures:
    key, counts = name_key(name), schema.counts(name)
    column = _parse(schema, key, role, cells)
    is_number = ~np.isnan(column.numbers)
    values, tokens, texts = {"number": column.numbers}, [], None
    if schema.is_sparse(key) and len(rows := np.flatnonzero(is_number & (column.numbers != 0))):
        hashes = np.full(len(rows), token(key, ""), np.uint32)
        tokens.append(Tokens(rows, np.ones_like(rows), hashes, number_weight(column.numbers[rows])))
    if not len(column.rows) and (key, "number") in schema.slots.places:  # The usual numeric column.
        counts["number"] += int(np.count_nonzero(is_number))
        return _ColumnFeatures(values, tokens, None)

    kinds = np.where(is_number, _KIND_INDEX["number"], len(KINDS))  # Ids are of no kind.
    if len(column.rows):
        others = _distinct_features(schema, key, role, column, counts, kinds)
        for part in {part for cell in others.features for part in cell.values}:
            values[part] = _values_by_row(column, others, part)
        if key in schema.embedded.keys:
            raw, codes = distinct(cells)
            values["embedding"] = np.array([*map(schema.embedded.vector, raw)])[codes]
        texts = _add_tokens(schema, key, column, others, kinds[column.rows], tokens, values)
    values = {
        part: _once_earned(schema, key, part, given, counts, kinds)
        for part, given in values.items()
    }
    for kind, count in zip(KINDS, np.bincount(kinds).tolist(), strict=False):
        counts[kind] += count
    return _ColumnFeatures(values, tokens, texts)


def _distinct_features(
    schema: Schema,
    key: str,
    role: str | None,
    column: ParsedColumn,
    counts: KindCounts,
    kinds: Integers,
) -> _Distinct:
    """The features of the distinct cells that are not numbers. It fills in their rows' `kinds`."""
    zone, shared = schema.zone, schema.shares_hashes
    if key in schema.text_columns:
        role = "text"
        indices = np.array([is_free_text(x) if type(x) is str else -1 for x in column.others], int)
        rest = np.flatnonzero(indices < 0)
        indices[rest] = len(_UNHASHED) + np.arange(len(rest))
        features = [cell_features(key, role, column.others[at], zone, shared) for at in rest]
        others = _Distinct(_UNHASHED + features, indices[column.codes])
        kinds[column.rows] = others.kinds()
        # Free text seldom earns a category slot, which alone needs a hash of each whole cell.
        if not np.any(schema.fills_slot(key, "category", _running(counts, kinds))):
            return others
    features = [
        short_text_features(key, role, cell, shared)
        if type(cell) is str and len(cell) <= SHORT
        else cell_features(key, role, cell, zone, shared)
        for cell in column.others
    ]
    others = _Distinct(features, column.codes)
    kinds[column.rows] = others.kinds()
    return others


def _running(counts: KindCounts, kinds: Integers) -> dict[str, Integers]:
    """The column's count of each kind of cell, as it is after each row."""
    return {kind: counts[kind] + np.cumsum(kinds == at) for kind, at in _KIND_INDEX.items()}


def _parse(schema: Schema, key: str, role: str | None, cells: pa.ChunkedArray) -> ParsedColumn:
    """The parsed column. Cells that are taken for row ids are in neither `numbers` nor `rows`."""
    rule = partial(parse_all_as, role)
    if role == "time":
        return parse_distinct(fewer_times(cells, schema.zone), rule)
    if role not in (None, "number"):
        return parse_distinct(cells, rule)
    skipped = schema.profile.check_ids(key, cells) if key in schema.profile.ids else 0
    column = parse_column(cells[skipped:], rule, codes=role is None, zone=schema.zone)
    if np.ndarray in map(type, column.others):  # How a list is read depends on those before it.
        others = [column.others[code] for code in column.codes.tolist()]
        others = [
            read_list(key, role, cell, schema.lists) if type(cell) is np.ndarray else cell
            for cell in others
        ]
        column = column.with_rest(column.rows, parsed_cells(others, np.arange(len(others))))
    if skipped:
        numbers = np.concatenate([np.full(skipped, nan), column.numbers])
        return column._replace(numbers=numbers, rows=column.rows + skipped)
    return column


def _values_by_row(column: ParsedColumn, others: _Distinct, part: str) -> Floats:
    """Each row's value of one part, from those of the distinct cells."""
    features, codes = others
    shape = next(np.shape(cell.values[part]) for cell in features if part in cell.values)
    absent: Any = np.full(shape, nan) if shape else nan
    values = (
        column.numbers.copy() if part == "number" else np.full((len(column.numbers), *shape), nan)
    )
    values[column.rows] = np.array([cell.values.get(part, absent) for cell in features])[codes]
    return values


def _once_earned(
    schema: Schema, key: str, part: str, values: Floats, counts: KindCounts, kinds: Integers
) -> Floats:
    """The values from the first row at which their column fills a slot for them."""
    if (key, part) in schema.slots.places or values.ndim > 1:
        return values if schema.fills_slot(key, part, counts) else np.full_like(values, nan)
    present = ~np.isnan(values)
    if not present.any():
        return values
    earned = present & schema.fills_slot(key, part, _running(counts, kinds))
    return np.where(np.logical_or.accumulate(earned), values, nan)


def _add_tokens(
    schema: Schema,
    key: str,
    column: ParsedColumn,
    others: _Distinct,
    kinds: Integers,
    tokens: list[Tokens],
    values: dict[str, Floats],
) -> TextBatch | None:
    """Add the tokens of `column.rows`, whose kinds are given, and the values of the part "text".

    Gives the cells with n-grams.
    """
    has_ngrams = kinds == _KIND_INDEX["text"]
    if key in schema.text_columns:
        has_ngrams[:] = True
    elif not (has_ngrams.any() and schema.meet_text(key)):
        has_ngrams[:] = False
    elif key in schema.text_columns:
        has_ngrams = np.logical_or.accumulate(has_ngrams)
    if has_ngrams.any():
        has_ngrams &= np.array([type(cell) is str for cell in column.others])[column.codes]
    if not has_ngrams.all():
        given = [(cell.tokens, cell.weight) for cell in others.features]
        tokens.append(spread(column.rows[~has_ngrams], others.codes[~has_ngrams], given))
    if not has_ngrams.any():
        return None
    values["text"] = np.full(len(column.numbers), nan)
    values["text"][column.rows[has_ngrams]] = 1.0
    cells = np.full(len(column.numbers), "", object)
    cells[column.rows[has_ngrams]] = np.fromiter(column.others, object)[column.codes[has_ngrams]]
    texts = TextBatch(key, cells.tolist())
    starts, words, weights = texts.words()
    tokens.append(Tokens(np.arange(len(cells)), np.diff(starts), words, weights))
    return texts
