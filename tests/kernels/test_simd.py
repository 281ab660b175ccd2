import numpy as np
import pytest

from broker.kernels import simd
from broker.kernels.jit import inline
from broker.kernels.simd import WIDE, WIDTH, rows_of, wide_rows_of


@inline
def _apply_all(a, b, result):
    result[0], result[1], result[2], result[3] = a + b, 2 - a, a * 3.0, a / b
    result[4], result[5], result[6] = simd.larger(a, b), simd.absolute(a), simd.next_lane(a)
    result[7], result[8], result[9] = simd.total(a), simd.largest(a), a[5]
    result[10], result[11] = simd.log(b), simd.exp(0 - simd.absolute(a))


_APPLY = {
    WIDTH: inline(lambda x, y, out: _apply_all(rows_of(x)[0], rows_of(y)[0], rows_of(out))),
    WIDE: inline(lambda x, y, out: _apply_all(wide_rows_of(x)[0], wide_rows_of(y)[0], wide_rows_of(out))),
}


@pytest.mark.parametrize("width", _APPLY)
@pytest.mark.parametrize("seed", range(20))
def test_each_operation_equals_numpy(seed, width):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0, 15, width).astype(np.float32), np.float32(10 ** rng.uniform(-30, 30, width))
    found = np.empty((12, width), np.float32)
    _APPLY[width](a, b, found)
    expected = [a + b, 2 - a, 3 * a, a / b, np.maximum(a, b), abs(a), [*a[1:], a[-1]]]
    expected += [np.full(width, value) for value in (a.sum(), a.max(), a[5])] + [np.log(b), np.exp(-abs(a))]
    np.testing.assert_allclose(found, expected, rtol=2e-5)


def test_an_aligned_copy_begins_a_cache_line():
    for size in range(1, 20):
        values = np.arange(3 * size, dtype=np.float32).reshape(size, 3)
        copy = simd.aligned(values)
        assert copy.ctypes.data % 64 == 0 and np.array_equal(copy, values)
