"""The commands that change a state's past or its settings: `undo`, `set` and `forget`."""

from typing import Any

from demur import io
from demur.commands import models, states
from demur.commands.columns import cells, find
from demur.commands.states import Told
from demur.errors import InputError
from demur.features.cells import name_key


def undo(path: str, batch: int | None) -> dict[str, Any]:
    with states.changing(path) as model:
        return {"undone": model.undo(batch), "state": states.counts(model._state, path)}


def change(path: str, settings: dict[str, Any]) -> dict[str, Any]:
    if not settings:
        raise InputError("name a setting to change. `demur set --help` lists them")
    with states.changing(path) as model:
        told = Told.of(model._state.record)
        parts = {
            name_key(name) for name in (told.label, told.id, told.key, told.label_time) if name
        }
        for name in settings.get("add_columns", ()):
            if name_key(name) in parts:
                raise InputError(f"{name!r} holds the labels, ids or keys, and cannot be a feature")
        with models.named_by_flags(type(model._state.shared)):
            changes = model.set(**settings)
        return {"changes": changes, "state": states.counts(model._state, path)}


def forget(
    path: str, where: dict[str, str], ids: str | None, id: str | None, reading: dict[str, Any]
) -> dict[str, Any]:
    """`ids` is a file of them, and `id` its column."""
    if (ids is None) == (not where):
        raise InputError("say which rows to forget, with either --where COLUMN=VALUE or --ids FILE")
    with states.changing(path) as model:
        told = Told.of(model._state.record)
        by_id = [*map(name_key, where)] == [name_key(told.id)]
        if ids is not None or by_id:
            done = model.forget(_ids(ids, id, told, reading) if ids else list(where.values()))
        else:
            done = model.forget(where=where)
        return done | {"state": states.counts(model._state, path)}


def _ids(file: str, given: str | None, told: Told, reading: dict[str, Any]) -> list[Any]:
    with io.read(file, **reading) as source:
        named = (find(source, name) for name in (told.id, told.taught.get("id"), "id") if name)
        column = source.resolve(given) if given else next(filter(None, named), None)
        if column is None and len(source.columns) > 1:
            raise InputError(f"name the id column of {source.name} with --id")
        # A bare list has no header, so what passed for one is an id too.
        found = [] if column else [source.columns[0]]
        for table in source:
            found += cells(table, column or source.columns[0]).to_pylist()
        return found
