"""Steps: the functions that compiled code may call.

Marking one does not import Numba, which commands that only read a state never need. The marked
functions are handed to Numba when a kernel first needs it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Choice = Callable[..., Any]
"""Given the Numba types of a call's arguments, the function to compile for it."""

_early: list[tuple[Any, Choice]] = []
_register: Callable[[Any, Choice], Any] | None = None


def step(function: F) -> F:
    """Mark a function that compiled code may call. Called from Python, it stays plain Python.

    A step allocates nothing and cannot return a bare array. Only another step may call one that
    returns a tuple of arrays.
    """
    dispatch(function, lambda *arguments, **keywords: function)
    return function


def dispatch(function: Any, choose: Choice) -> None:
    """Have compiled code that calls `function` run the step that `choose` gives."""
    if _register:
        _register(function, choose)
    else:
        _early.append((function, choose))


def register_with(register: Callable[[Any, Choice], Any]) -> None:
    """Pass every step to `register`, both those marked so far and those marked later."""
    global _register
    _register = register
    for marked in _early:
        register(*marked)
