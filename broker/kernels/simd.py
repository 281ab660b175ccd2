"""`Floats`: eight float32 values, or sixteen if they are wide, that a kernel works on at once.

numba does not vectorise loops this short, so the type is spelt out in LLVM, which maps it to whatever
vector instructions the machine has. A plain number in an expression stands for as many copies of itself.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from broker.kernels.jit import inline

WIDTH, WIDE = 8, 16
Floats = Any  # for annotations

_CACHE_LINE = 64
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN2, _SQRT2 = math.log(2), math.sqrt(2)


class _FloatsType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"Floats{width}")
        self.width = width
        self.vector = ir.VectorType(ir.FloatType(), width)
        self.integers = ir.VectorType(ir.IntType(32), width)


class _RowsType(types.Type):  # type: ignore[misc]
    """Memory seen as a sequence of Floats. Indices are not checked, and a negative one does not wrap."""

    def __init__(self, row: _FloatsType) -> None:
        super().__init__(f"Rows{row.width}")
        self.row, self.pointer = row, row.vector.as_pointer()


_floats, _wide = _FloatsType(WIDTH), _FloatsType(WIDE)
register_model(_FloatsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
register_model(_RowsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.pointer))


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that begins a cache line, so that no row of Floats straddles two."""
    spare = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, spare, -spare.ctypes.data % _CACHE_LINE)
    copy[...] = array
    return copy


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    )


def repeated(builder: Any, value: Any, size: int) -> Any:
    """The LLVM vector of `size` copies of a value."""
    empty = ir.Constant(ir.VectorType(value.type, size), None)
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), size), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, ir.IntType(32)(0)), empty, zeros)


def _as_floats(context: Any, builder: Any, value: Any, kind: Any, wanted: _FloatsType) -> Any:
    if kind == wanted:
        return value
    return repeated(builder, context.cast(builder, value, kind, types.float32), wanted.width)


def _define_arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    def result(left: Any, right: Any) -> Any:
        kinds = {kind for kind in (left, right) if isinstance(kind, _FloatsType)}
        return kinds.pop() if len(kinds) == 1 else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        operands = (_as_floats(context, builder, *pair, signature.return_type) for pair in pairs)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for function in operators:
        type_callable(function)(lambda context: result)
        for kinds in ((_FloatsType, _FloatsType), (_FloatsType, types.Number), (types.Number, _FloatsType)):
            lower_builtin(function, *kinds)(generate)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
_ITEMS = dict.fromkeys((_floats, _wide), types.float32) | {_RowsType(kind): kind for kind in (_floats, _wide)}
type_callable(operator.getitem)(lambda context: lambda owner, index: _ITEMS.get(owner))
type_callable(operator.setitem)(
    lambda context: lambda owner, index, value: types.none if isinstance(owner, _RowsType) else None
)


@lower_builtin(operator.getitem, _FloatsType, types.Integer)  # type: ignore[untyped-decorator]
def _pick(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


@lower_builtin(operator.getitem, _RowsType, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.load(builder.gep(values[0], [index]), align=4)


@lower_builtin(operator.setitem, _RowsType, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    stored = _as_floats(context, builder, values[2], signature.args[2], signature.args[0].row)
    builder.store(stored, builder.gep(values[0], [index]), align=4)
    return context.get_dummy_value()


def _viewer(rows: _RowsType) -> Any:
    def view(typing: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.bitcast(context.make_array(array)(context, builder, values[0]).data, rows.pointer)

        return (rows(array), generate) if array.dtype == types.float32 and array.layout == "C" else None

    return intrinsic(view)


def _reserver(rows: _RowsType) -> Any:
    def reserve(typing: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            memory = cgutils.alloca_once(builder, ir.ArrayType(rows.row.vector, count.literal_value))
            return builder.bitcast(memory, rows.pointer)

        return (rows(count), generate) if isinstance(count, types.IntegerLiteral) else None

    return intrinsic(prefer_literal=True)(reserve)


# A contiguous float32 array as rows of Floats. The array must come from the function's caller.
rows_of, wide_rows_of = _viewer(_RowsType(_floats)), _viewer(_RowsType(_wide))
# A constant number of rows, not yet filled, that last until the function returns.
local_rows, local_wide_rows = _reserver(_RowsType(_floats)), _reserver(_RowsType(_wide))


@intrinsic  # type: ignore[untyped-decorator]
def filled_like(typing: Any, floats: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_floats(context, builder, values[1], number, floats)

    return floats(floats, number), generate


@intrinsic  # type: ignore[untyped-decorator]
def filled(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_floats(context, builder, values[0], number, _floats)

    return _floats(number), generate


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    distance = width = vector.type.count
    while distance := distance // 2:
        vector = combine(vector, _shuffle(builder, vector, [lane ^ distance for lane in range(width)]))
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic  # type: ignore[untyped-decorator]
def larger(typing: Any, floats: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, values[0], _as_floats(context, builder, values[1], other, floats))

    return floats(floats, other), generate


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend. In a plain sum of two products the compiler chooses which one it rounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(left.vector, [left.vector] * 3), f"llvm.fmuladd.v{left.width}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return left(left, left, left), generate


@intrinsic  # type: ignore[untyped-decorator]
def total(typing: Any, floats: Any) -> Any:
    return types.float32(floats), lambda context, builder, _, values: _fold(builder, values[0], builder.fadd)


@intrinsic  # type: ignore[untyped-decorator]
def largest(typing: Any, floats: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], lambda left, right: _larger(builder, left, right))

    return types.float32(floats), generate


@intrinsic  # type: ignore[untyped-decorator]
def next_lane(typing: Any, floats: Any) -> Any:
    """Lane i takes the value of lane i + 1; the last keeps its own."""
    order = [*range(1, floats.width), floats.width - 1]
    return floats(floats), lambda context, builder, _, values: _shuffle(builder, values[0], order)


@intrinsic  # type: ignore[untyped-decorator]
def _binary_exponent(typing: Any, floats: Any) -> Any:
    """floor(log2(x)) of positive numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], floats.integers), floats.integers(_MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, floats.integers(_EXPONENT_BIAS)), floats.vector)

    return floats(floats), generate


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(typing: Any, floats: Any) -> Any:
    """2 ** trunc(x), for x from -126 to 127."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], floats.integers), floats.integers(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, floats.integers(_MANTISSA_BITS)), floats.vector)

    return floats(floats), generate


@inline
def absolute(x: Floats) -> Floats:
    return larger(x, 0 - x)


@inline
def split_exponent(x: Floats) -> tuple[Floats, Floats]:
    """n and m of x = 2^n m, with m from 0.71 to 1.41; for x from 1e-37 to 1e37."""
    n = _binary_exponent(x * _SQRT2)
    return n, x * _power_of_two(0 - n)


@inline
def log(x: Floats) -> Floats:
    """ln(2^n m) = n ln 2 + 2 artanh((m - 1) / (m + 1)), by its series."""
    n, m = split_exponent(x)
    s = (m - 1) / (m + 1)
    return n * _LN2 + s * (2 + s * s * (2 / 3 + s * s * (2 / 5)))


@inline
def exp(x: Floats) -> Floats:
    """For x up to 0, and no less than exp(-60): 2^n exp(r), with a series for the small remainder r."""
    x = larger(x, -60)
    power = _power_of_two(x * (1 / _LN2) - 0.5)
    r = x - _binary_exponent(power) * _LN2
    return power * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))
