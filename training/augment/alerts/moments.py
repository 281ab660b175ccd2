"""A curve as it stands at one of its alerts. It ends there: a later limit tells of the future."""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, Curves
from broker.features.event.measure import HISTORY_DAYS, SPELL_GAP_DAYS
from broker.kernels.jit import inline, kernel

FIRST_ALERT, AT_AGE, ANY_ALERT, LAST_ALERT = range(4)
MOMENT = np.dtype(
    [
        ("end", "i8"),  # one of the above
        ("age", "f8"),
        ("is_variable", "?"),
        ("joined_late", "?"),  # the broker first hears of it at a random alert
        ("one_packet", "?"),
        ("has_limits", "?"),
        ("lead_days", "f8"),  # for which undetected points are known before the first alert
        ("history_days", "f8"),  # and before any later one
        ("trailing_days", "f8"),  # of points after the last detection, as a table may have
    ]
)
_STEP_BACK = 0.2  # so that some views end between the bands of a night
# A curve that ends early would answer for every later age, and so outnumber the young ones that it resembles.
_SHORT_SHARE, _SHORT_DAYS, _SHORT_REFUSED = 0.7, 25.0, 0.92


def at_moments(curves: Curves, moments: Array, rng: np.random.Generator) -> Curves:
    """A curve without a detection becomes empty, as do most that end long before their moment."""
    keep = np.zeros(len(curves.points), bool)
    _mark(curves.offsets, curves.points, moments, rng, keep)
    return curves.where(keep)


@inline
def _first_alert(points: Array, alerts: Array) -> int:
    """Among the alerts, the first of the spell that holds the brightest."""
    first = 0
    for number in range(len(alerts)):
        first = number if points[alerts[number]]["flux"] > points[alerts[first]]["flux"] else first
    while first > 0 and points[alerts[first]]["mjd"] - points[alerts[first - 1]]["mjd"] <= SPELL_GAP_DAYS:
        first -= 1
    return first


@inline
def _choose_span(points: Array, alerts: Array, moment: Any, rng: Any) -> tuple[float, float]:
    first, start = 0 if moment["is_variable"] else _first_alert(points, alerts), -math.inf
    if moment["joined_late"]:
        first += int(rng.random() * (len(alerts) - first))
        start = points[alerts[first]]["mjd"] - HISTORY_DAYS
    last = len(alerts) - 1
    if moment["end"] == FIRST_ALERT:
        last = first
    elif moment["end"] == ANY_ALERT:
        last = first + int(rng.random() * (len(alerts) - first))
    elif moment["end"] == AT_AGE:
        while points[alerts[last]]["mjd"] > points[alerts[first]]["mjd"] + moment["age"]:
            last -= 1
        last -= last > first and rng.random() < _STEP_BACK
    end = points[alerts[last]]["mjd"]
    wanted = math.inf if moment["end"] == LAST_ALERT else moment["age"] if moment["end"] == AT_AGE else 0.0
    is_short = end - points[alerts[first]]["mjd"] < min(_SHORT_SHARE * wanted, _SHORT_DAYS)
    if is_short and wanted > _SHORT_DAYS / 3 and not moment["is_variable"] and rng.random() < _SHORT_REFUSED:
        return math.inf, math.inf
    return max(start, end - HISTORY_DAYS) if moment["one_packet"] else start, end


@kernel
def _mark(offsets: Array, points: Array, moments: Array, rng: Any, keep: Array) -> None:
    found = np.empty(len(points), np.int64)
    for row in range(len(moments)):
        moment, count = moments[row], 0
        for index in range(offsets[row], offsets[row + 1]):
            found[count] = index
            count += points[index]["kind"] == DETECTION
        if count == 0:
            continue
        start, end = _choose_span(points, found[:count], moment, rng)
        next_alert = end
        for index in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            mjd = points[index]["mjd"]
            if points[index]["kind"] == DETECTION:
                keep[index], next_alert = start <= mjd <= end, min(mjd, end)
            elif moment["has_limits"]:
                known_days = moment["lead_days"] if index < found[0] else moment["history_days"]
                keep[index] = max(start, next_alert - known_days) <= mjd <= end + moment["trailing_days"]
