"""Training curves that keep their objects' own nights, at the depth of the survey's real alerts.

The form of each curve (with limits or not, one packet or a whole history) is drawn first, and then an object
of its class that can be shown so. Every class thus comes in every form equally often.
"""

import numpy as np

from broker.core.arrays import Array
from broker.errors import InputError
from broker.scoring.forecast import brightest_detections
from training.augment.alerts import moments
from training.augment.alerts.maker import Maker
from training.augment.alerts.surroundings import Surroundings
from training.augment.alerts.telescope import PLAN, observe, study
from training.augment.examples import Drawn
from training.augment.views import detections_only
from training.data.datasets import Labelled
from training.recipe import AlertSettings, Recipe

_MAG_SCATTER, _TILT_SCATTER = 0.15, 0.15
_FAINTER_MAG = (0.3, 1.5)
_THINNED_SHARE, _LEAST_KEPT = 0.4, 0.45
_CADENCES = (0.0, 1.5, 1.5, 2.5, 2.5, 4.5)


class AlertMaker(Maker):
    def __init__(self, recipe: Recipe, settings: AlertSettings, labelled: Labelled) -> None:
        super().__init__(recipe, settings, labelled)
        curves, self.is_real = labelled.curves, np.isin(self._forms, ("alerts", "packets"))
        detections = detections_only(curves).lengths
        self._has_limits = (detections < curves.lengths) | ~self.is_real
        if not detections[self.is_real].sum() > 1:
            raise InputError("`alerts` learns the survey's depth from its own alerts, and no source has any")
        self._wavelengths = np.array(labelled.survey.wavelengths)
        self._telescope = study(curves.take(np.flatnonzero(self.is_real)), self._wavelengths, labelled.bands)
        self._surroundings = Surroundings(recipe, settings, labelled, self.is_real)

    def _choose_rows(self, rows: Array, labels: Array, views: Array, rng: np.random.Generator) -> Array:
        chosen = np.empty(len(labels), np.int64)
        forms = 4 * labels + 2 * views["one_packet"] + views["has_limits"]
        for form in np.unique(forms).tolist():
            members = rows[self._labelled.labels[rows] == form // 4]
            able = bool(form & 2) | (self._forms[members] != "packets")
            able &= (not form & 1) | self._has_limits[members] | self._is_variable[members]
            weights = self._weights[members] * (able if able.any() else 1)
            chosen[forms == form] = rng.choice(members, (forms == form).sum(), p=weights / weights.sum())
        return chosen

    def _show(self, rows: Array, views: Array, rng: np.random.Generator, as_observed: bool) -> Drawn:
        plans, fading = self._plan_copies(rows, rng, as_observed & self.is_real[rows])
        plans["add_limits"] = views["has_limits"] & ~self._has_limits[rows] & self._is_variable[rows]
        copies, reference = observe(self._labelled.curves, plans, self._telescope, rng)
        is_packet, views = self._forms[rows] == "packets", views.copy()
        # Before its last alert, a lone packet shows less history than a packet of that time would have.
        views["end"][is_packet & (rng.random(len(rows)) < 0.7)] = moments.LAST_ALERT
        shown = moments.at_moments(copies, views, rng)
        self._surroundings.surround(rows, shown, fading, reference, rng)
        peaks = brightest_detections(copies)
        peaks["mjd"][is_packet] = np.nan
        return Drawn(rows, shown, peaks)

    def _plan_copies(self, rows: Array, rng: np.random.Generator, unchanged: Array) -> tuple[Array, Array]:
        """The plans, and by how many magnitudes each copy is fainter."""
        settings, count, plans = self._settings, len(rows), np.zeros(len(rows), PLAN)

        def chosen(share: float) -> Array:
            return np.asarray((rng.random(count) < share) & ~unchanged)

        def scatter(width: float) -> Array:
            return np.asarray(rng.normal(0, width * settings.jitter, count) * ~unchanged)

        fading = rng.uniform(*self._shifts[rows].T) + scatter(_MAG_SCATTER)
        fading += chosen(settings.fainter) * rng.uniform(*_FAINTER_MAG, count)
        colours = (self._wavelengths / self._wavelengths.mean()) ** scatter(_TILT_SCATTER)[:, None]
        plans["gain"][:, : len(self._wavelengths)] = 10 ** (-0.4 * fading[:, None]) * colours
        plans["row"], plans["stretch"] = rows, np.exp(scatter(1.0) * self._paces[rows])
        plans["is_alerts"], plans["is_total"] = self.is_real[rows], self._forms[rows] == "total"
        plans["renoise"] = ~unchanged
        plans["kept"] = np.where(chosen(_THINNED_SHARE), rng.uniform(_LEAST_KEPT, 1, count), 1.0)
        plans["cadence"] = rng.choice(_CADENCES, count) * ~self.is_real[rows]
        plans["forced"], plans["unsigned"] = chosen(settings.forced), chosen(settings.unsigned)
        plans["rare_share"] = chosen(settings.rare_bands * bool(len(self._telescope.rare))) * rng.uniform(
            0.1, 0.6, count
        )
        plans["strays"] = chosen(settings.strays) * ~self._is_variable[rows] * rng.geometric(0.45, count)
        return plans, fading
