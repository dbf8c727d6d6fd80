"""Which of a file's columns is the label, which the id, and which the model sees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from demur import io
from demur.errors import InputError
from demur.runs.settings import Settings, contradiction


class Batch(NamedTuple):
    features: pa.Table
    labels: pa.ChunkedArray | None
    ids: pa.ChunkedArray | None


@dataclass(frozen=True)
class Layout:
    """All names are spelled as in the file at hand."""

    label: str | None
    id: str | None
    ignored: list[str]
    features: dict[str, str]
    """The model's name for each column that it sees."""
    unknown: list[str]
    """Columns that a saved model never had. One could be the label, so none is used."""

    @classmethod
    def of(
        cls, source: io.Source, settings: Settings, saved: dict[str, Any], met: list[str]
    ) -> "Layout":
        """`saved` is what `remember` wrote in an earlier run, and `met` all columns seen so far."""
        label, id = (_column(source, settings, saved, part) for part in ("label", "id"))
        if id is None and saved.get("id"):
            raise _missing(saved["id"])
        if label is not None and label == id:
            raise InputError(f"{label!r} cannot be both the label and the id")
        ignored = [source.resolve(name) for name in settings.ignore]
        rest = [name for name in source.columns if name not in (label, id)]
        if "columns" not in saved:
            if not (features := {name: name for name in rest if name not in ignored}):
                raise InputError("no column is left to learn from")
            return cls(label, id, ignored, features, [])

        features = {}
        for name in saved["columns"]:
            if (found := _find(source, name)) is None:
                raise _missing(name)
            if found in (label, id, *ignored):
                option = {label: "--label", id: "--id"}.get(found, "--ignore")
                raise InputError(
                    f"{option} contradicts the saved state, which learns from {name!r}"
                )
            features[found] = name
        ignored += filter(None, (_find(source, name) for name in saved.get("ignore", ())))
        ignored = list(dict.fromkeys(ignored))
        known = {*features, *ignored, *met}
        unknown = [name for name in rest if name not in known]
        return cls(label, id, ignored, features, unknown)

    def remember(self, saved: dict[str, Any]) -> None:
        saved["label"] = saved.get("label") or self.label
        saved["id"] = saved.get("id") or self.id
        saved["ignore"] = list(dict.fromkeys([*saved.get("ignore", ()), *self.ignored]))
        saved["columns"] = list(self.features.values())

    def split(self, table: pa.Table) -> Batch:
        """In formats without a header, a table may lack columns or bring new ones."""
        left_out = {self.label, self.id, *self.ignored, *self.unknown}
        features = table.select([name for name in table.column_names if name not in left_out])
        names = [self.features.get(name, name) for name in features.column_names]
        labels, ids = (cells(table, name) if name else None for name in (self.label, self.id))
        return Batch(features.rename_columns(names), labels, ids)


def cells(table: pa.Table, name: str) -> pa.ChunkedArray:
    if name in table.column_names:
        return table[name]
    return pa.chunked_array([pa.nulls(len(table), pa.string())])


def _column(source: io.Source, settings: Settings, saved: dict[str, Any], part: str) -> str | None:
    given, before = getattr(settings, part), saved.get(part)
    found = _find(source, before) if before else None
    if given is None:
        return found
    if before and source.resolve(given) != found:
        raise contradiction(part, given, before)
    return source.resolve(given)


def _find(source: io.Source, name: str) -> str | None:
    try:
        return source.resolve(name)
    except InputError:
        return None


def _missing(name: str) -> InputError:
    return InputError(f"the saved state needs the column {name!r}, which this file lacks")
