"""Arithmetic on 64 bytes at once: 16 float32 or 8 float64 lanes, usually one expert to a lane.

Numba leaves short fixed loops scalar, and vectorises sums only under fastmath, which makes results
depend on the machine. These operations are explicit LLVM vectors with IEEE rounding. The Python
body of each function is its definition in NumPy, and what runs outside compiled code.
"""

import math
import mmap
import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

from demur.core.jit import STEP_OPTIONS
from demur.core.steps import step

Lanes = Any  # A vector in compiled code, a short array in Python. Scalars broadcast to either.

_BYTES = 64
_LARGE = 1 << 18


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: Any = 0) -> NDArray[Any]:
    """A new array that starts on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE:
        memory = np.zeros(size + _BYTES, np.uint8)
    else:  # NumPy would ask for huge pages, of which one touched cell claims 2 MB.
        memory = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    start = -memory.ctypes.data % _BYTES
    array = memory[start : start + size].view(dtype).reshape(shape)
    if np.any(fill):  # Zeros stay untouched, so that unused pages of a table cost no memory.
        array[...] = fill
    return array


def load(cells: NDArray[Any], at: int = 0) -> Lanes:
    """The lanes held by a run of 64 bytes in a contiguous array.

    In an inner loop, counting runs with `at` is much cheaper than indexing the array.
    """
    return cells.reshape(-1, _BYTES // cells.itemsize)[at].copy()


def store(cells: NDArray[Any], lanes: Lanes, at: int = 0) -> None:
    cells.reshape(-1, _BYTES // cells.itemsize)[at] = lanes


def load_wide(cells: NDArray[Any], at: int = 0) -> Lanes:
    """8 float64 lanes from 8 cells of either precision. Tables in float32 take half the memory."""
    return cells.reshape(-1, 8)[at].astype(np.float64)


def store_wide(cells: NDArray[Any], lanes: Lanes, at: int = 0) -> None:
    cells.reshape(-1, 8)[at] = lanes


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    chosen: Any = np.where(np.asarray(condition), if_true, if_false)
    return chosen[()]


def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


def floor(lanes: Lanes) -> Lanes:
    return np.floor(lanes)


def power_of_two(whole: Lanes) -> Lanes:
    """2 to the power of whole numbers within the float's range of exponents."""
    return np.exp2(whole)


def least(lanes: Lanes) -> Any:
    return np.min(lanes)


def total(lanes: Lanes) -> Any:
    """The sum of the lanes, by repeated halving."""
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]


@step
def zeros(like: NDArray[Any]) -> Lanes:
    """Lanes of the type that `like` holds. Its cells must be finite."""
    return load(like) * 0.0


@step
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


@step
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


@step
def clip(lanes: Lanes, limit: float) -> Lanes:
    return minimum(maximum(lanes, -limit), limit)


@step
def exp(lanes: Lanes) -> Lanes:
    """e to the power of the lanes, clipped to ±80, with a relative error under 1e-5."""
    exponent = clip(lanes, 80.0) * 1.4426950408889634
    whole = floor(exponent + 0.5)
    rest = (exponent - whole) * 0.6931471805599453
    square = rest * rest
    series = (1.0 + rest) + square * ((0.5 + rest * (1 / 6)) + square * (1 / 24 + rest * (1 / 120)))
    return series * power_of_two(whole)


class _Vector(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element} x {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _vector_among(*operands: Any) -> _Vector | None:
    return next((operand for operand in operands if isinstance(operand, _Vector)), None)


def _vector_of(element: Any) -> _Vector:
    return _Vector(element, _BYTES * 8 // element.bitwidth)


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


_INLINE = {"strict": False, "jit_options": STEP_OPTIONS}


def _define_access(loader: Any, storer: Any, element: Any = None) -> None:
    """The lanes are of the type `element`, or else of the cells' own."""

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

    @overload(loader, **_INLINE)
    def _(cells: Any, at: Any = 0) -> Any:
        return (lambda cells, at=0: read(cells, at)) if _is_contiguous(cells) else None

    @overload(storer, **_INLINE)
    def _(cells: Any, lanes: Any, at: Any = 0) -> Any:
        if _is_contiguous(cells):
            return lambda cells, lanes, at=0: write(cells, lanes, at)
        return None


@overload(where, **_INLINE)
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
        overload(function, **_INLINE)(
            lambda a, b: (lambda a, b: apply(a, b)) if _vector_among(a, b) else None
        )


def _define_unary(function: Any, build: Callable[..., Any], reduces: bool = False) -> None:
    @intrinsic
    def apply(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, values[0], lanes)

        return (lanes.element if reduces else lanes)(lanes), emit

    on_scalars = None if isinstance(function, BuiltinFunctionType) else function
    overload(function, **_INLINE)(
        lambda lanes: (lambda lanes: apply(lanes)) if _vector_among(lanes) else on_scalars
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


_define_access(load, store)
_define_access(load_wide, store_wide, types.float64)
_define_binary([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define_binary([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define_binary([operator.mul, operator.imul], ir.IRBuilder.fmul)
_define_binary([operator.truediv], ir.IRBuilder.fdiv)
_define_binary([operator.lt], _comparison("<"), compares=True)
_define_binary([operator.gt], _comparison(">"), compares=True)
_define_binary([operator.ge], _comparison(">="), compares=True)
_define_unary(operator.neg, lambda builder, value, _: builder.fneg(value))
_define_unary(abs, _llvm_function("fabs"))
_define_unary(sqrt, _llvm_function("sqrt"))
_define_unary(floor, _llvm_function("floor"))
_define_unary(power_of_two, _build_power_of_two)
_define_unary(least, _reduction(_build_smaller), reduces=True)
_define_unary(total, _reduction(ir.IRBuilder.fadd), reduces=True)
