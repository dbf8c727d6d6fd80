"""The only module that knows how Numba compiles and caches."""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.extending import overload

from demur.core import steps

F = TypeVar("F", bound=Callable[..., Any])


# Bytes of bytecode, about a dozen lines. LLVM overrates the cost of passing arrays, and would not
# inline such steps. Inlining all steps makes one huge function, which takes it a minute.
_SMALL = 700


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is only ever linked into a kernel, and optimised there.

    Numba would optimise it and make machine code again at each level of calls, which takes more
    than a third of a compilation.
    """

    is_small = False

    def finalize(self) -> None:
        # Not by Numba's flag, which would compile a step again for each setting of its caller's.
        for function in self._final_module.functions if self.is_small else ():
            if not function.is_declaration:
                function.add_function_attribute("alwaysinline")
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


class _StepCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")

    def compile_extra(self, function: Any) -> Any:
        self.state.library.is_small = len(function.__code__.co_code) <= _SMALL
        return super().compile_extra(function)


# Without the runtime a step cannot allocate, and pays no reference counts on its state's arrays.
STEP_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _StepCompiler,
}


steps.register_with(
    lambda function, choose: overload(function, jit_options=STEP_OPTIONS, strict=False)(choose)
)


def kernel(function: F) -> F:
    """Compile an entry point from Python, and cache it on disk where some folder is writable."""
    # Numba's cache watches only the kernel's own file, and would go stale when a callee changes.
    function.__qualname__ += f"_{_sources_digest()}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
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
