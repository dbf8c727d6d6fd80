"""The metadata that declares an option, and the base class of learners' configurations.

This module and `config` import nothing heavy, since the command line reads them for `--help`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import cache
from typing import Any

from demur.learners.flags import Flag

Check = Callable[[str, Any], Any]
"""Takes an option's name and value, and gives the value as JSON or raises `InputError`."""


class Names(Enum):
    """Where an option's value names labels or columns, whose spelling can vary or be changed."""

    LABEL = auto()
    LABEL_LIST = auto()
    LABEL_PAIRS = auto()
    """If the value is a list, each item is a label and a number."""
    COLUMN = auto()
    COLUMN_LIST = auto()
    COLUMN_ROLES = auto()
    """The value is a mapping from columns to their roles."""


@dataclass(frozen=True)
class Option:
    """The description of a configuration's field, attached to it with `typing.Annotated`."""

    help: str
    flag: Flag | None = None
    """How the command line takes the option, if it does."""
    check: Check = lambda name, value: value
    changeable: bool = False
    """Whether `set` may change it on a model that has learned."""
    names: Names | None = None
    hidden: bool = False
    """Whether it is a secret, which is saved but never shown."""
    saved: bool = True
    """False for a Python object, which stays out of a learner's `options`."""


@dataclass(eq=False, repr=False)
class Config:
    """A learner's options, checked and converted to JSON values when it is constructed.

    Each field of a subclass is annotated with an `Option`. Checks that span several fields extend
    `__post_init__`. Checking a value that has already been checked must not change it.

    Subclasses ask for no `__repr__`, which would print secrets, and no `__eq__`, since each method
    that `dataclass` generates adds to the start-up of every command.
    """

    def __post_init__(self) -> None:
        for name, option in self.declared().items():
            setattr(self, name, option.check(name, getattr(self, name)))

    @classmethod
    @cache
    def declared(cls) -> Mapping[str, Option]:
        """Each option's description, by its name."""
        return {field.name: field.type.__metadata__[0] for field in fields(cls)}  # type: ignore[union-attr]

    def as_options(self) -> dict[str, Any]:
        """The options as a state saves them."""
        return {name: getattr(self, name) for name, each in self.declared().items() if each.saved}
