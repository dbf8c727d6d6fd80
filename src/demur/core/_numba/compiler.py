"""Compiles steps and kernels with Numba, and caches kernels on disk."""

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import numba
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys
from numba.extending import overload

from demur.core import steps
from demur.core._numba.linking import KernelCompiler, StepCompiler

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Without the runtime a step cannot allocate, and pays no reference counts on its state's arrays.
_STEP_OPTIONS = _OPTIONS | {"_nrt": False, "pipeline_class": StepCompiler}
_COMPILING = threading.Lock()  # Held while the garbage collector has other thresholds.


def overload_step(function: Any, choose: steps.Choice) -> None:
    """Compile calls of `function` as the step that `choose` returns for their argument types."""
    overload(function, jit_options=_STEP_OPTIONS, strict=False)(choose)


steps.register_with(overload_step)


def cached_kernel(function: Any) -> Any:
    """Return a lazily compiled kernel, which is cached on disk where some folder is writable."""
    compiled = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)
    return compiled


def machine_code(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's entry point, which does not check the types that it is called with.

    Each of `arguments` is a Numba type, or an example of a value.
    """
    signature = tuple(
        each if isinstance(each, numba.types.Type) else numba.typeof(each) for each in arguments
    )
    with _COMPILING:
        # Compiling makes millions of objects. Search each for cycles only once, while it is young.
        thresholds = gc.get_threshold()
        gc.set_threshold(50_000, 1 << 30)
        try:
            return _on_a_large_stack(compiled.compile, signature)
        finally:
            gc.set_threshold(*thresholds)


def _on_a_large_stack(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function, with room for all its nested calls in one block of CPython's frame stack.

    Blocks have 16 kB unless a frame needs more, and one is mapped and unmapped at every call across
    its edge. A compilation would do that 200,000 times.
    """
    return function(argument)


_on_a_large_stack.__code__ = _on_a_large_stack.__code__.replace(co_stacksize=1 << 17)


@contextmanager
def announcing(notice: Callable[[bool], AbstractContextManager[Any]]) -> Iterator[None]:
    """Listen to Numba's events for `jit.while_compiling`."""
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


class _ReadOnlyLocator(UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR if it has been filled and cannot be written, which Numba would pass over."""

    def ensure_cache_path(self) -> None:
        os.listdir(self.get_cache_path())


class _CacheFiles(CompileResultCacheImpl):
    _locator_classes = (_ReadOnlyLocator, *CompileResultCacheImpl._locator_classes)


class _Cache(FunctionCache):
    """Numba's cache, except that a damaged file or a full disk costs only a compilation."""

    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code, or None if there is none or it cannot be read."""
        # Numba's own method first imports all that it could compile, even SciPy, which is slow.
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
        """Cache the code, if the disk allows."""
        with suppress(OSError):
            super().save_overload(*signature_and_code)
