"""Learns the forecast of the peak: boosted trees for the centre and the width of a Laplace distribution.

They follow the natural gradient of its likelihood (Duan et al. 2020), so the centre is about the median.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from broker.core.arrays import Array
from broker.errors import InputError
from broker.features import find_feature_set
from broker.scoring.calibration import ages_of
from broker.scoring.forecast import LEAST_ERRORS, UNITS, Forecast, peaks_so_far
from broker.scoring.trees.ensemble import Trees
from training.augment.alerts.maker import Maker
from training.augment.examples import Drawn, draw_examples
from training.data.datasets import Labelled
from training.fit.calibration import knot_weights
from training.fit.learners import boost_by_gradients
from training.fit.material import CURVES_PER_OBJECT, USUAL_CURVES, Material, stated_prior
from training.recipe import Augment, ForecastSettings, Recipe

COVERAGE = 0.68
_DEFAULTS = {
    "max_depth": 5,
    "learning_rate": 0.17,
    "colsample_bytree": 0.5,
    "min_child_weight": 40,
    "max_bin": 64,
}
_WHOLE_SHARE, _OLD, _OLD_KEPT = 0.06, 2.0, 0.25  # `_OLD` is a position among the age knots
_FLOORS = np.divide(LEAST_ERRORS, UNITS)
_ROUNDING = 0.4  # in widths: within it a miss counts by its square, or the centres would never settle
_WILDEST = 4.0  # in widths


class _Targets(NamedTuple):
    features: Array
    remaining: Array  # the delay and the brightening from the brightest detection, in the trees' units
    ages: Array


def fit_forecast(
    recipe: Recipe,
    settings: ForecastSettings,
    labelled: Labelled,
    material: Material,
    rng: np.random.Generator,
) -> Forecast:
    """It learns from curves of its own: mostly young ones, of classes as common as in the prior."""
    has_peak = ~np.isin(labelled.classes, recipe.variables)
    if not has_peak.any():
        raise InputError("No class has a peak to forecast. Set `forecast: null` in the recipe.")
    shares = stated_prior(recipe, labelled) * has_peak
    feature_set = find_feature_set(recipe.features)
    extractor = feature_set.bind(labelled.survey, material.learnt)
    names = [feature.name for feature in extractor.features]
    columns, peak_columns = (
        list(map(names.index, some)) for some in (material.names, feature_set.peak_columns)
    )

    def targets(allowed: Array, count: int, as_observed: bool) -> _Targets:
        parts, rows = [], np.flatnonzero(allowed & has_peak[labelled.labels])
        for _, curves, peaks in _draw(
            recipe, material.maker, labelled, rows, shares / shares.sum(), count, rng, as_observed
        ):
            features, ages = extractor.compute(curves), ages_of(curves)
            so_far = peaks_so_far(curves, features, peak_columns)
            remaining = np.column_stack([peaks["mjd"] - so_far["mjd"], so_far["mag"] - peaks["mag"]]) / UNITS
            kept = np.isfinite(remaining).all(axis=1) & ((ages < _OLD) | (rng.random(len(ages)) < _OLD_KEPT))
            parts.append((features[kept][:, columns], remaining[kept], ages[kept]))
        return _Targets(*(np.concatenate(column).astype(np.float32) for column in zip(*parts, strict=True)))

    usual = min(CURVES_PER_OBJECT * labelled.size, USUAL_CURVES)
    train = targets(~material.is_held, settings.curves or usual, as_observed=False)
    held = targets(material.is_held, usual // 5, as_observed=True)
    trees = _grow(settings, train, int(rng.integers(2**31)))
    return Forecast(trees, _widening(trees.margins(held.features), held), has_peak)


def _draw(
    recipe: Recipe,
    maker: Maker | None,
    labelled: Labelled,
    rows: Array,
    shares: Array,
    count: int,
    rng: np.random.Generator,
    as_observed: bool,
) -> Iterator[Drawn]:
    if maker:
        return maker.draw(rows, shares, count, rng, as_observed, whole=_WHOLE_SHARE)
    augment = replace(
        recipe.augment or Augment(simulated=0.0), balance=recipe.prior_balance, cut=1 - _WHOLE_SHARE
    )
    return draw_examples(
        labelled.take(rows), replace(augment, simulated=0.0) if as_observed else augment, count, rng
    )


def _grow(settings: ForecastSettings, train: _Targets, seed: int) -> Trees:
    def gradients(margins: Array) -> tuple[Array, Array]:
        widths = np.exp(margins[:, 2:])
        misses = (margins[:, :2] - train.remaining) / widths
        sizes = np.minimum(np.hypot(misses, _FLOORS / 2 / widths), _WILDEST)
        slopes = np.hstack([np.clip(misses / _ROUNDING, -1, 1), 1 - sizes])
        return slopes, np.hstack([1 / widths, np.ones_like(widths)])

    params = _DEFAULTS | settings.params
    return boost_by_gradients(params, settings.rounds, train.features, gradients, 4, "identity", seed)


def _widening(margins: Array, held: _Targets) -> Array:
    """From the curves whose peak is uncertain: the others' errors are the least that are ever stated."""
    widths = np.exp(margins[:, 2:])
    misses = np.abs(margins[:, :2] - held.remaining) / widths
    counted = np.isfinite(misses) & (widths > _FLOORS)
    factors = np.ones((knot_weights(held.ages).shape[1], 2), np.float32)
    for knot, column in np.ndindex(factors.shape):
        weights = knot_weights(held.ages)[counted[:, column], knot] + 1e-9
        if weights.any():
            sample = misses[counted[:, column], column]
            factors[knot, column] = np.quantile(sample, COVERAGE, weights=weights, method="inverted_cdf")
    return factors
