"""Copies of labelled objects at other redshifts, as other fields of the same survey would see them.

A copy keeps its object's own points, and so whatever a smooth fit would miss. The fit supplies only the
change of flux with wavelength. Depth, cadence and photometric-redshift error come from other objects.
"""

import numpy as np

from broker.features.shape import Shape
from broker.features.shape.measure import luminosity_distance_pc
from broker.photometry import DETECTION, DETECTION_SNR, LIMIT, Array, Curves
from broker.surveys import Survey
from training.recipe import Augment

# Beyond these changes of 1 + z too much of the spectrum would be guessed.
_STRETCH_RANGE = (0.8, 1.45)
_MAG_SCATTER, _TILT_SCATTER, _TIME_SCATTER = 0.1, 0.1, 0.03
_DIMMING_WITHOUT_REDSHIFT = (-0.3, 1.2)  # magnitudes
_THINNED_SHARE, _GAP_SHARE, _GAP_DAYS = 0.3, 0.2, (10.0, 120.0)
_REPORTED_SNR = (3.0, 5.5)  # the faintest point of a curve that has only detections
_NEIGHBOURS_IN_REDSHIFT = 0.03  # share of the objects


class Simulator:
    def __init__(self, curves: Curves, redshifts: Array, survey: Survey, settings: Augment) -> None:
        """`redshifts` are the best known: 0 for Galactic objects, NaN if unknown."""
        self._curves, self._redshifts, self._settings = curves, redshifts, settings
        shape, points = Shape(survey), curves.points
        self._channel = shape.channel_of[points["band"]]
        seen = np.unique(self._channel)
        self._wavelengths = shape.wavelengths[seen].astype(float)
        self._smooth = np.ascontiguousarray(shape.trace(curves, curves.offsets, points["mjd"])[:, seen])
        self._channel = np.searchsorted(seen, self._channel)
        self._faint_kind = int(points["kind"].min())  # what the survey says of a point it did not detect
        self._sky, self._source = _split_noise(points, self._channel)
        owners, lengths = curves.owners, np.maximum(curves.lengths, 1)
        typical = np.bincount(self._channel, np.log(self._sky)) / np.bincount(self._channel)
        self._depth = np.bincount(owners, np.log(self._sky) - typical[self._channel], curves.size) / lengths
        self._centre = np.bincount(owners, points["mjd"], curves.size) / lengths
        distant = np.flatnonzero((redshifts > 0) & (curves.context["redshift"] > 0))
        self._by_redshift = distant[np.argsort(redshifts[distant], kind="stable")]

    def copies(self, objects: Array, rng: np.random.Generator) -> Curves:
        """One random copy of each of these objects. It may have no detection left."""
        old = self._redshifts[objects]
        distant = old > 0
        old = np.where(distant, old, 1.0)
        factor = np.exp(rng.uniform(*np.log(self._settings.redshift_factor), len(objects)))
        stretch = np.where(distant, np.clip((1 + old * factor) / (1 + old), *_STRETCH_RANGE), 1.0)
        new = (1 + old) * stretch - 1
        gain = stretch * (luminosity_distance_pc(old) / luminosity_distance_pc(new)) ** 2
        dimming = np.where(distant, 0, rng.uniform(*_DIMMING_WITHOUT_REDSHIFT, len(objects)))
        gain *= 10 ** (-0.4 * rng.normal(dimming, _MAG_SCATTER))

        fields = rng.integers(self._curves.size, size=len(objects))
        copies, rows = self._thinned(objects, fields, rng)
        points, owners = copies.points, copies.owners
        flux = points["flux"] + self._colour_change(rows, owners, stretch)
        tilt = (self._wavelengths / self._wavelengths.mean()) ** rng.normal(
            0, _TILT_SCATTER, (len(objects), 1)
        )
        point_gain = (gain[:, None] * tilt).astype(np.float32)[owners, self._channel[rows]]
        shallower = np.exp(
            np.maximum(self._depth[fields] - self._depth[objects], 0) + rng.uniform(0, 0.2, len(objects))
        )
        carried = (point_gain * points["flux_err"]) ** 2
        wanted = (self._sky[rows] * shallower.astype(np.float32)[owners]) ** 2 + self._source[
            rows
        ] * point_gain
        noise = np.sqrt(np.maximum(wanted - carried, 0)) * rng.standard_normal(len(rows), np.float32)
        points["flux"], points["flux_err"] = flux * point_gain + noise, np.sqrt(np.maximum(wanted, carried))
        slower = stretch * np.exp(rng.normal(0, _TIME_SCATTER, len(objects)))
        points["mjd"] += (points["mjd"] - self._centre[objects][owners]) * (slower - 1)[owners]
        self._measure_redshifts(copies.context, np.where(distant, new, np.nan), rng)
        return self._detect(copies, rng)

    def _detect(self, copies: Curves, rng: np.random.Generator) -> Curves:
        points = copies.points
        snr = np.abs(points["flux"]) / points["flux_err"]
        if self._faint_kind == DETECTION:
            return copies.where(snr >= np.repeat(rng.uniform(*_REPORTED_SNR, copies.size), copies.lengths))
        was_limit = points["kind"] == LIMIT
        points["kind"] = np.where((snr >= DETECTION_SNR) & ~was_limit, DETECTION, self._faint_kind)
        points["flux"][points["kind"] == LIMIT] = 0
        return copies

    def _thinned(self, objects: Array, fields: Array, rng: np.random.Generator) -> tuple[Curves, Array]:
        """The objects with points dropped, and the position of each remaining point in the source."""
        curves, count = self._curves.take(objects), len(objects)
        share = np.where(rng.random(count) < _THINNED_SHARE, rng.uniform(0.4, 1, count), 1.0)
        if (
            self._faint_kind != DETECTION
        ):  # else the number of points follows the object's brightness, not its field
            share *= np.clip(self._curves.lengths[fields] / np.maximum(curves.lengths, 1), 0.35, 1)
        owners, mjd = curves.owners, curves.points["mjd"]
        middle = mjd[curves.offsets[:-1] + (rng.random(count) * curves.lengths).astype(int)]
        reach = np.where(rng.random(count) < _GAP_SHARE, rng.uniform(*_GAP_DAYS, count) / 2, -1.0)
        keep = (rng.random(len(mjd), np.float32) < share[owners]) & (
            np.abs(mjd - middle[owners]) > reach[owners]
        )
        kept = np.flatnonzero(keep)
        return curves.where(keep), kept + (self._curves.offsets[objects] - curves.offsets[:-1])[owners[kept]]

    def _colour_change(self, rows: Array, owners: Array, stretch: Array) -> Array:
        """The fit at the wavelength that each point now samples, less the fit at its own."""
        count, channel = len(self._wavelengths), self._channel[rows]
        if count == 1:
            return np.zeros(len(rows), np.float32)
        sampled = self._wavelengths / stretch[:, None]
        blue = np.clip(np.searchsorted(self._wavelengths, sampled) - 1, 0, count - 2)
        share = (sampled - self._wavelengths[blue]) / np.maximum(np.diff(self._wavelengths), 1)[blue]
        slots, smooth = owners * count + channel, self._smooth.ravel()
        at = rows * count + blue.ravel()[slots]
        low, high, own = smooth[at], smooth[at + 1], smooth[rows * count + channel]
        moved = low + share.astype(np.float32).ravel()[slots] * (high - low)
        # Past the outermost bands the line goes on, but not through zero and not far up.
        ceiling, floor = np.maximum(np.maximum(low, high), 0), np.minimum(np.minimum(low, high), 0)
        return np.asarray(np.clip(moved, 1.2 * floor, 1.2 * ceiling) - own)

    def _measure_redshifts(self, context: Array, redshifts: Array, rng: np.random.Generator) -> None:
        """Give each copy the error of measurement of an object near its new redshift."""
        moved = np.flatnonzero((redshifts > 0) & (context["redshift"] > 0))
        if len(moved) == 0:
            return
        known, count = self._redshifts[self._by_redshift], len(self._by_redshift)
        rank = np.searchsorted(known, redshifts[moved]) + rng.normal(
            0, _NEIGHBOURS_IN_REDSHIFT * count, len(moved)
        )
        rank = np.clip(count - 1 - np.abs(count - 1 - np.abs(rank)), 0, count - 1).astype(int)
        lenders = self._curves.context[self._by_redshift[rank]]
        context["redshift"][moved] = np.maximum(redshifts[moved] + lenders["redshift"] - known[rank], 0.002)
        context["redshift_err"][moved] = lenders["redshift_err"]


def _split_noise(points: Array, channel: Array) -> tuple[Array, Array]:
    """Each point's error from the sky, and its variance from the source, which is proportional to flux."""
    variance, flux = points["flux_err"] ** 2, np.maximum(points["flux"], 0)
    per_flux = np.zeros(channel.max() + 1, np.float32)
    for number in range(len(per_flux)):
        bright = (channel == number) & (flux > 10 * points["flux_err"])
        if bright.any():
            per_flux[number] = np.quantile(variance[bright] / flux[bright], 0.05)
    source = np.minimum(per_flux[channel] * flux, 0.9 * variance)
    return np.sqrt(variance - source), source
