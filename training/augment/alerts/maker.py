"""What the ways of making alerts share: which object is shown, and at which moment of its life."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, Curves
from broker.features.event.measure import HISTORY_DAYS
from broker.scoring.forecast import brightest_detections
from training.augment.alerts import moments
from training.augment.examples import Drawn, joined
from training.augment.views import random_ages
from training.data.datasets import Labelled
from training.recipe import AlertSettings, Recipe, Source

_BATCH, _ATTEMPTS = 4096, 6
_USUAL_PACE = 0.04
_LONGEST_AGE = 120.0
_LATE_SHARE = 0.5
_JOINED_LATE = (0.03, 0.35)  # of transients and of variables
_LINGERING_DAYS, _LINGERING_POINTS = 600.0, 20
_TRAILING_SHARE, _TRAILING_DAYS = 0.03, 30.0


def _lingers(curves: Curves) -> Array:
    """A supernova that is in the reference image is detected for ever. A table without signs hides why."""
    far = np.abs(curves.points["mjd"] - brightest_detections(curves)["mjd"][curves.owners]) > _LINGERING_DAYS
    return curves.where(far & (curves.points["kind"] == DETECTION)).lengths > _LINGERING_POINTS


class Maker(ABC):
    def __init__(self, recipe: Recipe, settings: AlertSettings, labelled: Labelled) -> None:
        sources, classes, labels = recipe.sources or (Source("."),), labelled.classes, labelled.labels
        self._settings, self._labelled, self._sources = settings, labelled, sources
        self._forms, self._shifts = self._of_sources("form"), self._of_sources("shift")
        self._class_is_variable = np.isin(classes, recipe.variables)
        self._is_variable = self._class_is_variable[labels]
        self._paces = np.array([settings.pace.get(name, _USUAL_PACE) for name in classes])[labels]
        self._weights = self._of_sources("weight") / np.bincount(labelled.objects)[labelled.objects]
        self._weights[np.isin(classes, recipe.supernovae)[labels] & _lingers(labelled.curves)] *= 1e-6

    def _of_sources(self, key: str) -> Array:
        """A setting of each row's source."""
        return np.asarray(
            np.array([getattr(source, key) for source in self._sources])[self._labelled.sources]
        )

    def draw(
        self,
        rows: Array,
        shares: Array,
        count: int,
        rng: np.random.Generator,
        as_observed: bool = False,
        whole: float | None = None,
    ) -> Iterator[Drawn]:
        """Curves from these rows, in these shares of the classes.

        `as_observed` changes no real point that can be kept, and `whole` replaces the setting.
        """
        labels = rng.permutation(np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count))
        for batch in np.array_split(labels, -(-count // _BATCH)):
            views = self._plan_moments(batch, self._settings.whole if whole is None else whole, rng)
            parts = []
            for _ in range(_ATTEMPTS):  # a copy may be too faint to give an alert
                drawn = self._show(self._choose_rows(rows, batch, views, rng), views, rng, as_observed)
                seen = drawn.curves.lengths > 0
                parts.append(drawn.take(np.flatnonzero(seen)))
                batch, views = batch[~seen], views[~seen]
                if len(batch) == 0:
                    break
            yield joined(parts)

    def _plan_moments(self, labels: Array, whole: float, rng: np.random.Generator) -> Array:
        settings, count, views = self._settings, len(labels), np.zeros(len(labels), moments.MOMENT)
        kinds = np.array([moments.FIRST_ALERT, moments.LAST_ALERT, moments.AT_AGE])
        views["end"] = kinds[np.searchsorted(np.cumsum([settings.first_alert, whole]), rng.random(count))]
        views["age"] = random_ages(count, _LONGEST_AGE, rng)
        views["is_variable"] = is_variable = self._class_is_variable[labels]
        views["joined_late"] = rng.random(count) < np.take(_JOINED_LATE, is_variable)
        # A variable keeps sending alerts, so most of them come late in its history.
        views["end"][is_variable & (rng.random(count) < _LATE_SHARE)] = moments.ANY_ALERT
        views["one_packet"] = rng.random(count) < settings.one_packet
        views["has_limits"] = rng.random(count) >= settings.without_limits
        views["lead_days"] = views["history_days"] = HISTORY_DAYS
        views["trailing_days"] = (rng.random(count) < _TRAILING_SHARE) * rng.uniform(0, _TRAILING_DAYS, count)
        return views

    @abstractmethod
    def _choose_rows(self, rows: Array, labels: Array, views: Array, rng: np.random.Generator) -> Array:
        """For each label one of the rows, that can be shown in its view."""

    @abstractmethod
    def _show(self, rows: Array, views: Array, rng: np.random.Generator, as_observed: bool) -> Drawn:
        """A curve for each row, which is empty if it gave no alert."""
