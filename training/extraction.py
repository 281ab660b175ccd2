"""The features of the training curves, and whatever their feature set learns from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from broker.features import find_feature_set
from broker.features.base import Learnt
from broker.features.shape import SHAPE, Shape
from broker.features.shape.templates import Cells, match_templates, read_templates
from broker.photometry import Array, Curves, concatenate_rows, offsets_of
from broker.scoring.calibration import ages_of
from training.datasets import Labelled
from training.recipe import Recipe
from training.splits import fold_numbers
from training.templates import learn_templates


class Extracted(NamedTuple):
    """One row for each curve."""

    objects: Array
    ages: Array
    features: Array
    learnt: Learnt


def extract(
    recipe: Recipe, labelled: Labelled, batches: Iterable[tuple[Array, Curves]], rng: np.random.Generator
) -> Extracted:
    if recipe.templates and recipe.features == SHAPE.name:
        return _extract_with_templates(recipe, labelled, batches, rng)
    compute = find_feature_set(recipe.features).bind(labelled.survey, {}).compute
    parts = [(objects, ages_of(curves), compute(curves)) for objects, curves in batches]
    objects, ages, features = map(np.concatenate, zip(*parts, strict=True))
    return Extracted(objects, ages, features, {})


def _extract_with_templates(
    recipe: Recipe, labelled: Labelled, batches: Iterable[tuple[Array, Curves]], rng: np.random.Generator
) -> Extracted:
    """Each curve is matched to templates that never saw its object, or the trees would trust them too much."""
    assert recipe.templates
    shape, parts, found = Shape(labelled.survey), [], []
    for objects, curves in batches:
        features, cells = shape.measure_with_cells(curves, 0)
        parts.append((objects, ages_of(curves), features, np.diff(cells.starts)))
        found.append(cells.cells.copy())
    objects, ages, features, lengths = map(np.concatenate, zip(*parts, strict=True))
    cells, labels = Cells(offsets_of(lengths), concatenate_rows(found)), labelled.labels[objects]
    del parts, found

    def learn(rows: Array) -> Learnt:
        return learn_templates(cells, labels, rows, labelled.classes, shape.channels, recipe.templates, rng)

    learnt = learn(np.arange(len(objects)))
    matches = np.empty((len(objects), len(read_templates(learnt, shape.channels)[1])), np.float32)
    folds = fold_numbers(labelled.labels, recipe.templates.folds, recipe.seed)[objects]
    for fold in np.unique(folds):
        templates, _ = read_templates(learn(np.flatnonzero(folds != fold)), shape.channels)
        whole = np.empty_like(matches)
        match_templates(cells, templates, whole)
        matches[folds == fold] = whole[folds == fold]
    return Extracted(objects, ages, np.hstack([features, matches]), learnt)
