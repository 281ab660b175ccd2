"""How an object looks at its newest detection, and where it is in the Galaxy. No model has a part in this.

The rate is the slope of a weighted fit of magnitude against time, with an offset for each band:

    rate = Σ_band Σ w (t - t̄)(m - m̄) / Σ_band Σ w (t - t̄)²,    w = 1 / (error² + floor²)

It takes whole nights, from the newest back, until the slope is well measured. So it is as recent as the
noise allows. The colour is from the newest night of each band, brought to one time with that rate.
"""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import APPEARANCE
from broker.core.photometry import (
    DETECTION,
    DETECTION_SNR,
    LIMIT,
    MAG_PER_LN_FLUX,
    STANDINGS,
    WITHDRAWN,
    magnitude_of,
)
from broker.core.sky import milky_way
from broker.curves.ordering import outranks
from broker.curves.selection import MOST_REPORTS, SAME_EXPOSURE_DAYS, Merged
from broker.kernels.jit import inline, kernel
from broker.surveys import MAX_BANDS, Survey

RATE_DAYS, COLOUR_DAYS = 30.0, 10.0  # how far back each may look
_NIGHT_DAYS = 0.6  # longer than a night, and shorter than from one to the next at the same hour
_COLOUR_DAYS_WITHOUT_RATE = 1.5
_ERROR_FLOOR = 0.03  # of calibration and subtraction, in magnitudes
_GOOD_RATE_ERROR, _GOOD_RATE_SNR = 0.015, 4.0

_MAG, _MAG_ERR, _BAND, _RATE, _COLOUR, _LIMIT_MJD, _LIMIT_MAG, _GAL_LAT, _MWEBV = range(len(APPEARANCE))
# A band's weighted sums, with t in days from the newest detection; then those of its newest night alone.
_W, _WT, _WM, _WTT, _WTM, _NEWEST_T, _NIGHT_W, _NIGHT_WT, _NIGHT_WM, _N_SUMS = range(10)


def appearance_of(merged: Merged, survey: Survey) -> Array:
    """[APPEARANCE, alert], rounded as records show it, NaN where unknown."""
    bands = survey.bands
    g, r = (bands.index("g"), bands.index("r")) if "g" in bands and "r" in bands else (-1, -1)
    return _measure(merged.spans, merged.points, merged.context, g, r)


@inline
def _rounded(value: float, scale: float = 1e4) -> Any:
    return np.rint(value * scale) / scale + 0.0


@inline
def _stands(point: Any) -> Any:
    return point["rank"] % STANDINGS < WITHDRAWN


@inline
def _is_detection(point: Any) -> Any:
    return point["kind"] == DETECTION and _stands(point)


@inline
def _is_outranked(points: Array, start: int, stop: int, index: int) -> bool:
    """Whether its exposure has a better detection, as when it was processed twice."""
    point = points[index]
    start, stop = max(start, index - MOST_REPORTS), min(stop, index + MOST_REPORTS)
    for step in (-1, 1):
        at = index + step
        while start <= at < stop and abs(points[at]["mjd"] - point["mjd"]) < SAME_EXPOSURE_DAYS:
            rival = points[at]
            beats = outranks(rival, point) or (step < 0 and not outranks(point, rival))
            if beats and rival["band"] == point["band"] and _is_detection(rival):
                return True
            at += step
    return False


@inline
def _add(sums: Array, band: int, days: float, mag: float, weight: float) -> None:
    if not sums[band, _W]:
        sums[band, _NEWEST_T] = days
    if days > sums[band, _NEWEST_T] - _NIGHT_DAYS:
        sums[band, _NIGHT_W] += weight
        sums[band, _NIGHT_WT] += weight * days
        sums[band, _NIGHT_WM] += weight * mag
    sums[band, _W] += weight
    sums[band, _WT] += weight * days
    sums[band, _WM] += weight * mag
    sums[band, _WTT] += weight * days * days
    sums[band, _WTM] += weight * days * mag


@inline
def _slope(sums: Array, n_bands: int) -> tuple[float, float]:
    """The rate and its error; NaN until some band has two nights."""
    spread = trend = 0.0
    two_nights = False
    for band in range(n_bands):
        weight = sums[band, _W]
        if weight > 0:
            spread += sums[band, _WTT] - sums[band, _WT] ** 2 / weight
            trend += sums[band, _WTM] - sums[band, _WT] * sums[band, _WM] / weight
            two_nights |= weight > sums[band, _NIGHT_W]
    return (trend / spread, 1 / math.sqrt(spread)) if two_nights else (np.nan, np.nan)


@inline
def _colour(sums: Array, g: int, r: int, rate: float) -> float:
    if g < 0 or min(sums[g, _NEWEST_T], sums[r, _NEWEST_T]) < -COLOUR_DAYS:
        return np.nan
    apart = sums[g, _NIGHT_WT] / sums[g, _NIGHT_W] - sums[r, _NIGHT_WT] / sums[r, _NIGHT_W]
    colour: float = sums[g, _NIGHT_WM] / sums[g, _NIGHT_W] - sums[r, _NIGHT_WM] / sums[r, _NIGHT_W]
    if rate == rate:
        return float(colour - rate * apart)
    return colour if abs(apart) < _COLOUR_DAYS_WITHOUT_RATE else np.nan


@inline
def _brightness(points: Array, start: int, stop: int, g: int, r: int, sums: Array, found: Array) -> None:
    """Walks back from the newest detection. A negative one has no magnitude, and ends the walk."""
    now = before = rate = np.nan
    n_bands, settled = max(g, r) + 1, False
    for index in range(stop - 1, start - 1, -1):
        point = points[np.uintp(index)]
        if not _is_detection(point) or _is_outranked(points, start, stop, index):
            continue
        if now != now:
            now, found[_BAND] = point["mjd"], point["band"]
        days = point["mjd"] - now
        if not settled and before - days > _NIGHT_DAYS / 2:
            rate, error = _slope(sums, n_bands)
            settled = error < max(_GOOD_RATE_ERROR, abs(rate) / _GOOD_RATE_SNR)
        if point["flux"] <= 0 or days < -(COLOUR_DAYS + _NIGHT_DAYS if settled else RATE_DAYS):
            break
        if settled and (g < 0 or (sums[g, _W] and sums[r, _W] and before - days > _NIGHT_DAYS / 2)):
            break
        mag, error = magnitude_of(point["flux"]), MAG_PER_LN_FLUX * point["flux_err"] / point["flux"]
        if before != before:
            found[_MAG], found[_MAG_ERR] = _rounded(mag), _rounded(error)
        _add(sums, point["band"], days, mag, 1 / (error**2 + _ERROR_FLOOR**2))
        before, n_bands = days, max(n_bands, point["band"] + 1)
    rate = rate if settled else _slope(sums, n_bands)[0]
    found[_RATE], found[_COLOUR] = _rounded(rate), _rounded(_colour(sums, g, r, rate))
    for band in range(n_bands):
        for part in range(_N_SUMS):
            sums[band, part] = 0


@inline
def _last_limit(points: Array, start: int, first: int, found: Array) -> None:
    """The five-sigma depth of the last exposure that showed nothing. A stated limit beats a forced flux."""
    for index in range(first - 1, start - 1, -1):
        point = points[np.uintp(index)]
        if found[_LIMIT_MJD] - point["mjd"] > SAME_EXPOSURE_DAYS:
            return
        depth = DETECTION_SNR * point["flux_err"]
        empty = _stands(point) and abs(point["flux"]) < depth and point["kind"] != DETECTION
        wanted = point["kind"] == LIMIT or math.isnan(found[_LIMIT_MJD])
        if empty and wanted and point["mjd"] < points[first]["mjd"] - SAME_EXPOSURE_DAYS:
            found[_LIMIT_MJD], found[_LIMIT_MAG] = point["mjd"], _rounded(magnitude_of(depth))


@inline
def _first_detection(points: Array, start: int, stop: int) -> int:
    while start < stop and not _is_detection(points[np.uintp(start)]):
        start += 1
    return start


@kernel
def _measure(spans: Array, points: Array, context: Array, g: int, r: int) -> Array:
    result, found = np.empty((len(APPEARANCE), len(spans))), np.empty(len(APPEARANCE))
    sums, firsts = np.zeros((MAX_BANDS, _N_SUMS)), np.empty(len(spans), np.int64)
    ra = dec = latitude = dust = np.nan
    for alert in range(len(spans)):
        start, stop, known = spans[alert]["start"], spans[alert]["stop"], context[alert]
        earlier = spans[alert]["extends"] if stop > start else -1  # one that was not merged has no span
        # An alert that only adds non-detections to an earlier one's curve looks as that one did.
        same = earlier >= 0 and _first_detection(points, spans[earlier]["stop"], stop) == stop
        first = firsts[alert] = _first_detection(points, firsts[earlier] if earlier >= 0 else start, stop)
        for row in range(_GAL_LAT):
            found[row] = result[row, earlier] if same and row < _LIMIT_MJD else np.nan
        if first < stop and not same:
            _brightness(points, first, stop, g, r, sums, found)
        # An object may be older than its stored curve, and then no stored limit is from before it.
        if first < stop and not known["first_mjd"] < points[start]["mjd"] - SAME_EXPOSURE_DAYS:
            _last_limit(points, start, first, found)
        if known["ra"] != ra or known["dec"] != dec:
            ra, dec = known["ra"], known["dec"]
            latitude, dust = milky_way(ra, dec)
        found[_GAL_LAT] = _rounded(latitude)
        found[_MWEBV] = _rounded(dust) if math.isnan(known["mwebv"]) else _rounded(known["mwebv"], 1e6)
        for row in range(len(APPEARANCE)):
            result[row, alert] = found[row]
    return result
