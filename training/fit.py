"""From a recipe and labelled objects to a model."""

import logging
from collections.abc import Iterator
from itertools import chain

import msgspec
import numpy as np

from broker.errors import InputError, unknown
from broker.features import find_feature_set
from broker.photometry import KINDS, Array, Curves
from broker.scoring.bundle import Manifest, Model, Reference
from broker.scoring.calibration import logits_of
from training.calibration import fit_calibration
from training.datasets import Labelled
from training.examples import class_prior, draw_examples
from training.extraction import extract
from training.learners import Rows, fit_trees
from training.novelty import fit_novelty
from training.recipe import Recipe
from training.selection import fingerprints
from training.splits import hold_out

log = logging.getLogger(__name__)

FEWEST_OBJECTS = 5  # of a class
_CURVES_PER_OBJECT, _MOST_CURVES = 60, 200_000
_VIEWS_PER_HELD_OBJECT, _MOST_HELD_VIEWS = 20, 30_000


def fit(recipe: Recipe, labelled: Labelled) -> Model:
    """The objects are taken as given: `training.selection` applies the recipe's classes and `leave_out`."""
    counts = _count_classes(labelled)
    rng, feature_set = np.random.default_rng(recipe.seed), find_feature_set(recipe.features)
    is_held = np.zeros(labelled.size, bool)
    is_held[hold_out(labelled.labels, max(recipe.held_out, 0.51 / counts.min()), recipe.seed)[1]] = True

    views = list(_held_out_views(recipe, labelled, np.flatnonzero(is_held), rng))
    n_views = sum(len(objects) for objects, _ in views)
    objects, ages, features, learnt = extract(
        recipe, labelled, chain(views, _examples(recipe, labelled, is_held, rng)), rng
    )
    names = tuple(feature.name for feature in feature_set.bind(labelled.survey, learnt).features)
    rows = Rows(_chosen_columns(features, names, recipe.columns), labelled.labels[objects])
    held, ages = rows.take(np.arange(n_views)), ages[:n_views]
    train = rows.take(np.flatnonzero(~is_held[objects])[: recipe.trees.curves])
    del features, rows

    log.debug("Growing trees on %d curves.", len(train.labels))
    trees = fit_trees(recipe.trees, train, held, len(labelled.classes), recipe.seed)
    calibration, probabilities = None, trees.probabilities(held.features)
    if recipe.calibrate:
        logits = logits_of(trees.margins(held.features), trees.link)
        calibration = fit_calibration(logits, ages, held.labels, int(is_held.sum()))
        probabilities = calibration.apply(logits, ages)
    novelty = fit_novelty(trees, train, held.features, probabilities, ages)
    points = labelled.curves.points
    manifest = Manifest(
        name=recipe.name,
        description=recipe.description,
        survey=labelled.survey,
        bands=tuple(labelled.survey.bands[band] for band in np.unique(points["band"])),
        kinds=tuple(KINDS[kind] for kind in np.unique(points["kind"])),
        min_detections=recipe.min_detections,
        feature_set=feature_set.name,
        feature_version=feature_set.version,
        features=recipe.columns or names,
        classes=labelled.classes,
        prior=tuple(class_prior(labelled, recipe.augment).round(6).tolist()),
        supernovae_only=recipe.supernovae_only,
        objects=tuple(counts.tolist()),
        reference=_reference(probabilities, novelty.score(held.features, probabilities, ages)),
        recipe=msgspec.json.decode(msgspec.json.encode(recipe)),
    )
    return Model(manifest, trees, learnt, calibration, novelty, np.sort(fingerprints(labelled)))


def _count_classes(labelled: Labelled) -> Array:
    counts = np.bincount(labelled.labels, minlength=len(labelled.classes))
    if len(counts) < 2:
        raise InputError(
            f"Training needs at least two classes; the data has only {', '.join(labelled.classes)}"
        )
    if scarce := [
        f"{name} has {n}" for name, n in zip(labelled.classes, counts, strict=True) if n < FEWEST_OBJECTS
    ]:
        raise InputError(
            f"A class needs at least {FEWEST_OBJECTS} objects, but {', '.join(scarce)}. "
            "In the recipe, `classes` can leave a class out or merge it with another."
        )
    return counts


def _held_out_views(
    recipe: Recipe, labelled: Labelled, held: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Curves]]:
    """Real curves, cut and masked but never simulated."""
    subset = labelled.take(held)
    if recipe.augment is None:
        yield held, subset.curves
        return
    settings = msgspec.structs.replace(recipe.augment, simulated=0.0)
    count = max(min(_VIEWS_PER_HELD_OBJECT * len(held), _MOST_HELD_VIEWS), len(held))
    for objects, curves in draw_examples(subset, settings, count, rng):
        yield held[objects], curves


def _examples(
    recipe: Recipe, labelled: Labelled, is_held: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Curves]]:
    if recipe.augment is None:
        rest = np.flatnonzero(~is_held)
        yield rest, labelled.curves.take(rest)
        return
    usual = max(min(_CURVES_PER_OBJECT * labelled.size, _MOST_CURVES), 3 * labelled.size)
    yield from draw_examples(labelled, recipe.augment, recipe.augment.curves or usual, rng)


def _chosen_columns(features: Array, names: tuple[str, ...], chosen: tuple[str, ...] | None) -> Array:
    for name in chosen or ():
        if name not in names:
            raise unknown("feature", name, names)
    return features.take([names.index(name) for name in chosen], axis=1) if chosen else features


def _reference(probabilities: Array, novelty: Array) -> Reference:
    shares = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1]) / len(probabilities)
    means = (round(float(values.mean()), 4) for values in (probabilities.max(axis=1), novelty))
    return Reference(tuple(shares.round(4).tolist()), *means)
