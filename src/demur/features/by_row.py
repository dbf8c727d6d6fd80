"""The default classifier's encoding, a row at a time."""

from collections.abc import Mapping
from math import nan
from typing import Any

from demur.features.dicts import flattened, spelled_once
from demur.features.encoder import Encoded
from demur.features.lists import ListStats
from demur.features.regular_rows import RegularRows
from demur.features.row_cells import encode_cells, joined, parse_cells, parse_next
from demur.features.schema import KindCounts, Plan, Schema


class RowEncoder:
    """Encodes rows given as dicts.

    All that it learns goes into the schema. It only caches what suits rows like the last one, so a
    new instance can take its place at any time.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._plan: Plan = {}
        self._counts: dict[Any, KindCounts] = {}
        self.regular: RegularRows | None = None
        """The fast path, once two rows running have had the same columns."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RowEncoder, (self._schema,)  # The caches hold cells, also those of other models.

    def encode(self, row: Mapping[Any, Any]) -> Encoded:
        """The row's numbers, tokens and token weights. A refused row changes nothing."""
        if self.regular and (encoded := self.regular.encode(row)):
            if self.regular.others and self.regular.is_outdated():  # Only those change the schema.
                self.regular = None
            return encoded
        schema, earlier_plan = self._schema, self._plan
        row = self._planned(row)
        cells = parse_next(schema, plan := self._plan, row)
        self._counts = self._counts or {name: schema.counts(name) for name in row}
        numbers = [nan] * len(schema.slots.names)
        by_cell, texts = encode_cells(schema, plan, self._counts, row, cells, numbers)
        schema.rows += 1
        if schema.profile.rows_left:
            schema.profile.end_row()
        elif plan is earlier_plan and (self.regular is None or self.regular.is_outdated()):
            self.regular = RegularRows(schema, plan)
        return joined(numbers, by_cell, texts)

    def check(self, row: Mapping[Any, Any], lists: dict[str, ListStats], index: int) -> None:
        """Raise the error that the row with this index would get. It updates only `lists`."""
        row = self._planned(row)
        parse_cells(self._schema, self._plan, row, lists, index)

    def _planned(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The flattened row, for whose columns `_plan` is then made."""
        row = flattened(row)
        if row.keys() != self._plan.keys():
            row = spelled_once(row)
            self._plan, self._counts, self.regular = self._schema.plan(row), {}, None
        return row
