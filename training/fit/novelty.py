"""Learns what ordinary objects of each class look like."""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.features.event.nights import NIGHT_DAYS
from broker.kernels.jit import uncompiled
from broker.kernels.simd import WIDTH
from broker.scoring.bundle import USUAL_QUANTILES, Model
from broker.scoring.calibration import AGE_KNOTS, ages_of
from broker.scoring.novelty import QUANTILES, Novelty, on_common_scale
from broker.scoring.trees.ensemble import Trees
from training.augment.views import cut_at, detections_only
from training.fit.calibration import HeldOut, knot_weights
from training.fit.learners import Examples

_MOST_COLUMNS, _MOST_ROWS, _MOST_REAL_VIEWS = 48, 100_000, 10_000
_SHRINKAGE = 0.02  # added to each variance, on the common scale
_DOUBT_SHARE = 0.5  # of the distance's part in the spread of the strangeness


def fit_novelty(trees: Trees, train: Examples, held: HeldOut, probabilities: Array) -> Novelty:
    """`probabilities` are those of the held-out curves."""
    splits = trees.left >= 0
    use = np.bincount(trees.feature[splits], trees.cover[splits], trees.n_features)
    columns = np.argsort(-use, kind="stable")[:_MOST_COLUMNS]
    features, labels = train.features[:_MOST_ROWS, columns], train.labels[:_MOST_ROWS]
    known = (column[~np.isnan(column)] for column in features.T)
    low, centre, high = np.array(
        [np.quantile(values if len(values) else 0, (0.16, 0.5, 0.84)) for values in known]
    ).T
    spread = (high - low) / 2 + 0.01
    scaled = uncompiled(on_common_scale)(features, centre, spread)
    means, whitening = zip(
        *(_describe(scaled[labels == label]) for label in range(trees.n_classes)), strict=True
    )
    arrays = (centre, spread, means, whitening, [0], [[0]])
    novelty = Novelty(columns, *(np.array(array, np.float32, order="C") for array in arrays))

    distances = novelty.strangeness(held.features, probabilities)
    doubts = (
        novelty._replace(doubt=np.ones(1, np.float32)).strangeness(held.features, probabilities) - distances
    )
    novelty.doubt[0] = _DOUBT_SHARE * distances.std() / max(doubts.std(), 1)
    strangeness = novelty.strangeness(held.features, probabilities)
    return novelty._replace(quantiles=_quantiles(strangeness, held.ages, held.weights))


def allow_for_real_curves(model: Model, novelty: Novelty, curves: Curves) -> Novelty:
    """An object is then novel only if it is so among these curves too, as they stood on each night."""
    found = detections_only(curves)
    owners, mjd = found.owners, found.points["mjd"]
    ends = np.flatnonzero(np.append((np.diff(mjd) > NIGHT_DAYS) | (np.diff(owners) > 0), True))
    ends = np.random.default_rng(0).permutation(ends)[:_MOST_REAL_VIEWS]
    views = cut_at(curves.take(owners[ends]), mjd[ends])
    scores = model.score(views)
    strangeness = novelty.strangeness(scores.features, scores.probabilities)
    real = _quantiles(strangeness, ages_of(views), 1 / np.bincount(owners[ends])[owners[ends]])
    return novelty._replace(quantiles=np.maximum(novelty.quantiles, real))


def _quantiles(strangeness: Array, ages: Array, weights: Array) -> Array:
    """[age knot, QUANTILES]. An age without curves takes all of them."""
    levels, at_knots = (np.arange(QUANTILES) + 0.5) / QUANTILES, (knot_weights(ages).T + 1e-9) * weights
    return np.array(
        [np.quantile(strangeness, levels, weights=row, method="inverted_cdf") for row in at_knots], np.float32
    )


def usual_values(held: HeldOut, n_classes: int) -> Array:
    """As `Model.usual`. An age at which a class has no curve takes all of that class's."""
    usual = np.full((len(AGE_KNOTS), n_classes, len(USUAL_QUANTILES), held.features.shape[1]), np.nan)
    for knot, label in np.ndindex(usual.shape[:2]):
        near = (held.labels == label) & (np.rint(held.ages) == knot)
        rows = held.features[near if near.any() else held.labels == label]
        known = 4 * np.isfinite(rows).sum(axis=0) > len(rows)
        if known.any():
            usual[knot, label][:, known] = np.nanquantile(rows[:, known], USUAL_QUANTILES, axis=0)
    return usual.astype(np.float32)


def _describe(scaled: Array) -> tuple[Array, Array]:
    """A class's mean, and the lower triangular L with L Lᵀ = covariance⁻¹, in groups of WIDTH columns."""
    size = scaled.shape[1]
    mean = np.nansum(scaled, axis=0) / np.maximum((~np.isnan(scaled)).sum(axis=0), 1)
    offsets = np.nan_to_num(scaled - mean)
    covariance = offsets.T @ offsets / max(len(offsets), 1) + _SHRINKAGE * np.eye(size)
    lower = np.pad(np.linalg.cholesky(np.linalg.inv(covariance)), ((0, 0), (0, -size % WIDTH)))
    return mean, lower.reshape(size, -1, WIDTH).transpose(1, 0, 2)
