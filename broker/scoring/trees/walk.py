"""The tree kernel for deep trees and small batches: many walks advance together, without branches."""

from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline, kernel
from broker.kernels.simd import WIDTH, rows_of
from broker.scoring.trees.nodes import Nodes

_WALKS = 256  # enough independent loads to hide memory latency
_LEVELS_AT_ONCE = 6

# A leaf has NaN for a threshold and itself for `left`, so a walk that has arrived stays.
_NODE = np.dtype([("threshold", "f4"), ("column", "u4"), ("left", "u4")])
_WALK = np.dtype([("node", "u4"), ("row_start", "u4"), ("number", "u8")])


class WalkProgram(NamedTuple):
    nodes: Array
    starts: Array
    outputs: Array
    values: Array  # per node
    base: Array


def column_of(trees: Nodes) -> Array:
    """Each feature is spread over two columns: NaN is lowest in the even one and highest in the odd."""
    columns: Array = 2 * trees.feature + ~trees.missing_left
    return columns


def _padded(values: Array) -> Array:
    """Leaf vectors filled up to whole `Floats`, so that they add in one step."""
    padding = -values.shape[1] % WIDTH if values.shape[1] > 1 else 0
    return np.ascontiguousarray(np.pad(values, ((0, 0), (0, padding))))


def prepare(trees: Nodes) -> WalkProgram:
    split = trees.left >= 0
    nodes = np.empty(len(split), _NODE)
    nodes["threshold"] = np.where(split, trees.threshold, np.nan)
    nodes["column"] = column_of(trees)
    nodes["left"] = np.where(split, trees.left, np.arange(len(split)))
    return WalkProgram(nodes, trees.starts, trees.outputs, _padded(trees.values), trees.base)


@inline
def _new_sums(n_rows: int, base: Array, values: Array) -> Array:
    return np.empty((n_rows, max(len(base), values.shape[1])), np.float32)


@inline
def _start_sums(sums: Array, base: Array) -> None:
    for row in range(len(sums)):
        for output in range(sums.shape[1]):
            sums[row, output] = base[output] if output < len(base) else 0


@inline
def _add_leaf(sums: Array, row: int, output: Any, values: Array, leaf: Any) -> None:
    width = values.shape[1]
    if width == 1:
        sums[np.uintp(row), np.uintp(output)] += values[np.uintp(leaf), 0]
    else:
        totals, vectors, parts = rows_of(sums), rows_of(values), width // WIDTH
        for part in range(parts):
            totals[row * parts + part] += vectors[leaf * parts + part]


@inline
def _finish_sums(sums: Array, n_rows: int, result: Array, first: int) -> None:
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
def _descend(nodes: Array, columns: Array, walks: Array, count: int, arrived: Array) -> None:
    """Take each walk to its leaf, dropping every few levels those that have arrived."""
    while count:
        for _ in range(_LEVELS_AT_ONCE):
            for index in range(count):
                walk = walks[np.uintp(index)]
                node = nodes[walk["node"]]
                value = columns[walk["row_start"] + node["column"]]
                walk["node"] = node["left"] + np.uint32(value >= node["threshold"])
        kept = 0
        for index in range(count):
            walk = walks[np.uintp(index)]
            arrived[walk["number"]] = walk["node"]
            goes_on = nodes[walk["node"]]["left"] != walk["node"]
            walks[np.uintp(kept)] = walk
            kept += goes_on
        count = kept


@kernel
def margins(program: WalkProgram, features: Array) -> Array:
    nodes, starts, outputs, values, base = program
    result = np.empty((len(features), len(base)), np.float32)
    block, n_columns = min(len(features), _WALKS), 2 * features.shape[1]
    sums, columns = _new_sums(block, base, values), np.empty(block * n_columns, np.float32)
    walks, arrived = np.empty(_WALKS, _WALK), np.empty(_WALKS, np.uint32)
    for first in range(0, len(features), _WALKS):
        n_rows = min(len(features) - first, _WALKS)
        _spread(features, first, n_rows, columns)
        _start_sums(sums, base)
        for first_tree in range(0, len(outputs), _WALKS // n_rows):
            group = range(first_tree, min(first_tree + _WALKS // n_rows, len(outputs)))
            count = 0
            for tree in group:
                for row in range(n_rows):
                    walk = walks[np.uintp(count)]
                    walk["node"], walk["row_start"], walk["number"] = starts[tree], row * n_columns, count
                    count += 1
            _descend(nodes, columns, walks, count, arrived)
            count = 0
            for tree in group:
                output = outputs[tree]
                for row in range(n_rows):
                    _add_leaf(sums, row, output, values, arrived[np.uintp(count)])
                    count += 1
        _finish_sums(sums, n_rows, result, first)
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
