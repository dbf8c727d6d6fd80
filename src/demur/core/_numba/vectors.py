"""Lowers the operations of `core.simd` to LLVM vector instructions.

Each is emitted where it is used. As an overload it would be compiled once for each signature.
"""

import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from demur.core import simd
from demur.core._numba.compiler import overload_step


def implement() -> None:
    """Compile `core.simd` and the arithmetic operators as vector instructions."""
    _define_where()
    _define_access(simd.load, simd.store)
    _define_access(simd.load_wide, simd.store_wide, types.float64)
    _define_binary([operator.add, operator.iadd], ir.IRBuilder.fadd)
    _define_binary([operator.sub, operator.isub], ir.IRBuilder.fsub)
    _define_binary([operator.mul, operator.imul], ir.IRBuilder.fmul)
    _define_binary([operator.truediv], ir.IRBuilder.fdiv)
    _define_binary([operator.lt], _comparison("<"), compares=True)
    _define_binary([operator.gt], _comparison(">"), compares=True)
    _define_binary([operator.ge], _comparison(">="), compares=True)
    _define_unary(operator.neg, lambda builder, value, _: builder.fneg(value))
    _define_unary(abs, _llvm_function("fabs"))
    _define_unary(simd.sqrt, _llvm_function("sqrt"))
    _define_unary(simd.floor, _llvm_function("floor"))
    _define_unary(simd.power_of_two, _build_power_of_two, of_scalar=_scalar_power_of_two)
    _define_unary(simd.least, _reduction(_build_smaller), reduces=True)
    _define_unary(simd.total, _reduction(ir.IRBuilder.fadd), reduces=True)


class _Vector(types.Type):
    """The Numba type of a SIMD vector."""

    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element} x {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    """The LLVM representation of a SIMD vector."""

    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _vector_among(*operands: Any) -> _Vector | None:
    return next((operand for operand in operands if isinstance(operand, _Vector)), None)


def _vector_of(element: Any) -> _Vector:
    return _Vector(element, simd.BYTES * 8 // element.bitwidth)


def _shuffle(builder: Any, value: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(value, value, mask)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: _Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.element)
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * vector.count)


def _define_where() -> None:
    def of_scalars(condition: Any, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false

    def result(condition: Any, if_true: Any, if_false: Any) -> _Vector | None:
        if not isinstance(condition, _Vector):
            return None
        return _vector_of(types.float32 if condition.count == 16 else types.float64)

    @lower_builtin(simd.where, _Vector, types.Any, types.Any)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen, other = (
            _broadcast(context, builder, values[at], signature.args[at], signature.return_type)
            for at in (1, 2)
        )
        return builder.select(values[0], chosen, other)

    type_callable(simd.where)(lambda _: result)
    overload_step(simd.where, lambda *given: None if _vector_among(*given) else of_scalars)


def _define_access(loader: Any, storer: Any, element: Any = None) -> None:
    """Compile a load and a store, whose lanes have the type `element` or else the cells' own."""

    def loaded(cells: Any, at: Any = None) -> _Vector | None:
        is_contiguous = isinstance(cells, types.Array) and cells.layout == "C"
        return _vector_of(element or cells.dtype) if is_contiguous else None

    def stored(cells: Any, lanes: Any, at: Any = None) -> Any:
        return types.none if loaded(cells) else None

    def address(context: Any, builder: Any, kinds: Any, values: Any, at: int) -> tuple[Any, Any]:
        """Return the block's address and type. Argument `at`, if given, is its number."""
        cells = kinds[0]
        block = context.get_value_type(
            _Vector(cells.dtype, _vector_of(element or cells.dtype).count)
        )
        data = context.data_model_manager[cells].get(builder, values[0], "data")
        place = builder.bitcast(data, block.as_pointer())
        if at < len(values):
            number = context.cast(builder, values[at], kinds[at], types.intp)
            place = builder.gep(place, [number], inbounds=True)
        return place, block

    @lower_builtin(loader, types.Array, types.VarArg(types.Integer))
    def read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, _ = address(context, builder, signature.args, values, 1)
        lanes = builder.load(place, align=4)
        return builder.fpext(lanes, context.get_value_type(signature.return_type))

    @lower_builtin(storer, types.Array, types.Any, types.VarArg(types.Integer))
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells, given = signature.args[:2]
        lanes = _broadcast(context, builder, values[1], given, _vector_of(element or cells.dtype))
        place, block = address(context, builder, signature.args, values, 2)
        builder.store(builder.fptrunc(lanes, block), place, align=4)
        return context.get_dummy_value()

    type_callable(loader)(lambda _: loaded)
    type_callable(storer)(lambda _: stored)


def _define_binary(functions: list[Any], build: Callable[..., Any], compares: bool = False) -> None:
    def result(a: Any, b: Any) -> _Vector | None:
        vector = _vector_among(a, b)
        return _Vector(types.boolean, vector.count) if vector and compares else vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector_among(*signature.args)
        assert vector is not None
        left, right = (
            _broadcast(context, builder, value, given, vector)
            for value, given in zip(values, signature.args, strict=True)
        )
        return build(builder, left, right)

    for function in functions:
        type_callable(function)(lambda _: result)
        for operands in (_Vector, _Vector), (_Vector, types.Any), (types.Any, _Vector):
            lower_builtin(function, *operands)(emit)


def _define_unary(
    function: Any, build: Callable[..., Any], reduces: bool = False, of_scalar: Any = None
) -> None:
    """Compile a function of lanes. A scalar runs `of_scalar`, or else the Python definition."""

    def result(lanes: Any) -> Any:
        if not isinstance(lanes, _Vector):
            return None
        return lanes.element if reduces else lanes

    @lower_builtin(function, _Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, values[0], signature.args[0])

    type_callable(function)(lambda _: result)
    if not isinstance(function, BuiltinFunctionType):
        scalar = of_scalar or function
        overload_step(function, lambda lanes: None if _vector_among(lanes) else scalar)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _llvm_function(name: str) -> Callable[..., Any]:
    def build(builder: Any, value: Any, vector: _Vector) -> Any:
        full_name = f"llvm.{name}.v{vector.count}f{vector.element.bitwidth}"
        signature = ir.FunctionType(value.type, [value.type])
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, [value])

    return build


def _build_power_of_two(builder: Any, value: Any, vector: _Vector) -> Any:
    layout = np.finfo(vector.element.name)
    integers = ir.VectorType(ir.IntType(layout.bits), vector.count)
    bias = ir.Constant(integers, [layout.maxexp - 1] * vector.count)
    shift = ir.Constant(integers, [layout.nmant] * vector.count)
    exponent = builder.add(builder.fptosi(value, integers), bias)
    return builder.bitcast(builder.shl(exponent, shift), value.type)


def _scalar_power_of_two(whole: float) -> Any:
    """Write a float64's exponent bits, which is much quicker than a call of the C library."""
    return np.int64(int(whole) + 1023 << 52).view(np.float64)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, value: Any, vector: _Vector) -> Any:
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            value = combine(builder, low, _shuffle(builder, value, list(range(half, 2 * half))))
        return builder.extract_element(value, ir.IntType(32)(0))

    return build


def _build_smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)
