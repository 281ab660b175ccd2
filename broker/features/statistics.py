"""The 19 statistics a band of Vicedomini et al. (2020), and the 13 that their selection kept.

Flux is on zero point 27.5. Where it is below 0.001 it is raised to that (the paper's method M2), so that
every point has a magnitude. Percentiles follow Hazen's rule. A statistic that a band's points do not
define is NaN.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import NJY_PER_SNANA_UNIT, SNANA_ZERO_POINT, Curves
from broker.features.base import Extractor, Feature, FeatureSet, Learnt
from broker.features.periodogram import WORK, peak_period
from broker.kernels.jit import inline, kernel
from broker.surveys import Survey

FLUX_FLOOR = 0.001
_FPR_PERCENTS = (20, 35, 50, 65, 80)
_TREND_PAIRS = 30
_MEDIAN_BUFFER = 0.1
_DEEP_DIP_MAG = 1.5
_MOST_RANKED = 600

_STATISTICS = (
    Feature("ampl", "mag", "half the range of the magnitudes"),
    Feature("b1std", "share", "points more than one standard deviation from the weighted mean magnitude"),
    *(
        Feature(f"fpr{percent}", "ratio", f"range of the central {percent}% of fluxes over that of 90%")
        for percent in _FPR_PERCENTS
    ),
    Feature("ls", "days", "period at the highest Lomb-Scargle peak"),
    Feature("lt", "mag/day", "slope of a straight line through the magnitudes"),
    Feature("mad", "flux", "median distance of the fluxes from their median"),
    Feature("mbrp", "share", "points within 10% of the median flux"),
    Feature("mr", "share", "points fainter than the median"),
    Feature("ms", "mag/day", "steepest change from one point to the next"),
    Feature("pdfp", "ratio", "range of the central 90% of magnitudes over their median"),
    Feature("pst", "share", "rises among the last 30 pairs of consecutive points"),
    Feature("rcb", "share", "points more than 1.5 mag fainter than the median"),
    Feature("kurt", "ratio", "kurtosis of the fluxes"),
    Feature("skew", "ratio", "skewness of the fluxes"),
    Feature("std", "flux", "standard deviation of the fluxes"),
)
NAMES = tuple(statistic.name for statistic in _STATISTICS)
REDUCED = tuple(name for name in NAMES if name not in ("b1std", "mbrp", "mr", "ms", "pst", "rcb"))

_AMPL, _B1STD, _FIRST_FPR = range(3)
_LS, _LT, _MAD, _MBRP, _MR, _MS, _PDFP, _PST, _RCB, _KURT, _SKEW, _STD = range(NAMES.index("ls"), len(NAMES))


class _Band(NamedTuple):
    """One band's points in time order, and room to sort them."""

    mjd: Array
    flux: Array
    mag: Array
    weight: Array  # of the magnitude: (flux / error) squared
    ordered: Array


@inline
def _magnitude(flux: float) -> float:
    return SNANA_ZERO_POINT - 2.5 * math.log10(flux)


@inline
def _gather(points: Array, band: int, space: _Band) -> _Band:
    mjd, flux, mag, weight, ordered = space
    n = 0
    for index in range(len(points)):
        point = points[index]
        mjd[n], flux[n], weight[n] = point["mjd"], point["flux"], point["flux_err"]
        n += point["band"] == band  # the next point overwrites one of another band
    for index in range(n):
        flux[index] = ordered[index] = max(flux[index] * (1 / NJY_PER_SNANA_UNIT), FLUX_FLOOR)
        mag[index] = _magnitude(flux[index])
        weight[index] = (flux[index] / weight[index]) ** 2
    return _Band(mjd[:n], flux[:n], mag[:n], weight[:n], ordered[:n])


@inline
def _sort_by_rank(values: Array, ordered: Array) -> None:
    """For positive values. Counting the smaller ones takes no branch, so it is quickest for a few hundred."""
    for index in range(len(values)):
        ordered[index] = 0
    for value in values:
        rank = 0
        for index in range(len(values)):
            rank += values[index] < value
        ordered[np.uintp(rank)] = value
    highest = 0.0
    for index in range(len(values)):  # equal values had one place
        ordered[index] = highest = max(ordered[index], highest)


@inline
def _shell_sort(values: Array) -> None:
    """It compiles far sooner than NumPy's sort."""
    gap = len(values)
    while gap > 1:
        gap = gap // 5 | 1
        for index in range(gap, len(values)):
            value, place = values[index], index
            while place >= gap and values[np.uintp(place - gap)] > value:
                values[np.uintp(place)] = values[np.uintp(place - gap)]
                place -= gap
            values[np.uintp(place)] = value


@inline
def _around_quantile(ordered: Array, quantile: float) -> tuple[float, float, float]:
    """The values on either side of position n q - 1/2, and how far it is from the first to the second."""
    position = min(max(len(ordered) * quantile - 0.5, 0.0), len(ordered) - 1.0)
    return ordered[int(position)], ordered[math.ceil(position)], position - int(position)


@inline
def _quantile(ordered: Array, quantile: float) -> float:
    low, high, share = _around_quantile(ordered, quantile)
    return low + share * (high - low)


@inline
def _magnitude_quantile(ordered_flux: Array, quantile: float) -> float:
    low, high, share = _around_quantile(ordered_flux, 1 - quantile)
    return _magnitude(low) + share * (_magnitude(high) - _magnitude(low))


@inline
def _central_range(ordered: Array, percent: int) -> float:
    return _quantile(ordered, 0.5 + percent / 200) - _quantile(ordered, 0.5 - percent / 200)


@inline
def _median_distance(ordered: Array, centre: float) -> float:
    """Drop whichever end is farther from the centre until the middle distances come up."""
    low, high = 0, len(ordered) - 1
    farthest = before = 0.0
    for _ in range(len(ordered) // 2 + 1):
        below, above = centre - ordered[np.uintp(low)], ordered[np.uintp(high)] - centre
        before, farthest = farthest, max(below, above)
        low, high = low + (below > above), high - (below <= above)
    return farthest if len(ordered) % 2 else (before + farthest) / 2


@inline
def _order_statistics(band: _Band, out: Array) -> None:
    _, flux, mag, _, ordered = band
    if len(flux) <= _MOST_RANKED:
        _sort_by_rank(flux, ordered)
    else:
        _shell_sort(ordered)
    median, median_mag = _quantile(ordered, 0.5), _magnitude_quantile(ordered, 0.5)
    out[_AMPL] = (_magnitude(ordered[0]) - _magnitude(ordered[-1])) / 2
    out[_PDFP] = (_magnitude_quantile(ordered, 0.95) - _magnitude_quantile(ordered, 0.05)) / median_mag
    widest = _central_range(ordered, 90)
    for place, percent in enumerate(_FPR_PERCENTS):
        out[_FIRST_FPR + place] = _central_range(ordered, percent) / widest

    near = fainter = dips = 0
    for index in range(len(flux)):
        near += abs(flux[index] - median) < _MEDIAN_BUFFER * median
        fainter += flux[index] < median
        dips += mag[index] > median_mag + _DEEP_DIP_MAG
    out[_MBRP], out[_MR], out[_RCB] = near / len(flux), fainter / len(flux), dips / len(flux)
    out[_MAD] = _median_distance(ordered, median)


@inline
def _mean(values: Array) -> float:
    """Summed about the first value, so that a flat curve has exactly no spread."""
    total = 0.0
    for value in values:
        total += value - values[0]
    return float(values[0] + total / len(values))


@inline
def _flux_moments(flux: Array, out: Array) -> None:
    """With m_k the k-th central moment: sqrt(m_2), m_3 / m_2^1.5 and m_4 / m_2^2."""
    mean, second, third, fourth = _mean(flux), 0.0, 0.0, 0.0
    for value in flux:
        second += (value - mean) ** 2
        third += (value - mean) ** 3
        fourth += (value - mean) ** 4
    spread = math.sqrt(second / len(flux))
    out[_STD], out[_SKEW], out[_KURT] = spread, third / len(flux) / spread**3, fourth / len(flux) / spread**4


@inline
def _magnitude_scatter(band: _Band, out: Array) -> None:
    """The least-squares slope, and the share of points beyond one standard deviation."""
    mjd, _, mag, weight, _ = band
    mean_mjd, mean_mag = _mean(mjd), _mean(mag)
    time_squares = mag_squares = products = weights = weighted = 0.0
    for index in range(len(mag)):
        days, offset = mjd[index] - mean_mjd, mag[index] - mean_mag
        time_squares += days * days
        mag_squares += offset * offset
        products += days * offset
        weights += weight[index]
        weighted += weight[index] * offset
    out[_LT] = products / time_squares
    centre, spread, beyond = mean_mag + weighted / weights, math.sqrt(mag_squares / len(mag)), 0
    for value in mag:
        beyond += abs(value - centre) > spread
    out[_B1STD] = beyond / len(mag)


@inline
def _pair_statistics(band: _Band, out: Array) -> None:
    mjd, flux, mag, _, _ = band
    pairs, steepest, rises = len(mjd) - 1, 0.0, 0
    for index in range(pairs):
        steepest = max(steepest, abs(mag[index + 1] - mag[index]) / (mjd[index + 1] - mjd[index]))
        rises += (index >= pairs - _TREND_PAIRS) & (flux[index + 1] > flux[index])
    out[_MS], out[_PST] = steepest if pairs else math.nan, rises / min(pairs, _TREND_PAIRS)


@kernel
def _fill_rows(offsets: Array, points: Array, space: _Band, work: Array, rows: Array) -> None:
    for row in range(rows.shape[0]):
        for index in range(rows.shape[1]):
            band, out = _gather(points[offsets[row] : offsets[row + 1]], index, space), rows[row, index]
            if len(band.mjd):
                _order_statistics(band, out)
                _flux_moments(band.flux, out)
                _magnitude_scatter(band, out)
                _pair_statistics(band, out)
                out[_LS] = peak_period(band.mjd, band.flux, work[0])


def _bind(names: tuple[str, ...], survey: Survey, learnt: Learnt) -> Extractor:
    kept = [NAMES.index(name) for name in names]

    def compute(curves: Curves) -> Array:
        rows = np.full((curves.size, len(survey.bands), len(NAMES)), np.nan, np.float32)
        space = _Band(*np.empty((len(_Band._fields), curves.longest)))
        _fill_rows(curves.offsets, curves.points, space, np.zeros(1, WORK), rows)
        return rows.take(kept, axis=2).reshape(curves.size, len(survey.bands) * len(kept))

    features = tuple(
        Feature(f"{each.name}_{band}", each.unit, f"{each.meaning}, in {band}")
        for band in survey.bands
        for each in _STATISTICS
        if each.name in names
    )
    return Extractor(features, compute)


STATISTICS = FeatureSet("statistics", 1, partial(_bind, NAMES))
STATISTICS13 = FeatureSet("statistics13", 1, partial(_bind, REDUCED))
