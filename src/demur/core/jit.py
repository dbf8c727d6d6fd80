"""Kernels: the compiled entry points that Python calls, each with a cache file on disk.

Numba is imported only when a kernel is first needed, so a model can be loaded and read without it.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast

from demur.core.steps import dispatch

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Mark an entry point from Python. Its first call compiles it, or reads it from the cache."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return kernel_for(function)(*arguments)

    return cast(F, call)


@cache
def kernel_for(function: F, state_class: type | None = None) -> F:
    """Return a function as a kernel, which is cached on disk where some folder is writable.

    Each class of state has its own cache file. In a shared one, processes that compile different
    learners at once could swap their entries.
    """
    from demur.core._numba.compiler import cached_kernel

    copy: Any = FunctionType(function.__code__, function.__globals__)
    if state_class:
        copy.__qualname__ += f"_{state_class.__module__}.{state_class.__name__}"
    # Numba's cache watches only the kernel's own file, and would go stale when a callee changes.
    copy.__qualname__ += f"_{_sources_digest()}"
    return cached_kernel(copy)


def while_compiling(
    notice: Callable[[bool], AbstractContextManager[Any]],
) -> AbstractContextManager[None]:
    """Hold `notice(cached)` open while a kernel compiles, and not while the cache serves one.

    `cached` is whether the kernel has a folder in which to keep its code for later runs.
    """
    from demur.core._numba.compiler import announcing

    return announcing(notice)


class FieldCall(NamedTuple):
    """The call `function(state.<field>, *arguments, *constants)`."""

    function: Callable[..., Any]
    field: str
    constants: tuple[int, ...] = ()


def fan_out(calls: Sequence[FieldCall]) -> Callable[..., bool]:
    """Return a step that makes all the calls in order, and says whether any returned True."""

    def call_all(state: Any, *arguments: Any) -> bool:
        results = [
            function(getattr(state, field), *arguments, *constants)
            for function, field, constants in calls
        ]
        return any(results)

    def compiled(*_: Any) -> Callable[..., Any]:
        from demur.core._numba.fanout import unrolled

        return unrolled(calls)

    dispatch(call_all, compiled)
    return call_all


@cache
def _sources_digest() -> str:
    """Return a digest of every subpackage that holds compiled code."""
    digest = hashlib.sha256()
    for folder in sorted(Path(__file__).parents[1].iterdir()):
        sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
        if any(b"@step" in source or b"@kernel" in source for source in sources):
            digest.update(b"".join(sources))
    return digest.hexdigest()[:12]
