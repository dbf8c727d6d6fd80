"""The model that a run's settings ask for."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from demur import io
from demur.commands.columns import Layout, find
from demur.commands.settings import Settings, contradiction, flag
from demur.errors import InputError
from demur.features.labels import Labels, label_key
from demur.learners.catalog import learner_named
from demur.models.model import Model
from demur.store.state import State


def new_model(settings: Settings, source: io.Source | None) -> Model:
    """Without a `source`, columns are named as the options spell them."""
    learner = learner_named(_learner_name(settings) or "default")
    options = _options(learner, settings, source)
    takes_names = "labels" in inspect.signature(learner).parameters
    if takes_names and not options.get("labels") and learner.needs_label_names(options):
        options["labels"] = _label_names(settings, settings.label, Labels(learner.max_labels))
    return _build(learner, options)


def check_agrees(model: Any, settings: Settings, source: io.Source | None) -> None:
    """Refuse any option that differs from the one a saved model was built with."""
    if (name := _learner_name(settings)) not in (None, model.name):
        raise contradiction("learner", name, model.name)
    given = _options(type(model), settings, source)
    asked = _build(type(model), model.options | given).options if given else {}
    for option in given:
        if _canonical(option, asked[option]) != _canonical(option, model.options[option]):
            raise contradiction(option, asked[option], model.options[option])


def _learner_name(settings: Settings) -> str | None:
    return settings.learner or ("score" if settings.options.keys() & {"score", "scores"} else None)


def _options(learner: type[Model], settings: Settings, source: io.Source | None) -> dict[str, Any]:
    taken, options = inspect.signature(learner).parameters, dict(settings.options)
    if refused := [flag(option) for option in options if option not in taken]:
        raise InputError(f"the {learner.name} learner does not take {', '.join(refused)}")
    if settings.seed is not None and "seed" in taken:
        options["seed"] = settings.seed
    if source is None:
        return options
    for name in options.keys() & {"score", "time", "weight"}:
        options[name] = source.resolve(options[name])
    if "embed" in options:
        options["embed"] = [*map(source.resolve, options["embed"])]
    if "roles" in options:
        options["roles"] = {source.resolve(name): role for name, role in options["roles"].items()}
    return options


def _build(learner: type[Model], options: dict[str, Any]) -> Model:
    taken = inspect.signature(learner).parameters
    required = [name for name, parameter in taken.items() if parameter.default is parameter.empty]
    if missing := [flag(name) for name in required if name not in options]:
        raise InputError(f"the {learner.name} learner needs {', '.join(missing)}")
    with named_by_flags(learner):
        return learner(**options)


@contextmanager
def named_by_flags(learner: type[Model]) -> Iterator[None]:
    """Have errors name the flag in place of the keyword."""
    taken = inspect.signature(learner).parameters
    try:
        yield
    except InputError as error:
        keywords = r"\b[a-z]+_[a-z]+\b"
        message = re.sub(keywords, lambda m: flag(m[0]) if m[0] in taken else m[0], str(error))
        raise type(error)(message) from None


def all_labels(state: State, settings: Settings, layout: Layout, reading: Any) -> list[Any]:
    """Those that get a column of probabilities. A table's columns cannot wait for a new label."""
    if not settings.probabilities:
        return []
    names = list(state.labels.names)
    if layout.label and not settings.piped:
        found = _label_names(replace(settings, reading=reading), layout.label, state.labels)
        names += [state.renamed(name) for name in found]
    elif not names:
        raise InputError("--probabilities must be told the labels' names: give --labels, as in a,b")
    return _sorted({label_key(name): name for name in reversed(names)}.values())


def _label_names(settings: Settings, column: str | None, like: Labels) -> list[Any]:
    """The names in the label column, sorted so that they tell nothing about any row."""
    if settings.piped or column is None:
        raise InputError("this model must be told the labels' names: give --labels, as in a,b")
    labels = Labels(like.limit)
    labels.settle_na(settings.na or like.na)
    with io.read(settings.source, label=column, **settings.reading) as source:
        column = find(source, column) or column
        for table in source:
            if column in table.column_names:
                labels.codes(table[column])
    return _sorted(labels.names)


def _sorted(names: Iterable[Any]) -> list[Any]:
    return sorted(names, key=lambda name: label_key(name) or "")


def _canonical(option: str, value: Any) -> Any:
    """A value in which the order and spelling of labels and pairs no longer matter."""
    value = json.loads(json.dumps(value, default=str))
    if option == "labels":
        return {label_key(label) for label in value or ()}
    if option in ("positive", "assume"):
        return label_key(value)
    if option in ("max_error", "max_miss", "cost") and isinstance(value, list):
        return {label_key(label): rate for label, rate in value}
    return sorted(value, key=repr) if isinstance(value, list) else value
