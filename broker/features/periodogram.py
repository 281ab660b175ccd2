"""The period at the highest peak of the classical Lomb-Scargle periodogram.

For N points that span a time T, the frequencies are (k + 1/2) / 5T, up to twice the mean Nyquist
frequency N / 2T. The cost grows as N squared, so only the newest points are used.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from broker.jit import inline
from broker.photometry import Array

MIN_POINTS, MAX_POINTS = 4, 256
SAMPLES_PER_PEAK, NYQUIST_FACTOR = 5, 2
_VECTOR = 16  # points are padded with zeros to a multiple of this
_ALIAS_MARGIN = 1.001  # of peaks that differ by rounding alone, the longest period is taken
_LEAST_DETERMINANT = 1e-4  # times N squared; it is zero where all points share one phase


class Phases(NamedTuple):
    """For each point: its centred value, its phase at the current frequency, and the turn to the next."""

    y: Array
    cos: Array
    sin: Array
    turn_cos: Array
    turn_sin: Array


@inline
def new_phases() -> Phases:
    rows = np.empty((5, MAX_POINTS), np.float32)
    return Phases(rows[0], rows[1], rows[2], rows[3], rows[4])


# The sums may be taken in any order, which lets them run in vector lanes.
@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _strongest(phases: Phases, n_padded: int, n_points: int) -> int:
    """The k whose sinusoid explains most variance.

    With c and s the cosines and sines of the phases, and each pair of letters a sum of products,
    the power is (ss yc^2 + cc ys^2 - 2 cs yc ys) / (cc ss - cs^2).
    """
    y, cos, sin, turn_cos, turn_sin = phases
    least = np.float32(_LEAST_DETERMINANT * n_points**2)
    best, to_beat = 0, 0.0
    for k in range(SAMPLES_PER_PEAK * NYQUIST_FACTOR * n_points // 2):
        yc = ys = cc = cs = np.float32(0)
        for point in range(n_padded):
            c, s = cos[point], sin[point]
            yc += y[point] * c
            ys += y[point] * s
            cc += c * c
            cs += c * s
            cos[point], sin[point] = (
                c * turn_cos[point] - s * turn_sin[point],
                c * turn_sin[point] + s * turn_cos[point],
            )
        ss = np.float32(n_points) - cc
        power = (ss * yc * yc + cc * ys * ys - (cs + cs) * yc * ys) / max(cc * ss - cs * cs, least)
        if power > to_beat:
            best, to_beat = k, float(power * _ALIAS_MARGIN)
    return best


@inline
def peak_period(times: Array, values: Array, phases: Phases) -> float:
    """In the unit of `times`, which ascend. NaN for too few points, or if they do not vary."""
    times, values = times[-MAX_POINTS:], values[-MAX_POINTS:]
    n_points, total, reach = len(times), 0.0, 0.0
    for value in values:
        total += value
        reach = max(reach, abs(value - values[0]))
    if n_points < MIN_POINTS or reach == 0:
        return math.nan

    y, cos, sin, turn_cos, turn_sin = phases
    frequency_step = 1 / (SAMPLES_PER_PEAK * (times[-1] - times[0]))
    for point in range(n_points):
        first_phase = math.pi * frequency_step * (times[point] - times[0])
        s = math.sin(first_phase)
        c = math.sqrt(1 - s * s)  # the phase is at most pi / 5
        y[point] = (values[point] - total / n_points) / reach
        cos[point], sin[point], turn_cos[point], turn_sin[point] = c, s, c * c - s * s, 2 * c * s
    n_padded = n_points + -n_points % _VECTOR
    for point in range(n_points, n_padded):
        y[point] = cos[point] = sin[point] = turn_cos[point] = turn_sin[point] = 0
    return float(1 / ((_strongest(phases, n_padded, n_points) + 0.5) * frequency_step))
