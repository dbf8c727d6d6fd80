"""Kernels: how Numba compiles them, and caches them on disk."""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import overload

from demur.core import steps
from demur.core.linking import KernelCompiler, StepCompiler

F = TypeVar("F", bound=Callable[..., Any])


_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime a step cannot allocate, and pays no reference counts on its state's arrays.
STEP_OPTIONS = _OPTIONS | {"_nrt": False, "pipeline_class": StepCompiler}


steps.register_with(
    lambda function, choose: overload(function, jit_options=STEP_OPTIONS, strict=False)(choose)
)


def kernel(function: F) -> F:
    """Compile an entry point from Python, and cache it on disk where some folder is writable."""
    # Numba's cache watches only the kernel's own file, and would go stale when a callee changes.
    function.__qualname__ += f"_{_sources_digest()}"
    compiled = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all that it could compile, SciPy too. Loading needs none of it.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, *signature_and_code: Any) -> None:
        with suppress(OSError):
            super().save_overload(*signature_and_code)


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


def machine_code(compiled: Any, *argument_types: Any) -> Callable[..., Any]:
    """The kernel for these types, which it does not check when it is called."""
    collects = gc.isenabled()
    gc.disable()  # Compiling makes millions of objects that stay, and are no use to examine.
    try:
        return compiled.compile(argument_types)
    finally:
        if collects:
            gc.enable()


@contextmanager
def while_compiling(notice: Callable[[bool], AbstractContextManager[Any]]) -> Iterator[None]:
    """Hold `notice(cached)` open while a kernel compiles, and not while the cache serves one.

    `cached` is whether the kernel has a folder in which to keep its code for later runs.
    """
    held = ExitStack()

    class Listener(event.Listener):
        depth = 0  # A kernel's callees compile within it.

        def on_start(self, started: Any) -> None:
            self.depth += 1
            if self.depth == 1:
                held.enter_context(notice(started.data["dispatcher"].stats.cache_path is not None))

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            if self.depth == 0:
                held.close()

    with held, event.install_listener("numba:compile", Listener()):
        yield
