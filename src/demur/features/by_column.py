"""The default classifier's encoding, a column at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats, Rows
from demur.features import lists
from demur.features.cells import Cell, name_key
from demur.features.columns import Parsed, distinct, parse_column, parse_distinct
from demur.features.packing import Tokens, merged, spread
from demur.features.roles import KINDS, UNUSED, kind_of, parse_as
from demur.features.schema import Schema, Tally
from demur.features.slots import PARTS
from demur.features.texts import Texts
from demur.features.timestamps import Time
from demur.features.tokens import cell_tokens, squashed, token

_CATEGORY, _TEXT = KINDS.index("category"), KINDS.index("text")


class _Given(NamedTuple):
    """What one column gives some rows."""

    values: dict[str, Floats]  # By part, with NaN where it gives none.
    tokens: list[Tokens]
    texts: Texts | None


def encode_columns(schema: Schema, table: pa.Table) -> Iterator[Rows]:
    """Takes a simplified table with no row to refuse."""
    for name in table.column_names:  # Summaries list them in this order.
        schema.tally(name)
    plan = schema.plan(table.column_names)
    columns = {name: _encode_column(schema, name, table[name]) for name in plan}
    values = {
        (name_key(name), part): (name, given)
        for name, column in columns.items()
        for part, given in column.values.items()
    }
    arrivals = []
    for (key, part), (_, given) in values.items():
        if (key, part) not in schema.slots.places:
            filled = np.flatnonzero(~np.isnan(given.reshape(len(table), -1)).all(axis=1))
            arrivals += [(int(row), key, PARTS.index(part)) for row in filled[:1]]
    widths = {0: len(schema.slots.names)}  # The width of the rows from each row on.
    for row, key, index in sorted(arrivals):
        name, given = values[key, PARTS[index]]
        if schema.add_slot(name, PARTS[index], given[0].size):
            widths[row] = len(schema.slots.names)

    numbers = np.empty((len(table), len(schema.slots.names)))
    for slot, place in schema.slots.places.items():
        numbers[:, place] = values[slot][1] if slot in values else nan
    some = merged(len(table), [part for column in columns.values() for part in column.tokens])
    for column in columns.values():
        some = column.texts.with_ngrams(some) if column.texts else some
    starts, tokens, weights = some
    schema.rows += len(table)
    for start, stop in pairwise([*widths, len(table)]):
        kept = slice(starts[start], starts[stop])
        piece = np.ascontiguousarray(numbers[start:stop, : widths[start]])
        yield Rows(piece, starts[start : stop + 1] - starts[start], tokens[kept], weights[kept])


def _encode_column(schema: Schema, name: str, cells: pa.ChunkedArray) -> _Given:
    key, tally = name_key(name), schema.tally(name)
    role = schema.roles.get(key)
    if role in UNUSED:
        return _Given({}, [], None)
    column = _parsed_column(schema, name, cells)
    kinds = np.array([KINDS.index(kind_of(cell)) for cell in column.others], int)[column.codes]
    present = ~np.isnan(column.numbers)
    given = _Given({"number": _numbers(schema, key, column, kinds, tally)}, [], None)
    tally["number"] += int(np.count_nonzero(present))
    if schema.is_sparse(key) and len(rows := np.flatnonzero(present & (column.numbers != 0))):
        tokens = np.full(len(rows), token(key, ""), np.uint32)
        weights = squashed(column.numbers[rows])
        given.tokens.append(Tokens(rows, np.ones_like(rows), tokens, weights))
    if not len(column.rows):
        return given

    types = set(map(type, column.others))
    if np.ndarray in types:
        given.values["vector"] = lists.stacked(column)
    if Time in types:
        for part in Time._fields:
            found = [getattr(cell, part, None) for cell in column.others]
            given.values[part] = _by_row(column, found)
    if str in types:
        given.values["category"] = _categories(schema, key, column, kinds, tally)
        if key in schema.embedded.keys:
            values, codes = distinct(cells)
            given.values["embedding"] = np.array([*map(schema.embedded.vector, values)])[codes]
    for kind, count in zip(KINDS, np.bincount(kinds).tolist(), strict=False):
        tally[kind] += count
    return given._replace(texts=_column_tokens(schema, key, column, kinds, given.tokens))


def _parsed_column(schema: Schema, name: str, column: pa.ChunkedArray) -> Parsed:
    """The cells that pass as ids are in neither `numbers` nor `rows`."""
    key = name_key(name)
    role = schema.roles.get(key)
    skipped = schema.profile.check_ids(key, column) if key in schema.profile.ids else 0
    if role in ("category", "text", "time"):
        return parse_distinct(column, partial(parse_as, role))
    parsed = lists.read_column(name, role, parse_column(column[skipped:]), schema.slots.lengths)
    if role == "number":
        kept: list[Cell] = [cell if type(cell) is np.ndarray else None for cell in parsed.others]
        return parsed._replace(others=kept)
    if skipped:
        numbers = np.concatenate([np.full(skipped, nan), parsed.numbers])
        return parsed._replace(numbers=numbers, rows=parsed.rows + skipped)
    return parsed


def _numbers(schema: Schema, key: str, column: Parsed, kinds: Any, tally: Tally) -> Floats:
    """From the row at which the column has a slot for them."""
    present = ~np.isnan(column.numbers)
    if (key, "number") in schema.slots.places or not present.any():
        return column.numbers
    steps = present.astype(np.int64)
    steps[column.rows[kinds == _TEXT]] = -1
    earned = present & schema.is_numeric(key, tally["number"] - tally["text"] + np.cumsum(steps))
    return np.where(np.logical_or.accumulate(earned), column.numbers, nan)


def _categories(schema: Schema, key: str, column: Parsed, kinds: Any, tally: Tally) -> Floats:
    """The hash of each value, from the row at which the column has a slot for them."""
    rows = column.rows
    if not schema.is_categorical(key, 0):
        shorts, longs = kinds == _CATEGORY, kinds == _TEXT
        leads = tally["category"] - tally["text"] + np.cumsum(shorts) - np.cumsum(longs)
        rows = rows[(shorts | longs) & schema.is_categorical(key, leads)]
    if not len(rows):
        return np.full(len(column.numbers), nan)
    hashes = _by_row(column, [token(key, c) if type(c) is str else None for c in column.others])
    hashes[: rows[0]] = nan
    return hashes


def _column_tokens(
    schema: Schema, key: str, column: Parsed, kinds: Any, parts: list[Tokens]
) -> Texts | None:
    """Add to `parts` the tokens of the cells that are not numbers. Gives those with n-grams."""
    role, free = schema.roles.get(key), kinds == _TEXT
    if schema.has_ngrams(key, False):
        free |= kinds == _CATEGORY
    elif not (free.any() and schema.has_ngrams(key, True)):
        free[:] = False
    elif key in schema.text_columns:
        free |= (kinds == _CATEGORY) & np.logical_or.accumulate(free)
    if not free.any():
        found = [cell_tokens(key, role, cell) for cell in column.others]
        parts.append(spread(column.rows, column.codes, found))
        return None
    if not free.all():
        used, codes = np.unique(column.codes[~free], return_inverse=True)
        found = [cell_tokens(key, role, column.others[code]) for code in used.tolist()]
        parts.append(spread(column.rows[~free], codes, found))
    cells = np.full(len(column.numbers), "", object)
    cells[column.rows[free]] = np.fromiter(column.others, object)[column.codes[free]]
    texts = Texts(key, cells.tolist())
    starts, tokens, weights = texts.words()
    parts.append(Tokens(np.arange(len(cells)), np.diff(starts), tokens, weights))
    return texts


def _by_row(column: Parsed, values: list[Any]) -> Floats:
    """From a value or None for each distinct cell."""
    numbers = np.full(len(column.numbers), nan)
    numbers[column.rows] = np.array(values, np.float64)[column.codes]
    return numbers
