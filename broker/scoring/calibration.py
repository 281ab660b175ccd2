"""Makes probabilities mean what they say at every age of an object."""

import math
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.core.sources import age_days
from broker.kernels.jit import inline, kernel

# Days since the first detection. Between two of them, whatever depends on age changes evenly.
AGE_KNOTS = np.array([0.0, 5.0, 15.0, 40.0, 100.0])
_LEAST_VOTE = 1e-3  # a forest's probability of 0 is this, so that it has a logarithm
# Real point sources mostly have a mean reliability above, and a mean extendedness below, these.
_RELIABLE, _POINT_LIKE, _MOST_DOUBT = 0.7, 0.6, 0.7


class Calibration(NamedTuple):
    """p = softmax(scale · logits + bias), with a scale and a row of biases for each age knot."""

    scale: Array
    bias: Array

    def fits(self, n_classes: int) -> bool:
        return self.scale.shape == AGE_KNOTS.shape and self.bias.shape == (len(AGE_KNOTS), n_classes)

    def apply(self, logits: Array, ages: Array) -> Array:
        """Changes `logits` into probabilities."""
        _calibrate(logits, ages, self.scale, self.bias)
        return logits


def logits_of(margins: Array, link: str) -> Array:
    """One logit for each class, whatever the link of the trees."""
    if link == "identity":
        return np.log(margins + np.float32(_LEAST_VOTE))
    return margins * np.array([-0.5, 0.5], np.float32) if link == "logistic" else margins


def ages_of(curves: Curves) -> Array:
    """Each curve's age as a position among AGE_KNOTS: 1.5 is halfway from the second to the third."""
    ages = np.zeros(curves.size, np.float32)
    _find_ages(curves.offsets, curves.points, ages)
    return ages


@kernel
def _find_ages(offsets: Array, points: Array, ages: Array) -> None:
    for row in range(len(ages)):
        days = age_days(points, offsets[row], offsets[row + 1])
        for knot in range(1, len(AGE_KNOTS)):
            if days > AGE_KNOTS[knot - 1]:
                ages[row] += min((days - AGE_KNOTS[knot - 1]) / (AGE_KNOTS[knot] - AGE_KNOTS[knot - 1]), 1.0)


@inline
def likeliest(probabilities: Array, row: int) -> int:
    best = 0
    for label in range(probabilities.shape[1]):
        best = label if probabilities[row, label] > probabilities[row, best] else best
    return best


@inline
def between_knots(age: float) -> tuple[int, float]:
    """The knot before an age, and the weight of the one after."""
    knot = min(int(age), len(AGE_KNOTS) - 2)
    return knot, age - knot


@kernel
def _calibrate(logits: Array, ages: Array, scale: Array, bias: Array) -> None:
    for row in range(len(logits)):
        knot, later = between_knots(ages[row])
        factor, top, total = (1 - later) * scale[knot] + later * scale[knot + 1], -math.inf, 0.0
        for label in range(logits.shape[1]):
            shift = (1 - later) * bias[knot, label] + later * bias[knot + 1, label]
            logits[row, label] = factor * logits[row, label] + shift
            top = max(top, logits[row, label])
        for label in range(logits.shape[1]):
            logits[row, label] = math.exp(np.float32(logits[row, label] - top))
            total += logits[row, label]
        for label in range(logits.shape[1]):
            logits[row, label] /= total


@kernel
def doubt_artefacts(context: Array, prior: Array, probabilities: Array) -> None:
    """An artefact has no class, so the likelier one is, the more of the answer is the prior's."""
    for row in range(len(context)):
        unreliable = (_RELIABLE - context[row]["reliability"]) / _RELIABLE
        extended = (context[row]["extendedness"] - _POINT_LIKE) / (1 - _POINT_LIKE)
        doubt = _MOST_DOUBT * np.fmax(unreliable, extended)
        if doubt > 0:
            for label in range(len(prior)):
                probabilities[row, label] += doubt * (prior[label] - probabilities[row, label])
