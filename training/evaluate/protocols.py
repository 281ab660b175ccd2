"""Published benchmarks that train on another part of the data than a shipped model does."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from broker.core.arrays import Array
from broker.scoring.bundle import Model
from training.augment.views import without_redshift
from training.data.datasets import Labelled, load_plasticc, load_spcc
from training.data.splits import hold_out, paper_split
from training.fit.model import fit
from training.metrics import Estimate, bootstrap, ranking
from training.recipe import Recipe, load_recipe

log = logging.getLogger(__name__)

Figures = dict[str, Estimate]

_SPECTROSCOPIC_OBJECTS = 1103
_LEFT_OUT_CLASSES = ("KN", "TDE", "SLSN", "microlens")


def scaled(recipe: Recipe, share: float) -> Recipe:
    """The recipe with this share of its training curves."""
    assert recipe.augment and recipe.augment.curves and recipe.trees.curves
    return replace(
        recipe,
        augment=replace(recipe.augment, curves=round(share * recipe.augment.curves)),
        trees=replace(recipe.trees, curves=round(share * recipe.trees.curves)),
    )


def _roc_auc(is_positive: Array, scores: Array) -> Estimate:
    return bootstrap(lambda *sample: ranking(*sample).roc_auc, is_positive, scores)


def _both_ways(model: Model, test: Labelled, is_positive: Array, score: str) -> Figures:
    """The ROC-AUC of the probability of Ia, or of the novelty."""
    figures = {}
    for condition, curves in (("without", without_redshift(test.curves)), ("with", test.curves)):
        scores = model.score(curves)
        ranked = scores.novelty if score == "novelty" else scores.probabilities[:, model.classes.index(score)]
        figures[f"ROC-AUC {condition} redshift"] = _roc_auc(is_positive, ranked)
    return figures


def _judge_on_the_rest(recipe: Recipe, spcc: Labelled, train: Array) -> Figures:
    """The paper's validation objects are not judged, since the recipes' settings were chosen on them."""
    test = spcc.take(np.setdiff1d(np.arange(spcc.size), np.union1d(train, paper_split(spcc.labels)[1])))
    log.info("Training on %d objects, to judge %d.", len(train), test.size)
    return _both_ways(fit(recipe, spcc.take(train)), test, test.labels == 0, "Ia")


def _for_few_objects(recipe: Recipe) -> Recipe:
    """Softer templates and smaller trees, which all objects then help to grow."""
    assert recipe.augment and recipe.templates
    small = replace(
        recipe,
        augment=replace(recipe.augment, redshift_factor=(0.75, 1.4), jitter=1.0, simulated=0.9),
        templates=replace(recipe.templates, count=48, sharpness=0.3, folds=4),
        trees=replace(recipe.trees, params=recipe.trees.params | {"max_depth": 5}, refit=True),
        held_out=0.2,
    )
    return scaled(small, 0.12)


def spcc_half(data: Path, effort: float) -> Figures:
    spcc, recipe = load_spcc(data), load_recipe("spcc")
    return _judge_on_the_rest(scaled(recipe, 0.4 * effort), spcc, hold_out(spcc.labels, 0.5, recipe.seed)[1])


def spcc_random(data: Path, effort: float) -> Figures:
    spcc, recipe = load_spcc(data), load_recipe("spcc")
    train = np.sort(np.random.default_rng(recipe.seed).permutation(spcc.size)[:_SPECTROSCOPIC_OBJECTS])
    return _judge_on_the_rest(scaled(_for_few_objects(recipe), effort), spcc, train)


def spcc_spectroscopic(data: Path, effort: float) -> Figures:
    """These objects are much nearer than the rest, so their copies are moved outwards."""
    spcc = load_spcc(data)
    recipe = _for_few_objects(load_recipe("spcc"))
    assert recipe.augment
    recipe = replace(recipe, augment=replace(recipe.augment, redshift_factor=(1.0, 4.0)))
    return _judge_on_the_rest(
        scaled(recipe, effort), spcc, np.flatnonzero(spcc.facts["SNTYPE"].to_numpy() > 0)
    )


def novelty(data: Path, effort: float) -> Figures:
    """Each class in turn is left out of training, and ranked against a held-out fifth of the others."""
    plasticc = load_plasticc(data)
    recipe = scaled(load_recipe("plasticc"), 0.3 * effort)
    train, held = hold_out(plasticc.labels, 0.2, recipe.seed)
    figures: Figures = {}
    by_title: dict[str, list[float]] = {}
    for name in _LEFT_OUT_CLASSES:
        log.info("Training without %s.", name)
        model = fit(
            recipe, plasticc.take(train).regroup([other for other in plasticc.classes if other != name])
        )
        is_new = plasticc.labels == plasticc.classes.index(name)
        test = np.union1d(held, np.flatnonzero(is_new))
        for title, estimate in _both_ways(model, plasticc.take(test), is_new[test], "novelty").items():
            figures[f"{name}: {title}"] = estimate
            by_title.setdefault(title, []).append(estimate.value)
    for title, values in by_title.items():
        figures[f"Mean: {title}"] = Estimate(float(np.mean(values)), np.nan, np.nan)
    return figures


PROTOCOLS: dict[str, Callable[[Path, float], Figures]] = {
    "spcc-half": spcc_half,
    "spcc-random": spcc_random,
    "spcc-spectroscopic": spcc_spectroscopic,
    "novelty": novelty,
}
