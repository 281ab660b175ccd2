"""What a recipe's trees, calibration and forecast learn from: the features of drawn curves."""

import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from broker.core.arrays import Array
from broker.errors import unknown
from broker.features import find_feature_set
from broker.features.base import Learnt
from broker.scoring.forecast import brightest_detections
from training.augment.alerts.copies import AlertMaker
from training.augment.alerts.maker import Maker
from training.augment.alerts.visits import VisitMaker
from training.augment.examples import Drawn, class_prior, draw_examples
from training.data.datasets import Labelled
from training.data.splits import hold_out
from training.fit.extraction import Extracted, extract
from training.recipe import Recipe

CURVES_PER_OBJECT, USUAL_CURVES = 60, 200_000
_VIEWS_PER_OBJECT, _MOST_VIEWS = 30, 50_000


class Material(NamedTuple):
    names: tuple[str, ...]
    learnt: Learnt
    drawn: Extracted  # of all objects, unless nothing is augmented
    views: Extracted  # real curves, cut and masked: of the held-out objects, or with a teacher of all
    is_held: Array  # for each row of the labelled set
    maker: Maker | None  # of the curves, if the recipe has `alerts`


def stated_prior(recipe: Recipe, labelled: Labelled) -> Array:
    """The recipe's `prior`. A class that it does not name has the share that `prior_balance` gives it."""
    for name in (*recipe.prior, *recipe.supernovae, *recipe.variables, *recipe.galactic):
        if name not in labelled.classes:
            raise unknown("class", name, labelled.classes)
    prior = class_prior(labelled, recipe.prior_balance)
    named = list(map(labelled.classes.index, recipe.prior))
    given = np.array(list(recipe.prior.values()))
    prior[named] = given * prior[named].sum() / given.sum() if named else ()
    return prior


def drawn_shares(recipe: Recipe, labelled: Labelled) -> Array:
    """The shares of the classes among the training curves."""
    if recipe.alerts and recipe.prior:
        shares = stated_prior(recipe, labelled) ** (1 - recipe.alerts.balance)
        return np.asarray(shares / shares.sum())
    settings = recipe.alerts or recipe.augment
    return class_prior(labelled, settings.balance if settings else 0.0)


def prepare(recipe: Recipe, labelled: Labelled, rng: np.random.Generator) -> Material:
    """Objects are split first, so that all the curves of one fall on the same side."""
    share = max(recipe.held_out, 0.51 / labelled.counts.min())  # at least one of each class
    is_held = np.isin(labelled.objects, hold_out(labelled.labels[labelled.firsts], share, recipe.seed)[1])
    viewed = np.arange(labelled.size) if recipe.teacher else np.flatnonzero(is_held)
    maker: Maker | None = None
    if recipe.alerts:
        maker = (VisitMaker if recipe.alerts.visits else AlertMaker)(recipe, recipe.alerts, labelled)
    views, examples = _draw(recipe, maker, labelled, viewed, is_held, rng)
    n_views = sum(len(drawn.rows) for drawn in views)
    wanted = n_views + (recipe.trees.curves or math.inf)
    extracted, learnt = extract(recipe, labelled, chain(views, examples), wanted, rng)

    names = [
        feature.name for feature in find_feature_set(recipe.features).bind(labelled.survey, learnt).features
    ]
    for name in recipe.columns or ():
        if name not in names:
            raise unknown("feature", name, names)
    chosen = [
        n for n in recipe.columns or names if not any(fnmatchcase(n, p) for p in recipe.without_columns)
    ]
    if chosen != names:
        extracted = extracted._replace(
            features=extracted.features.take(list(map(names.index, chosen)), axis=1)
        )
    return Material(
        tuple(chosen),
        learnt,
        extracted.take(slice(n_views, None)),
        extracted.take(slice(n_views)),
        is_held,
        maker,
    )


def _draw(
    recipe: Recipe,
    maker: Maker | None,
    labelled: Labelled,
    viewed: Array,
    is_held: Array,
    rng: np.random.Generator,
) -> tuple[list[Drawn], Iterator[Drawn]]:
    """The views, and the training curves."""
    n_views = max(min(_VIEWS_PER_OBJECT * len(viewed), _MOST_VIEWS), len(viewed))
    usual = max(min(CURVES_PER_OBJECT * labelled.size, USUAL_CURVES), 3 * labelled.size)
    if maker and recipe.alerts:
        shares = drawn_shares(recipe, labelled)
        views = list(maker.draw(viewed, shares, n_views, rng, as_observed=True))
        return views, maker.draw(np.arange(labelled.size), shares, recipe.alerts.curves or usual, rng)
    if recipe.augment:
        uncopied = msgspec.structs.replace(recipe.augment, simulated=0.0)
        drawn = draw_examples(labelled.take(viewed), uncopied, n_views, rng)
        views = [part._replace(rows=viewed[part.rows]) for part in drawn]
        return views, draw_examples(labelled, recipe.augment, recipe.augment.curves or usual, rng)
    whole = Drawn(np.arange(labelled.size), labelled.curves, brightest_detections(labelled.curves))
    return [whole.take(viewed)], iter([whole.take(np.flatnonzero(~is_held | bool(recipe.teacher)))])
