"""Fits all the leaves of grown trees together, and gives each a value for every class.

Boosting sets a leaf once, for one class, before the later trees exist. Fitted together, a few hundred trees
follow a teacher as closely as thousands do, and are served that much faster.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from broker.core.arrays import Array
from broker.kernels.jit import kernel
from broker.scoring.trees.ensemble import Trees
from training.fit.adam import Adam

_PASSES, _LEARNING_RATE, _BATCH, _FEWEST_STEPS = 15, 0.007, 4096, 50
_WARM_UP = 0.1  # of the steps


def refit_leaves(trees: Trees, features: Array, probabilities: Array, rng: np.random.Generator) -> Trees:
    """For the least cross-entropy against these probabilities."""
    reached = np.empty((len(features), len(trees.outputs)), np.uint16)
    _descend(trees.starts, trees.left, trees.feature, trees.threshold, trees.missing_left, features, reached)
    values, width = np.zeros((len(trees.left), len(trees.base)), np.float32), trees.values.shape[1]
    columns = np.repeat(trees.outputs, np.diff(trees.starts))[:, None] + np.arange(width)
    np.put_along_axis(values, columns, trees.values, axis=1)
    adam, steps = Adam(values), max(round(_PASSES * len(features) / _BATCH), _FEWEST_STEPS)
    for step in range(steps):
        rows, gradient = rng.integers(len(features), size=_BATCH), np.zeros_like(values)
        leaves, margins = reached[rows], np.tile(trees.base, (_BATCH, 1))
        _gather(trees.starts, leaves, values, margins)
        _scatter(trees.starts, leaves, softmax(margins, axis=1) - probabilities[rows], gradient)
        done = (step + 1) / steps
        values -= _LEARNING_RATE * min(done / _WARM_UP, 1 - done) * adam.direction(gradient)
    values[trees.left >= 0] = 0
    # Half precision is ample for a leaf, and the bundle then packs to half the size.
    return replace(
        trees, values=values.astype(np.float16).astype(np.float32), outputs=np.zeros_like(trees.outputs)
    )


@kernel
def _descend(
    starts: Array,
    left: Array,
    feature: Array,
    threshold: Array,
    missing_left: Array,
    rows: Array,
    reached: Array,
) -> None:
    for row in range(len(rows)):
        for tree in range(reached.shape[1]):
            node = starts[tree]
            while left[node] >= 0:
                value = rows[row, feature[node]]
                node = left[node] + (1 - ((value < threshold[node]) | (np.isnan(value) & missing_left[node])))
            reached[row, tree] = node - starts[tree]


@kernel
def _gather(starts: Array, leaves: Array, values: Array, margins: Array) -> None:
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            leaf = np.uintp(starts[tree] + leaves[row, tree])
            for output in range(values.shape[1]):
                margins[row, output] += values[leaf, output]


@kernel
def _scatter(starts: Array, leaves: Array, slopes: Array, gradient: Array) -> None:
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            leaf = np.uintp(starts[tree] + leaves[row, tree])
            for output in range(slopes.shape[1]):
                gradient[leaf, output] += slopes[row, output]
