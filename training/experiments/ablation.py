"""What the features of a trial contribute: variants that lack some, and permutation importance."""

from collections.abc import Mapping, Sequence

import numpy as np

from broker.core.arrays import Array
from training import metrics
from training.experiments.trial import Trial

Blocks = Mapping[str, Sequence[str]]
_PERMUTATIONS = 5


def without_each(trial: Trial, blocks: Blocks | None = None) -> dict[str, Trial]:
    """One variant for each block of features, or else for each feature, that lacks it."""
    blocks = blocks or {name: [name] for name in trial.names}
    return {block: trial.without(names) for block, names in blocks.items()}


def growing(trial: Trial, blocks: Blocks) -> dict[str, Trial]:
    """One variant for each block, that has it and the blocks before it."""
    variants, missing = {}, set(trial.names)
    for block, names in blocks.items():
        missing -= set(names)
        variants[block] = trial.without(missing)
    return variants


def permutation_importance(trial: Trial, objects: Array) -> dict[str, float]:
    """How far the first class's PR-AUC falls, on a held-out share of the objects, with a feature shuffled."""
    train, validation = trial.validation_split(objects)
    grown = trial.grow(train)
    rng = np.random.default_rng(trial.recipe.seed)

    def pr_auc(shuffled: int | None) -> float:
        features = trial.features[validation]
        if shuffled is not None:
            features[:, shuffled] = rng.permutation(features[:, shuffled])
        return metrics.ranking(trial.labels[validation] == 0, grown.probabilities(features)[:, 0]).pr_auc

    intact = pr_auc(None)
    return {
        name: intact - float(np.mean([pr_auc(column) for _ in range(_PERMUTATIONS)]))
        for column, name in enumerate(trial.names)
    }
