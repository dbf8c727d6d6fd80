"""Single rows, given as dicts from column name to value."""

from collections.abc import Mapping
from math import hypot
from typing import Any

from demur.errors import MAX_NESTING, InputError, nested_too_deeply
from demur.features.cells import HUGE, name_key, parse


def plain_numbers(row: Mapping[Any, Any], keys: list[Any]) -> list[float] | None:
    """The quick way through the usual row: a dict with just these keys, and a number for each."""
    if type(row) is not dict or len(row) != len(keys):
        return None
    try:
        numbers = [*map(row.__getitem__, keys)]
        return numbers if hypot(*numbers) < HUGE else None  # One call checks types and sizes.
    except (LookupError, TypeError, ValueError, OverflowError):
        return None


def twice(name: Any, other: Any) -> InputError:
    return InputError(f"{name!r} and {other!r} name the same column: case and spaces do not count")


def flattened(row: Mapping[Any, Any], depth: int = 1) -> Mapping[Any, Any]:
    """The row with {"a": {"b": 1}} as {"a.b": 1}."""
    if not isinstance(row, dict | Mapping):
        if not hasattr(row, "to_dict"):  # A pandas Series has it.
            raise InputError(f"a row must be a dict of its cells, not {type(row).__name__}")
        row = row.to_dict()
    if dict not in map(type, row.values()):
        return row
    if depth >= MAX_NESTING:
        raise nested_too_deeply()
    flat = {}
    for name, value in row.items():
        if type(value) is dict:
            inner = flattened(value, depth + 1)
            flat.update({f"{name}.{key}": cell for key, cell in inner.items()})
        else:
            flat[name] = value
    return flat


def spelled_once(row: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """The row with one spelling of each column. Of two, one must hold a missing cell."""
    if len({*map(name_key, row)}) == len(row):
        return row
    kept: dict[str, Any] = {}
    for name, value in row.items():
        other = kept.setdefault(name_key(name), name)
        if other != name and parse(value) is not None:
            if parse(row[other]) is not None:
                raise twice(other, name)
            kept[name_key(name)] = name
    return {name: row[name] for name in kept.values()}
