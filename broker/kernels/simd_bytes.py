"""Vector operations for the tree kernels, spelt out in LLVM since numba does not find them itself.

LLVM maps them to whatever vector instructions the machine has. Positions count elements from the start
of a contiguous array, and are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from broker.kernels.simd import WIDE, WIDTH, repeated

LANES = 128
CUTS = 16
TOGETHER = 4  # trees, since each step of one tree must wait for the step before
MOST_IN_REGISTERS = 64
STEP = np.dtype([("tested", "u4"), ("limit", "i1"), ("label", "u1")])

_INDEX, _BYTE = ir.IntType(32), ir.IntType(8)
_BYTES = ir.VectorType(_BYTE, LANES)


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, at: Any, size: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    element = context.get_data_type(array_type.dtype)
    return builder.bitcast(builder.gep(data, [at]), ir.VectorType(element, size).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def count_reached(typing: Any, cuts: Any, start: Any, value: Any) -> Any:
    """`sum(value >= cuts.flat[start:])` on CUTS float32s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tested = builder.load(_vector_at(context, builder, cuts, arguments[0], arguments[1], CUTS), align=4)
        reached = builder.fcmp_ordered(">=", repeated(builder, arguments[2], CUTS), tested)
        return builder.zext(builder.ctpop(builder.bitcast(reached, ir.IntType(CUTS))), ir.IntType(64))

    return types.int64(cuts, types.intp, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def take_steps(typing: Any, steps: Any, first: Any, count: Any, bins: Any, labels: Any) -> Any:
    """For each of TOGETHER trees, on LANES signed bytes:

    labels[tree] = 0
    for number, (tested, limit, label) in enumerate(steps[first : first + count, tree], 1):
        labels[tree][(labels[tree] == label) & (bins.flat[tested:] > limit)] = number
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table = context.make_array(steps)(context, builder, arguments[0]).data
        held = [cgutils.alloca_once_value(builder, _BYTES(None)) for _ in range(TOGETHER)]
        with cgutils.for_range(builder, arguments[2]) as loop:
            number = repeated(builder, builder.add(builder.trunc(loop.index, _BYTE), _BYTE(1)), LANES)
            row = builder.mul(builder.add(arguments[1], loop.index), loop.index.type(TOGETHER))
            for tree, place in enumerate(held):
                step = builder.gep(table, [builder.add(row, row.type(tree))])
                tested, limit, label = (
                    builder.load(
                        cgutils.get_record_member(builder, step, steps.dtype.offset(name), kind), align=1
                    )
                    for name, kind in (("tested", _INDEX), ("limit", _BYTE), ("label", _BYTE))
                )
                found = builder.load(_vector_at(context, builder, bins, arguments[3], tested, LANES), align=1)
                above = builder.icmp_signed(">", found, repeated(builder, limit, LANES))
                here = builder.icmp_signed("==", builder.load(place), repeated(builder, label, LANES))
                builder.store(builder.select(builder.and_(above, here), number, builder.load(place)), place)
        for tree, place in enumerate(held):
            target = _vector_at(context, builder, labels, arguments[4], _INDEX(tree * LANES), LANES)
            builder.store(builder.load(place), target, align=1)

    return types.void(steps, types.intp, types.intp, bins, labels), generate


def _pick_in_registers(builder: Any, table: list[Any], picks: Any) -> Any:
    """AVX-512 picks from two vectors in one step, and AVX2 from one."""
    width, half = picks.type.count, len(table) // 2
    if width == WIDE and len(table) == 2:
        name, operands = "llvm.x86.avx512.vpermi2var.ps.512", [table[0], picks, table[1]]
    elif len(table) == 1:
        name, operands = "llvm.x86.avx2.permps", [table[0], picks]
    else:
        low, high = (_pick_in_registers(builder, part, picks) for part in (table[:half], table[half:]))
        is_low = builder.icmp_signed("==", builder.and_(picks, picks.type(half * width)), picks.type(0))
        return builder.select(is_low, low, high)
    signature = ir.FunctionType(table[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


@intrinsic  # type: ignore[untyped-decorator]
def add_picked(typing: Any, sums: Any, values: Any, first: Any, count: Any, picks: Any) -> Any:
    """`sums += values[first:][picks]` on LANES float32s, for picks below `count`.

    It may read MOST_IN_REGISTERS values, whatever the count.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def load(position: int, at: Any, size: int) -> Any:
            place = _vector_at(context, builder, signature.args[position], arguments[position], at, size)
            return builder.load(place, align=1)

        def add(at: Any, picked: Any) -> None:
            place = _vector_at(context, builder, sums, arguments[0], at, picked.type.count)
            builder.store(builder.fadd(builder.load(place, align=4), picked), place, align=4)

        start, done = arguments[2], builder.append_basic_block()
        features = context.codegen().magic_tuple()[2]
        width = WIDE if "+avx512f" in features else WIDTH
        for size in (MOST_IN_REGISTERS // 2, MOST_IN_REGISTERS) if "+avx2" in features else ():
            with builder.if_then(builder.icmp_signed("<=", arguments[3], start.type(size))):
                table = [load(1, builder.add(start, start.type(at)), width) for at in range(0, size, width)]
                for at in map(_INDEX, range(0, LANES, width)):
                    chosen = builder.zext(load(4, at, width), ir.VectorType(_INDEX, width))
                    add(at, _pick_in_registers(builder, table, chosen))
                builder.branch(done)
        with cgutils.for_range(builder, start.type(LANES)) as loop:
            pick = builder.zext(builder.extract_element(load(4, loop.index, 1), _INDEX(0)), start.type)
            add(loop.index, load(1, builder.add(start, pick), 1))
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(sums, values, types.intp, types.intp, picks), generate
