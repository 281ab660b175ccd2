"""Learns what ordinary objects of each class look like."""

import warnings

import numpy as np

from broker.photometry import Array
from broker.scoring.novelty import QUANTILES, Novelty
from broker.scoring.trees import Trees
from training.calibration import knot_weights
from training.learners import Rows


def fit_novelty(
    trees: Trees, train: Rows, held_features: Array, held_probabilities: Array, held_ages: Array
) -> Novelty:
    columns = np.argsort(-np.bincount(trees.feature[trees.left >= 0], minlength=trees.n_features))[:24]
    with warnings.catch_warnings(action="ignore"):
        levels = np.nan_to_num(
            [
                np.nanquantile(train.features[train.labels == c][:3000, columns], [0.16, 0.5, 0.84], axis=0)
                for c in range(trees.n_classes)
            ]
        )
    novelty = Novelty(
        columns,
        levels[:, 1].astype(np.float32),
        (2 / (levels[:, 2] - levels[:, 0] + 1e-3)).astype(np.float32),
        np.empty(0),
    )
    values = novelty.strangeness(held_features, held_probabilities)
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    quantiles = [
        np.quantile(values, levels, weights=w + 1e-6, method="inverted_cdf")
        for w in knot_weights(held_ages).T
    ]
    return novelty._replace(quantiles=np.array(quantiles, np.float32))
