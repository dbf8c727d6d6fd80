"""Links a kernel with all its steps, and optimises them once, as a whole.

Numba would optimise each step and make machine code for it again at each level of calls, which
takes more than a third of a compilation.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Bytes of bytecode, about a dozen lines. Such steps are always inlined, and others never. LLVM
# would overrate the cost of passing arrays to the small ones. It would inline a large one that has
# a single caller, and optimise its body again at each level of calls.
_SMALL = 700


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is only ever linked into a kernel."""

    is_small = False
    code: llvm.ModuleRef
    _linking_libraries: list[Any]

    def add_ir_module(self, module: Any) -> None:
        """Keep the step's code, optimised just enough to make linking quick."""
        # Numba's own inlining flag would compile a step again for each caller's setting of it.
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "weak_odr"
                function.attributes.add("alwaysinline" if self.is_small else "noinline")
        self.code = llvm.parse_assembly(str(module))
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self.code, _pass_builder(super().codegen))

    def finalize(self) -> None:
        """Generate no machine code."""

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
        reached: dict[Any, None] = {}

        def add(library: Any) -> None:
            if library not in reached:
                reached[library] = None
                if isinstance(library, _StepLibrary):
                    for callee in library._linking_libraries:
                        add(callee)

        for library in self._linking_libraries:
            add(library)
        self._linking_libraries = [x for x in reached if not isinstance(x, _StepLibrary)]
        if steps := [x.code for x in reached if isinstance(x, _StepLibrary)]:
            self._final_module.link_in(_linked(steps))
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Give steps internal linkage, so that LLVM can drop their unused arguments."""
        for function in self._final_module.functions:
            if function.linkage in (llvm.Linkage.weak_odr, llvm.Linkage.linkonce_odr):
                function.linkage = llvm.Linkage.internal
        builder = _pass_builder(self.codegen)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


def _linked(modules: list[llvm.ModuleRef]) -> llvm.ModuleRef:
    """Return one module with a copy of all these.

    Each link scans the whole of its destination, so linking them in turn would take quadratic time.
    """
    if len(modules) == 1:
        return modules[0].clone()
    whole = _linked(modules[: len(modules) // 2])
    whole.link_in(_linked(modules[len(modules) // 2 :]))
    return whole


def _pass_builder(codegen: Any) -> llvm.PassBuilder:
    """Return LLVM's level 2 without loop unrolling. More takes longer, and gains about 1%."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = False
    return llvm.create_pass_builder(_machine(*codegen.magic_tuple()), options)


@cache
def _machine(triple: str, processor: str, features: str) -> llvm.TargetMachine:
    return llvm.Target.from_triple(triple).create_target_machine(processor, features)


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
