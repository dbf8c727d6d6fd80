"""Links a kernel with all its steps, and optimises them once, as a whole.

Numba would optimise each step and make machine code for it again at each level of calls, which
takes more than a third of a compilation.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Bytes of bytecode, about a dozen lines. LLVM overrates the cost of passing arrays, and would not
# inline such steps. Inlining all steps makes one huge function, which takes it a minute.
_SMALL = 700


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is only ever linked into a kernel."""

    is_small = False
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        """Optimise just enough to make linking quick. Numba's method also visits declarations."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def finalize(self) -> None:
        """Mark a small step for inlining, and generate no machine code."""
        # Numba's own inlining flag would compile a step again for each caller's setting of it.
        for function in self._final_module.functions if self.is_small else ():
            if not function.is_declaration:
                function.add_function_attribute("alwaysinline")
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Return a null pointer, since a step has no machine code of its own."""
        return 0

    @property
    def codegen(self) -> Any:
        """A stand-in for the code generator, since a step needs no Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _KernelLibrary(JITCodeLibrary):
    """A kernel's code, into which all its steps are linked."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        """Link every step that the kernel reaches, and then optimise the whole."""
        order: dict[Any, None] = {}

        def add(library: Any) -> None:
            if library not in order:
                if isinstance(library, _StepLibrary):
                    for callee in library._linking_libraries:
                        add(callee)
                order[library] = None

        for library in self._linking_libraries:
            add(library)
        # Callers first: LLVM links only the functions that are already called.
        self._linking_libraries = list(reversed(order))
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Give steps internal linkage, so that LLVM can drop their unused arguments."""
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class StepCompiler(Compiler):
    """The compiler pipeline for a step."""

    def compile_extra(self, function: Any) -> Any:
        """Compile a function into a step library."""
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")
        self.state.library.is_small = len(function.__code__.co_code) <= _SMALL
        return super().compile_extra(function)


class KernelCompiler(Compiler):
    """The compiler pipeline for a kernel."""

    def compile_extra(self, function: Any) -> Any:
        """Compile a function into a kernel library."""
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
