"""Which of a file's columns is the label, which the id, and which the model sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa

from demur import io
from demur.commands.settings import Settings, contradiction, single_model
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.dicts import expanded, is_within, parents
from demur.features.encoder import Column
from demur.features.scores import Pattern
from demur.runtime.schema import FeatureSelector, InputSchema

_PARTS = ("label", "id", "key", "label_time", "action")


class Batch(NamedTuple):
    """Some of a file's rows, split into features, labels, ids, label times and actions."""

    features: pa.Table
    labels: pa.ChunkedArray | None
    ids: pa.ChunkedArray | None
    label_times: pa.ChunkedArray | None
    actions: pa.ChunkedArray | None
    whole: pa.Table
    """With the ignored columns, which may hold the time or the weight."""

    def rows(self, start: int, stop: int) -> "Batch":
        """The rows in a range."""
        return Batch(*(None if part is None else part[start:stop] for part in self))


@dataclass(frozen=True)
class Layout:
    """The part that each of a file's columns plays. Names are spelled as in that file."""

    label: str | None
    id: str | None
    key: str | None
    """Among the features, since keyed models take it from there."""
    label_time: str | None
    action: str | None
    ignored: list[str]
    """Columns, or objects with all the columns in them."""
    features: dict[str, str]
    """The model's name for each column that it sees."""
    unknown: list[str]
    """Columns that a saved model never had. One could be the label, so none is used."""

    @classmethod
    def of(
        cls,
        source: io.Source,
        settings: Settings,
        saved: InputSchema,
        met: Sequence[Column] = (),
        added: Sequence[str] = (),
    ) -> "Layout":
        """The layout of a file, for a new model or for one whose earlier runs left `saved`.

        `met` has the columns that the model has had so far, and `added` those of `demur set`.
        """
        parts = {part: _column(source, settings, saved, part) for part in _PARTS}
        for part in ("id", "key"):
            if parts[part] is None and getattr(saved, part):
                raise _missing(getattr(saved, part))
        for (one, name), (other, same) in combinations(parts.items(), 2):
            if name is not None and name == same:
                raise InputError(
                    f"{name!r} cannot be both the {one} and the {other.replace('_', ' ')}"
                )
        named = (source.resolve(name, objects=True) for name in settings.ignore)
        ignored = [name for name in named if name != parts["key"]]
        layout = cls(**parts, ignored=ignored, features={}, unknown=[])
        if saved.columns is None:
            return layout._for_new_model(source, settings)
        return layout._for_saved_model(source, saved, met, added)

    def _candidates(self, source: io.Source) -> list[str]:
        """The columns that could be features, with the key."""
        taken = self.label, self.id, self.label_time, self.action
        return [name for name in source.columns if name not in taken]

    def _for_new_model(self, source: io.Source, settings: Settings) -> "Layout":
        """This layout, with every column that is not ignored as a feature."""
        key, ignored, rest = self.key, self.ignored, self._candidates(source)
        if "score" in settings.options:
            ignored = _besides_score(source, settings, rest, ignored, key)
        elif "scores" in settings.options:
            ignored = _besides_scores(source, settings, rest, ignored, key)
        for name in map(source.resolve, settings.options.get("embed", ())):
            if name not in rest or name in (key, *ignored):
                raise InputError(
                    f"{name!r} is embedded: it cannot be the label, id, key or ignored"
                )
        unused = {*map(name_key, ignored)}
        features = {name: name for name in rest if name == key or not is_within(name, unused)}
        # A wide sparse file lists none of its features.
        if not features.keys() - {key} and not source.open_ended:
            raise InputError("no column is left to learn from")
        return replace(self, ignored=ignored, features=features)

    def _for_saved_model(
        self, source: io.Source, saved: InputSchema, met: Sequence[Column], added: Sequence[str]
    ) -> "Layout":
        """This layout, with the saved model's features and no others."""
        may_be_absent = {*added, *(column.name for column in met if column.missing)}
        dropped = {name_key(column.name) for column in met if column.role == "ignored"}
        names = dict.fromkeys(column.name for column in met)
        columns = expanded([*added, *(saved.columns or ())], names)
        expected = {name_key(name): name for name in columns}
        newly_ignored = {*map(name_key, self.ignored)} - {*map(name_key, saved.ignore)}
        features = {}
        for name in (name for key, name in expected.items() if key not in dropped):
            found = _feature(source, name, name in may_be_absent)
            if found in (self.label, self.id, self.action, *self.ignored) or (
                found != self.key and is_within(found, newly_ignored)
            ):
                options = {self.label: "--label", self.id: "--id", self.action: "--action"}
                raise InputError(
                    f"{options.get(found, '--ignore')} contradicts the saved state, which was "
                    f"given {name!r} as a feature. Start a new state, with that option from its "
                    "first run"
                )
            features[found] = name
        # Rows further down may have an ignored key that the first ones lack.
        still_ignored = (
            find(source, name) or name
            for name in (*saved.ignore, *dropped)
            if (source.open_ended or find(source, name) or source.has_object(name))
            and find(source, name) not in features
        )
        ignored = list(dict.fromkeys([*self.ignored, *still_ignored]))
        if source.open_ended and names.keys() - {*columns}:  # New keys have come all along.
            return replace(self, ignored=ignored, features=features)
        known, unused = {*features, *names}, {*map(name_key, ignored)}
        known.update(parent for name in features for parent in parents(name))
        rest = self._candidates(source)
        unknown = [name for name in rest if name not in known and not is_within(name, unused)]
        return replace(self, ignored=ignored, features=features, unknown=unknown)

    def remember(self, saved: InputSchema) -> None:
        """Add this layout to what a state remembers of its input."""
        for part in _PARTS:
            setattr(saved, part, getattr(saved, part) or getattr(self, part))
        saved.ignore = list(dict.fromkeys([*saved.ignore, *self.ignored]))
        if saved.columns is None:
            saved.columns = list(self.features.values())

    @cached_property
    def _selector(self) -> FeatureSelector:
        parts = self.label, self.id, self.key, self.label_time
        schema = InputSchema(*parts, self.ignored, columns=list(self.features), action=self.action)
        return FeatureSelector(schema, [], [], self.unknown)

    def split(self, table: pa.Table) -> Batch:
        """A table as a batch. In formats without a header, it may lack columns or add some."""
        features = self._selector.of_table(table)
        names = [self.features.get(name, name) for name in features.column_names]
        parts = self.label, self.id, self.label_time, self.action
        labels, ids, times, actions = (cells(table, name) if name else None for name in parts)
        return Batch(features.rename_columns(names), labels, ids, times, actions, table)


def cells(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A table's column, or nulls if it lacks that column."""
    if name in table.column_names:
        return table[name]
    return pa.chunked_array([pa.nulls(len(table), pa.string())])


def _feature(source: io.Source, name: str, may_be_absent: bool) -> str:
    """A saved model's feature as a file spells it. The file must have it, or be able to."""
    if (found := find(source, name)) is not None:
        return found
    # An object that is null throughout a file shows its name, but no fields.
    is_null = any(find(source, parent) for parent in parents(name))
    if is_null or source.has_object(name) or (source.open_ended and may_be_absent):
        return name
    raise _missing(name)


def _column(source: io.Source, settings: Settings, saved: InputSchema, part: str) -> str | None:
    """The column that plays a part, such as "label": the one named now, or in an earlier run."""
    given, before = getattr(settings, part), getattr(saved, part)
    found = find(source, before) if before else None
    may_come_later = part not in ("id", "key") and source.open_ended
    if given is None:
        # Labels may start further down, and must not then pass for a feature.
        return found or (before if may_come_later else None)
    if part == "key" and saved.columns is not None and not before:
        raise single_model()
    if may_come_later and settings.piped and not find(source, given):
        return before or given  # A pipe's labels may all come in later lines.
    if before and source.resolve(given) != found:
        raise contradiction(part, given, before)
    return source.resolve(given)


def _besides_score(
    source: io.Source, settings: Settings, rest: list[str], ignored: list[str], key: str | None
) -> list[str]:
    """The columns that a model of scores does not read, and so must not need in later runs."""
    score = source.resolve(settings.options["score"])
    if score not in rest or score in (key, *ignored):
        raise InputError(f"{score!r} holds the scores: it cannot be the label, id, key or ignored")
    return [name for name in rest if name not in (score, key)]


def _besides_scores(
    source: io.Source, settings: Settings, rest: list[str], ignored: list[str], key: str | None
) -> list[str]:
    pattern = Pattern(settings.options["scores"])
    scores = [name for name in rest if pattern.label(name) and name not in (key, *ignored)]
    if len(scores) < 2 and not source.open_ended:
        raise pattern.too_few(len(scores))
    return [name for name in rest if name not in (key, *scores)]


def find(source: io.Source, name: str) -> str | None:
    """A column's name as a file spells it, or None if the file lacks it."""
    try:
        return source.resolve(name)
    except InputError:
        return None


def _missing(name: str) -> InputError:
    return InputError(f"the saved state needs the column {name!r}, which this file lacks")
