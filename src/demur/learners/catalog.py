"""Finding a learner's class by the name that `--learner` and state files use."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from demur.errors import InputError
from demur.learners.base import Learner


def learner_named(name: str) -> type[Learner]:
    """A built-in learner, or any subclass of `Learner` that the program has defined."""
    return subclass_named(Learner, "demur.learners", name)


def subclass_named(base: type, package: str, name: str) -> Any:
    """The subclass of `base` that has this `name`, importing the package's modules as needed."""
    import_module(f"{package}.classifier")
    if name not in _named_subclasses(base):  # The papers' learners are slow to import.
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    if name not in (found := _named_subclasses(base)):
        raise InputError(f"no learner is called {name!r}. There are: {', '.join(sorted(found))}")
    return found[name]


def _named_subclasses(base: type) -> dict[str, Any]:
    return {vars(each)["name"]: each for each in _subclasses(base) if "name" in vars(each)}


def _subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)
