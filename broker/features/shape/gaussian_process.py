"""The posterior mean of a Gaussian process over time and wavelength, in time proportional to the points.

    covariance = scale² M(days apart / 30) M(ångström apart / 6000),  M(d) = (1 + √3 d) exp(-√3 d)

In time this Matérn process is a linear system whose state is the flux and its slope in every band. So a
Kalman filter and its adjoint give alpha = (covariance + noise)⁻¹ flux exactly, and the mean at any time
is the sum of alpha times the covariance with each point, which two more sweeps gather. Bands lie in the
lanes of `Floats`. Fluxes are in units of the curve's scale.

A curve that begins with all of the one before, as the epochs of a file do, resumes the filter unless its
scale has changed. The steps are those of a fresh fit, and so are the bits of the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline
from broker.kernels.simd import WIDTH, Floats, filled, multiply_add, rows_of, total
from broker.surveys import MAX_BANDS, Survey

TIME_SCALE_DAYS = 30.0
WAVELENGTH_SCALE = 6000.0
ERROR_FLOOR = 0.015  # of the scale, added in quadrature: no supernova is this smooth
VISIT_DAYS = 0.25  # points within this time of a visit's first one share its time
_RATE = math.sqrt(3) / TIME_SCALE_DAYS
_LARGEST = 1e6  # of a flux or an error, in scales: such a point says nothing, and must not overflow

# Channels are the survey's bands from blue to red. Of more than WIDTH bands, neighbours share one.
OPTICS = np.dtype(
    [
        ("channels", "i8"),
        ("channel_of", "i8", MAX_BANDS),
        ("wavelength", "f4", WIDTH),
        ("mean_weight", "f4", WIDTH),
        ("red_weight", "f4", WIDTH),  # rises from the bluest channel to the reddest, and sums to 0
        ("covariance", "f4", (WIDTH, WIDTH)),
        ("identity", "f4", (WIDTH, WIDTH)),
    ]
)

# The points of one side of a visit, the visit's own included, add (level + tail u) exp(-u) to the mean
# at u = √3 days / 30 beyond it. `step` is u from the visit before, and `decay` is exp(-step).
VISIT = np.dtype(
    [
        *((name, "f4", WIDTH) for name in ("own", "past_level", "past_tail", "future_level", "future_tail")),
        ("mjd", "f8"),
        ("start", "i8"),
        ("step", "f4"),
        ("decay", "f4"),
        ("mean", "f4"),
        ("slope", "f4"),
    ]
)
# What the filter did for one point. `spare` keeps the rows of Floats aligned.
UPDATE = np.dtype(
    [
        *((name, "f4", WIDTH) for name in ("flux_gain", "slope_gain")),
        ("innovation", "f4"),
        ("variance", "f4"),
        ("channel", "i8"),
        ("spare", "f4", 4),
    ]
)
# Where the filter stands. `excess` is D = state covariance - prior covariance, which advances as A D Aᵀ.
# Each channel has four rows of it: flux with fluxes, flux with slopes, slope with fluxes, slope with slopes.
FILTER = np.dtype(
    [
        ("excess", "f4", (4 * WIDTH, WIDTH)),
        ("flux", "f4", WIDTH),
        ("slope", "f4", WIDTH),
        ("visits", "i8"),
        ("scale", "f8"),
        *((name, "f4") for name in ("best_snr", "best_flux", "sure_flux")),
    ]
)


class Fit(NamedTuple):
    visits: int
    scale: float  # nJy
    misfit: float  # mean over points of (residual / error)², with the error floor
    kept: int  # how many points the filter did not have to take again


def optics_of(survey: Survey, bands: Array) -> Array:
    """An array of one OPTICS record, with channels for these bands. Any other band joins the nearest."""
    wavelengths = np.array(survey.wavelengths)
    ordered = bands[np.argsort(wavelengths[bands], kind="stable")]
    channels = min(len(bands), WIDTH)
    groups = np.arange(len(bands)) * channels // len(bands)
    centres = np.bincount(groups, wavelengths[ordered]) / np.bincount(groups)
    optics = np.zeros(1, OPTICS)
    optics["channels"] = channels
    optics["channel_of"][0, : len(wavelengths)] = np.abs(wavelengths[:, None] - centres).argmin(axis=1)
    optics["channel_of"][0, ordered] = groups
    optics["wavelength"][0, :channels] = centres
    optics["mean_weight"][0, :channels] = 1 / channels
    optics["red_weight"][0, :channels] = np.linspace(-1, 1, channels) / channels * (channels > 1)
    apart = math.sqrt(3) * np.abs(centres[:, None] - centres) / WAVELENGTH_SCALE
    optics["covariance"][0, :channels, :channels] = (1 + apart) * np.exp(-apart)
    optics["identity"] = np.eye(WIDTH)
    return optics


@inline
def get(field: Array) -> Floats:
    """A record's field of WIDTH values."""
    return rows_of(field)[0]


@inline
def _flux_scale(points: Array, known: int, state: Any) -> Any:
    """The flux of the most significant point, or any flux that is surely higher; at least one error."""
    if known == 0:
        state["best_snr"], state["best_flux"], state["sure_flux"] = -1, 0, 0
    best_snr, best_flux, surely = state["best_snr"], state["best_flux"], state["sure_flux"]
    for index in range(known, len(points)):
        point = points[np.uintp(index)]
        flux, error = abs(point["flux"]), point["flux_err"]
        surely = max(surely, flux - np.float32(3) * error)
        if flux / error > best_snr:
            best_snr, best_flux = flux / error, max(flux, error)
    state["best_snr"], state["best_flux"], state["sure_flux"] = best_snr, best_flux, surely
    return max(best_flux, surely)


@inline
def _advance(flux: Floats, slope: Floats, step: Any, decay: Any) -> tuple[Floats, Floats]:
    """The transition A = exp(-u) [[1 + u, u], [-u, 1 - u]] from the visit before."""
    change = (flux + slope) * (step * decay)
    return flux * decay + change, slope * decay - change


@inline
def _filter(points: Array, kept: int, optics: Any, state: Any, visits: Array, updates: Array) -> None:
    """The Kalman filter, from where it stood after the first `kept` points."""
    prior, excess, channels = rows_of(optics["covariance"]), rows_of(state["excess"]), optics["channels"]
    if kept == 0:
        for row in range(4 * channels):
            excess[row] = 0
        rows_of(state["flux"])[0] = rows_of(state["slope"])[0] = state["visits"] = 0
    flux, slope, count, per_njy = get(state["flux"]), get(state["slope"]), state["visits"], 1 / state["scale"]
    began = visits[np.uintp(count - 1)]["mjd"] if count else -math.inf
    for index in range(kept, len(points)):
        point, update = points[np.uintp(index)], updates[np.uintp(index)]
        if point["mjd"] - began > VISIT_DAYS:
            visit = visits[np.uintp(count)]
            # Beyond 20 time scales nothing is remembered, and smaller numbers would be slow.
            step = np.float32(min(_RATE * (point["mjd"] - began), 20.0))
            decay, count, began = math.exp(-step), count + 1, point["mjd"]
            visit["mjd"], visit["start"], visit["step"], visit["decay"] = began, index, step, decay
            flux, slope = _advance(flux, slope, step, decay)
            for row in range(0, 4 * channels, 4):
                ff, fs = _advance(excess[row], excess[row + 1], step, decay)
                sf, ss = _advance(excess[row + 2], excess[row + 3], step, decay)
                excess[row], excess[row + 2] = _advance(ff, sf, step, decay)
                excess[row + 1], excess[row + 3] = _advance(fs, ss, step, decay)
        seen = optics["channel_of"][point["band"]]
        variance = np.float32(min(point["flux_err"] * per_njy, _LARGEST) ** 2 + ERROR_FLOOR**2)
        with_flux, with_slope = prior[seen] + excess[4 * seen], excess[4 * seen + 1]
        precision = np.float32(1) / (with_flux[seen] + variance)
        flux_gain, slope_gain = with_flux * precision, with_slope * precision
        surprise = np.float32(min(max(point["flux"] * per_njy, -_LARGEST), _LARGEST)) - flux[seen]
        flux, slope = flux + flux_gain * surprise, slope + slope_gain * surprise
        rows_of(update["flux_gain"])[0], rows_of(update["slope_gain"])[0] = flux_gain, slope_gain
        update["innovation"], update["variance"], update["channel"] = surprise * precision, variance, seen
        for channel in range(channels):
            row, of_flux, of_slope = 4 * channel, with_flux[channel], with_slope[channel]
            excess[row] -= flux_gain * of_flux
            excess[row + 1] -= slope_gain * of_flux
            excess[row + 2] -= flux_gain * of_slope
            excess[row + 3] -= slope_gain * of_slope
    rows_of(state["flux"])[0], rows_of(state["slope"])[0], state["visits"] = flux, slope, count


@inline
def _sweep_back(optics: Any, visits: Array, count: int, updates: Array, stop: int) -> float:
    """The adjoint of the filter gives each point's alpha; gather the future's share of the mean with it.

    Returns the sum of (residual / error)², where residual = alpha error².
    """
    prior, identity = rows_of(optics["covariance"]), rows_of(optics["identity"])
    by_flux = by_slope = level = tail = filled(0)
    misfit = 0.0
    for number in range(count - 1, -1, -1):
        visit, own, last = visits[np.uintp(number)], filled(0), stop - 1
        while stop > visit["start"]:
            stop -= 1
            update = updates[np.uintp(stop)]
            flux_gain, slope_gain = get(update["flux_gain"]), get(update["slope_gain"])
            # The same sum, rounded as release 0.1.0 did, since trees notice even the last bit.
            if (stop - visit["start"]) % 2 or stop == last:
                explained = multiply_add(flux_gain, by_flux, slope_gain * by_slope)
            else:
                explained = multiply_add(slope_gain, by_slope, flux_gain * by_flux)
            alpha = update["innovation"] - total(explained)
            by_flux += identity[update["channel"]] * alpha
            own += prior[update["channel"]] * alpha
            misfit += alpha * alpha * update["variance"]
        step, decay, level, tail = visit["step"], visit["decay"], level + own, tail + own
        rows_of(visit["own"])[0] = own
        rows_of(visit["future_level"])[0], rows_of(visit["future_tail"])[0] = level, tail
        level, tail = (level + tail * step) * decay, tail * decay
        change = (by_flux - by_slope) * step
        by_flux, by_slope = (by_flux + change) * decay, (by_slope + change) * decay
    return misfit


@inline
def _sweep_forward(optics: Any, visits: Array, count: int) -> None:
    """Gather the past's share of the mean, and with both shares the mean over bands and its slope per day."""
    level = tail = filled(0)
    weight = get(optics["mean_weight"])
    for number in range(count):
        visit = visits[number]
        level, tail = (level + tail * visit["step"]) * visit["decay"], tail * visit["decay"]
        future_level, future_tail = get(visit["future_level"]), get(visit["future_tail"])
        visit["mean"] = total((level + future_level) * weight)
        visit["slope"] = _RATE * total((tail - level + future_level - future_tail) * weight)
        level, tail = level + get(visit["own"]), tail + get(visit["own"])
        rows_of(visit["past_level"])[0], rows_of(visit["past_tail"])[0] = level, tail


@inline
def fit_process(points: Array, known: int, optics: Any, state: Any, visits: Array, updates: Array) -> Fit:
    """Fill `visits` from a curve of at least one point. Its first `known` points were the last curve."""
    scale = _flux_scale(points, known, state)
    kept, state["scale"] = known if scale == state["scale"] else 0, scale
    _filter(points, kept, optics, state, visits, updates)
    misfit = _sweep_back(optics, visits, state["visits"], updates, len(points))
    _sweep_forward(optics, visits, state["visits"])
    return Fit(state["visits"], scale, misfit / len(points), kept)


@inline
def visit_after(visits: Array, count: int, mjd: float, guess: int) -> int:
    """The first visit later than this time, or `count`. Quick when the guess is near."""
    while guess > 0 and visits[np.uintp(guess - 1)]["mjd"] > mjd:
        guess -= 1
    while guess < count and visits[np.uintp(guess)]["mjd"] <= mjd:
        guess += 1
    return guess


@inline
def _carry(level: Array, tail: Array, days: float) -> Floats:
    u = np.float32(_RATE * days)
    return (get(level) + get(tail) * u) * math.exp(-u)


@inline
def mean_at(visits: Array, count: int, mjd: float, after: int) -> Floats:
    """The posterior mean in each channel, given the time's `visit_after`."""
    mean = filled(0)
    if after > 0:
        visit = visits[np.uintp(after - 1)]
        mean += _carry(visit["past_level"], visit["past_tail"], mjd - visit["mjd"])
    if after < count:
        visit = visits[np.uintp(after)]
        mean += _carry(visit["future_level"], visit["future_tail"], visit["mjd"] - mjd)
    return mean
