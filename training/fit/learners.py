"""Trees from a matrix of features, by XGBoost or scikit-learn's Random Forest."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from broker.core.arrays import Array
from broker.errors import InputError
from broker.scoring.trees.ensemble import Trees
from broker.scoring.trees.importing import from_forest, from_xgboost
from training.fit.leaves import refit_leaves
from training.metrics import binary_scores
from training.recipe import TreeSettings

# With at most 255 bins the served trees compare bytes.
_XGBOOST_DEFAULTS = {"max_bin": 128, "max_depth": 5, "learning_rate": 0.08, "colsample_bytree": 0.4}
_LEAST_CURVATURE = 1e-4


class Examples(NamedTuple):
    features: Array
    labels: Array

    def take(self, indices: Array) -> "Examples":
        return Examples(self.features[indices], self.labels[indices])

    def followed_by(self, more: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self, more, strict=True)))


class Learned(NamedTuple):
    trees: Trees
    again: Callable[[Examples], "Learned"]  # with the same parameters and number of rounds, on other rows


def fit_trees(
    settings: TreeSettings, train: Examples, validation: Examples | None, n_classes: int, seed: int
) -> Trees:
    """`choose_trees`, then the refit if the settings ask for one."""
    if validation and settings.refit and not settings.early_stopping and not settings.grid:
        train, validation = train.followed_by(validation), None
    grown = choose_trees(settings, train, validation, n_classes, seed)
    return (grown.again(train.followed_by(validation)) if validation and settings.refit else grown).trees


def choose_trees(
    settings: TreeSettings, train: Examples, validation: Examples | None, n_classes: int, seed: int
) -> Learned:
    """The validation rows stop boosting, and choose among the grid by PR-AUC."""
    grid = [settings.params | change for change in settings.grid or ({},)][: None if validation else 1]
    if settings.learner == "forest":
        grown = [_grow_forest(params, settings.rounds, seed, train) for params in grid]
    else:
        stopping = (validation, settings.early_stopping) if validation and settings.early_stopping else None
        grown = [_boost(params, settings.rounds, n_classes, seed, train, stopping) for params in grid]
    if validation is None or len(grown) == 1:
        return grown[0]
    return max(grown, key=lambda one: _pr_auc(one.trees, validation))


def _pr_auc(trees: Trees, rows: Examples) -> float:
    """The mean over the classes, or that of the first of two."""
    probabilities = trees.probabilities(rows.features)
    labels = [0] if trees.n_classes == 2 else np.unique(rows.labels).tolist()
    return float(np.mean([binary_scores(rows.labels == c, probabilities[:, c])["pr_auc"] for c in labels]))


def _boost(
    params: dict[str, Any],
    rounds: int,
    n_classes: int,
    seed: int,
    train: Examples,
    stopping: tuple[Examples, int] | None = None,
) -> Learned:
    """Of two classes the first is XGBoost's positive one, which `scale_pos_weight` weighs."""
    import xgboost

    full, weights, binary = _XGBOOST_DEFAULTS | {"seed": seed} | params, None, n_classes == 2
    full |= (
        {"objective": "binary:logistic"}
        if binary
        else {"objective": "multi:softprob", "num_class": n_classes}
    )
    if full.get("class_weight") == "balanced":
        del full["class_weight"]
        counts = np.maximum(np.bincount(train.labels, minlength=n_classes), 1)
        if binary:
            full["scale_pos_weight"] = counts[1] / counts[0]
        else:
            weights = (counts.max() / counts)[train.labels]

    def targets(rows: Examples) -> Array:
        return 1 - rows.labels if binary else rows.labels

    with _refusals():
        matrix = xgboost.QuantileDMatrix(
            train.features, targets(train), weight=weights, max_bin=full["max_bin"]
        )
        watched = (
            [(xgboost.DMatrix(stopping[0].features, targets(stopping[0])), "held_out")] if stopping else []
        )
        patience = stopping[1] if stopping else None
        booster = xgboost.train(
            full, matrix, rounds, evals=watched, early_stopping_rounds=patience, verbose_eval=False
        )
    rounds = booster.best_iteration + 1 if stopping else rounds
    trees = from_xgboost(booster[:rounds])
    if binary:
        trees = replace(trees, values=-trees.values, base=-trees.base)
    return Learned(trees, partial(_boost, params, rounds, n_classes, seed))


def imitate(settings: TreeSettings, features: Array, probabilities: Array, seed: int) -> Trees:
    """Boosted trees with the least cross-entropy against a teacher's probabilities."""

    def gradients(margins: Array) -> tuple[Array, Array]:
        own = softmax(margins, axis=1)
        return own - probabilities, np.maximum(own * (1 - own), _LEAST_CURVATURE)

    params = _XGBOOST_DEFAULTS | {"max_delta_step": 3} | settings.params
    trees = boost_by_gradients(
        params, settings.rounds, features, gradients, probabilities.shape[1], "softmax", seed
    )
    return refit_leaves(trees, features, probabilities, np.random.default_rng(seed))


def boost_by_gradients(
    params: dict[str, Any],
    rounds: int,
    features: Array,
    gradients: Callable[[Array], tuple[Array, Array]],
    outputs: int,
    link: str,
    seed: int,
) -> Trees:
    """For any loss: `gradients` gives its slope and its curvature at each margin."""
    import xgboost

    with _refusals():
        matrix = xgboost.QuantileDMatrix(
            features, np.zeros((len(features), outputs)), max_bin=params["max_bin"]
        )
        full = {"seed": seed} | params | {"base_score": 0}
        return from_xgboost(
            xgboost.train(full, matrix, rounds, obj=lambda margins, _: gradients(margins)), link
        )


@contextmanager
def _refusals() -> Iterator[None]:
    import xgboost

    try:
        with warnings.catch_warnings(record=True, action="always") as notes:
            yield
    except (xgboost.core.XGBoostError, TypeError) as error:
        raise _refusal(error) from None
    for note in notes:
        if "are not used" in str(note.message):  # a misspelt parameter
            raise _refusal(note.message)


def _refusal(message: object) -> InputError:
    reason = re.sub(r"^\[[\d:]+\] (WARNING: )?\S+:\d+: ", "", str(message).split("Stack trace")[0])
    return InputError(f"XGBoost refuses trees.params: {' '.join(reason.split())}")


def _grow_forest(params: dict[str, Any], count: int, seed: int, train: Examples) -> Learned:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(count, random_state=seed, n_jobs=forest_threads())
    try:
        forest.set_params(**params).fit(*train)
    except ValueError as error:
        raise InputError(f"The Random Forest refuses trees.params: {error}") from None
    return Learned(from_forest(forest), partial(_grow_forest, params, count, seed))


def forest_threads() -> int:
    """scikit-learn's `n_jobs`: all cores unless OMP_NUM_THREADS says otherwise, as with XGBoost."""
    return int(os.environ.get("OMP_NUM_THREADS") or -1)
