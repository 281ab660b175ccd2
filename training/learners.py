"""Trees from a matrix of features, by XGBoost or scikit-learn's Random Forest."""

import os
import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from broker.errors import InputError
from broker.photometry import Array
from broker.scoring.trees import Trees
from training.recipe import TreeSettings

# With at most 255 bins the served trees compare bytes.
_XGBOOST_DEFAULTS = {"max_bin": 128, "max_depth": 5, "learning_rate": 0.08, "colsample_bytree": 0.4}


class Rows(NamedTuple):
    features: Array
    labels: Array

    def take(self, indices: Array) -> "Rows":
        return Rows(self.features[indices], self.labels[indices])


class _Grown(NamedTuple):
    trees: Trees
    rounds: int
    params: dict[str, Any]


def fit_trees(
    settings: TreeSettings, train: Rows, validation: Rows | None, n_classes: int, seed: int
) -> Trees:
    """The validation rows stop boosting and choose among the grid, by mean PR-AUC (of class 0 if two)."""
    grow = _boost if settings.learner == "xgboost" else _grow_forest
    grid = [settings.params | change for change in settings.grid or ({},)]
    if validation is None:
        return grow(grid[0], settings.rounds, train, None, n_classes, seed).trees
    best = _Grown(None, settings.rounds, grid[0])  # type: ignore[arg-type]
    stopping = (validation, settings.early_stopping) if settings.early_stopping else None
    if stopping or len(grid) > 1 or not settings.refit:
        grown = [grow(params, settings.rounds, train, stopping, n_classes, seed) for params in grid]
        best = max(grown, key=lambda one: _pr_auc(one.trees, validation)) if len(grid) > 1 else grown[0]
    if not settings.refit:
        return best.trees
    everything = Rows(*map(np.concatenate, zip(train, validation, strict=True)))
    return grow(best.params, best.rounds, everything, None, n_classes, seed).trees


def _pr_auc(trees: Trees, rows: Rows) -> float:
    from sklearn.metrics import average_precision_score

    probabilities = trees.probabilities(rows.features)
    labels = [0] if trees.n_classes == 2 else np.unique(rows.labels)
    return float(np.mean([average_precision_score(rows.labels == c, probabilities[:, c]) for c in labels]))


def _boost(
    params: dict[str, Any],
    rounds: int,
    train: Rows,
    stopping: tuple[Rows, int] | None,
    n_classes: int,
    seed: int,
) -> _Grown:
    import xgboost

    full = _XGBOOST_DEFAULTS | {"seed": seed} | params
    full |= (
        {"objective": "binary:logistic"}
        if n_classes == 2
        else {"objective": "multi:softprob", "num_class": n_classes}
    )
    weights = None
    if full.pop("class_weight", None) == "balanced":
        counts = np.bincount(train.labels, minlength=n_classes)
        weights = (counts.max() / np.maximum(counts, 1))[train.labels]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "(?s).*are not used")
            matrix = xgboost.QuantileDMatrix(*train, weight=weights, max_bin=full["max_bin"])
            watched = [(xgboost.DMatrix(*stopping[0]), "held_out")] if stopping else []
            booster = xgboost.train(
                full,
                matrix,
                rounds,
                evals=watched,
                early_stopping_rounds=stopping[1] if stopping else None,
                verbose_eval=False,
            )
    except (xgboost.core.XGBoostError, UserWarning) as error:
        reason = re.sub(r"^\[[\d:]+\] (WARNING: )?\S+:\d+: ", "", str(error).split("Stack trace")[0])
        raise InputError(f"XGBoost refuses trees.params: {' '.join(reason.split())}") from None
    rounds = booster.best_iteration + 1 if stopping else rounds
    return _Grown(Trees.from_xgboost(booster[:rounds]), rounds, params)


def _grow_forest(
    params: dict[str, Any],
    rounds: int,
    train: Rows,
    stopping: tuple[Rows, int] | None,
    n_classes: int,
    seed: int,
) -> _Grown:
    from sklearn.ensemble import RandomForestClassifier

    threads = int(os.environ.get("OMP_NUM_THREADS") or -1)  # as XGBoost does
    forest = RandomForestClassifier(rounds, random_state=seed, n_jobs=threads)
    try:
        forest.set_params(**params).fit(*train)
    except ValueError as error:
        raise InputError(f"The Random Forest refuses trees.params: {error}") from None
    return _Grown(Trees.from_forest(forest), rounds, params)
