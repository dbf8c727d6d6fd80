"""A step that calls a different function on each of several fields of a state.

Numba cannot loop over functions, so the calls are unrolled as the step is compiled.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from demur.core._numba.compiler import overload_step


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

    @intrinsic
    def unrolled(typing: Any, state: Any, arguments: Any) -> Any:
        resolved = []
        for function, field, constants in calls:
            callee = typing.resolve_value_type(function)
            given = typing.resolve_getattr(state, field), *arguments, *[types.intp] * len(constants)
            resolved.append((callee, typing.resolve_function_type(callee, given, {})))

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            shared, any_true = cgutils.unpack_tuple(builder, values[1]), cgutils.false_bit
            for (_, field, constants), (callee, signature) in zip(calls, resolved, strict=True):
                part = context.get_getattr(state, field)(context, builder, state, values[0], field)
                extra = [context.get_constant(types.intp, constant) for constant in constants]
                result = context.get_function(callee, signature)(builder, [part, *shared, *extra])
                if isinstance(signature.return_type, types.Boolean | types.Integer):
                    any_true = builder.or_(any_true, cgutils.is_not_null(builder, result))
            return any_true

        return types.boolean(state, arguments), emit

    overload_step(call_all, lambda *_: lambda state, *arguments: unrolled(state, arguments))
    return call_all
