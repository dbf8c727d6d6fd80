"""The commands that change a state's past or its settings: `undo`, `set` and `forget`."""

from typing import Any

from msgspec.structs import asdict

from demur import io
from demur.commands import models
from demur.commands.columns import cells, find
from demur.errors import InputError
from demur.runtime.monitoring_view import MonitoringView
from demur.runtime.opening import changing
from demur.runtime.schema import InputSchema


def undo(path: str, batch: int | None) -> dict[str, Any]:
    """Take back a batch."""
    with changing(path) as runtime:
        return {
            "undone": runtime.undo(batch),
            "state": MonitoringView(runtime.reader()).counts(path),
        }


def change(path: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Change settings."""
    if not settings:
        raise InputError("name a setting to change. `demur set --help` lists them")
    with changing(path) as runtime, models.named_by_flags(type(runtime.learner)):
        changes = runtime.set(settings)
        return {"changes": changes, "state": MonitoringView(runtime.reader()).counts(path)}


def forget(
    path: str, where: dict[str, str], ids: str | None, id: str | None, reading: dict[str, Any]
) -> dict[str, Any]:
    """Forget rows. `ids` is a file of them, and `id` its column."""
    if (ids is None) == (not where):
        raise InputError("say which rows to forget, with either --where COLUMN=VALUE or --ids FILE")
    with changing(path) as runtime:
        done = runtime.forget(
            None if ids is None else _ids(ids, id, runtime.schema, reading), where
        )
        return asdict(done) | {"state": MonitoringView(runtime.reader()).counts(path)}


def _ids(file: str, given: str | None, schema: InputSchema, reading: dict[str, Any]) -> list[Any]:
    with io.read(file, **reading) as source:
        named = (
            find(source, name) for name in (schema.id, schema.label_file.get("id"), "id") if name
        )
        column = source.resolve(given) if given else next(filter(None, named), None)
        if column is None and len(source.columns) > 1:
            raise InputError(f"name the id column of {source.name} with --id")
        # A bare list has no header, so what passed for one is an id too.
        found = [] if column else [source.columns[0]]
        for table in source:
            found += cells(table, column or source.columns[0]).to_pylist()
        return found
