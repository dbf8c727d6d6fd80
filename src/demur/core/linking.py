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

    def _optimize_functions(self, module: Any) -> None:
        """Just enough to make it quick to link. Numba would visit the declarations too."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def finalize(self) -> None:
        # Not by Numba's flag, which would compile a step again for each setting of its caller's.
        for function in self._final_module.functions if self.is_small else ():
            if not function.is_declaration:
                function.add_function_attribute("alwaysinline")
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


class _KernelLibrary(JITCodeLibrary):
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        order: dict[Any, None] = {}

        def add(library: Any) -> None:
            if library not in order:
                for callee in library._linking_libraries * isinstance(library, _StepLibrary):
                    add(callee)
                order[library] = None

        for library in self._linking_libraries:
            add(library)
        # Callers first: LLVM links only the functions that are already called.
        self._linking_libraries = list(reversed(order))
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Private steps can lose the arguments that they do not use: most words of most arrays."""
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class StepCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")
        self.state.library.is_small = len(function.__code__.co_code) <= _SMALL
        return super().compile_extra(function)


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
