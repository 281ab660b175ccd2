"""Scores of a classifier, and how far they would move on another sample.

Labels are indices into the classes; probabilities have a row per object and a column per class.
A score that the sample cannot define, such as the recall of an absent class, is NaN.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array

COVERAGE = 0.95
RESAMPLES = 300
_CALIBRATION_BINS = 10
_LEAST_PROBABILITY = 1e-15  # as in the PLAsTiCC challenge


class Estimate(NamedTuple):
    """A score and its 95% interval."""

    value: float
    low: float
    high: float


class ClassScores(NamedTuple):
    """One value per class. Astronomers call precision purity, and recall completeness."""

    precision: Array
    recall: Array
    f1: Array


class Ranking(NamedTuple):
    """The selections that a falling threshold makes, one for each distinct score."""

    precision: Array
    recall: Array
    false_positive_rate: Array

    @property
    def pr_auc(self) -> float:
        """Average precision: the sum of precision times the step in recall."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_positive_rate)))


class Reliability(NamedTuple):
    """For each occupied bin of probability: the mean stated, the share that was true, and its weight."""

    stated: Array
    observed: Array
    totals: Array


def confusion(labels: Array, predicted: Array, n_classes: int) -> Array:
    """Counts, with the true class down and the predicted one across."""
    cells = labels.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


@np.errstate(invalid="ignore")
def class_scores(counts: Array) -> ClassScores:
    """From a confusion matrix."""
    right = np.diag(counts)
    chosen = counts.sum(axis=0)
    true = counts.sum(axis=1)
    return ClassScores(right / chosen, right / true, np.where(true > 0, 2 * right / (chosen + true), np.nan))


@np.errstate(invalid="ignore")
def ranking(is_positive: Array, scores: Array) -> Ranking:
    """Both curves from one sort. In a bootstrap, scikit-learn's input checks would take most of the time."""
    order = np.argsort(-scores)
    selected = np.append(np.flatnonzero(np.diff(scores[order])) + 1, len(scores))
    true = np.cumsum(is_positive[order])[selected - 1]
    false = selected - true
    return Ranking(true / selected, true / true[-1], false / false[-1])


def binary_scores(is_positive: Array, probability: Array) -> dict[str, float]:
    """Scores of one class against the rest, selecting at a probability of 0.5."""
    counts = confusion(is_positive, probability >= 0.5, 2)
    at_half = class_scores(counts)
    ranked = ranking(is_positive, probability)
    return {
        "f1": float(at_half.f1[1]),
        "pr_auc": ranked.pr_auc,
        "roc_auc": ranked.roc_auc,
        "accuracy": float(np.trace(counts) / counts.sum()),
        "precision": float(at_half.precision[1]),
        "recall": float(at_half.recall[1]),
    }


def log_losses(labels: Array, probabilities: Array) -> Array:
    """-ln of the probability that each object gives its true class."""
    given = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    losses: Array = -np.log(np.maximum(given, _LEAST_PROBABILITY))
    return losses


def class_mean(labels: Array, values: Array, class_weights: Array | None = None) -> float:
    """The mean of each present class's values, averaged with these weights, or equal ones."""
    counts = np.bincount(labels)
    present = np.flatnonzero(counts)
    weights = None if class_weights is None else np.asarray(class_weights)[present]
    return float(np.average(np.bincount(labels, values)[present] / counts[present], weights=weights))


def reliability(is_positive: Array, probability: Array, weights: Array | float = 1.0) -> Reliability:
    bins = np.minimum((probability * _CALIBRATION_BINS).astype(np.int64), _CALIBRATION_BINS - 1)
    totals, stated, true = (
        np.bincount(bins, weights * values) for values in (np.ones(len(bins)), probability, is_positive)
    )
    occupied = np.unique(bins)
    return Reliability(
        stated[occupied] / totals[occupied], true[occupied] / totals[occupied], totals[occupied]
    )


def calibration_error(is_positive: Array, probability: Array, weights: Array | float = 1.0) -> float:
    """Expected calibration error: the mean gap between stated and observed, over ten equal bins."""
    stated, observed, totals = reliability(is_positive, probability, weights)
    return float(np.average(np.abs(stated - observed), weights=totals))


def bootstrap_all(
    metrics: Callable[..., Mapping[str, float]], *arrays: Array, distances: Collection[str] = ()
) -> dict[str, Estimate]:
    """Percentile intervals of several scores, from resampling the objects: the rows of `arrays`.

    Resampling adds noise, which always inflates a distance such as the calibration error. The intervals
    of the scores named in `distances` are therefore moved back to centre on their value.
    """
    rng, size = np.random.default_rng(0), len(arrays[0])
    draws = []
    for _ in range(RESAMPLES):
        rows = rng.integers(size, size=size)
        draws.append(metrics(*(array[rows] for array in arrays)))
    return {
        name: _with_interval(value, np.array([draw[name] for draw in draws]), name in distances)
        for name, value in metrics(*arrays).items()
    }


def bootstrap(metric: Callable[..., float], *arrays: Array) -> Estimate:
    return bootstrap_all(lambda *sample: {"score": metric(*sample)}, *arrays)["score"]


def _with_interval(value: float, draws: Array, is_distance: bool) -> Estimate:
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return Estimate(float(value), math.nan, math.nan)
    if is_distance:
        defined = np.maximum(defined - np.median(defined) + value, 0)
    low, high = np.quantile(defined, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return Estimate(float(value), float(low), float(high))


def over_folds(scores: Array, n_folds: int) -> Estimate:
    """The mean over the folds of a cross-validation, repeated or not.

    Folds share training objects, so the interval is widened as in Nadeau and Bengio (2003):
    the variance of the mean is s^2 (1 / n + test size / training size).
    """
    from scipy.stats import t

    spread = np.std(scores, ddof=1) * math.sqrt(1 / len(scores) + 1 / (n_folds - 1))
    mean, reach = float(np.mean(scores)), float(spread * t.ppf((1 + COVERAGE) / 2, len(scores) - 1))
    return Estimate(mean, mean - reach, mean + reach)
