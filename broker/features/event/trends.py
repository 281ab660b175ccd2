"""A local fit to the magnitudes of all bands, which two points are enough for.

    magnitude = level + slope t + bend t² + (colour + reddening t) x

x is 0 in r and 1 in g, in proportion to ln wavelength, and t runs from -1 to 1 over the points. Weak
Gaussian priors keep the fit defined; a term that the points say little about is reported as missing.
"""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline
from broker.surveys import Survey

_BLUE_WAVELENGTH, _RED_WAVELENGTH = 4750.0, 6370.0

# One positive detection. `day` counts from the event's first, and `mag` from its brightest.
SAMPLE = np.dtype([(name, "f4") for name in ("day", "mag", "weight", "blueness")])
TREND = np.dtype(
    [
        (name, "f4")
        for name in ("level", "rate", "blue_rate", "bend", "colour", "reddening", "scatter", "rate_err")
    ]
)

TERMS = 5
_LEVEL, _SLOPE, _COLOUR, _REDDENING, _BEND = range(TERMS)
_PRIOR_WEIGHTS = (1e-4, 1 / 1.5**2, 1 / 0.6**2, 1 / 0.25**2, 1 / 0.4**2)  # 1 / mag²
_LEAST_GAIN = 2.0  # of the prior's weight, which the points must add for a term to be reported


def blueness_of(survey: Survey) -> Array:
    """Each band's x."""
    return np.asarray(
        np.log(_RED_WAVELENGTH / np.array(survey.wavelengths)) / np.log(_RED_WAVELENGTH / _BLUE_WAVELENGTH)
    )


def new_equations() -> Array:
    """The normal equations, with their right-hand side as the last row."""
    return np.empty((TERMS + 1, TERMS + 1))


@inline
def _solve(m: Array) -> None:
    """L D Lᵀ in place, of the lower triangle. The last row becomes the solution, then the least χ²."""
    for j in range(TERMS):
        inverse = 1 / m[j, j]
        for i in range(TERMS, j, -1):
            factor = m[i, j] * inverse
            for k in range(j + 1, i + 1):
                m[i, k] -= factor * m[k, j]
            m[j, i] = factor
    for j in range(TERMS - 1, -1, -1):
        value = m[j, TERMS]
        for i in range(j + 1, TERMS):
            value -= m[j, i] * m[TERMS, i]
        m[TERMS, j] = value


@inline
def fit_trend(samples: Array, count: int, first_day: float, last_day: float, m: Array, out: Any) -> None:
    """Of the samples between these days. `out` is a TREND of NaN."""
    start = 0
    while start < count and samples[start]["day"] < first_day:
        start += 1
    stop = start
    while stop < count and samples[stop]["day"] <= last_day:
        stop += 1
    if stop == start:
        return
    middle = (samples[start]["day"] + samples[stop - 1]["day"]) / 2
    half = max(samples[stop - 1]["day"] - middle, 0.25)
    m[:] = 0.0
    for index in range(start, stop):
        sample = samples[np.uintp(index)]
        t, x = (sample["day"] - middle) / half, np.float64(sample["blueness"])
        terms = (1.0, np.float64(t), x, x * t, np.float64(t * t), np.float64(sample["mag"]))
        for i in range(TERMS + 1):
            weighted = sample["weight"] * terms[i]
            for j in range(i + 1):
                m[i, j] += weighted * terms[j]
    weights = m[_LEVEL, _LEVEL]
    has_colours = m[_COLOUR, _COLOUR] * weights > 1.0001 * m[_COLOUR, _LEVEL] ** 2
    for term in range(TERMS):
        m[term, term] += _PRIOR_WEIGHTS[term]
    _solve(m)
    found = m[TERMS]
    out["level"] = found[_LEVEL]
    if has_colours:
        out["colour"] = found[_COLOUR]
    if m[_SLOPE, _SLOPE] > _LEAST_GAIN * _PRIOR_WEIGHTS[_SLOPE]:
        out["rate"], out["blue_rate"] = found[_SLOPE] / half, (found[_SLOPE] + found[_REDDENING]) / half
        out["rate_err"] = 1 / (half * math.sqrt(m[_SLOPE, _SLOPE]))
    if m[_REDDENING, _REDDENING] > _LEAST_GAIN * _PRIOR_WEIGHTS[_REDDENING]:
        out["reddening"] = found[_REDDENING] / half
    if m[_BEND, _BEND] > _LEAST_GAIN * _PRIOR_WEIGHTS[_BEND]:
        out["bend"] = 2 * found[_BEND] / (half * half)
    if stop - start > TERMS:
        out["scatter"] = math.sqrt(max(found[TERMS], 0.0) / weights * (stop - start) / (stop - start - 4))
