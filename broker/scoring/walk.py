"""The tree kernel for deep trees and small batches: many walks advance together, without branches."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from broker.jit import inline, kernel
from broker.photometry import Array
from broker.scoring.vectors import FLOATS, add_floats

if TYPE_CHECKING:
    from broker.scoring.trees import Trees

_WALKS = 256  # enough independent loads to hide memory latency

# A leaf has NaN for a threshold and itself for `left`, so a walk that has arrived stays.
_NODE = np.dtype([("threshold", "f4"), ("column", "u4"), ("left", "u4"), ("is_split", "u4")])


class Leaves(NamedTuple):
    """What both kernels add up. Vectors are padded to whole FLOATS, so that they add in one step."""

    starts: Array  # per tree
    outputs: Array
    values: Array
    base: Array


class Program(NamedTuple):
    nodes: Array
    leaves: Leaves


def column_of(trees: "Trees") -> Array:
    """Each feature is spread over two columns: NaN is lowest in the even one and highest in the odd."""
    columns: Array = 2 * trees.feature + ~trees.missing_left
    return columns


def leaves_of(trees: "Trees", starts: Array, values: Array) -> Leaves:
    padding = -values.shape[1] % FLOATS if values.shape[1] > 1 else 0
    return Leaves(starts.astype(np.int64), trees.outputs, np.pad(values, ((0, 0), (0, padding))), trees.base)


def prepare(trees: "Trees") -> Program:
    split = trees.left >= 0
    nodes = np.empty(len(split), _NODE)
    nodes["threshold"] = np.where(split, trees.threshold, np.nan)
    nodes["column"], nodes["is_split"] = column_of(trees), split
    nodes["left"] = np.where(split, trees.left, np.arange(len(split)))
    return Program(nodes, leaves_of(trees, trees.starts, trees.values))


@inline
def new_sums(leaves: Leaves, n_rows: int) -> Array:
    return np.empty((n_rows, max(len(leaves.base), leaves.values.shape[1])), np.float32)


@inline
def start_sums(sums: Array, base: Array) -> None:
    for row in range(len(sums)):
        for output in range(sums.shape[1]):
            sums[row, output] = base[output] if output < len(base) else 0


@inline
def add_leaf(sums: Array, row: int, output: Any, values: Array, leaf: Any) -> None:
    width = values.shape[1]
    if width == 1:
        sums[np.uintp(row), np.uintp(output)] += values[np.uintp(leaf), 0]
    else:
        for part in range(0, width, FLOATS):
            add_floats(sums, row * width + part, values, leaf * width + part)


@inline
def finish_sums(sums: Array, n_rows: int, result: Array, first: int) -> None:
    for row in range(n_rows):
        for output in range(result.shape[1]):
            result[first + row, output] = sums[row, output]


@inline
def _spread(features: Array, first: int, n_rows: int, columns: Array) -> None:
    at = 0
    for row in range(first, first + n_rows):
        for feature in range(features.shape[1]):
            value = features[row, feature]
            columns[np.uintp(at)] = value if value == value else -np.inf
            columns[np.uintp(at + 1)] = value if value == value else np.inf
            at += 2


@inline
def _descend(nodes: Array, columns: Array, row_starts: Array, at: Array, active: Array, count: int) -> None:
    """Move each walk from the node `at` to its leaf, a level at a time, dropping those that arrive."""
    while count:
        kept = np.uintp(0)
        for index in range(count):
            walk = active[np.uintp(index)]
            node = nodes[at[walk]]
            at[walk] = node["left"] + np.uint32(
                columns[row_starts[walk] + node["column"]] >= node["threshold"]
            )
            active[kept] = walk
            kept += node["is_split"]
        count = np.intp(kept)  # type: ignore[assignment]


@kernel
def margins(program: Program, features: Array) -> Array:
    nodes, leaves = program
    starts, outputs, values, base = leaves
    result = np.empty((len(features), len(base)), np.float32)
    block, n_columns = min(len(features), _WALKS), 2 * features.shape[1]
    sums, columns = new_sums(leaves, block), np.empty(block * n_columns, np.float32)
    at, row_starts, active = (
        np.empty(_WALKS, np.uint32),
        np.empty(_WALKS, np.uint32),
        np.empty(_WALKS, np.uint32),
    )
    for first in range(0, len(features), _WALKS):
        n_rows = min(len(features) - first, _WALKS)
        _spread(features, first, n_rows, columns)
        start_sums(sums, base)
        for first_tree in range(0, len(outputs), _WALKS // n_rows):
            group = range(first_tree, min(first_tree + _WALKS // n_rows, len(outputs)))
            walk = 0
            for tree in group:
                for row in range(n_rows):
                    index = np.uintp(walk + row)
                    at[index], row_starts[index], active[index] = starts[tree], row * n_columns, index
                walk += n_rows
            _descend(nodes, columns, row_starts, at, active, walk)
            walk = 0
            for tree in group:
                output = outputs[tree]
                for row in range(n_rows):
                    add_leaf(sums, row, output, values, at[np.uintp(walk + row)])
                walk += n_rows
        finish_sums(sums, n_rows, result, first)
    return result


@kernel
def softmax(logits: Array, n_classes: int) -> Array:
    """With one column fewer than classes, the first class has logit 0: the logistic function."""
    result = np.zeros((len(logits), n_classes), np.float32)
    implied = n_classes - logits.shape[1]
    for row in range(len(logits)):
        top, total = np.float32(0 if implied else -np.inf), np.float32(0)
        for column in range(logits.shape[1]):
            result[row, implied + column] = logits[row, column]
            top = max(top, logits[row, column])
        for column in range(n_classes):
            result[row, column] = np.exp(result[row, column] - top)
            total += result[row, column]
        for column in range(n_classes):
            result[row, column] /= total
    return result
