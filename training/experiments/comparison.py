"""Classifiers judged on the same splits of the same objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from training import metrics
from training.data.datasets import Labelled
from training.data.splits import folds
from training.experiments.trial import Classifier, Split
from training.metrics import Estimate

FOLDS = 5  # each is an 80/20 split


def repeated_folds(labels: Array, repeats: int) -> list[Split]:
    return [split for seed in range(repeats) for split in folds(labels, FOLDS, seed)]


class Outcome(NamedTuple):
    """The likeliest class of each test object, split by split."""

    labelled: Labelled
    tests: list[Array]
    choices: list[Array]

    @property
    def hits(self) -> list[Array]:
        return [
            self.labelled.labels[test] == chosen
            for test, chosen in zip(self.tests, self.choices, strict=True)
        ]

    @property
    def accuracy(self) -> Estimate:
        value, low, high = _mean(self.hits)
        return Estimate(value, max(low, 0.0), min(high, 1.0))

    def lead_over(self, other: "Outcome") -> Estimate:
        """The difference in accuracy, object by object."""
        return _mean([ours.astype(int) - theirs for ours, theirs in zip(self.hits, other.hits, strict=True)])

    @property
    def confusion(self) -> Array:
        truth = self.labelled.labels[np.concatenate(self.tests)]
        return metrics.confusion(truth, np.concatenate(self.choices), len(self.labelled.classes))

    def scores(self) -> dict[str, float]:
        """Over all splits together: accuracy, each class's purity, completeness and F1, each type's error."""
        columns = zip(("purity", "completeness", "f1"), metrics.class_scores(self.confusion), strict=True)
        by_class = {
            f"{score}_{name}": float(value)
            for score, values in columns
            for name, value in zip(self.labelled.classes, values, strict=True)
        }
        return {"accuracy": self.accuracy.value} | by_class | self._errors_by_type()

    def _errors_by_type(self) -> dict[str, float]:
        """The share of each fine type that went to a wrong class, class by class."""
        tested = np.concatenate(self.tests)
        types = self.labelled.facts["type"].to_numpy()[tested]
        hits = np.concatenate(self.hits)
        ordered = sorted(set(zip(self.labelled.labels[tested], types, strict=True)))
        return {f"error_{name}": float(1 - hits[types == name].mean()) for _, name in ordered}


def _mean(by_split: Sequence[Array]) -> Estimate:
    """With the interval of a bootstrap for a single split, and that of a cross-validation for several."""
    if len(by_split) == 1:
        return metrics.bootstrap(np.mean, by_split[0])
    return metrics.over_folds(np.array([values.mean() for values in by_split]), FOLDS)


def judge(classifier: Classifier, labelled: Labelled, splits: Sequence[Split]) -> Outcome:
    choices = [classifier(train, test).argmax(axis=1) for train, test in splits]
    return Outcome(labelled, [test for _, test in splits], choices)
