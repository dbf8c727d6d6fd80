"""The locks that make adapters safe to share between threads."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

F = TypeVar("F", bound=Callable[..., Any])

# Kept apart from the adapters, whose attributes their libraries copy, compare and pickle.
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


def locked(method: F) -> F:
    """Decorate a method so that it holds its adapter's lock."""

    @wraps(method)
    def locking(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with _LOCKS.get(self) or _LOCKS.setdefault(self, RLock()):
            return method(self, *arguments, **keywords)

    return cast(F, locking)


class Locking:
    """A base for adapters whose methods are `locked`."""

    @locked
    def __getstate__(self) -> Any:
        """A copy made under the lock, since pickling goes on after it is released."""
        return deepcopy(super().__getstate__())
