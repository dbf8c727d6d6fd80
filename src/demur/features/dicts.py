"""Single rows, given as dicts from column name to value."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import hypot
from operator import itemgetter
from types import NoneType
from typing import Any

from demur.errors import MAX_NESTING, InputError, nested_too_deeply
from demur.features.cells import name_key, parse
from demur.features.codes import MAX_EXACT

SCALARS = frozenset({float, int, str, bool, NoneType})


class PlainRows:
    """A fast path for the rows that have just the given keys, each with an ordinary number."""

    def __init__(self, keys: Sequence[Any]) -> None:
        self._width, self._values = len(keys), tuple_getter(keys)

    def numbers(self, row: Mapping[Any, Any]) -> Sequence[float] | None:
        """The row's values in the order of the keys, or None if it is not such a row."""
        if type(row) is not dict or len(row) != self._width:
            return None
        try:
            numbers = self._values(row)
            return numbers if hypot(*numbers) < MAX_EXACT else None  # Checks types and sizes.
        except (LookupError, TypeError, ValueError, OverflowError):
            return None


def tuple_getter(keys: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`itemgetter`, but it gives a tuple for any number of keys."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return partial(_items, keys)  # Unlike a lambda, it can be pickled.


def _items(keys: Sequence[Any], items: Any) -> tuple[Any, ...]:
    return (items[keys[0]],) if keys else ()


def twice(name: Any, other: Any) -> InputError:
    """The error for two spellings of one column in a row."""
    return InputError(f"{name!r} and {other!r} name the same column: case and spaces do not count")


def flattened(row: Mapping[Any, Any], depth: int = 1) -> Mapping[Any, Any]:
    """The row with its nested objects as dotted names: {"a": {"b": 1}} becomes {"a.b": 1}."""
    if not isinstance(row, dict | Mapping):
        if not hasattr(row, "to_dict"):  # A pandas Series has it.
            raise InputError(f"a row must be a dict of its cells, not {type(row).__name__}")
        row = row.to_dict()
    if SCALARS.issuperset(map(type, row.values())):
        return row
    objects = {kind for kind in {*map(type, row.values())} - SCALARS if issubclass(kind, Mapping)}
    if not objects:
        return row
    if depth >= MAX_NESTING:
        raise nested_too_deeply()
    flat = {}
    for name, value in row.items():
        if type(value) in objects:
            inner = flattened(value, depth + 1)
            flat.update({f"{name}.{key}": cell for key, cell in inner.items()})
        else:
            flat[name] = value
    return flat


def parents(name: str) -> Iterator[str]:
    """The names of the objects that enclose a column: "a" and "a.b" for "a.b.c"."""
    while name := name.rpartition(".")[0]:
        yield name


def is_within(name: Any, keys: Container[str]) -> bool:
    """Whether `keys` has the `name_key` of this column, or of an object that encloses it."""
    key = name_key(name)
    return key in keys or ("." in key and any(parent in keys for parent in parents(key)))


def expanded(names: Iterable[str], seen: Iterable[str]) -> list[str]:
    """The names, with each object replaced by its columns among those that a model has `seen`.

    States that 0.2.0 began on Parquet or Arrow saved the name of a struct, not those of its fields.
    """
    inside: dict[str, list[str]] = {}
    keys = set()
    for name in seen:
        keys.add(name_key(name))
        for parent in parents(name_key(name)):
            inside.setdefault(parent, []).append(name)
    objects = {key: columns for key, columns in inside.items() if key not in keys}
    return [column for name in names for column in objects.get(name_key(name), [name])]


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
