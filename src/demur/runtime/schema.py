"""The input schema: which of a row's columns are features, and which play other parts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec
import pyarrow as pa

from demur.errors import InputError, first_few
from demur.features.cells import name_key
from demur.features.dicts import expanded, flattened, is_within
from demur.features.frames import SPARSE, flat_table, without_columns
from demur.storage.repository import Repository

DOCUMENT = "input_schema"

_MOST_NOTED = 12  # Unknown columns.
_MOST_CACHED = 256  # Lists of column names.


class InputSchema(msgspec.Struct):
    """What commands have been told about a state's rows, so that no flag is repeated."""

    label: str | None = None
    id: str | None = None
    key: str | None = None
    label_time: str | None = None
    ignore: list[str] = []
    delay: int | str | None = None
    columns: list[str] | None = None
    """The features that the model was given in its first run."""
    reading: dict[str, dict[str, Any]] = {}
    """Keywords for `demur.io.read`, by file extension."""
    action: str | None = None
    label_file: dict[str, str | None] = {}
    """The columns that `demur label` was given."""

    @classmethod
    def stored_in(cls, repository: Repository) -> Self:
        """A state's schema. It is empty if only Python has used the state."""
        return msgspec.convert(repository.documents.get(DOCUMENT) or {}, cls)

    def store_in(self, repository: Repository) -> None:
        """Save it for later commands."""
        repository.documents.put(DOCUMENT, msgspec.to_builtins(self))


class FeatureSelector:
    """Applies a schema to rows and tables, by whichever route they come.

    Parameters
    ----------
    met, added
        The columns that the learners have met, and those that `set` has added.
    unknown
        The columns to leave out as unknown, if the caller has looked at all that will come.
    """

    def __init__(
        self,
        schema: InputSchema,
        met: Sequence[str],
        added: Sequence[str],
        unknown: Sequence[str] | None = None,
    ) -> None:
        self._names = expanded([*(schema.columns or ()), *added], met)
        declared, seen = _keys(self._names), _keys(met)
        self._features, self._id = seen | declared, schema.id and name_key(schema.id)
        self._action = schema.action and name_key(schema.action)
        # `demur label` reads a column called "label" unless it is told of another.
        labels = (
            schema.label,
            schema.label_time,
            *map(schema.label_file.get, ("label", "label_time")),
        )
        self._left_out = _keys([*labels, "label"]) - self._features
        others = [schema.id, schema.action, *schema.ignore, *(unknown or ())]
        self._left_out |= _keys(others) - _keys(added)
        # Where new columns have come all along, they still may. Elsewhere one could be the label.
        known = declared | _keys([schema.key])
        is_closed = unknown is None and schema.columns is not None and seen <= known
        self._known = known if is_closed else None
        self.unknown: dict[str, None] = {}
        """The first few columns that were left out because the model never had them."""
        self._kept: dict[tuple[Any, ...], list[Any]] = {}

    def of_row(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """A row's features."""
        row = flattened(row)
        kept = self._kept.get(names := tuple(row)) or self._select(names)
        return row if len(kept) == len(row) else {name: row[name] for name in kept}

    def of_table(self, table: pa.Table) -> pa.Table:
        """A table's features."""
        table = flat_table(table)
        if SPARSE not in table.column_names:
            self._select(tuple(table.column_names))  # It notes and refuses as for a row.
        return without_columns(table, lambda name: name != SPARSE and not self._is_feature(name))

    def id_column(self, names: Iterable[Any]) -> Any:
        """Which of these columns holds the ids, if any."""
        return _named(self._id, names)

    def action_column(self, names: Iterable[Any]) -> Any:
        """Which of these columns holds the actions, if any."""
        return _named(self._action, names)

    def action_in(self, row: Mapping[Any, Any]) -> Any:
        """The cell of a row's action column, if it has one."""
        row = flattened(row)
        return row.get(self.action_column(row))

    def id_in(self, row: Mapping[Any, Any]) -> Any:
        """The cell of a row's id column, if it has one."""
        row = flattened(row)
        return row.get(self.id_column(row))

    def _is_left_out(self, name: Any) -> bool:
        """Ignoring an object ignores all that is in it."""
        key = name_key(name)
        return key in self._left_out or (
            key not in self._features and is_within(name, self._left_out)
        )

    def _is_feature(self, name: Any) -> bool:
        return not self._is_left_out(name) and (
            self._known is None or name_key(name) in self._known
        )

    def _select(self, names: tuple[Any, ...]) -> list[Any]:
        kept = list(filter(self._is_feature, names))
        if self._known is not None:
            unknown = [x for x in names if not (self._is_left_out(x) or name_key(x) in self._known)]
            if not kept:
                listed = first_few(list(map(repr, self._names)), 40)
                raise InputError(f"the row has none of the model's columns: {listed}")
            noted = unknown[: _MOST_NOTED - len(self.unknown)]
            self.unknown = self.unknown | dict.fromkeys(str(name)[:80] for name in noted)
        if len(self._kept) < _MOST_CACHED and len(names) <= 1000:
            self._kept[names] = kept
        return kept


def _named(key: str | None, names: Iterable[Any]) -> Any:
    return key and next((name for name in names if name_key(name) == key), None)


def _keys(names: Iterable[str | None]) -> set[str]:
    return {name_key(name) for name in names if name}
