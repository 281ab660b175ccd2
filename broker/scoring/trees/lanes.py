"""The tree kernel for shallow trees: each split is decided for LANES rows at once, on bytes.

A feature becomes its bin: how many of its thresholds it reaches. A row's place in a tree is a label. The
root has label 0, a left child keeps its parent's, and the right child of a tree's k-th split has label k.
So a split only relabels the rows that have its label and go right, and each row ends with its leaf's label.
"""

from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array, offsets_of
from broker.kernels.jit import inline, kernel
from broker.kernels.simd import aligned
from broker.kernels.simd_bytes import (
    CUTS,
    LANES,
    MOST_IN_REGISTERS,
    STEP,
    TOGETHER,
    add_picked,
    count_reached,
    take_steps,
)
from broker.scoring.trees.nodes import Nodes
from broker.scoring.trees.walk import column_of

_BINS = CUTS * CUTS
_LOWEST_BIN, _HIGHEST_BIN = -128, 127  # bins are signed, as vector comparisons are
_MAX_LEAVES = 256


class LaneProgram(NamedTuple):
    steps: Array  # [step, TOGETHER]; a shorter tree's are filled up with steps that move no row
    group_starts: Array  # where the steps of each TOGETHER trees begin
    n_leaves: Array
    outputs: Array  # the first that each tree adds to
    width: int  # how many outputs a tree adds to
    values: Array  # by tree, then by output, then by label
    base: Array
    thresholds: Array  # per feature, ascending, padded with NaN
    coarse: Array  # the last of every CUTS thresholds


def prepare(trees: Nodes) -> LaneProgram | None:
    """None if a tree's leaves or a feature's bins do not fit a byte."""
    split, sizes = trees.left >= 0, np.diff(trees.starts)
    n_leaves = sizes // 2 + 1
    if n_leaves.max() > _MAX_LEAVES or (binned := _bin_thresholds(trees, split)) is None:
        return None
    thresholds, limits = binned
    tree = np.repeat(np.arange(len(sizes)), sizes)
    lefts, owners = trees.left[split], tree[split]
    number, labels = (lefts - trees.starts[owners]) // 2, np.zeros(len(split), np.uint8)
    labels[lefts + 1] = number + 1
    while (labels[lefts] != labels[split]).any():
        labels[lefts] = labels[split]

    group_starts = offsets_of(np.maximum.reduceat(n_leaves - 1, np.arange(0, len(sizes), TOGETHER)))
    steps = np.zeros((group_starts[-1], TOGETHER), STEP)
    places = (group_starts[owners // TOGETHER] + number, owners % TOGETHER)
    steps["limit"] = _HIGHEST_BIN
    steps["tested"][places] = LANES * column_of(trees)[split]
    steps["limit"][places], steps["label"][places] = limits, labels[split]

    width, of_leaf = trees.values.shape[1], tree[~split, None]
    values = np.zeros(n_leaves.sum() * width + MOST_IN_REGISTERS, np.float32)
    firsts = offsets_of(n_leaves * width)[of_leaf] + n_leaves[of_leaf] * np.arange(width)
    values[firsts + labels[~split, None]] = trees.values[~split]
    coarse = aligned(thresholds[:, CUTS - 1 :: CUTS])
    return LaneProgram(
        steps, group_starts, n_leaves, trees.outputs, width, values, trees.base, aligned(thresholds), coarse
    )


def _bin_thresholds(trees: Nodes, split: Array) -> tuple[Array, Array] | None:
    """Each feature's thresholds, and for each split the highest bin that goes left."""
    thresholds = np.full((trees.n_features, _BINS), np.nan, np.float32)
    features, cuts = trees.feature[split], trees.threshold[split]
    limits = np.empty(len(cuts), np.int8)
    for feature in np.unique(features):
        uses = np.flatnonzero(features == feature)
        distinct, bins = np.unique(cuts[uses], return_inverse=True)
        if len(distinct) >= _BINS:
            return None
        thresholds[feature, : len(distinct)], limits[uses] = distinct, _LOWEST_BIN + bins
    return thresholds, limits


@inline
def _write_bins(program: LaneProgram, features: Array, first: int, n_rows: int, bins: Array) -> None:
    thresholds, coarse = program.thresholds, program.coarse
    for feature in range(features.shape[1]):
        if np.isnan(thresholds[feature, 0]):
            continue
        even, odd = bins[2 * feature], bins[2 * feature + 1]
        for row in range(n_rows):
            value = features[np.uintp(first + row), feature]
            reached = CUTS * count_reached(coarse, feature * CUTS, value)
            reached += count_reached(thresholds, feature * _BINS + reached, value)
            even[row] = _LOWEST_BIN + reached
            odd[row] = _LOWEST_BIN + (reached | (value != value) * (_BINS - 1))


@inline
def _add_trees(program: LaneProgram, bins: Array, labels: Array, sums: Array) -> None:
    starts, first = program.group_starts, 0
    for tree in range(len(program.outputs)):
        group, member = tree // TOGETHER, tree % TOGETHER
        if member == 0:
            take_steps(program.steps, starts[group], starts[group + 1] - starts[group], bins, labels)
        output, n_leaves = program.outputs[tree], program.n_leaves[tree]
        for part in range(program.width):
            add_picked(
                sums[np.uintp(output + part)], program.values, first, n_leaves, labels[np.uintp(member)]
            )
            first += n_leaves


@kernel
def _fill(program: LaneProgram, features: Array, lanes: Array, sums: Array, result: Array) -> None:
    labels, bins = lanes[:TOGETHER], lanes[TOGETHER:]
    for first in range(0, len(features), LANES):
        n_rows = min(len(features) - first, LANES)
        _write_bins(program, features, first, n_rows, bins)
        for output in range(len(sums)):
            for row in range(LANES):
                sums[output, row] = program.base[output]
        _add_trees(program, bins, labels, sums)
        for row in range(n_rows):
            for output in range(len(sums)):
                result[np.uintp(first + row), output] = sums[output, row]


def margins(program: LaneProgram, features: Array) -> Array:
    result = np.empty((len(features), len(program.base)), np.float32)
    lanes = aligned(np.empty((TOGETHER + 2 * features.shape[1], LANES), np.uint8))
    _fill(program, features, lanes, aligned(np.empty((len(program.base), LANES), np.float32)), result)
    return result
