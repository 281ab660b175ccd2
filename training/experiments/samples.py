"""Changed copies of a labelled set: fewer objects, or the same ones as a poorer survey would see them."""

from collections.abc import Collection

import numpy as np

from broker.core.arrays import Array
from broker.core.context import unknown_context
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED
from broker.features.event.nights import NIGHT_DAYS
from broker.surveys import Survey
from training.augment.views import at_age, detection_times
from training.data.datasets import Groups, Labelled

_SEED = 0


def _draw_numbers(labels: Array) -> Array:
    """The objects of each label numbered 0, 1, 2 and so on, in random order."""
    order = np.lexsort((np.random.default_rng(_SEED).random(len(labels)), labels))
    numbers = np.empty(len(labels), int)
    numbers[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return numbers


def at_most(labelled: Labelled, per_class: int) -> Labelled:
    return labelled.take(np.flatnonzero(_draw_numbers(labelled.labels) < per_class))


def balanced(labelled: Labelled, groups: Groups) -> Labelled:
    """The groups as classes of equal size. Each draws evenly on its members, as far as they last."""
    numbered = labelled._replace(facts=labelled.facts.with_columns(draw=_draw_numbers(labelled.labels)))
    grouped = numbered.regroup(groups)
    by_draw = np.argsort(grouped.facts["draw"].to_numpy(), kind="stable")
    members = [by_draw[grouped.labels[by_draw] == label] for label in range(len(grouped.classes))]
    size = min(map(len, members))
    return grouped.take(np.sort(np.concatenate([objects[:size] for objects in members])))


def where(labelled: Labelled, keep: Array) -> Labelled:
    """With only the marked points."""
    return labelled._replace(curves=labelled.curves.where(keep))


def photometry_alone(labelled: Labelled, keep: Collection[str] = ()) -> Labelled:
    """Without redshift, position or extinction, apart from the fields to keep."""
    context = unknown_context(labelled.size)
    for field in keep:
        context[field] = labelled.curves.context[field]
    return labelled._replace(curves=labelled.curves._replace(context=context))


def without_bands(labelled: Labelled, bands: Collection[str]) -> Labelled:
    dropped = np.isin(labelled.survey.bands, list(bands))
    return where(labelled, ~dropped[labelled.curves.points["band"]])


def as_survey(labelled: Labelled, survey: Survey) -> Labelled:
    """Only the bands that the other survey has too, taken for its own of the same name."""
    shared = without_bands(labelled, set(labelled.survey.bands) - set(survey.bands))
    numbers = np.array(
        [survey.bands.index(band) if band in survey.bands else 0 for band in shared.survey.bands]
    )
    shared.curves.points["band"] = numbers[shared.curves.points["band"]]
    return shared._replace(survey=survey)


def thinned(labelled: Labelled, share: float) -> Labelled:
    """Each object keeps about this share of its nights, with all of their bands."""
    curves = labelled.curves
    new_night = (np.diff(curves.points["mjd"], prepend=0) > NIGHT_DAYS) | (
        np.diff(curves.owners, prepend=-1) > 0
    )
    kept = np.random.default_rng(_SEED).random(new_night.sum()) < share
    return where(labelled, kept[np.cumsum(new_night) - 1])


def noisier(labelled: Labelled, factor: float) -> Labelled:
    """With errors this many times as large, and noise added to match."""
    points = labelled.curves.points.copy()
    points["flux"] += np.random.default_rng(_SEED).normal(0, points["flux_err"] * np.sqrt(factor**2 - 1))
    points["flux_err"] *= factor
    points["kind"] = np.where(np.abs(points["flux"]) >= DETECTION_SNR * points["flux_err"], DETECTION, FORCED)
    return labelled._replace(curves=labelled.curves._replace(points=points))


def cut(labelled: Labelled, days: float) -> Labelled:
    return labelled._replace(curves=at_age(labelled.curves, days))


def random_start(labelled: Labelled, most_days: float) -> Labelled:
    """Each curve begins at a random time up to this long before its first detection, if it has one."""
    first = detection_times(labelled.curves)
    start = first - np.random.default_rng(_SEED).uniform(0, most_days, labelled.size)
    start[np.isinf(first)] = -np.inf
    return where(labelled, labelled.curves.points["mjd"] >= start[labelled.curves.owners])


def around_peak(labelled: Labelled, days_before: float, days_after: float) -> Labelled:
    """The points near each object's point of highest signal-to-noise."""
    curves, points = labelled.curves, labelled.curves.points
    by_strength = np.lexsort((points["flux"] / points["flux_err"], curves.owners))
    days = points["mjd"] - points["mjd"][by_strength[curves.offsets[1:] - 1]][curves.owners]
    return where(labelled, (days >= -days_before) & (days <= days_after))
