"""The kernel that fits each curve and reads its measures from the fit."""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import magnitude_of
from broker.features.shape.columns import COLOUR_PHASES, FLUX_PHASES, LEVELS, MEASURES
from broker.features.shape.gaussian_process import (
    FILTER,
    UPDATE,
    VISIT,
    Fit,
    fit_process,
    get,
    mean_at,
    visit_after,
)
from broker.features.shape.statistics import (
    TALLY,
    measure_detections,
    measure_outside,
    measure_scatter,
    measure_significance,
)
from broker.kernels.jit import inline, kernel
from broker.kernels.memory import same_bytes
from broker.kernels.simd import Floats, absolute, next_lane, rows_of, total

# Where a curve's peak is; templates are laid over it from there.
ANCHOR = np.dtype([("mjd", "f8"), ("flux", "f8")])

_LOWEST_PEAK = 0.1  # of the scale, so that a flat or negative curve has a unit of flux too
_COLOUR_SOFTENING = 0.05  # of the peak, so that the colour of nothing is 0
_FARTHEST_DAYS = 20.0  # farther from every visit, the fit says more of the prior than of the object
_HUBBLE_DISTANCE_PC = 299_792.458 / 70 * 1e6


class Peak(NamedTuple):
    mjd: float
    flux: float  # the mean over channels, in units of the scale
    visit: int  # the brightest
    channels: Floats


@inline
def _find_peak(optics: Any, visits: Array, count: int) -> Peak:
    """From the brightest visit, go uphill to where the slope would be zero if it changed evenly."""
    best, highest = 0, visits[0]["mean"]
    for number in range(1, count):
        mean = visits[np.uintp(number)]["mean"]
        best, highest = number if mean > highest else best, max(highest, mean)
    mjd, slope = visits[best]["mjd"], visits[best]["slope"]
    uphill = min(best + 1, count - 1) if slope > 0 else max(best - 1, 0)
    far_slope = visits[uphill]["slope"]
    if slope * far_slope < 0:
        shift = (visits[uphill]["mjd"] - mjd) * slope / (slope - far_slope)
        mjd += min(max(shift, -_FARTHEST_DAYS / 2), _FARTHEST_DAYS / 2)
    channels = mean_at(visits, count, mjd, visit_after(visits, count, mjd, best))
    return Peak(mjd, max(total(channels * get(optics["mean_weight"])), _LOWEST_PEAK), best, channels)


@inline
def _contrast(channels: Floats, peak: Peak) -> Floats:
    redder = next_lane(channels)
    return (redder - channels) / (absolute(redder) + absolute(channels) + _COLOUR_SOFTENING * peak.flux)


@inline
def _redness(optics: Any, channels: Floats, peak: Peak) -> float:
    size = total(absolute(channels) * get(optics["mean_weight"])) + _COLOUR_SOFTENING * peak.flux
    return float(total(channels * get(optics["red_weight"])) / size)


@inline
def _is_covered(visits: Array, count: int, mjd: float, after: int) -> Any:
    return (
        0 < after < count and min(mjd - visits[after - 1]["mjd"], visits[after]["mjd"] - mjd) < _FARTHEST_DAYS
    )


@inline
def _measure_phases(optics: Any, visits: Array, count: int, peak: Peak, out: Any) -> None:
    mean_weight, softening = get(optics["mean_weight"]), _COLOUR_SOFTENING * peak.flux
    after, colour_row, earlier_red = peak.visit, 0, math.nan
    for index, phase in enumerate(FLUX_PHASES):
        mjd, red = peak.mjd + phase, math.nan
        has_colour = phase == COLOUR_PHASES[min(colour_row, len(COLOUR_PHASES) - 1)]
        after = visit_after(visits, count, mjd, after)
        if _is_covered(visits, count, mjd, after):
            channels = mean_at(visits, count, mjd, after)
            out["flux"][index] = total(channels * mean_weight) / peak.flux
            out["reddening"][index] = _redness(optics, channels, peak) - out["redness"]
            red = max(total(channels * (mean_weight + get(optics["red_weight"]))), softening)
            if has_colour:
                rows_of(out["colour"])[colour_row] = _contrast(channels, peak)
                rows_of(out["change"])[colour_row] = channels / (absolute(peak.channels) + softening)
        if index > 0:
            out["red_ratio"][index - 1] = red / earlier_red
        colour_row, earlier_red = colour_row + has_colour, red


@inline
def _measure_crossings(visits: Array, count: int, peak: Peak, direction: int, days: Array) -> None:
    """The time from the peak until the fit, taken as straight between visits, is below each level."""
    number, near_days, near_flux = peak.visit, 0.0, peak.flux
    for index, level in enumerate(LEVELS):
        while 0 <= number < count:
            visit = visits[np.uintp(number)]
            far_days, far_flux = max(direction * (visit["mjd"] - peak.mjd), 0.0), visit["mean"]
            if far_flux < level * peak.flux:
                share = (near_flux - level * peak.flux) / (near_flux - far_flux)
                days[index] = near_days + share * (far_days - near_days)
                break
            number, near_days, near_flux = number + direction, far_days, far_flux


@inline
def _measure_ends(optics: Any, visits: Array, count: int, peak: Peak, out: Any) -> None:
    first, last = visits[0], visits[count - 1]
    out["days_before_peak"], out["days_since_peak"] = peak.mjd - first["mjd"], last["mjd"] - peak.mjd
    out["first_flux"], out["latest_flux"] = first["mean"] / peak.flux, last["mean"] / peak.flux
    out["latest_slope"] = last["slope"] / peak.flux
    rows_of(out["latest_colour"])[0] = _contrast(get(last["past_level"]), peak)
    out["latest_reddening"] = _redness(optics, get(last["past_level"]), peak) - out["redness"]
    out["latest_mag"] = out["peak_mag"] - 2.5 * math.log10(max(out["latest_flux"], _COLOUR_SOFTENING))
    if peak.visit > 0:
        out["gap_before_peak"] = visits[peak.visit]["mjd"] - visits[peak.visit - 1]["mjd"]
    if peak.visit + 1 < count:
        out["gap_after_peak"] = visits[peak.visit + 1]["mjd"] - visits[peak.visit]["mjd"]
    lowest = first["mean"]
    for number in range(count):
        lowest = min(lowest, visits[number]["mean"])
    out["lowest_flux"] = lowest / peak.flux


@inline
def luminosity_distance_pc(redshift: Any) -> Any:
    """Within 0.2% of a flat universe with H0 = 70 and matter density 0.3, to redshift 4. Takes arrays too."""
    comoving = redshift * (1 + 1.171 * redshift) / (1 + redshift * (1.373 + 0.4445 * redshift))
    return _HUBBLE_DISTANCE_PC * (1 + redshift) * comoving


@inline
def distance_modulus(redshift: Any) -> Any:
    """Apparent less absolute magnitude, for a flat spectrum. Takes arrays too."""
    return 2.5 * np.log10((luminosity_distance_pc(redshift) / 10) ** 2 / (1 + redshift))


@inline
def _flux_at(optics: Any, peak: Peak, wavelength: float) -> float:
    """Straight between channels, and level beyond the outermost."""
    centres, flux = optics["wavelength"], peak.channels[0]
    for red in range(1, optics["channels"]):
        share = (wavelength - centres[red - 1]) / max(centres[red] - centres[red - 1], 1.0)
        flux += min(max(share, 0.0), 1.0) * (peak.channels[red] - peak.channels[red - 1])
    return float(max(flux, _COLOUR_SOFTENING * peak.flux))


@inline
def _measure_rest_frame(context: Any, optics: Any, peak: Peak, out: Any) -> None:
    redshift = np.float64(context["redshift"])
    out["redshift"], out["redshift_err"] = redshift, context["redshift_err"]
    if not redshift > 0:
        return
    stretch = 1 + redshift
    out["absolute_mag"] = out["peak_mag"] - distance_modulus(redshift)
    out["rest_blue_mag"] = out["absolute_mag"] - 2.5 * math.log10(
        _flux_at(optics, peak, 4400 * stretch) / peak.flux
    )
    blue, red = _flux_at(optics, peak, 3600 * stretch), _flux_at(optics, peak, 5000 * stretch)
    out["rest_colour"] = (red - blue) / (red + blue)
    out["rest_rise_days"], out["rest_fall_days"] = (
        out["rise_days"][1] / stretch,
        out["fall_days"][1] / stretch,
    )


@inline
def _measure_fit(context: Any, optics: Any, visits: Array, fit: Fit, peak: Peak, out: Any) -> None:
    out["peak_mag"] = magnitude_of(peak.flux * fit.scale)
    out["fitted_peak"], out["misfit"] = peak.flux, fit.misfit
    rows_of(out["peak_colour"])[0] = _contrast(peak.channels, peak)
    out["redness"] = _redness(optics, peak.channels, peak)
    _measure_phases(optics, visits, fit.visits, peak, out)
    _measure_crossings(visits, fit.visits, peak, -1, out["rise_days"])
    _measure_crossings(visits, fit.visits, peak, 1, out["fall_days"])
    out["width_days"] = out["rise_days"][1] + out["fall_days"][1]
    _measure_ends(optics, visits, fit.visits, peak, out)
    _measure_rest_frame(context, optics, peak, out)


@inline
def _longest(offsets: Array) -> int:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return longest


@inline
def _known_points(offsets: Array, points: Array, row: int) -> int:
    """The length of the curve before, if this one begins with it."""
    before, start = offsets[max(row - 1, 0)], offsets[row]
    address, size, length = np.intp(points.ctypes.data), points.itemsize, start - before
    fits = length <= offsets[row + 1] - start
    return (
        length if fits and same_bytes(address + before * size, address + start * size, length * size) else 0
    )


@kernel
def measure_curves(
    offsets: Array,
    points: Array,
    context: Array,
    optics: Array,
    positions: Array,
    anchors: Array,
    rows: Array,
    first_column: int,
) -> None:
    """Write each curve's measures to its row, and its anchor."""
    longest, measures = _longest(offsets), np.empty(1, MEASURES)
    state, visits, updates = np.empty(1, FILTER), np.empty(longest, VISIT), np.empty(longest, UPDATE)
    tally, squares = np.empty(1, TALLY), np.empty(longest + 1)
    for row in range(len(rows)):
        curve, out = points[offsets[row] : offsets[row + 1]], measures[0]
        floats = out["floats"]
        for index in range(len(floats)):
            floats[index] = math.nan
        if len(curve):
            known = _known_points(offsets, points, row)
            fit = fit_process(curve, known, optics[0], state[0], visits, updates)
            peak = _find_peak(optics[0], visits, fit.visits)
            anchors[row]["mjd"], anchors[row]["flux"] = peak.mjd, peak.flux * fit.scale
            _measure_fit(context[row], optics[0], visits, fit, peak, out)
            measure_detections(curve, known, peak.mjd, tally[0], out)
            measure_significance(curve, known, tally[0], squares, out)
            measure_outside(curve, peak.mjd, tally[0], squares, out)
            measure_scatter(curve, fit.kept, optics[0], fit.scale, tally[0], out)
        for column in range(len(positions)):
            value = floats[np.uintp(positions[column])]
            rows[row, np.uintp(first_column + column)] = value if abs(value) < math.inf else math.nan


@kernel
def trace_curves(
    offsets: Array, points: Array, optics: Array, starts: Array, mjd: Array, flux: Array
) -> None:
    """Write curve i's fit in each channel, in nJy, at the times `mjd[starts[i]:starts[i + 1]]`."""
    longest = _longest(offsets)
    state, visits, updates = np.empty(1, FILTER), np.empty(longest, VISIT), np.empty(longest, UPDATE)
    for row in range(len(offsets) - 1):
        if offsets[row] < offsets[row + 1]:
            curve, after = points[offsets[row] : offsets[row + 1]], 0
            fit = fit_process(curve, 0, optics[0], state[0], visits, updates)
            for index in range(starts[row], starts[row + 1]):
                after = visit_after(visits, fit.visits, mjd[index], after)
                rows_of(flux)[index] = mean_at(visits, fit.visits, mjd[index], after) * fit.scale
