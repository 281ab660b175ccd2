"""The period at the highest peak of the classical Lomb-Scargle periodogram.

For N points that span a time T, the frequencies are (k + 1/2) / 5T, up to twice the mean Nyquist
frequency N / 2T. The cost grows as N squared, so only the newest points are used.

The sums over points are exact, not interpolated. Frequencies come in blocks, WIDE on each side of a centre.
The cosines and sines of centre ± offset all follow from four products, so a frequency costs two a point.
"""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline
from broker.kernels.simd import WIDE, Floats, filled_like, larger, largest, local_wide_rows, wide_rows_of

MIN_POINTS, MAX_POINTS = 4, 256
SAMPLES_PER_PEAK, NYQUIST_FACTOR = 5, 2
# For each point: its phase at one step of frequency, its value, and its terms at two blocks' centres.
WORK = np.dtype([(name, "f4", MAX_POINTS) for name in ("turns", "y", "cos", "sin", "next_cos", "next_sin")])

_PER_POINT = SAMPLES_PER_PEAK * NYQUIST_FACTOR // 2  # frequencies
_BLOCK = 2 * WIDE
_PARTS = MAX_POINTS // WIDE
_SUM_ROWS = 2 * _PER_POINT * _PARTS
_OFFSETS = np.arange(WIDE, dtype=np.float32) + 0.5  # in steps of 1 / 5T
_ROUNDER = 1.5 * 2**23  # a float32 this large has no fraction
_ALIAS_MARGIN = 1.001  # of peaks that differ by rounding alone, the longest period is taken
_LEAST_DETERMINANT = 1e-4  # times N squared; it is zero where all points share one phase


@inline
def _turned(cos: Floats, sin: Floats, by_cos: Floats, by_sin: Floats) -> tuple[Floats, Floats]:
    return cos * by_cos - sin * by_sin, cos * by_sin + sin * by_cos


@inline
def _cos_sin(turns: Floats) -> tuple[Floats, Floats]:
    """The series of a quarter of the angle within ±π, doubled twice."""
    x = (turns - ((turns + _ROUNDER) - _ROUNDER)) * (math.pi / 2)
    cos = 1 - x * x * (1 / 2 - x * x * (1 / 24 - x * x * (1 / 720 - x * x * (1 / 40320))))
    sin = x * (1 - x * x * (1 / 6 - x * x * (1 / 120 - x * x * (1 / 5040 - x * x * (1 / 362880)))))
    for _ in range(2):
        cos, sin = _turned(cos, sin, cos, sin)
    return cos, sin


@inline
def _put_block(sums: Any, block: int, cc: Floats, cs: Floats, sc: Floats, ss: Floats) -> None:
    """From the products of the centre's cosine or sine with the offsets'."""
    sums[4 * block], sums[4 * block + 1] = cc + ss, sc - cs
    sums[4 * block + 2], sums[4 * block + 3] = cc - ss, sc + cs


@inline
def _transform(work: Any, n_points: int, harmonic: int, sums: Any) -> None:
    """Σ weight cos(harmonic phase) and the same with the sine, where the weight is y or, for harmonic 2, 1.

    A block has four rows of `sums`: both sums below its centre, going down, and both above it, going up.
    """
    turns, y, cos, sin = work["turns"], work["y"], work["cos"], work["sin"]
    next_cos, next_sin = work["next_cos"], work["next_sin"]
    offset_cos, offset_sin = local_wide_rows(MAX_POINTS), local_wide_rows(MAX_POINTS)
    for point in range(n_points):
        offset_cos[point], offset_sin[point] = _cos_sin(wide_rows_of(_OFFSETS)[0] * (harmonic * turns[point]))
    turn_cos, turn_sin, parts = local_wide_rows(_PARTS), local_wide_rows(_PARTS), -(-n_points // WIDE)
    for part in range(parts):
        to_centre = wide_rows_of(turns)[part] * (harmonic * WIDE)
        weight = wide_rows_of(y)[part] if harmonic == 1 else filled_like(to_centre, 1)
        c, s = _cos_sin(0 - to_centre)  # as for a block before the first
        wide_rows_of(next_cos)[part], wide_rows_of(next_sin)[part] = weight * c, weight * s
        turn_cos[part], turn_sin[part] = _cos_sin(2 * to_centre)
    # Two blocks at a time, since each sum must wait for its last term.
    for block in range(0, -(-_PER_POINT * n_points // _BLOCK), 2):
        for part in range(parts):
            c, s = _turned(
                wide_rows_of(next_cos)[part], wide_rows_of(next_sin)[part], turn_cos[part], turn_sin[part]
            )
            wide_rows_of(cos)[part], wide_rows_of(sin)[part] = c, s
            c, s = _turned(c, s, turn_cos[part], turn_sin[part])
            wide_rows_of(next_cos)[part], wide_rows_of(next_sin)[part] = c, s
        cc = cs = sc = ss = next_cc = next_cs = next_sc = next_ss = filled_like(offset_cos[0], 0)
        for point in range(n_points):
            c, s = offset_cos[point], offset_sin[point]
            cc = cc + cos[point] * c
            cs = cs + cos[point] * s
            sc = sc + sin[point] * c
            ss = ss + sin[point] * s
            next_cc, next_cs = next_cc + next_cos[point] * c, next_cs + next_cos[point] * s
            next_sc, next_ss = next_sc + next_sin[point] * c, next_ss + next_sin[point] * s
        _put_block(sums, block, cc, cs, sc, ss)
        _put_block(sums, block + 1, next_cc, next_cs, next_sc, next_ss)


@inline
def _strongest(work: Any, n_points: int) -> int:
    """The k whose sinusoid explains most variance.

    With y the centred values, c and s the cosines and sines of their phases, and each pair of letters a sum
    of products, the power is (ss yc^2 + cc ys^2 - 2 cs yc ys) / (cc ss - cs^2).
    """
    single, double = local_wide_rows(_SUM_ROWS), local_wide_rows(_SUM_ROWS)
    _transform(work, n_points, 1, single)
    _transform(work, n_points, 2, double)
    n_frequencies, best, to_beat = _PER_POINT * n_points, 0, 0.0
    for side in range(-(-n_frequencies // WIDE)):
        yc, ys = single[2 * side], single[2 * side + 1]
        cc, cs = (n_points + double[2 * side]) * 0.5, double[2 * side + 1] * 0.5
        ss = n_points - cc
        determinant = larger(cc * ss - cs * cs, _LEAST_DETERMINANT * n_points**2)
        power = (ss * yc * yc + cc * ys * ys - 2 * cs * yc * ys) / determinant
        if largest(power) > to_beat:
            for step in range(min(WIDE, n_frequencies - side * WIDE)):
                found = power[step if side % 2 else WIDE - 1 - step]
                if found > to_beat:
                    best, to_beat = side * WIDE + step, found * _ALIAS_MARGIN
    return best


@inline
def peak_period(times: Array, values: Array, work: Any) -> float:
    """In the unit of `times`, which ascend. NaN for too few points, or if they do not vary."""
    times, values = times[-MAX_POINTS:], values[-MAX_POINTS:]
    total = reach = 0.0
    for value in values:
        total += value
        reach = max(reach, abs(value - values[0]))
    if len(times) < MIN_POINTS or reach == 0:
        return math.nan
    middle, longest = (times[0] + times[-1]) / 2, SAMPLES_PER_PEAK * (times[-1] - times[0])
    for point in range(len(times)):
        work["turns"][point] = (times[point] - middle) / longest
        work["y"][point] = (values[point] - total / len(times)) / reach
    return float(longest / (_strongest(work, len(times)) + 0.5))
