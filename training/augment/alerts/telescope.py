"""Any light curve as a survey's alerts would show it: detections in the difference image, and limits.

A copy keeps its object's own times, and so whatever a model of the curve would miss. Depths and errors are
those of the survey's real alerts.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT, Curves
from broker.features.event.measure import HISTORY_DAYS
from broker.features.event.nights import NIGHT_DAYS
from broker.kernels.jit import inline, kernel
from broker.surveys import MAX_BANDS
from training.augment.alerts.points import put_point

# How one copy is made.
PLAN = np.dtype(
    [
        ("row", "i8"),
        ("gain", "f8", MAX_BANDS),  # on each band's flux
        ("stretch", "f8"),
        ("kept", "f8"),  # the share of the nights
        ("cadence", "f8"),  # days that must pass between two nights
        ("is_alerts", "?"),  # else every point is a measurement, which may or may not be detected
        ("is_total", "?"),  # so that a reference image is to be subtracted
        ("renoise", "?"),
        ("forced", "?"),  # an undetected point keeps its flux
        ("unsigned", "?"),
        ("add_limits", "?"),
        (
            "rare_share",
            "f8",
        ),  # of the visits in the reddest usual band, which are made in a rare band instead
        ("strays", "i8"),
    ]
)
_REFERENCE_POINTS = 40
_THRESHOLD = 0.85 * DETECTION_SNR  # in the depth's errors: a history holds detections below five
_ERROR_GROWTH = 0.4  # the error of a flux goes as this power of it
_RENOISE = 0.35  # of its error, added to a point even if it is made no fainter
_RARE_COLOUR, _RARE_DRIFT = 0.25, 0.04  # in ln flux, and per root of a day
_VISIT_DAYS, _ADDED_LIMITS = 3.0, 24
_STRAY_DAYS = (60.0, 1200.0)
_USUAL_SHARE = 0.1  # of the points, that a band must have not to be rare


class Telescope(NamedTuple):
    """What real alerts show of a survey."""

    depths: Array  # errors of the sky, in nJy
    noise: tuple[float, float, float]  # ln error = first + second ln flux, with the third as scatter
    usual: Array  # bands, from blue to red
    rare: Array


def study(alerts: Curves, wavelengths: Array, bands: Array) -> Telescope:
    """`bands` are all those that the model is to know."""
    points = alerts.points
    seen = points[(points["kind"] == DETECTION) & (points["flux"] != 0)]
    depths = points["flux_err"][points["kind"] != DETECTION]
    if len(depths) < len(seen) / 100:
        depths = seen["flux_err"][np.abs(seen["flux"]) < 2 * DETECTION_SNR * seen["flux_err"]]
    log_flux, log_error = np.log(np.abs(seen["flux"]), dtype=float), np.log(seen["flux_err"], dtype=float)
    slope, level = np.polyfit(log_flux, log_error, 1)
    noise = float(level), float(slope), float(np.std(log_error - level - slope * log_flux))
    is_usual = np.bincount(points["band"], minlength=MAX_BANDS) >= _USUAL_SHARE * len(points) * 2 / max(
        len(bands), 2
    )
    ordered = bands[np.argsort(wavelengths[bands])]
    depths = (depths if len(depths) else seen["flux_err"]).astype(float)
    return Telescope(depths, noise, ordered[is_usual[ordered]], ordered[~is_usual[ordered]])


def observe(
    curves: Curves, plans: Array, telescope: Telescope, rng: np.random.Generator
) -> tuple[Curves, Array]:
    """A copy for each plan, which may have no detection, and its flux in the reference image, or 0."""
    lengths = curves.lengths[plans["row"]]
    room = lengths * (1 + _ADDED_LIMITS * plans["add_limits"]) + plans["strays"]
    offsets, points = np.zeros(len(plans) + 1, np.int64), np.zeros(room.sum(), POINT)
    references = np.zeros((len(plans), MAX_BANDS))
    _observe(curves.offsets, curves.points, plans, telescope, rng, offsets, points, references)
    copies = Curves(offsets, points[: offsets[-1]], curves.context.take(plans["row"]))
    return copies, (references * plans["gain"])[:, telescope.usual[-1]]


@inline
def _pick(values: Array, rng: Any) -> Any:
    return values[int(rng.random() * len(values))]


@inline
def _reported_error(flux: float, telescope: Telescope, rng: Any) -> float:
    level, slope, scatter = telescope.noise
    return min(math.exp(level + slope * math.log(flux) + scatter * rng.standard_normal()), flux / 3)


@inline
def _find_reference(source: Array, rng: Any, reference: Array) -> None:
    """In each band the mean of some consecutive points, or else of all."""
    start = int(rng.random() * max(len(source) - _REFERENCE_POINTS, 1))
    weights = np.zeros(len(reference))
    for index in range(len(source)):
        weight = 1.0 if start <= index < start + _REFERENCE_POINTS else 1e-6
        weights[source[index]["band"]] += weight
        reference[source[index]["band"]] += weight * source[index]["flux"]
    reference /= np.maximum(weights, 1e-9)


@inline
def _add_limits(since: float, mjd: float, telescope: Telescope, rng: Any, out: Array, at: int) -> int:
    """Visits that saw nothing, between two detections of a table that lists none."""
    day, stop = max(since + _VISIT_DAYS, mjd - HISTORY_DAYS), at + _ADDED_LIMITS - len(telescope.usual)
    while True:
        day += 1 + math.floor(rng.exponential(_VISIT_DAYS - 0.5))
        if day > mjd - 0.9 or at > stop:
            return at
        depth = _pick(telescope.depths, rng)
        for band in telescope.usual:
            at = put_point(out, at, day, 0.0, depth, band, LIMIT) if rng.random() < 0.8 else at


@inline
def _measure(
    point: Any, flux: float, gain: float, depth: float, plan: Any, telescope: Telescope, rng: Any
) -> Any:
    """The flux, error and kind of one point of a copy."""
    carried = point["flux_err"] * gain
    if plan["is_alerts"]:
        if point["kind"] != DETECTION:
            return flux * (point["kind"] == FORCED), max(carried, point["flux_err"]), np.int64(point["kind"])
        depth = min(depth, 0.8 * abs(point["flux"]) / _THRESHOLD)  # that night was deep enough
        error = point["flux_err"] * gain**_ERROR_GROWTH
        flux += (
            math.sqrt(max(error**2 - carried**2, (plan["renoise"] * _RENOISE * error) ** 2))
            * rng.standard_normal()
        )
    else:
        depth = max(depth, min(carried, point["flux_err"]))
        flux += math.sqrt(max(depth**2 - carried**2, 0.0)) * rng.standard_normal()
        error = _reported_error(abs(flux), telescope, rng) if abs(flux) > _THRESHOLD * depth else depth
        flux += _RENOISE * error * rng.standard_normal()
    if abs(flux) > _THRESHOLD * depth:
        return abs(flux) if plan["unsigned"] else flux, error, DETECTION
    return (flux, depth, FORCED) if plan["forced"] else (0.0, depth, LIMIT)


@inline
def _copy(
    source: Array, plan: Any, reference: Array, telescope: Telescope, rng: Any, out: Array, at: int
) -> int:
    origin, night, kept_night, detected = source[0]["mjd"], -math.inf, -math.inf, -math.inf
    is_kept, depth, rare_colour, usual = False, 0.0, _RARE_COLOUR * rng.standard_normal(), 0
    for band in telescope.usual:
        usual |= 1 << band
    for index in range(len(source)):
        point = source[index]
        mjd, band = origin + (point["mjd"] - origin) * plan["stretch"], np.int64(point["band"])
        if point["mjd"] - night > NIGHT_DAYS:
            if plan["rare_share"] > 0:
                rare_colour += _RARE_DRIFT * math.sqrt(min(point["mjd"] - night, 9.0)) * rng.standard_normal()
                rare_colour *= 0.97
            night = point["mjd"]
            is_kept = night - kept_night >= plan["cadence"] and rng.random() < plan["kept"]
            kept_night, depth = night if is_kept else kept_night, _pick(telescope.depths, rng)
        # Only some data sets have the rare bands, so all curves get them in the same way, or not at all.
        if not is_kept or not (usual >> band & 1 or rng.random() < plan["rare_share"]):
            continue
        gain = plan["gain"][band]
        flux = (point["flux"] - reference[band]) * gain
        if plan["rare_share"] > 0 and band == telescope.usual[-1] and rng.random() < plan["rare_share"]:
            band, flux = _pick(telescope.rare, rng), flux * math.exp(rare_colour)
        flux, error, kind = _measure(point, flux, gain, depth, plan, telescope, rng)
        if plan["add_limits"] and kind == DETECTION and rng.random() < 0.8:
            at = _add_limits(detected, mjd, telescope, rng, out, at)
        at, detected = put_point(out, at, mjd, flux, error, band, kind), mjd
    return at


@kernel
def _observe(
    offsets: Array,
    points: Array,
    plans: Array,
    telescope: Telescope,
    rng: Any,
    copy_offsets: Array,
    copies: Array,
    references: Array,
) -> None:
    at = 0
    for number in range(len(plans)):
        plan = plans[number]
        source = points[offsets[plan["row"]] : offsets[plan["row"] + 1]]
        if plan["is_total"]:
            _find_reference(source, rng, references[number])
        for days in -np.sort(-rng.uniform(_STRAY_DAYS[0], _STRAY_DAYS[1], plan["strays"])):
            flux = _pick(telescope.depths, rng) * rng.uniform(_THRESHOLD, 2 * _THRESHOLD)
            error = _reported_error(flux, telescope, rng)
            sign = 1 if plan["unsigned"] or rng.random() < 0.6 else -1
            band = _pick(telescope.usual, rng)
            at = put_point(copies, at, source[0]["mjd"] - days, sign * flux, error, band, DETECTION)
        at = copy_offsets[number + 1] = _copy(source, plan, references[number], telescope, rng, copies, at)
