"""The measures that come straight from a curve's points, for what a smooth fit cannot show.

They are read from running sums, so a curve that begins with the one before adds only its new points.
"""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION
from broker.core.sources import age_days
from broker.features.shape.columns import EVENT_DAYS
from broker.kernels.jit import inline
from broker.kernels.simd import WIDTH

TALLY = np.dtype(
    [
        *((name, "i8") for name in ("first", "last", "detections", "negative", "event_start", "event_stop")),
        *(
            (name, "f8")
            for name in ("highest_snr", "lowest_snr", "origin", "activity", "days", "squared_days")
        ),
        *((name, "f8") for name in ("cubes", "steps", "step_weights")),
        *(
            (name, "f8", WIDTH)
            for name in ("weight", "sum", "squares", "highest", "previous", "previous_weight")
        ),
    ]
)
_SOFTENING = 0.1  # of the scale, added to errors so that a few precise points do not carry all the weight


@inline
def measure_detections(points: Array, known: int, peak_mjd: float, tally: Any, out: Any) -> None:
    if known == 0:
        tally["detections"] = tally["negative"] = 0
    first, last, detections, negative = tally["first"], tally["last"], tally["detections"], tally["negative"]
    for index in range(known, len(points)):
        detected = points[np.uintp(index)]["kind"] == DETECTION
        first = first if detections else index
        last = index if detected else last
        detections += detected
        negative += detected & (points[np.uintp(index)]["flux"] < 0)
    tally["first"], tally["last"], tally["detections"], tally["negative"] = first, last, detections, negative
    out["detections"] = detections
    if detections == 0:
        return
    first_mjd, last_mjd = points[first]["mjd"], points[last]["mjd"]
    out["negative_share"] = negative / detections
    out["undetected_share"] = 1 - detections / (last - first + 1)
    out["age_days"], out["detected_days"] = age_days(points, first, len(points)), last_mjd - first_mjd
    out["detection_to_peak"], out["peak_to_last_detection"] = peak_mjd - first_mjd, last_mjd - peak_mjd
    if first > 0:
        out["gap_before_detection"] = first_mjd - points[first - 1]["mjd"]
    if last + 1 < len(points):
        out["gap_after_detection"] = points[last + 1]["mjd"] - last_mjd


@inline
def measure_significance(points: Array, known: int, tally: Any, squares: Array, out: Any) -> None:
    """`activity_days` weighs each point by (flux / error)² - 9, where that is positive.

    `squares[i]` becomes the sum of (flux / error)² over the points before point i.
    """
    if known == 0:
        tally["highest_snr"], tally["lowest_snr"] = -math.inf, math.inf
        tally["activity"] = tally["days"] = tally["squared_days"] = squares[0] = 0.0
        tally["event_start"] = tally["event_stop"] = 0
    for index in range(known, len(points)):
        point = points[np.uintp(index)]
        snr = np.float64(point["flux"] / point["flux_err"])
        tally["highest_snr"], tally["lowest_snr"] = (
            max(tally["highest_snr"], snr),
            min(tally["lowest_snr"], snr),
        )
        squares[np.uintp(index + 1)] = squares[np.uintp(index)] + snr * snr
        tally["origin"] = tally["origin"] if tally["activity"] else point["mjd"]
        weight, days = max(snr * snr - 9, 0.0), point["mjd"] - tally["origin"]
        tally["activity"] += weight
        tally["days"] += weight * days
        tally["squared_days"] += weight * days * days
    out["highest_snr"], out["lowest_snr"] = tally["highest_snr"], tally["lowest_snr"]
    if tally["activity"] > 0:
        mean = tally["days"] / tally["activity"]
        out["activity_days"] = math.sqrt(max(tally["squared_days"] / tally["activity"] - mean * mean, 0.0))


@inline
def measure_outside(points: Array, peak_mjd: float, tally: Any, squares: Array, out: Any) -> None:
    """The ends of the event are sought from where they last were."""
    start, stop, count = tally["event_start"], tally["event_stop"], len(points)
    while start > 0 and points[np.uintp(start - 1)]["mjd"] - peak_mjd >= EVENT_DAYS[0]:
        start -= 1
    while start < count and points[np.uintp(start)]["mjd"] - peak_mjd < EVENT_DAYS[0]:
        start += 1
    while stop > 0 and points[np.uintp(stop - 1)]["mjd"] - peak_mjd > EVENT_DAYS[1]:
        stop -= 1
    while stop < count and points[np.uintp(stop)]["mjd"] - peak_mjd <= EVENT_DAYS[1]:
        stop += 1
    tally["event_start"], tally["event_stop"] = start, stop
    out["outside_excess"] = (squares[start] + (squares[count] - squares[stop])) / (start + count - stop)


@inline
def measure_scatter(points: Array, kept: int, optics: Any, scale: float, tally: Any, out: Any) -> None:
    """Weighted moments of the flux, per channel and over all. The first `kept` points had this scale too."""
    weights, sums, squares, highest = tally["weight"], tally["sum"], tally["squares"], tally["highest"]
    previous, previous_weights = tally["previous"], tally["previous_weight"]
    if kept == 0:
        tally["cubes"] = tally["steps"] = tally["step_weights"] = 0.0
        for lane in range(WIDTH):
            weights[lane] = sums[lane] = squares[lane] = previous[lane] = previous_weights[lane] = 0.0
            highest[lane] = -math.inf
    per_njy = 1 / scale
    for index in range(kept, len(points)):
        point = points[np.uintp(index)]
        channel = np.uintp(optics["channel_of"][point["band"]])
        flux, error = point["flux"] * per_njy, point["flux_err"] * per_njy
        weight = 1 / (error * error + _SOFTENING**2)
        highest[channel] = max(flux - error, highest[channel])
        weights[channel] += weight
        sums[channel] += weight * flux
        squares[channel] += weight * flux**2
        tally["cubes"] += weight * flux**3
        step_weight, step = min(weight, previous_weights[channel]), flux - previous[channel]
        tally["steps"] += step_weight * step**2
        tally["step_weights"] += step_weight
        previous[channel], previous_weights[channel] = flux, weight
    all_weights = all_sums = all_squares = 0.0
    for lane in range(optics["channels"]):
        if weights[lane] > 0:
            mean = sums[lane] / weights[lane]
            out["scatter"][lane] = math.sqrt(max(squares[lane] / weights[lane] - mean * mean, 0.0))
            out["highest"][lane] = highest[lane]
        all_weights = all_weights + weights[lane]
        all_sums = all_sums + sums[lane]
        all_squares = all_squares + squares[lane]
    mean = all_sums / all_weights
    variance = all_squares / all_weights - mean * mean
    if variance > 1e-8:
        third = tally["cubes"] / all_weights - mean * (3 * variance + mean * mean)
        out["skewness"] = third / (variance * math.sqrt(variance))
        out["jitter"] = tally["steps"] / tally["step_weights"] / (2 * variance)
