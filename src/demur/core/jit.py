"""Kernels: the compiled entry points that Python calls, each with a cache file on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

from demur.core._numba.compiler import cached_kernel, machine_code, while_compiling
from demur.core._numba.fanout import FieldCall, fan_out

__all__ = ["FieldCall", "fan_out", "kernel", "kernel_for", "machine_code", "while_compiling"]

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile an entry point from Python, and cache it on disk where some folder is writable."""
    # Numba's cache watches only the kernel's own file, and would go stale when a callee changes.
    function.__qualname__ += f"_{_sources_digest()}"
    return cached_kernel(function)


@cache
def kernel_for(function: F, state_class: type) -> F:
    """Return a copy of a kernel that has its own cache file for one class of state.

    In a shared file, processes that compile different learners at once could swap their entries.
    """
    copy: Any = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ += f"_{state_class.__module__}.{state_class.__name__}"
    return kernel(copy)


@cache
def _sources_digest() -> str:
    """Return a digest of every subpackage that holds compiled code."""
    digest = hashlib.sha256()
    for folder in sorted(Path(__file__).parents[1].iterdir()):
        sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
        if any(b"@step" in source or b"@kernel" in source for source in sources):
            digest.update(b"".join(sources))
    return digest.hexdigest()[:12]
