"""Compiled lanes give, bit for bit, what their NumPy definitions give."""

import numba
import numpy as np
import pytest

from demur.core import simd
from demur.core._numba.linking import KernelCompiler

OPERATIONS = 19


def every_operation(first, second, out):
    for row in range(len(first)):
        a, b, results = simd.load(first[row]), simd.load(second[row]), out[row]
        simd.store(results[0], a + b)
        simd.store(results[1], a - b)
        simd.store(results[2], a * b)
        simd.store(results[3], a / b)
        simd.store(results[4], (0.1 - a) * 3 + 1.7 / b)
        simd.store(results[5], -a)
        simd.store(results[6], simd.sqrt(abs(a)))
        simd.store(results[7], simd.floor(a))
        simd.store(results[8], simd.where(a < b, a, b))
        simd.store(results[9], simd.where(a >= b, a, 2.0))
        simd.store(results[10], simd.where(a > 0.5, 3.0, b))
        simd.store(results[11], simd.maximum(a, b))
        simd.store(results[12], simd.minimum(a, 0.25))
        simd.store(results[13], simd.clip(a, 2.0))
        simd.store(results[14], simd.power_of_two(simd.floor(simd.clip(a, 100.0))))
        simd.store(results[15], simd.exp(a))
        simd.store(results[16], simd.total(a))
        simd.store(results[17], 0.3)
        a += b
        a *= b
        a -= 1.0
        simd.store(results[18], a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_operations_equal_their_definitions(dtype):
    rng = np.random.default_rng(0)
    shape = (2, 200, 64 // np.dtype(dtype).itemsize)
    values = rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 4, shape)
    values[:, :40] = rng.choice(
        [0.0, -0.0, 0.5, -1.0, np.inf, -np.inf, np.nan], values[:, :40].shape
    )
    first, second = values.astype(dtype)
    expected, compiled = np.zeros((2, len(first), OPERATIONS, shape[-1]), dtype)
    with np.errstate(all="ignore"):
        every_operation(first, second, expected)
    numba.njit(every_operation, pipeline_class=KernelCompiler)(first, second, compiled)
    for operation in range(OPERATIONS):
        np.testing.assert_array_equal(
            compiled[:, operation], expected[:, operation], err_msg=f"operation {operation}"
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_keeps_its_stated_accuracy_and_stays_finite(dtype):
    exponents = np.linspace(-100, 100, 20_001, dtype=dtype)
    exact = np.exp(exponents.clip(-80, 80).astype(np.float64))
    np.testing.assert_allclose(simd.exp(exponents), exact, rtol=1e-5)


def test_cells_that_are_not_contiguous_do_not_compile():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda cells: simd.total(simd.load(cells)))(np.zeros(16)[::2])


@pytest.mark.parametrize("fill", [0, 2.5])
def test_aligned_arrays_start_on_a_cache_line(fill):
    for rows in range(1, 20):
        array = simd.aligned((rows, 3), np.float32, fill)
        assert array.ctypes.data % 64 == 0
        np.testing.assert_array_equal(array, np.full((rows, 3), fill, np.float32), strict=True)
