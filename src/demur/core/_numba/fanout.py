"""A step that calls a different function on each of several fields of a state.

Numba cannot loop over functions, so the calls are unrolled as the step is compiled.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def unrolled(calls: Sequence[tuple[Any, str, tuple[int, ...]]]) -> Callable[..., Any]:
    """Return the function to compile for `jit.fan_out`."""

    @intrinsic
    def call_all(typing: Any, state: Any, arguments: Any) -> Any:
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

    return lambda state, *arguments: call_all(state, arguments)
