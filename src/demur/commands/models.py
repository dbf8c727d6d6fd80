"""The model that a run's settings ask for."""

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
from demur.learners.base import Learner
from demur.learners.catalog import learner_named
from demur.learners.options import same_value, with_columns_resolved
from demur.runtime.runtime import Runtime


def learner_class(settings: Settings) -> type[Learner]:
    """The kind of learner that a new model gets."""
    return learner_named(_learner_name(settings) or "default")


def new_learner(settings: Settings, source: io.Source | None) -> Learner:
    """A blank learner. Without a `source`, columns are named as the options spell them."""
    learner = learner_class(settings)
    options = _options(learner, settings, source)
    if settings.asking and "feedback" in learner.config_class.declared():
        options.setdefault("feedback", "reviewed")
    takes_names = "labels" in learner.config_class.declared()
    if takes_names and not options.get("labels") and learner.needs_label_names(options):
        options["labels"] = _label_names(settings, settings.label, Labels(learner.max_labels))
    return _build(learner, options)


def check_agrees(model: Learner, settings: Settings, source: io.Source | None) -> None:
    """Refuse any option that differs from the one a saved model was built with."""
    if (name := _learner_name(settings)) not in (None, model.name):
        raise contradiction("learner", name, model.name)
    given = _options(type(model), settings, source)
    asked = _build(type(model), model.options | given).options if given else {}
    if isinstance(given.get("labels"), dict) and "label_descriptions" in asked:
        given["label_descriptions"] = asked["label_descriptions"]
    for option in given:
        if not same_value(option, asked[option], model.options[option]):
            raise contradiction(option, asked[option], model.options[option])


def _learner_name(settings: Settings) -> str | None:
    return settings.learner or ("score" if settings.options.keys() & {"score", "scores"} else None)


def _options(
    learner: type[Learner], settings: Settings, source: io.Source | None
) -> dict[str, Any]:
    taken, options = learner.config_class.declared(), dict(settings.options)
    if refused := [flag(option) for option in options if option not in taken]:
        raise InputError(f"the {learner.name} learner does not take {', '.join(refused)}")
    if settings.seed is not None and "seed" in taken:
        options["seed"] = settings.seed
    return options if source is None else with_columns_resolved(options, source.resolve)


def _build(learner: type[Learner], options: dict[str, Any]) -> Learner:
    with named_by_flags(learner):
        return learner.from_options(options)


@contextmanager
def named_by_flags(learner: type[Learner]) -> Iterator[None]:
    """Have errors name the flag in place of the keyword."""
    taken = learner.config_class.declared()
    try:
        yield
    except InputError as error:
        keywords = r"\b[a-z]+_[a-z]+\b"
        message = re.sub(keywords, lambda m: flag(m[0]) if m[0] in taken else m[0], str(error))
        raise type(error)(message) from None


def all_labels(runtime: Runtime, settings: Settings, layout: Layout, reading: Any) -> list[Any]:
    """The labels that get a column under `--probabilities`.

    They are found before the run, since an output table cannot gain a column later.
    """
    if not settings.probabilities:
        return []
    names = list(runtime.learner.labels.names)
    if layout.label and not settings.piped:
        found = _label_names(
            replace(settings, reading=reading), layout.label, runtime.learner.labels
        )
        names += [runtime.renamed(name) for name in found]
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
