"""Operations on options as a state saves them: dicts of JSON values, by name.

Each follows the declarations in `config`, and passes through any name that is not an option.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from demur.core import blocking
from demur.features.labels import Labels, label_key
from demur.learners.config import OPTIONS
from demur.learners.fields import Config, Names


def visible(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that may be shown, which leaves out secrets."""
    return {
        name: value
        for name, value in options.items()
        if not (name in OPTIONS and OPTIONS[name].hidden)
    }


def changeable(config_class: type[Config]) -> list[str]:
    """The names of a learner's options that `set` may change."""
    return [name for name, option in config_class.declared().items() if option.changeable]


def blocking_codes(options: Mapping[str, Any], labels: Labels) -> blocking.Blocking:
    """The labels that the option `blocking` stands for, by their codes."""
    named, assumed = options.get("blocking"), options.get("assume")
    if named == "auto" and assumed is not None:
        return blocking.of_labels([labels.reserve(assumed)], all_others=True)
    return blocking.of_labels([] if named == "auto" else [*map(labels.reserve, named or ())])


def with_labels_renamed(options: Mapping[str, Any], rename: Callable[[Any], Any]) -> dict[str, Any]:
    """The options with each label that they name passed through `rename`.

    Where two labels merge and both have a number, that of the label that keeps its name holds.
    """
    renamed = dict(options)
    for name, value in options.items():
        names = _names_in(name)
        if names is Names.LABEL:
            renamed[name] = rename(value)
        elif names is Names.LABEL_LIST and value and value != "auto":
            renamed[name] = list({label_key(label): label for label in map(rename, value)}.values())
        elif names is Names.LABEL_PAIRS and isinstance(value, list):
            pairs: dict[str | None, list[Any]] = {}
            for label, number in value:
                new = rename(label)
                if new == label or label_key(new) not in pairs:
                    pairs[label_key(new)] = [new, number]
            renamed[name] = list(pairs.values())
    return renamed


def with_columns_resolved(
    options: Mapping[str, Any], resolve: Callable[..., str]
) -> dict[str, Any]:
    """The options with each column that they name passed through a source's `resolve`."""
    resolved = dict(options)
    for name, value in options.items():
        names = None if value is None else _names_in(name)
        if names is Names.COLUMN:
            resolved[name] = resolve(value)
        elif names is Names.COLUMN_LIST:
            resolved[name] = list(map(resolve, value))
        elif names is Names.COLUMN_ROLES:
            # A role that leaves a column out may also name a nested object, with all its fields.
            resolved[name] = {
                resolve(column, objects=role in ("id", "ignore")): role
                for column, role in value.items()
            }
    return resolved


def same_value(name: str, one: Any, other: Any) -> bool:
    """Whether two checked values of an option agree, whatever their order and labels' spelling."""
    return _canonical(name, one) == _canonical(name, other)


def _canonical(name: str, value: Any) -> Any:
    value, names = json.loads(json.dumps(value, default=str)), _names_in(name)
    if name == "seed":
        return value or 0
    if names is Names.LABEL:
        return label_key(value)
    if names is Names.LABEL_LIST and value != "auto":
        return {label_key(label) for label in value or ()}
    if names is Names.LABEL_PAIRS and isinstance(value, list):
        return {label_key(label): number for label, number in value}
    return sorted(value, key=repr) if isinstance(value, list) else value


def _names_in(name: str) -> Names | None:
    return OPTIONS[name].names if name in OPTIONS else None
