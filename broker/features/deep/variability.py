"""Measures of a whole nightly curve, whatever its sign, which tell a variable from a transient."""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, LIMIT, magnitude_of
from broker.kernels.jit import inline

# Scratch space for one band.
BAND = np.dtype(
    [
        *((name, "i8") for name in ("last", "before", "count", "nights")),
        *((name, "f8") for name in ("weights", "sum", "size", "lowest", "offset", "first_mjd", "last_mjd")),
    ]
)
MONTH = np.dtype([(name, "f8") for name in ("mjd", "weights", "sum", "flux", "error")])

_DAYS, _WEEKS = 6.0, 60.0
_FAINTEST_TEMPLATE_NJY = 150.0  # about the noise of one
_EARLY_DAYS, _LATE_DAYS, _AFTER_DAYS = 100.0, 120.0, 300.0
_SIGNIFICANT = 3.0
_MONTH_DAYS, _MONTH_ERRORS, _BRIGHT = 40.0, 2.0, 0.15


@inline
def _significance(night: Any) -> float:
    """From 0 for noise to 1 for a sure flux."""
    square = (np.float64(night["flux"]) / (_SIGNIFICANT * night["flux_err"])) ** 2
    return float(square * square / (1 + square * square))


@inline
def _measure_changes(nights: Array, bands: Array, level: float, out: Any) -> None:
    """Each is the root of a mean square less the noise's share, with pairs weighted by their precision."""
    for band in bands:
        band["last"] = -1
    spread = spreads = short = shorts = middle = middles = long = longs = 0.0
    for index in range(len(nights)):
        night, band = nights[index], bands[nights[index]["band"]]
        if night["kind"] == LIMIT:
            continue
        noise = (night["flux_err"] / level) ** 2
        weight = (band["count"] > 1) / (noise + 0.01)
        away = (night["flux"] - band["sum"] / band["count"]) / level
        spread, spreads = spread + weight * (min(away * away, 9.0) - noise), spreads + weight
        if band["last"] >= 0:
            last = nights[band["last"]]
            days, noise = night["mjd"] - last["mjd"], noise + (last["flux_err"] / level) ** 2
            weight = max(_significance(night), _significance(last)) / (noise + 0.01)
            square = weight * (min(((night["flux"] - last["flux"]) / level) ** 2, 4.0) - noise)
            if days <= _DAYS:
                short, shorts = short + square, shorts + weight
            elif days <= _WEEKS:
                middle, middles = middle + square, middles + weight
            else:
                long, longs = long + square, longs + weight
        band["last"] = index
    out["unsteadiness"] = _root(spread, spreads)
    out["change_in_days"], out["change_in_weeks"] = _root(short, shorts), _root(middle, middles)
    out["change_in_seasons"] = _root(long, longs)


@inline
def _root(squares: float, weights: float) -> float:
    return math.sqrt(max(squares, 0.0) / weights) if weights > 0.5 else math.nan


@inline
def measure_variability(nights: Array, context: Any, bands: Array, out: Any) -> None:
    """Of the fluxes as the survey gave them. Levels are means over the significant nights."""
    for band in bands:
        band["count"], band["weights"], band["sum"], band["size"] = 0, 0.0, 0.0, 0.0
    weights = signed = size = 0.0
    for night in nights:
        if night["kind"] != LIMIT:
            band, weight, flux = bands[night["band"]], _significance(night), night["flux"]
            band["count"], band["sum"] = band["count"] + 1, band["sum"] + flux
            band["weights"], band["size"] = band["weights"] + weight, band["size"] + weight * abs(flux)
            weights, signed, size = weights + weight, signed + weight * flux, size + weight * abs(flux)
    out["watched_days"] = nights[-1]["mjd"] - nights[0]["mjd"]
    if not size > 0:
        return
    level = size / weights
    out["level_mag"], out["one_sidedness"] = magnitude_of(level), signed / size
    for number in range(len(bands)):
        if bands[number]["weights"] > 0.5:
            out["band_levels"][number] = bands[number]["size"] / bands[number]["weights"] / level
    _measure_changes(nights, bands, level, out)
    if not math.isnan(context["template_flux"]):
        out["template_mag"] = magnitude_of(max(context["template_flux"], _FAINTEST_TEMPLATE_NJY))
        out["template_contrast"] = out["template_mag"] - out["level_mag"]


@inline
def measure_around_peak(nights: Array, dust: float, extinctions: Array, out: Any) -> None:
    """Of the levelled curve."""
    peak = peak_mjd = 0.0
    first_mjd, last_mjd = math.inf, -math.inf
    for night in nights:
        if night["kind"] == DETECTION:
            first_mjd, last_mjd = min(first_mjd, night["mjd"]), night["mjd"]
            if night["flux"] > peak:
                peak, peak_mjd = night["flux"], night["mjd"]
                out["seen_peak_mag"] = magnitude_of(peak / math.exp(extinctions[night["band"]] * dust))
    out["quiet_before_days"] = first_mjd - nights[0]["mjd"]
    out["quiet_after_days"] = nights[-1]["mjd"] - last_mjd
    if peak == 0:
        return
    out["seen_peak_days"] = nights[-1]["mjd"] - peak_mjd
    before = befores = after = afters = late = lates = 0.0
    for night in nights:
        days, share, noise = night["mjd"] - peak_mjd, night["flux"] / peak, (night["flux_err"] / peak) ** 2
        weight, excess = 1 / (noise + 0.01), min(share * share - noise, 0.1 + 8 * noise)
        if days < -_EARLY_DAYS:
            before, befores = before + weight * excess, befores + weight
        elif days > _AFTER_DAYS:
            after, afters = after + weight * excess, afters + weight
        elif days > _LATE_DAYS:
            late, lates = late + weight * share, lates + weight
    out["active_before"], out["active_after"] = _root(before, befores), _root(after, afters)
    out["late_flux"] = late / lates


@inline
def measure_months(nights: Array, months: Array, out: Any) -> None:
    """Of the levelled curve, as the weighted mean of all bands in each stretch of 40 days."""
    count, start, peak = 0, -math.inf, 0
    for night in nights:
        if night["mjd"] - start > _MONTH_DAYS:
            start, count = night["mjd"], count + 1
            months[count - 1]["mjd"], months[count - 1]["weights"], months[count - 1]["sum"] = start, 0.0, 0.0
        weight, month = 1 / np.float64(night["flux_err"]) ** 2, months[count - 1]
        month["weights"], month["sum"] = month["weights"] + weight, month["sum"] + weight * night["flux"]
    for index in range(count):
        month = months[index]
        month["flux"], month["error"] = (
            month["sum"] / month["weights"],
            _MONTH_ERRORS / math.sqrt(month["weights"]),
        )
        peak = (
            index if month["flux"] - month["error"] > months[peak]["flux"] - months[peak]["error"] else peak
        )
    top, first_mjd, last_mjd = months[peak]["flux"], months[peak]["mjd"], months[peak]["mjd"]
    if count < 3 or not top > 0:
        return
    wandering = 0.0
    for direction in (-1, 1):  # away from its peak, a transient only fades
        level = top
        for index in range(peak + direction, count if direction > 0 else -1, direction):
            month = months[index]
            wandering += max(month["flux"] - month["error"] - level, 0.0)
            level = max(min(level, month["flux"] + month["error"]), month["flux"] - month["error"])
            if month["flux"] - month["error"] > _BRIGHT * top:
                first_mjd, last_mjd = min(first_mjd, month["mjd"]), max(last_mjd, month["mjd"])
    out["wandering"], out["active_days"] = wandering / top, last_mjd - first_mjd
    out["climb_days"] = months[peak]["mjd"] - first_mjd
