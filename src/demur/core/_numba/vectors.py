"""Lowers the operations of `core.simd` to LLVM vector instructions."""

import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from demur.core import simd
from demur.core._numba.compiler import overload_step


def implement() -> None:
    """Compile `core.simd` and the arithmetic operators as vector instructions."""
    overload_step(simd.where, _compile_where)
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
    _define_unary(simd.power_of_two, _build_power_of_two)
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


@intrinsic
def _select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    vector = _vector_of(types.float32 if condition.count == 16 else types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _broadcast(context, builder, values[1], if_true, vector)
        other = _broadcast(context, builder, values[2], if_false, vector)
        return builder.select(values[0], chosen, other)

    return vector(condition, if_true, if_false), emit


def _is_contiguous(cells: Any) -> bool:
    return isinstance(cells, types.Array) and cells.layout == "C"


def _define_access(loader: Any, storer: Any, element: Any = None) -> None:
    """Compile a load and a store, whose lanes have the type `element` or else the cells' own."""

    def address(context: Any, builder: Any, cells: Any, array: Any, at: Any) -> Any:
        stored = _Vector(cells.dtype, _vector_of(element or cells.dtype).count)
        data = context.make_array(cells)(context, builder, array).data
        first = builder.bitcast(data, context.get_value_type(stored).as_pointer())
        return builder.gep(first, [at], inbounds=True)

    @intrinsic
    def read(_: Any, cells: Any, at: Any) -> Any:
        vector = _vector_of(element or cells.dtype)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = builder.load(address(context, builder, cells, *values), align=4)
            return builder.fpext(value, context.get_value_type(vector))

        return vector(cells, types.intp), emit

    @intrinsic
    def write(_: Any, cells: Any, lanes: Any, at: Any) -> Any:
        vector = _vector_of(element or cells.dtype)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = _broadcast(context, builder, values[1], lanes, vector)
            place = address(context, builder, cells, values[0], values[2])
            stored = context.get_value_type(_Vector(cells.dtype, vector.count))
            builder.store(builder.fptrunc(value, stored), place, align=4)
            return context.get_dummy_value()

        return types.none(cells, lanes, types.intp), emit

    def choose_loader(cells: Any, at: Any = 0) -> Any:
        return (lambda cells, at=0: read(cells, at)) if _is_contiguous(cells) else None

    def choose_storer(cells: Any, lanes: Any, at: Any = 0) -> Any:
        if _is_contiguous(cells):
            return lambda cells, lanes, at=0: write(cells, lanes, at)
        return None

    overload_step(loader, choose_loader)
    overload_step(storer, choose_storer)


def _compile_where(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, _Vector):
        return lambda condition, if_true, if_false: _select(condition, if_true, if_false)
    return lambda condition, if_true, if_false: if_true if condition else if_false


def _define_binary(functions: list[Any], build: Callable[..., Any], compares: bool = False) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        vector = _vector_among(a, b)
        assert vector is not None

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            left = _broadcast(context, builder, values[0], a, vector)
            return build(builder, left, _broadcast(context, builder, values[1], b, vector))

        return (_Vector(types.boolean, vector.count) if compares else vector)(a, b), emit

    for function in functions:
        overload_step(
            function, lambda a, b: (lambda a, b: apply(a, b)) if _vector_among(a, b) else None
        )


def _define_unary(function: Any, build: Callable[..., Any], reduces: bool = False) -> None:
    @intrinsic
    def apply(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, values[0], lanes)

        return (lanes.element if reduces else lanes)(lanes), emit

    on_scalars = None if isinstance(function, BuiltinFunctionType) else function
    overload_step(
        function, lambda lanes: (lambda lanes: apply(lanes)) if _vector_among(lanes) else on_scalars
    )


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


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, value: Any, vector: _Vector) -> Any:
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            value = combine(builder, low, _shuffle(builder, value, list(range(half, 2 * half))))
        return builder.extract_element(value, ir.IntType(32)(0))

    return build


def _build_smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)
