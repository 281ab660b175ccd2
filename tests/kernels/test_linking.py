import gc
import os
import re
import subprocess
import sys

import numba
import numpy as np

from broker.kernels.jit import inline


@inline
def tail(values, start):
    return values[start:].copy()


@inline
def two_tails(values):
    return tail(values, 1), tail(values, 2)


def test_a_helper_serves_kernels_and_python_and_is_compiled_once_for_all_constants():
    values = np.arange(4.0)
    assert [each.tolist() for each in two_tails(values)] == [[1, 2, 3], [2, 3]]
    assert (len(tail._twin.signatures), len(tail.signatures)) == (1, 0)
    assert tail(values, 3).tolist() == [3]
    assert gc.isenabled()


def test_other_users_of_numba_can_call_what_was_compiled_for_a_kernel():
    inline(lambda size: np.zeros(size, np.int16))(1)
    assert numba.njit(lambda size: np.zeros(size, np.int16))(2).tolist() == [0, 0]
    assert numba.cfunc("int64(int64)")(lambda size: len(np.zeros(size, np.int16))).ctypes(3) == 3


@inline
def ends(values):
    inner = values[1:-1]
    return inner[0] + inner[-1]


@inline
def inner_part(values):
    return values[1:-1]


@inline
def borrow_and_own(values):
    return ends(values) + ends(inner_part(values)) + ends(tail(values, 2)), inner_part(values)


def test_only_a_function_that_borrows_goes_without_reference_counts():
    values = np.arange(9.0)
    before = sys.getrefcount(values)
    result, part = borrow_and_own(values)
    assert (result, part.tolist()) == (26, values[1:-1].tolist())
    del part
    assert sys.getrefcount(values) == before
    counted = ["@NRT_" in "".join(each._twin.inspect_llvm().values()) for each in (inner_part, tail)]
    assert counted == [True, True]
    assert not re.search("call.*@NRT_", "".join(ends._twin.inspect_llvm().values()))


@inline
def first_of_copies(values):
    return (values + 1)[0] - values.copy()[0] + values[values > 0][0]


@inline
def use_after_others_are_made(size):
    part = inner_part(tail(np.arange(size + 1.0), 1))
    others = [np.full(size, -1.0) for _ in range(8)]  # they would take the place of a freed array
    return ends(part), part.sum(), len(others), first_of_copies(part)


def test_no_array_is_freed_early_or_kept():
    script = """
from numba.core.runtime import rtsys
from tests.kernels.test_linking import use_after_others_are_made as use
assert all(use(size) == (size + 1, sum(range(2, size)), 8, 3) for size in range(4, 200))
counts = rtsys.get_allocation_stats()
assert counts.alloc == counts.free > 1000, counts
"""
    environment = os.environ | {"NUMBA_NRT_STATS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
