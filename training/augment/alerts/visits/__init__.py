"""Training curves for a survey that has no labelled alerts of its own, and so is simulated visit by visit.

Cadence, depth, length and flaws are drawn alike for every class, and so is a transient's peak magnitude.
"""

import numpy as np

from broker.core.arrays import Array
from broker.core.context import unknown_context
from broker.core.photometry import DETECTION_SNR, NJY_ZERO_POINT, magnitude_of
from broker.core.sky import milky_way
from broker.errors import InputError, unknown
from broker.features.event.measure import HISTORY_DAYS
from broker.features.event.nights import extinctions_of
from broker.kernels.jit import uncompiled
from broker.scoring.forecast import no_forecast
from training.augment.alerts import moments
from training.augment.alerts.maker import Maker
from training.augment.alerts.surroundings import report_redshifts
from training.augment.alerts.visits import distances
from training.augment.alerts.visits.observing import PLAN, observe
from training.augment.alerts.visits.surfaces import fit_surfaces
from training.augment.examples import Drawn
from training.augment.views import detection_times
from training.data.datasets import Labelled
from training.recipe import AlertSettings, Recipe

_BRIGHT_SHARE, _BRIGHT_MAGS = 0.12, (15.5, 21.0)
_MOST_BRIGHTENING = 1.0  # magnitudes, or an object's noise would pass for its shape
_MAG_SCATTER, _TILT_SCATTER, _BAND_SCATTER, _VARIABLE_TILT = 0.12, 0.15, 0.04, 0.45
_USUAL_CONTRAST, _VARIABLE_CONTRAST, _TEMPLATE_SCATTER = (0.5, 1.7), (-2.3, 0.8), 0.4  # magnitudes
_WANDER = (0.0005, 0.006)  # of an active nucleus's flux, in a day
_FEW_BANDS_SHARE, _LATE_START_SHARE = 0.12, 0.25
_PLACES, _DISC_DEGREES, _HALO = 20_000, 12.0, 0.12  # stars thin out from the plane, to this share


def _flux_of(magnitudes: Array) -> Array:
    return np.asarray(10 ** (0.4 * (NJY_ZERO_POINT - magnitudes)))


def _log_uniform(low: float, high: float, count: int, rng: np.random.Generator) -> Array:
    return np.asarray(low * (high / low) ** rng.random(count))


class VisitMaker(Maker):
    def __init__(self, recipe: Recipe, settings: AlertSettings, labelled: Labelled) -> None:
        super().__init__(recipe, settings, labelled)
        assert settings.visits
        self._visits = visits = settings.visits
        bands, classes, labels = labelled.survey.bands, labelled.classes, labelled.labels
        for name in (*visits.depths, *visits.band_shares):
            if name not in bands:
                raise unknown("band", name, bands)
        if lacking := [band for band in bands if band not in visits.depths]:
            raise InputError(f"alerts.visits.depths lacks the bands {', '.join(lacking)}")
        self._errors = _flux_of(np.array([visits.depths[band] for band in bands])) / DETECTION_SNR
        shares = np.array([visits.band_shares.get(band, 1 / len(bands)) for band in bands])
        self._band_shares, self._wavelengths = shares / shares.sum(), np.array(labelled.survey.wavelengths)

        self._is_galactic = np.isin(classes, recipe.galactic)[labels]
        self._surfaces = fit_surfaces(labelled, self._is_variable, self._is_galactic)
        self._weights *= np.where(self._surfaces.outlines["peak"] > 0, 1, 1e-9)
        self._peak_mags = uncompiled(magnitude_of)(np.maximum(self._surfaces.outlines["peak"], 1))
        self._redshifts = self._complete_redshifts()
        self._own_nights = np.maximum(
            self._of_sources("own_nights"), np.isin(classes, visits.unresolved)[labels]
        )
        usual = [_VARIABLE_CONTRAST if name in recipe.variables else _USUAL_CONTRAST for name in classes]
        self._contrasts = np.array(list(map(visits.contrast.get, classes, usual)))[labels]
        places = np.random.default_rng(0).random((2, _PLACES))
        self._ra, self._dec = 360 * places[0], np.degrees(np.arcsin(2 * places[1] - 1))
        self._latitudes, self._dust = np.array(list(map(milky_way, self._ra, self._dec))).T

    def _complete_redshifts(self) -> Array:
        """A transient without one has its class's usual luminosity, and a variable the usual redshift."""
        known, labels = self._labelled.redshifts, self._labelled.labels
        redshifts = np.where(known > 0, known, 0.1)
        for label in np.unique(labels[known > 0]):
            has, lacks = (labels == label) & (known > 0), (labels == label) & ~(known > 0)
            luminosity = np.median(self._peak_mags[has] - distances.modulus(known[has]))
            guessed = distances.redshifts_at(self._peak_mags[lacks] - luminosity)
            redshifts[lacks] = np.median(known[has]) if self._class_is_variable[label] else guessed
        return redshifts

    def _choose_rows(self, rows: Array, labels: Array, views: Array, rng: np.random.Generator) -> Array:
        chosen = np.empty(len(labels), np.int64)
        for label in np.unique(labels):
            members = rows[self._labelled.labels[rows] == label]
            chances = self._weights[members] / self._weights[members].sum()
            chosen[labels == label] = rng.choice(members, (labels == label).sum(), p=chances)
        return chosen

    def _show(self, rows: Array, views: Array, rng: np.random.Generator, as_observed: bool) -> Drawn:
        count, views = len(rows), views.copy()
        plans, context = np.zeros(count, PLAN), unknown_context(count)
        plans["row"], plans["is_variable"] = rows, self._is_variable[rows]
        plans["own_nights"] = rng.random(count) < self._own_nights[rows]
        dust = self._place(plans, context, rng)
        self._plan_distances(plans, context, dust, rng)
        self._plan_visits(plans, views, rng)
        self._plan_flaws(plans, context, rng)
        copies, truths = observe(self._surfaces, self._labelled.curves, plans, len(self._errors), rng)
        peaks, has_peak = no_forecast(count), (truths["flux"] > 0) & (self._forms[rows] != "packets")
        peaks["mjd"][has_peak] = truths["mjd"][has_peak]
        peaks["mag"][has_peak] = uncompiled(magnitude_of)(truths["flux"][has_peak])
        shown = moments.at_moments(copies._replace(context=context), views, rng)
        # An alert of nothing but flaws says nothing of the class.
        return Drawn(
            rows, shown.where((detection_times(shown, 1.0) >= truths["seen_mjd"])[shown.owners]), peaks
        )

    def _place(self, plans: Array, context: Array, rng: np.random.Generator) -> Array:
        """Returns each copy's E(B-V). One on its own nights has been corrected for dust, or has little."""
        in_disc = _HALO + np.exp(-np.abs(self._latitudes) / _DISC_DEGREES)
        chances = (np.exp(-4 * self._dust), in_disc * np.exp(-2 * self._dust))
        beyond, within = (rng.choice(_PLACES, len(plans), p=each / each.sum()) for each in chances)
        places = np.where(self._is_galactic[plans["row"]], within, beyond)
        hidden = rng.random(len(plans)) < self._settings.without_position
        context["ra"], context["dec"] = (np.where(hidden, np.nan, at[places]) for at in (self._ra, self._dec))
        context["mwebv"] = np.where(plans["own_nights"], 0, np.nan)
        return np.asarray(np.minimum(self._dust[places], np.where(hidden, 0.15, 0.4)))

    def _plan_distances(self, plans: Array, context: Array, dust: Array, rng: np.random.Generator) -> None:
        rows, count, jitter = plans["row"], len(plans), self._settings.jitter
        old, is_moved = self._redshifts[rows], ~plans["is_variable"] & ~plans["own_nights"]
        is_bright = rng.random(count) < _BRIGHT_SHARE
        peak_mags = np.where(
            is_bright, rng.uniform(*_BRIGHT_MAGS, count), rng.normal(*self._visits.peak_mag, count)
        )
        moved, gain = distances.move(old, np.maximum(peak_mags - self._peak_mags[rows], -_MOST_BRIGHTENING))
        redshifts, shift = np.where(is_moved, moved, old), rng.uniform(*self._shifts[rows].T)
        gain = np.where(is_moved, gain, 10 ** (-0.4 * shift))
        plans["gain"] = gain * 10 ** (0.4 * rng.normal(0, _MAG_SCATTER * jitter, count))
        stretch = (1 + redshifts) / (1 + old)
        plans["stretch"] = stretch * np.exp(rng.normal(0, jitter, count) * self._paces[rows])

        surfaces, bands = self._surfaces, len(self._wavelengths)
        found = distances.colourings(
            self._wavelengths,
            surfaces.has_band[rows],
            surfaces.spectra,
            self._labelled.labels[rows],
            old,
            stretch,
            rng,
        )
        tilts = rng.normal(0, jitter * np.where(plans["is_variable"], _VARIABLE_TILT, _TILT_SCATTER))
        gains = plans["gain"][:, None] * (self._wavelengths / self._wavelengths.mean()) ** tilts[:, None]
        extinction = dust[:, None] * extinctions_of(self._labelled.survey)
        gains *= np.exp(rng.normal(0, _BAND_SCATTER * jitter, (count, bands)) - extinction)
        found["of_near"] *= gains
        found["of_far"] *= gains
        found["beyond"][plans["is_variable"]] = 0
        plans["colourings"][:, :bands] = found
        report_redshifts(context, redshifts, self._is_galactic[rows], redshifts, self._settings, rng)

    def _plan_visits(self, plans: Array, views: Array, rng: np.random.Generator) -> None:
        """A wide field has a visit or two every few nights, and a dense one many in most bands."""
        count, bands, outlines = len(plans), len(self._errors), self._surfaces.outlines[plans["row"]]
        is_dense, is_variable = rng.random(count) < self._visits.dense, plans["is_variable"]
        is_long = rng.random(count) < self._visits.years * np.where(is_dense, 0.4, 1.25)
        plans["gap_days"] = np.where(
            is_dense, _log_uniform(1, 5, count, rng), _log_uniform(1.5, 11, count, rng)
        )
        plans["gap_days"] = np.maximum(plans["gap_days"], 3 * is_long)
        plans["visits"] = np.where(
            is_dense, _log_uniform(2, 40, count, rng), rng.choice((1.0, 1.0, 1.5), count)
        )
        wide = self._band_shares * rng.uniform(1.1, 2.6, (count, 1))
        dense = np.minimum(self._band_shares * 5, 1) * rng.uniform(0.4, 0.95, (count, 1))
        chances = np.where(is_dense[:, None], dense, wide)
        kept = rng.random((count, bands)) < np.where(rng.random((count, 1)) < _FEW_BANDS_SHARE, 0.4, 1.0)
        kept[is_dense] &= rng.random((is_dense.sum(), bands)) < np.minimum(self._band_shares * 6, 0.92)
        plans["chances"][:, :bands] = chances * kept * bands / np.maximum(kept.sum(axis=1, keepdims=True), 3)
        plans["errors"][:, :bands] = self._errors * np.exp(rng.normal(0, 0.22, (count, 1)))
        plans["season_days"], plans["season_start"] = rng.uniform(140, 330, count), rng.uniform(0, 365, count)

        # A survey may begin at any time of a transient's life.
        before = np.where(
            is_long, rng.uniform(0, 1500, count) / (1 + 3 * is_dense), rng.uniform(30, 90, count)
        )
        before = np.where(
            ~is_long & (rng.random(count) < _LATE_START_SHARE), rng.uniform(-50, 15, count), before
        )
        after = np.where(is_long, rng.uniform(150, 1500, count), 250)
        span = (outlines["last_mjd"] - outlines["first_mjd"]) * plans["stretch"]
        days = np.minimum(np.where(is_long, before + after, _log_uniform(20, 300, count, rng)), span)
        start_mjd = outlines["first_mjd"] + rng.random(count) * (span - days) / plans["stretch"]
        plans["origin_mjd"] = np.where(is_variable, start_mjd, outlines["peak_mjd"])
        plans["first_day"] = np.where(is_variable, 0, -before)
        plans["last_day"] = np.where(is_variable, days, after)

        # Alerts have forced flux from the first detection on, or a month earlier. A data release has it all.
        is_release = (is_long | plans["own_nights"]) & (rng.random(count) < 0.6)
        views["history_days"] = np.inf
        views["lead_days"] = np.where(is_release, np.inf, HISTORY_DAYS * (rng.random(count) < 0.5))
        is_whole = is_release & is_long & (rng.random(count) < 0.7)
        views["end"][is_whole], views["trailing_days"][is_whole] = moments.LAST_ALERT, np.inf
        views["joined_late"] &= ~is_whole

    def _plan_flaws(self, plans: Array, context: Array, rng: np.random.Generator) -> None:
        rows, count, bands = plans["row"], len(plans), len(self._errors)
        outlines, is_total = self._surfaces.outlines[rows], self._forms[rows] == "total"
        peaks = outlines["peak"] * plans["gain"]
        hosts = peaks * 10 ** (-0.4 * rng.normal(*self._contrasts[rows].T))
        plans["template"] = np.where(
            is_total, outlines["total"] * plans["gain"] * _log_uniform(1, 1.8, count, rng), hosts
        )
        seen = plans["template"] * 10 ** (0.4 * rng.normal(0, _TEMPLATE_SCATTER, count)) + rng.normal(
            0, 150, count
        )
        context["template_flux"] = np.where(rng.random(count) < self._settings.without_host, np.nan, seen)

        # A variable's templates show it as it once was, in some bands at another time than in others.
        moments_ago = np.where(
            rng.random((count, 1)) < 0.7, rng.random((count, 1)), rng.random((count, bands))
        )
        days = outlines["last_mjd"] - outlines["first_mjd"]
        plans["template_mjd"][:, :bands] = outlines["first_mjd"][:, None] + moments_ago * days[:, None]
        is_nucleus = plans["is_variable"] & ~self._is_galactic[rows]
        plans["wander"] = is_nucleus * _log_uniform(*_WANDER, count, rng) * plans["template"] / plans["gain"]

        # A transient's own light may be in its templates. Now and then an offset is positive instead.
        sizes = _log_uniform(0.03, 0.6, count, rng) * np.where(rng.random(count) < 0.8, -1, 0.5)
        shares = rng.uniform(0.3, 1.3, (count, bands)) * (
            rng.random((count, bands)) < rng.uniform(0.15, 1.5, (count, 1))
        )
        offsets = (sizes * peaks * (rng.random(count) < self._visits.offsets))[:, None] * shares
        plans["flaws"] = _log_uniform(0.3, 2.5, count, rng) * (rng.random(count) < 0.75)
        residuals = rng.normal(0, 0.004, (count, bands)) * (plans["template"] * plans["flaws"])[:, None]
        plans["offsets"][:, :bands] = offsets + residuals
        plans["wild"] = self._visits.wild * rng.uniform(0, 2, count) * (rng.random(count) < 0.5)
