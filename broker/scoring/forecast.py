"""When an object will be at its brightest, and how bright.

The trees give four numbers: the delay and the further brightening from the brightest detection so far,
and the logarithm of the error of each. Once the peak is past the first two are about zero, and the forecast
is that detection.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import PEAK
from broker.core.photometry import DETECTION, Curves, magnitude_of
from broker.kernels.jit import kernel
from broker.scoring.calibration import AGE_KNOTS, between_knots, likeliest
from broker.scoring.trees.ensemble import Trees

DELAY, BRIGHTENING, LOG_DELAY_ERROR, LOG_BRIGHTENING_ERROR = range(4)
# The brightest detection is not quite the peak, even with hindsight.
LEAST_ERRORS = (1.0, 0.04)  # days, mag
UNITS = (5.0, 0.3)  # of the trees' numbers, in days and mag
_UNKNOWN = np.full(PEAK.itemsize // 8, np.nan).view(PEAK)


class Forecast(NamedTuple):
    trees: Trees
    widening: Array  # [age knot, 2]: the factors on the two errors with which they hold 68% of the truth
    has_peak: Array  # for each class

    def fits(self, n_classes: int, n_features: int) -> bool:
        return (
            (self.trees.n_features, self.trees.n_classes, self.trees.link) == (n_features, 4, "identity")
            and (self.widening.shape, self.has_peak.shape) == ((len(AGE_KNOTS), 2), (n_classes,))
            and (self.widening.dtype.name, self.has_peak.dtype.name) == ("float32", "bool")
        )

    def to_arrays(self) -> dict[str, Array]:
        return self.trees.to_arrays() | {"widening": self.widening, "has_peak": self.has_peak}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Forecast":
        widening, has_peak = (arrays.get(name, np.zeros(0)) for name in ("widening", "has_peak"))
        return cls(Trees.from_arrays(arrays), widening, has_peak)

    def predict(self, peaks: Array, features: Array, probabilities: Array, ages: Array) -> Array:
        """Changes the `peaks_so_far` into forecasts; NaN where the likeliest class has no peak."""
        rows = np.empty(len(peaks), np.int64)
        rows = rows[: _choose_rows(probabilities, self.has_peak, peaks, rows)]
        if len(rows):
            margins = self.trees.margins(
                features if len(rows) == len(features) else features.take(rows, axis=0)
            )
            _extend(rows, margins, ages, self.widening, peaks)
        return peaks


def no_forecast(size: int) -> Array:
    return _UNKNOWN.repeat(size)


def peaks_so_far(curves: Curves, features: Array, columns: Sequence[int]) -> Array:
    """The brightest detections, or the brightest nights if the feature set has `peak_columns`."""
    if not columns:
        return brightest_detections(curves)
    peaks, filled = no_forecast(curves.size), curves.lengths > 0
    peaks["mjd"][filled] = curves.points["mjd"][curves.offsets[1:][filled] - 1] - features[filled, columns[0]]
    peaks["mag"] = features[:, columns[1]]
    return peaks


def brightest_detections(curves: Curves) -> Array:
    """PEAK rows without errors."""
    peaks = no_forecast(curves.size)
    _find_brightest(curves.offsets, curves.points, peaks)
    return peaks


@kernel
def _find_brightest(offsets: Array, points: Array, peaks: Array) -> None:
    for row in range(len(peaks)):
        flux, mjd = np.float32(0), math.nan
        for index in range(offsets[row], offsets[row + 1]):
            point = points[np.uintp(index)]
            if point["kind"] == DETECTION and point["flux"] > flux:
                flux, mjd = point["flux"], point["mjd"]
        if flux > 0:
            peaks[row]["mjd"], peaks[row]["mag"] = mjd, magnitude_of(flux)


@kernel
def _choose_rows(probabilities: Array, has_peak: Array, peaks: Array, rows: Array) -> int:
    """List the rows that get a forecast, and blank the others."""
    count = 0
    for row in range(len(peaks)):
        if has_peak[likeliest(probabilities, row)] and not math.isnan(peaks[row]["mjd"]):
            rows[count], count = row, count + 1
        else:
            peaks[row]["mjd"] = peaks[row]["mag"] = math.nan
    return count


@kernel
def _extend(rows: Array, margins: Array, ages: Array, widening: Array, peaks: Array) -> None:
    for index, row in enumerate(rows):
        peak = peaks[row]
        knot, later = between_knots(ages[row])
        delay, brightening = UNITS[0] * margins[index, DELAY], UNITS[1] * margins[index, BRIGHTENING]
        peak["mjd"] += delay if abs(delay) > LEAST_ERRORS[0] / 2 else 0.0
        peak["mag"] -= brightening if brightening > LEAST_ERRORS[1] / 2 else 0.0
        days = ((1 - later) * widening[knot, 0] + later * widening[knot + 1, 0]) * UNITS[0]
        mag = ((1 - later) * widening[knot, 1] + later * widening[knot + 1, 1]) * UNITS[1]
        peak["mjd_err"] = max(days * math.exp(margins[index, LOG_DELAY_ERROR]), LEAST_ERRORS[0])
        peak["mag_err"] = max(mag * math.exp(margins[index, LOG_BRIGHTENING_ERROR]), LEAST_ERRORS[1])
