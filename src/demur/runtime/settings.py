"""Changing a state's settings from now on."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from demur.errors import InputError, first_few, whole_number
from demur.features.cells import name_key
from demur.features.labels import label_key
from demur.features.serialization import to_json
from demur.learners.checks import label_list
from demur.learners.options import changeable
from demur.learners.selective import SelectiveLearner
from demur.learners.targets import keeping_default_miss
from demur.monitoring.state import merged_columns
from demur.runtime import renaming
from demur.runtime.record import learner_options
from demur.runtime.state import State
from demur.storage.records import SET, SettingsChange


def apply(state: State, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Apply the keywords of `Model.set`. Gives the settings that differ, each as [old, new]."""
    if state.waiting_rows and settings.get("rename_labels"):
        with state.uninterrupted():  # A record with both names would have two labels for one.
            return apply(state, settings)
    changes, done = dict(settings), dict[str, Any]()
    for old, new in dict(changes.pop("rename_labels", None) or {}).items():
        merged = renaming.rename(state, old, new)
        done.setdefault("merged" if merged else "renamed", []).append([old, new])
    added, dropped = (_names(changes.pop(name, None)) for name in ("add_columns", "drop_columns"))
    learner = state.streams.shared
    for name in changes.keys() - {"keep"}:
        if name not in learner.options:
            raise InputError(f"the {learner.name} learner does not take {name}")
        if name not in changeable(learner.config_class):
            raise InputError(f"{name} cannot be changed. Start a new state for that")
    if "keep" in changes:
        changes["keep"] = keep = learner.clock.checked("keep", changes["keep"])
        if isinstance(keep, int):
            whole_number("keep", keep)
    if "labels" in changes and isinstance(learner, SelectiveLearner):
        changes["removed_labels"] = _unlisted(state, changes)
    if changes.get("feedback", "reviewed") != "reviewed":
        changes.setdefault("audit", None)
    if changes.get("feedback") == "answered" and not learner.options.get("labels"):
        changes.setdefault("labels", list(state.labels.names))
    if isinstance(learner, SelectiveLearner) and learner.targets.miss:
        changes |= keeping_default_miss(learner.options, changes)
    changes_roles = "roles" in changes
    if changes_roles or added or dropped:
        changes["roles"] = _roles(state, dict(changes.get("roles") or {}), added, dropped)
        changes["added"] = list(dict.fromkeys([*state.added, *added]))
    done |= _change(state, changes)
    done.pop("added", None)
    done.pop("removed_labels", None)
    if not changes_roles:
        done.pop("roles", None)
    return done | {name: names for name, names in (("added", added), ("dropped", dropped)) if names}


def lacks_audit_seed(state: State) -> bool:
    """Whether a state's audits follow the default seed, which anybody can know."""
    options = state.streams.shared.options
    return "audit_seed" in options and options["seed"] is None and options["audit_seed"] is None


def draw_audit_seed(state: State) -> None:
    """Give a state that has no seed a secret one for its audits, so that nobody can predict them.

    Recorded decisions stand, so it can be a setting from the start.
    """
    options, repository = state.streams.shared.options, state.record.repository
    if lacks_audit_seed(state):
        secret, first = {"audit_seed": secrets.randbits(128)}, repository.settings_changes()[0]
        first.changes = to_json(json.loads(first.changes) | secret)
        repository.put([first])
        state.learners_changed = True
        state.streams.configure(options | secret)


def _change(state: State, changes: Mapping[str, Any]) -> dict[str, Any]:
    record, streams = state.record, state.streams
    old = json.loads(to_json(record.settings() | streams.shared.options))
    options = streams.shared.blank(learner_options(old | dict(changes))).options
    new = json.loads(to_json(old | dict(changes) | options))
    if not (differing := {name: value for name, value in new.items() if value != old.get(name)}):
        return {}
    if state.waiting_rows and streams.is_keyed:  # Once it has given way below, it cannot refuse.
        for key in streams.summaries():
            streams.try_options(key, options)
            state.give_way()
    state.learners_changed = True
    record.repository.put([SettingsChange(*record.next_events(SET), to_json(differing))])
    streams.configure(options)
    state.apply_settings()
    for key in streams.summaries():  # A key whose labels do not fit is refused now.
        streams.open(key).changed = True
        state.give_way()
    return {name: [old.get(name), value] for name, value in differing.items()}


def _unlisted(state: State, changes: dict[str, Any]) -> list[Any] | None:
    """The state's labels that a new list leaves out. It also puts that list in its checked form."""
    if changes["labels"] is None:
        return None
    if not isinstance(changes["labels"], Mapping):
        changes["labels"] = label_list("labels", changes["labels"])
    if len(kept := {*map(label_key, changes["labels"])}) < 2:
        raise InputError("labels must list two labels or more, since it replaces the whole list")
    kept.add(label_key(state.streams.shared.options["assume"]))
    return [name for name in state.labels.names if label_key(name) not in kept] or None


def _roles(
    state: State, given: dict[str, str], added: list[str], dropped: list[str]
) -> dict[str, str] | None:
    """The option `roles` after these changes."""
    learner, schema = state.streams.shared, state.schema
    if "roles" not in learner.options:
        raise InputError(f"the {learner.name} learner's columns cannot be changed")
    met = {
        name_key(column.name): column.name
        for column in merged_columns(state.streams.summaries(), None)
    }
    needed = _keys(learner.clock.column, learner.clock.weight, state.key_column)
    for name in added:
        if name_key(name) in _keys(schema.label, schema.id, schema.key, schema.label_time):
            raise InputError(f"{name!r} holds the labels, ids or keys, and cannot be a feature")
    for name in dropped:
        if name_key(name) in needed:
            raise InputError(f"{name!r} is the state's time, weight or key, and cannot be dropped")
        if name_key(name) not in met:
            known = first_few([*map(repr, met.values())], 40)
            raise InputError(f"the model has no column {name!r}. It has: {known}")
    if _keys(*added) & _keys(*dropped):
        raise InputError("a column cannot be both added and dropped")
    kept = {
        name: role
        for name, role in (learner.options["roles"] or {}).items()
        if name_key(name) not in _keys(*dropped, *given, *(added if role == "ignore" else ()))
    }
    return kept | given | dict.fromkeys(dropped, "ignore") or None


def _keys(*names: str | None) -> set[str]:
    return {name_key(name) for name in names if name}


def _names(columns: Any) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns or ()))
