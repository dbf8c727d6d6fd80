"""The only module that knows how Numba compiles and caches."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.types.containers import StructRef
from numba.experimental import structref
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Without the runtime a step cannot allocate, and pays no reference counts on its state's arrays.
STEP_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": True,
}


def step(function: F) -> F:
    """Mark a function that compiled code may call. Called from Python, it stays plain Python.

    A step allocates nothing and cannot return a bare array. Only another step may call one that
    returns a tuple of arrays.
    """
    return register_jitable(**STEP_OPTIONS)(function)


def kernel(function: F) -> F:
    """Compile an entry point from Python, and cache it on disk where some folder is writable."""
    # Numba's cache watches only the kernel's own file, and would go stale when a callee changes.
    function.__qualname__ += f"_{_sources_digest()}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


@cache
def kernel_for(function: F, state_class: type) -> F:
    """A kernel with a cache file of its own for one class of state.

    In a shared file, processes that compile different learners at once could swap their entries.
    """
    copy: Any = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ += f"_{state_class.__module__}.{state_class.__name__}"
    return kernel(copy)


@cache
def _sources_digest() -> str:
    """A digest of every subpackage that holds compiled code."""
    digest = hashlib.sha256()
    for folder in sorted(Path(__file__).parents[1].iterdir()):
        sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
        if any(b"@step" in source or b"@kernel" in source for source in sources):
            digest.update(b"".join(sources))
    return digest.hexdigest()[:12]


def bind(compiled: Any, *example: Any) -> Callable[..., Any]:
    """The kernel's machine code for arguments typed like `example`. It checks no types."""
    return compiled.compile(tuple(numba.typeof(argument) for argument in example))


@structref.register
class _BoxType(StructRef):
    pass


class Box(structref.StructRefProxy):
    """Contents unpacked once, which a kernel then reads as `box.contents` at no cost per call."""


structref.define_proxy(Box, _BoxType, ["contents"])


def box(contents: Any) -> Any:
    """As a kernel, wrap nested tuples of arrays, which stay shared with the caller."""
    return Box(contents)


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if anything has to be compiled, and not if the cache serves it all."""

    class Listener(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                announce()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
