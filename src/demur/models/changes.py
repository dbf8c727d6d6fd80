"""Which settings of a live model can change, and what forgetting rows has to say."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur.errors import InputError, first_few, whole_number
from demur.features.cells import name_key
from demur.features.serialization import id_text
from demur.learners.options import changeable
from demur.learners.targets import keeping_default_miss
from demur.store import editing
from demur.store.state import State

HELD_BY_READER = (
    "Another program is reading the state, so the old bytes stay in its files until all have "
    "closed it."
)


def apply(state: State, settings: Mapping[str, Any]) -> dict[str, Any]:
    changes, learner, done = dict(settings), state.shared, dict[str, Any]()
    for old, new in dict(changes.pop("rename_labels", None) or {}).items():
        if state.streams.options.get("scores"):
            raise InputError("labels cannot be renamed: the columns of scores are named after them")
        merged = editing.rename(state, old, new)
        done.setdefault("merged" if merged else "renamed", []).append([old, new])
    added, dropped = (changes.pop(name, None) or () for name in ("add_columns", "drop_columns"))
    options = state.streams.options
    for name in changes.keys() - {"keep"}:
        if name not in options:
            raise InputError(f"the {learner.name} learner does not take {name}")
        if name not in changeable(learner.config_class):
            raise InputError(f"{name} cannot be changed. Start a new state for that")
    if "keep" in changes:
        changes["keep"] = keep = learner.clock.checked("keep", changes["keep"])
        if isinstance(keep, int):
            whole_number("keep", keep)
    if changes.get("feedback", "reviewed") != "reviewed":
        changes.setdefault("audit", None)
    if changes.get("feedback") == "answered" and not options.get("labels"):
        changes.setdefault("labels", list(state.labels.names))
    if "max_miss" in options and learner.targets.miss:  # type: ignore[attr-defined]
        changes |= keeping_default_miss(options, changes)
    if added or dropped:
        changes["roles"] = _roles(state, _names(added), _names(dropped))
        changes["added"] = list(dict.fromkeys([*state.added, *_names(added)]))
    done |= editing.change(state, changes)
    done = {name: change for name, change in done.items() if name not in ("roles", "added")}
    return done | {name: _names(c) for name, c in (("added", added), ("dropped", dropped)) if c}


def forget(state: State, ids: Sequence[Any] | None, where: Mapping[str, Any] | None) -> Any:
    if (ids is None) == (not where):
        raise InputError("say which rows to forget, either by their ids or by a column's value")
    record, notes, whole_key = state.record, [], None
    if where:
        rows = editing.matching(state, where)
        if [*map(name_key, where)] == [name_key(state.key_column)]:
            whole_key = id_text(*where.values())
        elif unsearched := record.header.remembered - record.header.retained:
            notes.append(
                f"{unsearched:,} older rows have no cells to search, so any of them that matched "
                "keep their id, decision and label, and their part in what was learned."
            )
    else:
        state.flush()
        texts = [text for text in map(id_text, ids or ()) if text]
        rows = record.find_all(texts)
        if unknown := sorted({*texts} - {row.id for row in rows}):
            notes.append(f"No row has {len(unknown):,} of the ids: {first_few(unknown, 5)}.")
    if unrecorded := record.checkpoints()[0].rows if where and not notes and not whole_key else 0:
        notes.append(
            f"The first {unrecorded:,} rows were learned without being recorded, so they could "
            "not be searched or unlearned."
        )
    if rows and (early := editing.forget(state, rows, whole_key)):
        notes.append(
            f"{early:,} of the rows are older than the oldest snapshot. They are gone from the "
            "record, but the model cannot unlearn them: only a new state would."
        )
    return {"rows": len(rows), "notes": notes}


def _roles(state: State, added: list[str], dropped: list[str]) -> dict[str, str] | None:
    learner = state.shared
    if "roles" not in state.streams.options:
        raise InputError(f"the {learner.name} learner's columns cannot be changed")
    met = {name_key(c[0]): c[0] for s in state.streams.summaries().values() for c in s["columns"]}
    needed = {
        name_key(n) for n in (learner.clock.column, learner.clock.weight, state.key_column) if n
    }
    for name in dropped:
        if name_key(name) in needed:
            raise InputError(f"{name!r} is the state's time, weight or key, and cannot be dropped")
        if name_key(name) not in met:
            known = first_few([*map(repr, met.values())], 40)
            raise InputError(f"the model has no column {name!r}. It has: {known}")
    changed = {*map(name_key, [*added, *dropped])}
    if len(changed) < len({*map(name_key, added)}) + len({*map(name_key, dropped)}):
        raise InputError("a column cannot be both added and dropped")
    roles = {
        name: role
        for name, role in (state.streams.options["roles"] or {}).items()
        if name_key(name) not in changed or (role != "ignore" and name not in dropped)
    }
    return roles | dict.fromkeys(dropped, "ignore") or None


def _names(columns: Any) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns))
