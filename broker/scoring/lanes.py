"""The tree kernel for shallow trees: each split is decided for LANES rows at once, on bytes.

A feature becomes its bin: how many of its thresholds it reaches. Then a tree is resolved from the bottom
up: a split picks, lane by lane, the leaf number of its left or its right child. All of this happens in
one array of slots, LANES bytes each: the leaf numbers, the splits of the current tree, then the bins.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from broker.jit import inline, kernel
from broker.photometry import Array, offsets_of
from broker.scoring.vectors import LANES, choose_lanes
from broker.scoring.walk import Leaves, add_leaf, column_of, finish_sums, leaves_of, new_sums, start_sums

if TYPE_CHECKING:
    from broker.scoring.trees import Trees

_BINS = 256
_LOWEST_BIN = -128  # bins are signed, as vector comparisons are
_MAX_LEAVES = 256
_ALIGNMENT = 64

# Positions in the array of slots. A row goes to `high` if its bin is above `limit`.
_STEP = np.dtype([("tested", "u4"), ("low", "u4"), ("high", "u4"), ("limit", "i1")], align=True)


class Program(NamedTuple):
    steps: Array  # each tree's splits, root first
    step_starts: Array
    thresholds: Array  # per feature, ascending, padded with NaN
    most_leaves: int
    leaves: Leaves


def prepare(trees: "Trees") -> Program | None:
    """None if a tree's leaves or a feature's bins do not fit a byte."""
    split = trees.left >= 0
    splits_before, leaves_before = offsets_of(split), offsets_of(~split)
    step_starts, leaf_starts = splits_before[trees.starts], leaves_before[trees.starts]
    most_leaves = int(np.diff(leaf_starts).max())
    if most_leaves > _MAX_LEAVES:
        return None

    steps = np.zeros(step_starts[-1], _STEP)
    thresholds = np.full((trees.n_features, _BINS), np.nan, np.float32)
    features, cuts = trees.feature[split], trees.threshold[split]
    for feature in np.unique(features):
        uses = np.flatnonzero(features == feature)
        distinct, bins = np.unique(cuts[uses], return_inverse=True)
        if len(distinct) >= _BINS:
            return None
        thresholds[feature, : len(distinct)] = distinct
        steps["limit"][uses] = _LOWEST_BIN + bins

    tree = np.repeat(np.arange(len(trees.outputs)), np.diff(trees.starts))
    split_slot = most_leaves + splits_before[:-1] - step_starts[tree]
    slot = np.where(split, split_slot, leaves_before[:-1] - leaf_starts[tree])
    steps["tested"] = LANES * (2 * most_leaves + column_of(trees)[split])
    steps["low"], steps["high"] = LANES * slot[trees.left[split]], LANES * slot[trees.left[split] + 1]
    leaves = leaves_of(trees, leaf_starts, trees.values[~split])
    return Program(steps, step_starts, thresholds, most_leaves, leaves)


@inline
def _new_slots(most_leaves: int, n_features: int) -> Array:
    spare = np.zeros(2 * (most_leaves + n_features) * LANES + _ALIGNMENT, np.int8)
    slots = spare[-np.intp(spare.ctypes.data) % _ALIGNMENT :]
    for index in range(most_leaves * LANES):
        slots[index] = index // LANES
    return slots


@inline
def _write_bins(features: Array, first: int, n_rows: int, thresholds: Array, slots: Array, at: int) -> None:
    for feature in range(features.shape[1]):
        if np.isnan(thresholds[feature, 0]):
            continue
        even = at + 2 * feature * LANES
        for row in range(n_rows):
            value, reached = features[np.uintp(first + row), feature], np.uintp(0)
            for power in range(7, -1, -1):  # a binary search that the compiler unrolls
                passed = value >= thresholds[feature, reached + np.uintp((1 << power) - 1)]
                reached += np.uintp(passed) << np.uintp(power)
            slots[np.uintp(even + row)] = _LOWEST_BIN + np.intp(reached)
            slots[np.uintp(even + LANES + row)] = _LOWEST_BIN + (
                np.intp(reached) | (value != value) * (_BINS - 1)
            )


@kernel
def margins(program: Program, features: Array) -> Array:
    steps, step_starts, thresholds, most_leaves, leaves = program
    leaf_starts, outputs, values, base = leaves
    result = np.empty((len(features), len(base)), np.float32)
    sums, slots = new_sums(leaves, LANES), _new_slots(most_leaves, features.shape[1])
    for first in range(0, len(features), LANES):
        n_rows = min(len(features) - first, LANES)
        _write_bins(features, first, n_rows, thresholds, slots, 2 * most_leaves * LANES)
        start_sums(sums, base)
        for tree in range(len(outputs)):
            start, root = step_starts[tree], 0
            for index in range(step_starts[tree + 1] - start - 1, -1, -1):
                step, root = steps[np.uintp(start + index)], (most_leaves + index) * LANES
                choose_lanes(slots, root, step["tested"], step["limit"], step["low"], step["high"])
            output, first_leaf = outputs[tree], leaf_starts[tree]
            for row in range(n_rows):
                add_leaf(sums, row, output, values, first_leaf + np.uint8(slots[np.uintp(root + row)]))
        finish_sums(sums, n_rows, result, first)
    return result
