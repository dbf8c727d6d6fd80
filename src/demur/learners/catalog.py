"""The public learners, found by their names."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from demur import learners
from demur.errors import InputError
from demur.models.model import Model


def learner_named(name: str) -> type[Model]:
    """A built-in learner, or any subclass of `Model` that the program has defined."""
    import_module("demur.learners.classifier")
    if name not in _defined():  # Some learners are slow to import.
        for module in pkgutil.iter_modules(learners.__path__, "demur.learners."):
            import_module(module.name)
    if name not in (defined := _defined()):
        raise InputError(f"no learner is called {name!r}. There are: {', '.join(sorted(defined))}")
    return defined[name]


def _defined() -> dict[str, type[Model]]:
    return {learner.name: learner for learner in _subclasses(Model) if "name" in vars(learner)}


def _subclasses(base: Any) -> Iterator[type[Model]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
