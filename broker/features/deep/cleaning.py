"""The kernel that takes spikes and offsets out of nightly curves, and decides anew what is detected."""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, FORCED, LIMIT, Curves, copy_point
from broker.features.deep.columns import MEASURES, SINGLE
from broker.features.deep.variability import (
    BAND,
    MONTH,
    measure_around_peak,
    measure_months,
    measure_variability,
)
from broker.features.event.nights import HINT_SNR
from broker.kernels.jit import inline, kernel

_SINGLES = len(SINGLE)
_ERROR_FLOOR = 0.015  # of the flux: no number of visits beats the calibration
_FLICKER_OF_NOISE = 0.02  # which would tell only that the field is a dense one
_SURE_SNR, _NEAR_DAYS = 4.5, 25.0  # a hint counts as a detection this near to a sure one
_SPIKE_ERRORS, _SPIKE_FACTOR, _BEARS_OUT_ERRORS = 4.0, 2.5, 2.5
_NEIGHBOURS, _NEIGHBOUR_DAYS = 4, 25.0
_SAME_BAND_REACH, _SAME_BAND_DAYS, _SAME_BAND_SIZE = 16, 8.0, 0.35
_MOST_SPIKES = 0.12  # of the nights
_QUIET_ERRORS, _FEW_NIGHTS, _LEAST_QUIET = 2.5, 4, 0.12
_QUIET_NIGHTS, _QUIET_DAYS = 6, 150.0  # that a positive offset must last, or it could be a plateau
_LEAST_OUTBURST = 0.7  # of the largest offset: with less, the offset is all that there is to see


class _Scratch(NamedTuple):
    measures: Array  # one MEASURES record
    floats: Array  # the same memory
    bands: Array
    is_spike: Array
    months: Array


def clean_nights(
    nights: Curves, asides: Array, extinctions: Array, offsets: Array, rows: Array, first_column: int
) -> None:
    """In place: the points close up to `offsets`. The measures go to `rows`, from this column on."""
    measures, bands = np.empty(1, MEASURES), np.empty(len(extinctions), BAND)
    longest = nights.longest
    work = _Scratch(
        measures, measures.view(np.float32), bands, np.empty(longest, bool), np.empty(longest, MONTH)
    )
    _clean(*nights, asides, extinctions, work, offsets, rows, first_column)


@inline
def _leaves_all_bands(nights: Array, index: int, is_spike: Array) -> bool:
    """Whether some night around this one is surely far nearer to zero, and none in any band bears it out."""
    night, doubters = nights[index], 0
    sign = 1 if night["flux"] > 0 else -1
    least = (sign * night["flux"] - _SPIKE_ERRORS * night["flux_err"]) / _SPIKE_FACTOR
    if least <= 0 or (sign > 0 and night["mjd"] == nights[-1]["mjd"]):  # a leap may be the start of something
        return False
    for step in (-1, 1):
        has_own_band = False
        for distance in range(1, _SAME_BAND_REACH):
            other = index + step * distance
            if not 0 <= other < len(nights):
                break
            near = nights[np.uintp(other)]
            is_near = distance <= _NEIGHBOURS and abs(near["mjd"] - night["mjd"]) < _NEIGHBOUR_DAYS
            is_own = near["band"] == night["band"] and not has_own_band
            if (is_near or is_own) and not is_spike[other]:
                flux, has_own_band = sign * near["flux"], has_own_band or is_own
                if flux > max(least, _BEARS_OUT_ERRORS * near["flux_err"]):
                    return False
                doubters += is_near and flux + near["flux_err"] < least
    return doubters >= (2 if sign > 0 else 1)


@inline
def _leaves_own_band(before: Any, night: Any, after: Any) -> bool:
    if night["mjd"] - before["mjd"] > _SAME_BAND_DAYS or after["mjd"] - night["mjd"] > _SAME_BAND_DAYS:
        return False
    low, high = min(before["flux"], after["flux"]), max(before["flux"], after["flux"])
    error = max(night["flux_err"], before["flux_err"], after["flux_err"])
    allowed = _SPIKE_ERRORS * error + _SAME_BAND_SIZE * max(abs(low), abs(high)) + 0.5 * (high - low)
    return bool(night["flux"] > high + allowed or night["flux"] < low - allowed)


@inline
def _find_spikes(nights: Array, bands: Array, is_spike: Array) -> tuple[int, bool]:
    """Their number, and whether they are wild rather than the object's own doing."""
    is_spike[: len(nights)] = False
    for index in range(len(nights)):
        is_spike[index] = _leaves_all_bands(nights, index, is_spike)
    for index in range(len(nights)):  # one spike may have borne out another
        if not is_spike[index] and (is_spike[max(index - 1, 0)] or is_spike[min(index + 1, len(nights) - 1)]):
            is_spike[index] = _leaves_all_bands(nights, index, is_spike)
    for band in bands:
        band["last"] = band["before"] = -1
    for index in range(len(nights)):
        band = bands[nights[index]["band"]]
        if not is_spike[index]:
            if band["before"] >= 0 and _leaves_own_band(
                nights[band["before"]], nights[band["last"]], nights[index]
            ):
                is_spike[band["last"]], band["last"] = True, band["before"]
            band["before"], band["last"] = band["last"], index
    count, more_is_seen = 0, False
    for index in range(len(nights)):
        count += is_spike[index]
        more_is_seen |= (
            not is_spike[index] and abs(nights[index]["flux"]) >= _SURE_SNR * nights[index]["flux_err"]
        )
    return count, more_is_seen and count <= 1 + _MOST_SPIKES * len(nights)


@inline
def _find_offsets(nights: Array, bands: Array) -> None:
    """Each band's lowest steady level: the mean of the nights that agree with it.

    It is shrunk by its own error, so that an offset does not appear at a threshold.
    """
    for band in bands:
        band["lowest"], band["offset"], band["nights"] = math.inf, math.inf, 0
    for night in nights:
        band, high = bands[night["band"]], night["flux"] + 2 * night["flux_err"]
        if night["kind"] != LIMIT:
            band["offset"] = min(band["offset"], max(band["lowest"], high))
            band["lowest"], band["nights"] = min(band["lowest"], high), band["nights"] + 1
    for band in bands:  # the search starts from the second lowest night, as the lowest may be wild
        band["offset"] = band["offset"] if band["nights"] > _FEW_NIGHTS else band["lowest"]
    for _ in range(3):
        for band in bands:
            band["count"], band["weights"], band["sum"], band["first_mjd"] = 0, 0.0, 0.0, math.inf
        for night in nights:
            band = bands[night["band"]]
            if (
                night["kind"] != LIMIT
                and -2 * _QUIET_ERRORS < (night["flux"] - band["offset"]) / night["flux_err"] < _QUIET_ERRORS
            ):
                weight = 1 / np.float64(night["flux_err"]) ** 2
                band["count"], band["weights"] = band["count"] + 1, band["weights"] + weight
                band["sum"], band["last_mjd"] = band["sum"] + weight * night["flux"], night["mjd"]
                band["first_mjd"] = min(band["first_mjd"], night["mjd"])
        for band in bands:
            band["offset"] = band["sum"] / band["weights"] if band["count"] else 0.0
    for band in bands:
        lasts = band["count"] >= _QUIET_NIGHTS and band["last_mjd"] - band["first_mjd"] > _QUIET_DAYS
        is_steady = band["count"] > _LEAST_QUIET * band["nights"]
        sureness = (band["offset"] ** 2 * band["weights"] / _QUIET_ERRORS**2) ** 2
        band["offset"] *= sureness / (1 + sureness) if is_steady and (band["offset"] < 0 or lasts) else 0.0


@inline
def _level(nights: Array, bands: Array, out: Any) -> None:
    """Take the offsets from a curve that rises above them. Turn over any other that is mostly negative."""
    _find_offsets(nights, bands)
    outburst = largest = mean = 0.0
    for night in nights:
        offset = bands[night["band"]]["offset"]
        outburst = max(outburst, night["flux"] - offset - HINT_SNR * night["flux_err"])
        largest, mean = max(largest, abs(offset)), mean + offset / len(nights)
    has_outburst = outburst > _LEAST_OUTBURST * largest
    out["offset"] = mean / outburst if has_outburst else math.nan
    out["inverted"] = inverted = not has_outburst and out["one_sidedness"] < 0
    for night in nights:
        if night["kind"] != LIMIT:
            night["flux"] -= bands[night["band"]]["offset"] * has_outburst
            night["flux"] *= -1 if inverted else 1


@inline
def _detect(nights: Array) -> None:
    """A curve with no sure night is detected on its most significant one."""
    best, best_snr = -1, -math.inf
    for index in range(len(nights)):
        night = nights[index]
        if night["kind"] != LIMIT:
            snr = night["flux"] / night["flux_err"]
            night["kind"] = DETECTION if abs(snr) >= _SURE_SNR else FORCED
            best, best_snr = (index, abs(snr)) if abs(snr) > best_snr else (best, best_snr)
    if best >= 0:
        nights[best]["kind"] = DETECTION
    for forwards in (True, False):
        sure_mjd = math.inf
        for step in range(len(nights)):
            index = step if forwards else len(nights) - 1 - step
            night = nights[index]
            if index == best or night["flux"] >= _SURE_SNR * night["flux_err"]:
                sure_mjd = night["mjd"]
            elif night["flux"] >= HINT_SNR * night["flux_err"] and abs(night["mjd"] - sure_mjd) < _NEAR_DAYS:
                night["kind"] = DETECTION


@kernel
def _clean(
    offsets: Array,
    points: Array,
    context: Array,
    asides: Array,
    extinctions: Array,
    work: _Scratch,
    new_offsets: Array,
    rows: Array,
    first_column: int,
) -> None:
    measures, floats, bands, is_spike, months = work
    at, out = 0, measures[0]
    for row in range(len(rows)):
        nights = points[offsets[row] : offsets[row + 1]]
        floats[:] = math.nan
        asides[row]["flicker"] = max(asides[row]["flicker"] - _FLICKER_OF_NOISE, 0.0)
        spikes, are_wild = _find_spikes(nights, bands, is_spike)
        out["spikes"] = spikes / len(nights)
        for index in range(len(nights)):
            if not (is_spike[index] and are_wild):
                night = points[np.uintp(at)]
                copy_point(night, nights[index])
                night["flux_err"], at = math.hypot(night["flux_err"], _ERROR_FLOOR * night["flux"]), at + 1
        nights, new_offsets[row + 1] = points[new_offsets[row] : at], at
        if len(nights):
            measure_variability(nights, context[row], bands, out)
            _level(nights, bands, out)
            _detect(nights)
            measure_around_peak(nights, asides[row]["dust"], extinctions, out)
            measure_months(nights, months, out)
        for column in range(_SINGLES + len(bands)):
            rows[row, first_column + column] = floats[column] if abs(floats[column]) < math.inf else math.nan
