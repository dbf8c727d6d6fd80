"""Which of a posted row's cells the model sees: those that `demur run` would give it."""

from functools import lru_cache
from typing import Any

from demur.commands.states import Told
from demur.errors import InputError, first_few
from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.monitoring.state import merged_columns
from demur.store.state import State

Row = dict[str, Any]

_MOST_NOTED = 12


class Intake:
    """Build it again when the state's settings change."""

    def __init__(self, state: State) -> None:
        told = Told.of(state.record)
        met = {name_key(c.name) for c in merged_columns(state.streams.summaries(), None)}
        # `demur label` reads a column called "label" unless it is told of another.
        labels = told.label, told.label_time, *map(told.taught.get, ("label", "label_time"))
        self._left_out = {name_key(name) for name in (*labels, "label") if name} - met
        self._left_out |= {name_key(name) for name in (told.id, *told.ignore) if name}
        self._left_out -= {*map(name_key, state.added)}
        self._ignored_objects = tuple(f"{key}." for key in self._left_out)
        self._features = met | {*map(name_key, [*(told.columns or ()), *state.added])}
        self._id = told.id and name_key(told.id)
        self._names = [*(told.columns or ()), *state.added]
        known = {name_key(name) for name in (*self._names, state.key_column) if name}
        # Where new columns have come all along, they still may. Elsewhere one could be the label.
        self._known = known if told.columns is not None and met <= known else None
        self.unknown: dict[str, None] = {}
        """The first few columns that were left out because the model never had them."""
        self._kept = lru_cache(256)(self._kept_of)

    def features(self, row: Row) -> Row:
        if dict in map(type, row.values()):
            row = dict(flattened(row))
        kept = self._kept(tuple(row)) if len(row) <= 1000 else self._kept_of(tuple(row))
        return row if len(kept) == len(row) else {name: row[name] for name in kept}

    def id_in(self, row: Row) -> Any:
        """The cell of the state's id column, if it has one."""
        return self._id and next((row[name] for name in row if name_key(name) == self._id), None)

    def _is_left_out(self, key: str) -> bool:
        """Ignoring an object ignores all that is in it."""
        is_inside = key.startswith(self._ignored_objects) and key not in self._features
        return is_inside or key in self._left_out

    def _kept_of(self, names: tuple[str, ...]) -> list[str]:
        kept = [name for name in names if not self._is_left_out(name_key(name))]
        if self._known is None:
            return kept
        unknown = [name for name in kept if name_key(name) not in self._known]
        if len(unknown) == len(kept):
            listed = first_few(list(map(repr, self._names)), 40)
            raise InputError(f"the row has none of the model's columns: {listed}")
        noted = unknown[: _MOST_NOTED - len(self.unknown)]
        self.unknown = self.unknown | dict.fromkeys(name[:80] for name in noted)
        return [name for name in kept if name_key(name) in self._known]
