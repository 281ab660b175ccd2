"""The part of a stored curve that a model sees."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import SUMMARY, Reason
from broker.core.photometry import (
    DETECTION,
    FORCED,
    KINDS,
    POINT,
    REJECTED,
    STANDINGS,
    WITHDRAWN,
    Curves,
    copy_point,
)
from broker.core.sources import age_days
from broker.curves.ordering import outranks
from broker.curves.state import POINT_BYTES, copy_bytes
from broker.kernels.jit import inline, kernel
from broker.surveys import MAX_BANDS

# Tables of one packet round an exposure's time differently; no survey exposes a band twice in 5 s.
SAME_EXPOSURE_DAYS = 5 / 86400
MOST_REPORTS = 16  # of one exposure, as far as a search for them goes
_TOO_FEW_DETECTIONS = int(Reason.TOO_FEW_DETECTIONS)


class Selection(NamedTuple):
    """Bit masks of the bands and the kinds of point that a model was trained on."""

    bands: int
    kinds: int
    min_detections: int


# Where an alert's curve lies in the points. `extends` is the earlier alert whose curve it begins with, or -1.
SPAN = np.dtype([("start", "i8"), ("stop", "i8"), ("extends", "i8")])


class Merged(NamedTuple):
    """For each alert, its `revision` and `reason`, and all that its object held just after it.

    An alert that has a reason was not merged: its curve is empty, and its context is its own.
    """

    summaries: Array
    spans: Array
    points: Array
    context: Array


class View(NamedTuple):
    """A whole summary for each alert, and the curve as a model sees it for each that has no `reason`."""

    summaries: Array
    curves: Curves


def mask_of(indices: Iterable[int]) -> int:
    return sum(1 << index for index in set(indices))


EVERYTHING = Selection(mask_of(range(MAX_BANDS)), mask_of(range(len(KINDS))), 0)


@inline
def _wanted(point: Any, selection: Selection) -> Any:
    chosen = (selection.bands >> point["band"]) & (selection.kinds >> point["kind"]) & 1
    return chosen and point["rank"] % STANDINGS < WITHDRAWN


@inline
def _same_exposure(view: Array, start: int, stop: int, point: Any) -> int:
    """Where `view[start:stop]` has a point of this one's exposure, or -1."""
    index = stop - 1
    while index >= start and point["mjd"] - view[index]["mjd"] < SAME_EXPOSURE_DAYS:
        if view[index]["band"] == point["band"]:
            return index
        index -= 1
    return -1


@inline
def _is_spoilt(points: Array, first: int, last: int, index: int) -> bool:
    """Whether a detection in this point's exposure was rejected. Forced flux has the same artefact in it."""
    point, other = points[index], index
    first, last = max(first, index - MOST_REPORTS), min(last, index + MOST_REPORTS)
    while other > first and point["mjd"] - points[other - 1]["mjd"] < SAME_EXPOSURE_DAYS:
        other -= 1
    while other < last and points[other]["mjd"] - point["mjd"] < SAME_EXPOSURE_DAYS:
        if points[other]["rank"] % STANDINGS == REJECTED and points[other]["band"] == point["band"]:
            return True
        other += 1
    return False


@inline
def _add_points(
    points: Array, first: int, last: int, selection: Selection, view: Array, start: int, summary: Any
) -> None:
    """Add the best wanted point of each exposure in `points[first:last]` to the view at `start`."""
    stop, detections = start + summary["n_points"], summary["n_detections"]
    for index in range(first, last):
        point = points[np.uintp(index)]
        if not _wanted(point, selection):
            continue
        if point["kind"] == FORCED and _is_spoilt(points, first, last, index):
            continue
        rival = _same_exposure(view, start, stop, point)
        if rival < 0:
            copy_point(view[np.uintp(stop)], point)
            stop, detections = stop + 1, detections + (point["kind"] == DETECTION)
        elif outranks(point, view[rival]):
            detections += point["kind"] == DETECTION and view[rival]["kind"] != DETECTION
            mjd = view[rival]["mjd"]  # kept, so that the view stays in time order
            copy_point(view[rival], point)
            view[rival]["mjd"] = mjd
    summary["n_points"], summary["n_detections"] = stop - start, detections
    summary["last_mjd"] = view[stop - 1]["mjd"] if stop > start else np.nan
    summary["age_days"] = age_days(view, start, stop) if detections else np.nan


@kernel
def _view(
    spans: Array, points: Array, selection: Selection, summaries: Array, context: Array
) -> tuple[Array, Array]:
    room = 0
    for alert in range(len(spans)):
        room += spans[alert]["stop"] - spans[alert]["start"]
    view, offsets, count = np.empty(room, POINT), np.zeros(len(spans) + 1, np.int64), 0
    starts, view_bytes = np.empty(len(spans), np.int64), view.view(np.uint8)
    for alert in range(len(spans)):
        summary, span, start = summaries[alert], spans[alert], offsets[count]
        if summary["reason"]:
            continue
        first, before, starts[alert] = span["start"], span["extends"], start
        if before >= 0 and not summaries[before]["reason"]:  # its view is the start of this one
            first, earlier = spans[before]["stop"], summaries[before]
            summary["n_points"], summary["n_detections"] = earlier["n_points"], earlier["n_detections"]
            copy_bytes(
                view_bytes,
                starts[before] * POINT_BYTES,
                view_bytes,
                start * POINT_BYTES,
                earlier["n_points"] * POINT_BYTES,
            )
        _add_points(points, first, span["stop"], selection, view, start, summary)
        began = context[alert]["first_mjd"]
        if summary["n_detections"] and began < points[span["start"]]["mjd"] - SAME_EXPOSURE_DAYS:
            summary["age_days"] = summary["last_mjd"] - began  # the object is older than its stored curve
        if summary["n_detections"] < selection.min_detections:
            summary["reason"] = _TOO_FEW_DETECTIONS
        else:
            count += 1
            offsets[count] = start + summary["n_points"]
    return offsets[: count + 1], view[: offsets[count]]


def select(merged: Merged, selection: Selection) -> View:
    """What one model sees of merged alerts. It leaves them as they are, for the next model."""
    summaries, context = np.frombuffer(bytearray(merged.summaries.tobytes()), SUMMARY), merged.context
    offsets, points = _view(merged.spans, merged.points, selection, summaries, context)
    if len(offsets) <= len(context):
        context = context.take(np.flatnonzero(summaries["reason"] == 0))
    return View(summaries, Curves(offsets, points, context))
