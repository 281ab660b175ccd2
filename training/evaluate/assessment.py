"""How well a model does on labelled objects: the figures that its report and its card show."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.scoring.bundle import Model
from broker.scoring.explain import class_contributions
from training import metrics
from training.data.datasets import Labelled
from training.evaluate.answers import Answers
from training.evaluate.rising import early_scores, forecast_scores
from training.metrics import Estimate

_DOUBLE_WEIGHT = ("KN", "TDE")  # in the log-loss, as in the PLAsTiCC challenge
_EXPLAINED_OBJECTS = 300

Estimates = dict[str, Estimate]


class Skill(NamedTuple):
    """Under one condition, such as "with redshift". All but `by_age` is of whole curves."""

    scores: Estimates
    by_class: dict[str, Estimates]
    by_age: dict[int, Estimates]
    confusion: list[list[int]]  # true class down, likeliest class across
    f1_by_age: dict[str, dict[int, float]]  # of each class, as the likeliest
    served_by_age: dict[int, int]  # how many curves the service would not skip


class Assessment(NamedTuple):
    model: str
    protocol: str
    objects: dict[str, int]
    focus: str  # the class that the scores of one class against the rest are for
    conditions: dict[str, Skill]
    importance: dict[str, float]  # mean |SHAP| for the true class, largest first
    early: Estimates  # before the peak, without redshift
    forecast: dict[int, dict[str, float]]


class Judge:
    """Scores probabilities against one labelled set."""

    def __init__(self, model: Model, labelled: Labelled) -> None:
        self.classes, self.labels = model.classes, labelled.labels
        self.counts = np.bincount(self.labels, minlength=len(self.classes))
        self.present = np.flatnonzero(self.counts).tolist()
        self.focus = next((index for index in self.present if self.classes[index] == "Ia"), self.present[0])
        # Probabilities can be right only for the mix of classes that they assume.
        self.prior_weights = np.array(model.manifest.prior)[self.labels] / self.counts[self.labels]
        self._loss_weights = np.where(np.isin(self.classes, _DOUBLE_WEIGHT), 2, 1)
        recipe = model.manifest.recipe
        self.is_supernova = np.isin(self.classes, recipe.get("supernovae", ()))
        self._has_peak = ~np.isin(self.classes, recipe.get("variables", ()))

    def focus_among_present(self, probabilities: Array) -> Array:
        """Its probability given that the object is of one of the sample's classes, as calibration needs."""
        return np.asarray(
            probabilities[:, self.focus] / np.maximum(probabilities[:, self.present].sum(axis=1), 1e-30)
        )

    def before_peak(self, answers: Answers) -> tuple[Estimates, dict[int, dict[str, float]]]:
        """Among the supernovae if the recipe names them, and else among all that have a peak."""
        rows = (self.is_supernova if self.is_supernova[self.focus] else self._has_peak)[self.labels]
        if not rows.any():
            return {}, {}
        rise = {name: values[rows] for name, values in answers.rise.items()}
        return early_scores(rise, self.labels[rows] == self.focus, self.focus), forecast_scores(rise)

    def skill(self, answers: Answers) -> Skill:
        by_age = {age: self._overall(probabilities) for age, probabilities in answers.by_age.items()}
        by_class = {self.classes[index]: self._of_class(answers.whole, index) for index in self.present}
        counts = {age: self._confusion(probabilities) for age, probabilities in answers.by_age.items()}
        f1 = {
            self.classes[index]: {
                age: float(metrics.class_scores(at).f1[index]) for age, at in counts.items()
            }
            for index in self.present
        }
        served = {age: int(at.sum()) for age, at in counts.items()}
        return Skill(
            self._overall(answers.whole),
            by_class,
            by_age,
            self._confusion(answers.whole).tolist(),
            f1,
            served,
        )

    def _confusion(self, probabilities: Array) -> Array:
        rows = is_served(probabilities)
        return metrics.confusion(self.labels[rows], probabilities[rows].argmax(axis=1), len(self.classes))

    @np.errstate(invalid="ignore")
    def _of_supernovae(self, counts: Array) -> dict[str, float]:
        own = counts * self.is_supernova[:, None]
        if self.is_supernova.all() or not self.is_supernova[self.present].any():
            return {}
        f1 = metrics.class_scores(own).f1
        return {
            "supernova_macro_f1": np.nansum(f1) / np.isfinite(f1).sum(),
            "supernovae_lost": own[:, ~self.is_supernova].sum() / own.sum(),
        }

    def _overall(self, probabilities: Array) -> Estimates:
        def scores(
            labels: Array, given: Array, likeliest: Array, own: Array, share: Array, weights: Array
        ) -> dict[str, float]:
            counts = metrics.confusion(labels, likeliest, len(self.classes))
            is_focus = labels == self.focus
            of_focus = metrics.binary_scores(is_focus, own)
            return (
                of_focus
                | self._of_supernovae(counts)
                | {
                    "accuracy": np.trace(counts) / len(labels),
                    "macro_f1": np.nanmean(metrics.class_scores(counts).f1),
                    "weighted_log_loss": metrics.class_mean(labels, given, self._loss_weights),
                    "calibration_error": metrics.calibration_error(is_focus, share, weights),
                }
            )

        losses = metrics.log_losses(self.labels, probabilities)
        likeliest = probabilities.argmax(axis=1)
        own, share = probabilities[:, self.focus], self.focus_among_present(probabilities)
        return _of_served(
            probabilities, scores, self.labels, losses, likeliest, own, share, self.prior_weights
        )

    def _of_class(self, probabilities: Array, index: int) -> Estimates:
        def scores(belongs: Array, chosen: Array, probability: Array) -> dict[str, float]:
            of_choice = metrics.class_scores(metrics.confusion(belongs, chosen, 2))._asdict()
            ranked = metrics.ranking(belongs, probability)
            return {name: pair[1] for name, pair in of_choice.items()} | {"pr_auc": ranked.pr_auc}

        chosen = probabilities.argmax(axis=1) == index
        return _of_served(probabilities, scores, self.labels == index, chosen, probabilities[:, index])


def is_served(probabilities: Array) -> Array:
    return np.asarray(~np.isnan(probabilities[:, 0]))


def _of_served(probabilities: Array, scores: Callable[..., dict[str, float]], *columns: Array) -> Estimates:
    rows = is_served(probabilities)
    if not rows.any():
        return dict.fromkeys(scores(*map(np.nan_to_num, columns)), Estimate(math.nan, math.nan, math.nan))
    return metrics.bootstrap_all(
        scores, *(column[rows] for column in columns), distances=["calibration_error"]
    )


def importance(model: Model, labelled: Labelled) -> dict[str, float]:
    sample = labelled.take(np.random.default_rng(0).permutation(labelled.size)[:_EXPLAINED_OBJECTS])
    shifts = class_contributions(model, model.score(sample.curves).features, sample.labels)
    sizes = np.abs(shifts).mean(axis=0, dtype=float)
    return {model.features[column].name: float(sizes[column]) for column in np.argsort(-sizes)}
