"""How unlike the training objects of its age an object is.

    strangeness = ln distance² + doubt · ln((1 - p) / p)

The distance is Mahalanobis's, from the training curves of the likeliest class, in the features that the
trees rely on most; a missing feature counts as usual. p is that class's probability, so that an object
between two classes is stranger than one within either. Novelty is the rank of the strangeness among
held-out curves of like age.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline, kernel
from broker.kernels.simd import WIDTH, filled, rows_of, total
from broker.scoring.calibration import AGE_KNOTS, between_knots, likeliest

QUANTILES = 256
_SOFT_LIMIT = 3.0  # in spreads
_SURE = 1 - 1e-6


class Novelty(NamedTuple):
    """All float32, but for `columns`."""

    columns: Array
    centre: Array  # with `spread`, brings each column to a common scale
    spread: Array
    class_means: Array  # [class, column], on that scale
    whitening: Array  # [class, group, column, WIDTH]: distance² is the sum of the squared projections
    doubt: Array  # one number
    quantiles: Array  # [age knot, QUANTILES]

    def fits(self, n_classes: int, n_features: int) -> bool:
        """The kernels check no index."""
        size = self.columns.size
        whitening = (n_classes, -(-size // WIDTH), size, WIDTH)
        shapes = [(size,), (size,), (size,), (n_classes, size), whitening, (1,), (len(AGE_KNOTS), QUANTILES)]
        return (
            [array.shape for array in self] == shapes
            and self.columns.dtype == np.int64
            and all(array.dtype == np.float32 and array.flags.c_contiguous for array in self[1:])
            and bool(np.isin(self.columns, np.arange(n_features)).all())
        )

    def strangeness(self, features: Array, probabilities: Array) -> Array:
        result = np.empty(len(features), np.float32)
        _measure(self, features, probabilities, np.empty_like(self.centre), result)
        return result

    def score(self, features: Array, probabilities: Array, ages: Array) -> Array:
        """From 0 to 1. `ages` are as `ages_of` gives them."""
        result = self.strangeness(features, probabilities)
        _rank(result, ages, self.quantiles)
        return result


@inline
def on_common_scale(value: Any, centre: Any, spread: Any) -> Any:
    """Spreads from the centre, bent to stay within three, so that one wild feature cannot decide."""
    offset = value - centre
    return offset / (spread + np.abs(offset) * np.float32(1 / _SOFT_LIMIT))


@kernel
def _measure(novelty: Novelty, features: Array, probabilities: Array, offsets: Array, result: Array) -> None:
    columns, centre, spread, class_means, table, doubt, _ = novelty
    whitening, groups = rows_of(table), table.shape[1]
    for row in range(len(features)):
        best = likeliest(probabilities, row)
        for index in range(len(columns)):
            value = on_common_scale(features[row, np.uintp(columns[index])], centre[index], spread[index])
            offsets[index] = value - class_means[best, index] if value == value else 0
        squares = filled(1e-6)
        for group in range(groups):
            projections, first = filled(0), (best * groups + group) * len(columns)
            for index in range(group * WIDTH, len(columns)):  # the matrix is triangular
                projections += whitening[first + index] * offsets[np.uintp(index)]
            squares += projections * projections
        p = min(np.float64(probabilities[row, best]), _SURE)
        result[row] = math.log(total(squares)) + doubt[0] * math.log((1 - p) / p)


@kernel
def _rank(values: Array, ages: Array, quantiles: Array) -> None:
    for row in range(len(values)):
        (knot, later), value = between_knots(ages[row]), values[row]
        before = after = 0
        for index in range(QUANTILES):
            before += quantiles[knot, index] < value
            after += quantiles[knot + 1, index] < value
        values[row] = ((1 - later) * before + later * after) / QUANTILES
