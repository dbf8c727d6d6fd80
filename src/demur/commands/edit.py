"""The commands that change a state's past or its settings: `undo`, `set` and `forget`."""

from typing import Any

from demur import io
from demur.commands.changes import Forget, SetByFlags, Undo, make
from demur.commands.columns import cells, find
from demur.errors import InputError
from demur.runtime.schema import InputSchema


def undo(path: str, batch: int | None) -> dict[str, Any]:
    """Take back a batch."""
    return make(path, lambda _: Undo(batch))


def change(path: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Change settings."""
    if not settings:
        raise InputError("name a setting to change. `demur set --help` lists them")
    return make(path, lambda _: SetByFlags(settings))


def forget(
    path: str, where: dict[str, str], ids: str | None, id: str | None, reading: dict[str, Any]
) -> dict[str, Any]:
    """Forget rows. `ids` is a file of them, and `id` its column."""
    if ids is None and not where:
        raise InputError("say which rows to forget, with either --where COLUMN=VALUE or --ids FILE")
    if ids is None:
        return make(path, lambda _: Forget(None, where))
    return make(path, lambda reader: Forget(_ids(ids, id, reader.schema, reading), where))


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
