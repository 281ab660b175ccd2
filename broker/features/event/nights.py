"""A curve as one point for each night and band: a detection, a fainter measurement, or else a limit.

This makes the features blind to how often a survey visits in a night, and to a few wild visits among many.
Fluxes are corrected for the Milky Way's dust where the position is known.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, MAG_PER_LN_FLUX, POINT, Curves
from broker.core.sky import milky_way
from broker.kernels.jit import inline, kernel
from broker.surveys import Survey

NIGHT_DAYS = 0.5  # points within this time of a night's first one share its time
# Forced flux this significant counts as a detection, if the object is detected within these days.
HINT_SNR, _HINT_DAYS = 3.0, 5.0
_MOST_EBV = 0.4  # behind more dust an object is most likely in the Galaxy, and so in front of much of it
_CANDIDATES = 5  # visits, of which the most central stands for the median
_WILD = np.float32(10)  # errors from the centre: a visit that is farther counts as this far

# What a night holds in one band. `limit` is the error of the deepest, since several limits say no more.
_TALLY = np.dtype([("visits", "i8"), ("detections", "i8"), ("limit", "f8"), ("gain", "f8")])
# What the nightly points no longer show of a curve. `dust` is the E(B-V) that they are corrected for.
ASIDE = np.dtype([("flicker", "f4"), ("latitude", "f4"), ("dust", "f4")])


class Nights(NamedTuple):
    curves: Curves
    asides: Array


class _Visits(NamedTuple):
    """One night's measurements, [band, visit]."""

    fluxes: Array
    errors: Array
    tallies: Array


def extinctions_of(survey: Survey) -> Array:
    """In each band, ln(true flux / seen flux) for an E(B-V) of 1: a power law near Fitzpatrick's (1999)."""
    return np.asarray(2.7 / MAG_PER_LN_FLUX * (5500 / np.array(survey.wavelengths)) ** 1.25)


def combine_nights(curves: Curves, extinctions: Array) -> Nights:
    offsets, points = np.zeros(curves.size + 1, np.int64), np.empty(len(curves.points), POINT)
    room = np.empty((2, len(extinctions), curves.longest), np.float32)
    asides = np.empty(curves.size, ASIDE)
    visits = _Visits(room[0], room[1], np.zeros(len(extinctions), _TALLY))
    _combine(*curves, extinctions, visits, offsets, points, asides)
    return Nights(Curves(offsets, points[: offsets[-1]], curves.context), asides)


@inline
def _add(point: Any, visits: _Visits) -> None:
    band = np.uintp(point["band"])
    tally = visits.tallies[band]
    if point["kind"] == LIMIT:
        tally["limit"] = min(tally["limit"], point["flux_err"]) if tally["limit"] else point["flux_err"]
    else:
        at = np.uintp(tally["visits"])
        visits.fluxes[band, at], visits.errors[band, at] = point["flux"], point["flux_err"]
        tally["visits"] += 1
        tally["detections"] += point["kind"] == DETECTION


@inline
def _central_flux(fluxes: Array, count: int) -> Any:
    """Of a few visits spread over the night, the one nearest to all others."""
    centre, least, candidates = fluxes[0], np.float32(np.inf), min(count, _CANDIDATES)
    for number in range(candidates):
        candidate, distance = fluxes[(2 * number + 1) * count // (2 * candidates)], np.float32(0)
        for index in range(count):
            distance += abs(fluxes[np.uintp(index)] - candidate)
        if distance < least:
            centre, least = candidate, distance
    return centre


@inline
def _average(fluxes: Array, errors: Array, count: int) -> tuple[float, float, float]:
    """The weighted mean of the visits that are not wild, its error, and the sum of the visits' changes.

    Scatter beyond the visits' errors widens the error. A change is the sure part of a visit's distance from
    the centre, as a share of the flux.
    """
    centre, spread, changes = _central_flux(fluxes, count), np.float32(0), np.float32(0)
    for index in range(count):
        distance, error = abs(fluxes[np.uintp(index)] - centre), errors[np.uintp(index)]
        spread += min(distance / error, _WILD)
        changes += min(max(distance - 2 * error, 0) / (abs(centre) + 3 * error), 1)
    farthest = 3 + 2 * spread / count if count > 2 else math.inf  # of two, neither is the wild one
    weights = shifts = squares = kept = 0.0
    for index in range(count):
        shift = np.float64(fluxes[np.uintp(index)] - centre)
        weight = 1 / np.float64(errors[np.uintp(index)]) ** 2
        if weight * shift * shift < farthest * farthest:
            weights = weights + weight
            shifts = shifts + weight * shift
            squares = squares + weight * shift * shift
            kept += 1
    excess = (squares - shifts * shifts / weights) / (kept + 2 * math.sqrt(kept))
    return centre + shifts / weights, math.sqrt(max(excess, 1.0) / weights), float(changes)


@inline
def _close(visits: _Visits, band: int, detection_follows: bool, out: Any) -> float:
    """Write the night's point, and return the sum of its visits' changes."""
    tally = visits.tallies[band]
    count, flux, error, changes, kind = tally["visits"], 0.0, tally["limit"], 0.0, LIMIT
    if count:
        flux, error = np.float64(visits.fluxes[band, 0]), np.float64(visits.errors[band, 0])
        if count > 1:
            flux, error, changes = _average(visits.fluxes[band], visits.errors[band], count)
        seen = tally["detections"] == count or abs(flux) >= DETECTION_SNR * error
        kind = DETECTION if seen or (detection_follows and flux >= HINT_SNR * error) else FORCED
    out["flux"], out["flux_err"] = flux * tally["gain"], error * tally["gain"]
    out["band"], out["kind"], out["rank"] = band, kind, 0
    tally["visits"], tally["detections"], tally["limit"] = 0, 0, 0.0
    return changes


@kernel
def _combine(
    offsets: Array,
    points: Array,
    context: Array,
    extinctions: Array,
    visits: _Visits,
    night_offsets: Array,
    nights: Array,
    asides: Array,
) -> None:
    at, tallies = 0, visits.tallies
    for row in range(len(context)):
        latitude, dust = milky_way(context[row]["ra"], context[row]["dec"])
        dust = context[row]["mwebv"] if context[row]["mwebv"] >= 0 else dust
        dust = min(dust, _MOST_EBV) if dust > 0 else 0.0
        for band in range(len(tallies)):
            tallies[band]["gain"] = math.exp(extinctions[band] * dust)
        index, stop, ahead, changes, repeats = offsets[row], offsets[row + 1], offsets[row], 0.0, 0
        while index < stop:
            mjd, bands = points[index]["mjd"], 0
            while index < stop and points[index]["mjd"] - mjd <= NIGHT_DAYS:
                point = points[np.uintp(index)]
                _add(point, visits)
                index, bands = index + 1, bands | 1 << point["band"]
            while ahead < stop and (points[ahead]["mjd"] < mjd or points[ahead]["kind"] != DETECTION):
                ahead += 1
            follows = ahead < stop and points[ahead]["mjd"] - mjd <= _HINT_DAYS
            for band in range(len(tallies)):
                if bands >> band & 1:
                    night = nights[np.uintp(at)]
                    night["mjd"], repeats = mjd, repeats + max(tallies[band]["visits"] - 1, 0)
                    changes, at = changes + _close(visits, band, follows, night), at + 1
        aside, night_offsets[row + 1] = asides[row], at
        aside["flicker"], aside["latitude"], aside["dust"] = changes / max(repeats, 1), latitude, dust
