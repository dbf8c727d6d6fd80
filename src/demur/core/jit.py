"""The only module that knows how Numba compiles and caches."""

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
from numba.core.types.containers import StructRef
from numba.experimental import structref
from numba.extending import intrinsic, overload

from demur.core import steps
from demur.core.steps import step as step

F = TypeVar("F", bound=Callable[..., Any])


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is only ever linked into a kernel, and optimised there.

    Numba would optimise it and make machine code again at each level of calls, which takes more
    than a third of a compilation.
    """

    def finalize(self) -> None:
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


# Without the runtime a step cannot allocate, and pays no reference counts on its state's arrays.
STEP_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": True,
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

    def load_overload(self, *signature_and_context: Any) -> Any:
        try:
            return super().load_overload(*signature_and_context)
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


def bind(compiled: Any, *example: Any) -> Callable[..., Any]:
    """The kernel's machine code for arguments typed like `example`. It checks no types."""
    return compiled.compile(tuple(numba.typeof(argument) for argument in example))


@structref.register
class _BoxType(StructRef):
    pass


class Box(structref.StructRefProxy):
    """Contents unpacked once, which a kernel then reads through `pointer_to`."""


structref.define_proxy(Box, _BoxType, ["contents"])


def box(contents: Any) -> Any:
    """As a kernel, wrap nested tuples of arrays, which stay shared with the caller."""
    return Box(contents)


@intrinsic
def pointer_to(_: Any, boxed: Any) -> Any:
    """For a step to read as `pointer[0]`. A kernel would count a reference to every array."""
    pointer = numba.types.CPointer(boxed.field_dict["contents"])

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        memory = context.make_helper(builder, boxed, arguments[0]).meminfo
        data = context.nrt.meminfo_data(builder, memory)
        return builder.bitcast(data, context.get_value_type(pointer))

    return pointer(boxed), generate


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
