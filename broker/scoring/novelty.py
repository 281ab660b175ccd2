"""How unlike the training objects of its age an object is."""

from typing import NamedTuple

import numpy as np

from broker.jit import kernel
from broker.photometry import Array
from broker.scoring.calibration import AGE_KNOTS, between_knots

QUANTILES = 201


class Novelty(NamedTuple):
    columns: Array
    centre: Array  # [class, column]
    precision: Array
    quantiles: Array  # [knot, QUANTILES]

    def fits(self, n_classes: int, n_features: int) -> bool:
        return self.quantiles.shape == (len(AGE_KNOTS), QUANTILES)

    def strangeness(self, features: Array, probabilities: Array) -> Array:
        result = np.zeros(len(features), np.float32)
        _measure(features, probabilities, self.columns, self.centre, self.precision, result)
        return result

    def score(self, features: Array, probabilities: Array, ages: Array) -> Array:
        result = self.strangeness(features, probabilities)
        _rank(result, ages, self.quantiles)
        return result


@kernel
def _measure(
    features: Array, probabilities: Array, columns: Array, centre: Array, precision: Array, result: Array
) -> None:
    for row in range(len(features)):
        best = 0
        for label in range(probabilities.shape[1]):
            best = label if probabilities[row, label] > probabilities[row, best] else best
        for index in range(len(columns)):
            distance = abs(features[row, columns[index]] - centre[best, index]) * precision[best, index]
            result[row] += min(distance, 5) if distance == distance else 1


@kernel
def _rank(values: Array, ages: Array, quantiles: Array) -> None:
    for row in range(len(values)):
        knot, later = between_knots(ages[row])
        below = 0.0
        for index in range(QUANTILES):
            below += (1 - later) * (quantiles[knot, index] < values[row]) + later * (
                quantiles[knot + 1, index] < values[row]
            )
        values[row] = below / QUANTILES
