"""From a recipe and labelled objects to a model."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import KINDS
from broker.errors import InputError
from broker.features import find_feature_set
from broker.scoring.bundle import Manifest, Model, Reference
from broker.scoring.calibration import logits_of
from broker.scoring.trees.ensemble import Trees
from training.augment.examples import class_prior
from training.data.datasets import Labelled
from training.fit.calibration import HeldOut, fit_calibration
from training.fit.extraction import Extracted, object_folds
from training.fit.forecast import fit_forecast
from training.fit.learners import Examples, choose_trees, imitate
from training.fit.material import Material, drawn_shares, prepare, stated_prior
from training.fit.novelty import allow_for_real_curves, fit_novelty, usual_values
from training.fit.teacher import Pupils, Teacher, find_torch
from training.recipe import Recipe, TeacherSettings
from training.selection import fingerprints

log = logging.getLogger(__name__)

FEWEST_OBJECTS = 5  # of a class
# Trees that imitate the mean of the networks are less overconfident than any one of these, above all of old
# curves. One share for each age knot.
_STAND_IN_TRUST = np.array([0.9, 0.9, 0.9, 0.6, 0.5])[:, None]
_FORETOLD = ("shape", "colour", "brightness")  # the groups of features that a teacher learns to foretell


class _Grown(NamedTuple):
    """Trees, and what they or a stand-in say of the views, without having seen their objects."""

    trees: Trees
    logits: Array
    probabilities: Array


def fit(recipe: Recipe, labelled: Labelled) -> Model:
    """The objects are taken as given: `training.selection` applies the recipe's classes and `leave_out`."""
    _check_classes(labelled)
    if recipe.teacher:
        find_torch()  # fails now rather than halfway
    rng, drawn = np.random.default_rng(recipe.seed), drawn_shares(recipe, labelled)
    balanced = recipe.trees.params.get("class_weight") == "balanced"
    learnt_prior = class_prior(labelled, 1.0) if balanced else drawn
    prior = stated_prior(recipe, labelled) if recipe.calibrate else learnt_prior
    material, weights = prepare(recipe, labelled, rng), (prior / drawn)[labelled.labels]

    views = material.views
    n_objects = len(np.unique(labelled.objects[views.rows]))
    held = HeldOut(views.features, labelled.labels[views.rows], views.ages, weights[views.rows], n_objects)
    if recipe.teacher:
        trees, logits, probabilities = _grow_taught(recipe, recipe.teacher, labelled, material, rng)
    else:
        trees, logits, probabilities = _grow(recipe, labelled, material)
    trust = _STAND_IN_TRUST if recipe.teacher else 1.0
    calibration = (
        fit_calibration(logits, held, np.log(prior / learnt_prior), trust) if recipe.calibrate else None
    )
    probabilities = calibration.apply(logits, held.ages) if calibration else probabilities
    train = material.drawn.take(~material.is_held[material.drawn.rows])
    novelty = fit_novelty(trees, _examples(labelled, train), held, probabilities)
    forecast = None
    if recipe.forecast:
        log.debug("Growing the trees that forecast the peak.")
        forecast = fit_forecast(recipe, recipe.forecast, labelled, material, rng)

    reference = _reference(held, probabilities, novelty.score(held.features, probabilities, held.ages))
    manifest = _manifest(recipe, labelled, material.names, prior, reference)
    rest = fingerprints(labelled, recipe.real_sky), forecast, usual_values(held, len(prior))
    model = Model(manifest, trees, material.learnt, calibration, novelty, *rest)
    if labelled.unlabelled:
        model.novelty = allow_for_real_curves(model, novelty, labelled.unlabelled)
    return model


def _examples(labelled: Labelled, extracted: Extracted) -> Examples:
    return Examples(extracted.features, labelled.labels[extracted.rows])


def _grow(recipe: Recipe, labelled: Labelled, material: Material) -> _Grown:
    drawn, is_held = _examples(labelled, material.drawn), material.is_held[material.drawn.rows]
    train, views = drawn.take(~is_held), _examples(labelled, material.views)
    log.debug("Growing trees on %d curves.", len(train.labels))
    grown = choose_trees(recipe.trees, train, views, len(labelled.classes), recipe.seed)
    logits = logits_of(grown.trees.margins(views.features), grown.trees.link)
    probabilities = grown.trees.probabilities(views.features)
    if recipe.trees.refit:
        grown = grown.again(train.followed_by(drawn.take(is_held) if is_held.any() else views))
    return _Grown(grown.trees, logits, probabilities)


def _grow_taught(
    recipe: Recipe,
    settings: TeacherSettings,
    labelled: Labelled,
    material: Material,
    rng: np.random.Generator,
) -> _Grown:
    """The trees learn from all objects. For each view, the network that left its object out stands in."""
    drawn, views = material.drawn, material.views
    pupils = Pupils(
        labelled.labels, object_folds(labelled, settings.networks, rng), _hindsight(recipe, labelled)
    )
    log.debug("Training %d networks on %d curves.", settings.networks, len(drawn.rows))
    teacher = Teacher(settings, pupils, drawn.rows, drawn.features, recipe.seed)
    fair = teacher.probabilities(views.features)[pupils.folds[views.rows], np.arange(len(views.rows))]
    log.debug("Growing trees that imitate them.")
    trees = imitate(
        recipe.trees, drawn.features, teacher.probabilities(drawn.features).mean(axis=0), recipe.seed
    )
    return _Grown(trees, np.log(fair + np.float32(1e-9)), fair)


def _hindsight(recipe: Recipe, labelled: Labelled) -> Array:
    extractor = find_feature_set(recipe.features).bind(labelled.survey, {})
    columns = [column for column, feature in enumerate(extractor.features) if feature.group in _FORETOLD]
    measures = extractor.compute(labelled.curves)[:, columns]
    unfit = [number for number, source in enumerate(recipe.sources) if source.form in ("packets", "total")]
    measures[
        np.isin(labelled.sources, unfit) | np.isin(labelled.classes, recipe.variables)[labelled.labels]
    ] = np.nan
    return measures


def _check_classes(labelled: Labelled) -> None:
    if len(labelled.classes) < 2:
        raise InputError(
            f"Training needs at least two classes; the data has only {', '.join(labelled.classes)}"
        )
    counts = zip(labelled.classes, labelled.counts, strict=True)
    if scarce := [f"{name} has {count}" for name, count in counts if count < FEWEST_OBJECTS]:
        raise InputError(
            f"A class needs at least {FEWEST_OBJECTS} objects, but {', '.join(scarce)}. "
            "In the recipe, `classes` can leave a class out or merge it with another."
        )


def _reference(held: HeldOut, probabilities: Array, novelty: Array) -> Reference:
    shares = (
        np.bincount(probabilities.argmax(axis=1), held.weights, probabilities.shape[1]) / held.weights.sum()
    )
    means = np.average([probabilities.max(axis=1), novelty], axis=1, weights=held.weights)
    return Reference(tuple(shares.round(4).tolist()), *means.round(4).tolist())


def _manifest(
    recipe: Recipe, labelled: Labelled, names: tuple[str, ...], prior: Array, reference: Reference
) -> Manifest:
    return Manifest(
        name=recipe.name,
        description=recipe.description,
        survey=labelled.survey,
        bands=tuple(labelled.survey.bands[band] for band in labelled.bands),
        kinds=KINDS
        if recipe.alerts
        else tuple(KINDS[kind] for kind in np.unique(labelled.curves.points["kind"])),
        min_detections=recipe.min_detections,
        feature_set=recipe.features,
        feature_version=find_feature_set(recipe.features).version,
        features=names,
        classes=labelled.classes,
        prior=tuple(prior.round(6).tolist()),
        supernovae_only=recipe.supernovae_only,
        objects=tuple(labelled.counts.tolist()),
        reference=reference,
        recipe=msgspec.json.decode(msgspec.json.encode(recipe)),
        real_sky=recipe.real_sky,
    )
