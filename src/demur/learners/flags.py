"""How options are written on the command line: their groups, and parsers for their text."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from demur.errors import InputError


class Group(Enum):
    """A section of `--help`."""

    TARGETS = "Targets and feedback"
    CLOCK = "Time and late labels"
    LEARNER = "Learner"


class Parser(NamedTuple):
    """The type that the argument parser gives for a flag, and its conversion to an option."""

    type: Any
    convert: Callable[[str, Any], Any] = lambda flag, value: value
    """Takes the flag's name, for messages, and its value."""


class Flag(NamedTuple):
    """An option's flag on the command line."""

    group: Group
    parser: Parser = Parser(str)
    help: str | None = None
    """Needed only where the option's own help would not fit the command line's syntax."""
    name: str | None = None
    """By default the option's name, with hyphens."""


def share(flag: str, text: str) -> float:
    """Parse a rate that is written as a fraction or as a percentage."""
    try:
        # Dividing a float would make 1.1% differ from 0.011, and so contradict a saved state.
        return float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    except ValueError:
        raise InputError(f"{flag} takes a rate such as 0.05 or 5%, not {text!r}") from None


def pairs(flag: str, form: str | None, items: list[str], last: bool = False) -> dict[Any, str]:
    """Parse NAME=VALUE items, cut at the first equals sign or else the `last`.

    `form` is shown for an item without one. If it is None, such an item is a value named None.
    """
    found: dict[str | None, str] = {}
    for item in items:
        name, equals, value = item.rpartition("=") if last else item.partition("=")
        if form and not equals:
            raise InputError(f"{flag} takes {form}")
        if found.setdefault(name if equals else None, value) != value:
            raise InputError(f"{flag} is given twice{f' for {name!r}' if equals else ''}")
    return found


def comma_separated(items: list[str]) -> list[str]:
    """The names in a repeatable flag whose values may also be lists such as a,b."""
    return [name.strip() for name in ",".join(items).split(",")]


def or_none(parser: Parser) -> Parser:
    """A parser that also takes the word none, for the option's value None."""

    def convert(flag: str, value: str | list[str]) -> Any:
        words = {item.strip().lower() for item in ([value] if isinstance(value, str) else value)}
        return None if words == {"none"} else parser.convert(flag, value)

    return Parser(parser.type, convert)


def _whole_number(flag: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{flag} takes a whole number or none, not {text!r}") from None


def _rates(flag: str, items: list[str]) -> float | dict[str | None, float]:
    rates = {name: share(flag, text) for name, text in pairs(flag, None, items, last=True).items()}
    return rates[None] if rates.keys() == {None} else rates


def _costs(flag: str, items: list[str]) -> dict[str, float]:
    form = "LABEL=NUMBER, as in fraud=20"
    costs = pairs(flag, form, items, last=True)
    try:
        return {label: float(text) for label, text in costs.items()}
    except ValueError:
        raise InputError(f"{flag} takes {form}, not {' '.join(items)!r}") from None


def _roles(flag: str, items: list[str]) -> dict[str, str]:
    return pairs(flag, "COLUMN=ROLE, as in zip=category", items, last=True)


TEXT = Parser(str)
INTEGER = Parser(int)
NUMBER = Parser(float)
SWITCH = Parser(bool)
NEGATED_SWITCH = Parser(bool, lambda flag, given: not given)
REPEATED = Parser(list[str])
NAMES = Parser(list[str], lambda flag, items: comma_separated(items))
LIMIT = or_none(Parser(str, _whole_number))
RATE = Parser(str, share)
RATES = Parser(list[str], _rates)
COSTS = Parser(list[str], _costs)
ROLES = Parser(list[str], _roles)
