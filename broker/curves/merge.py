"""The kernel that takes alerts into their objects, one after the other."""

from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import REJECTIONS, SUMMARY, Reason
from broker.core.context import BLANK, N_CELLS, merge_row
from broker.core.photometry import POINT, REJECTED, STANDINGS, copy_point
from broker.core.sources import UNIX_EPOCH_MJD
from broker.curves.clock import DAY_MS, NEAR_DAYS
from broker.curves.ordering import settle
from broker.curves.selection import SAME_EXPOSURE_DAYS, SPAN
from broker.curves.state import POINT_BYTES, UnpackedStates, copy_bytes, pack, unpack
from broker.kernels.jit import inline, kernel

DUPLICATE = int(Reason.DUPLICATE)


class Bounds(NamedTuple):
    points: int
    alert_ids: int
    lifetime_days: float


class Arrivals(NamedTuple):
    """Alerts, each with its object's slot among the states and its mark and stamp from the event clock."""

    heads: Array
    offsets: Array
    points: Array
    context: Array  # as cells
    slots: Array
    marks: Array
    stamps: Array
    now_ms: int  # for alerts that no router has received


@inline
def _report_time(head: Any, now_ms: int) -> float:
    """An alert from the future ranks below all others. Among themselves such alerts keep their order."""
    present = UNIX_EPOCH_MJD + (head["received_ms"] or now_ms) / DAY_MS
    return float(-1 / head["mjd"] if head["mjd"] > present + NEAR_DAYS else head["mjd"])


@inline
def _keep_newest(items: Array, start: int, count: int, most: int) -> int:
    if count > most:
        for index in range(start, start + most):
            items[index] = items[index + count - most]
    return min(count, most)


@inline
def _remember(ids: Array, start: int, header: Any, alert_id: int, most: int) -> bool:
    """Add the id to the object's; False if it was there."""
    start += header["n_flags"]
    stop = start + header["n_ids"]
    repeats = 0
    for index in range(start, stop):
        repeats += ids[np.uintp(index)] == alert_id
    if not repeats:
        ids[stop] = alert_id
        header["n_ids"] = _keep_newest(ids, start, stop + 1 - start, most)
    return not repeats


@inline
def _rejected_trigger(points: Array, start: int, stop: int, mjd: float) -> int:
    for index in range(start, stop):
        if points[index]["mjd"] == mjd and points[index]["rank"] % STANDINGS == REJECTED:
            return index
    return -1


@inline
def _room(work: UnpackedStates, slots: Array, bounds: Bounds) -> tuple[int, int]:
    """The most points that one object can hold, and that the curves of all alerts can."""
    largest = total = 0
    for slot in slots:
        room = work.point_starts[slot + 1] - work.point_starts[slot]
        largest, total = max(largest, room), total + min(room, bounds.points)
    return largest, total


@kernel
def _merge(
    work: UnpackedStates, arrivals: Arrivals, bounds: Bounds, keep_curves: bool
) -> tuple[Array, Array, Array, Array]:
    """Update the states. Returns the summaries, spans, points and context cells of a `Merged`."""
    headers, context, reported, point_starts, points, id_starts, ids = work
    heads, offsets, new_points, new_context, slots, marks, stamps, now_ms = arrivals
    largest, total = _room(work, slots, bounds)
    scratch, kept = np.empty(largest, POINT), np.empty(total if keep_curves else 0, POINT)
    spans, kept_context = np.zeros(len(heads), SPAN), new_context.copy()
    latest, used = np.full(len(headers), -1), 0  # each object's last merged alert, and the kept points so far
    summaries = np.zeros(len(heads), SUMMARY)
    point_bytes, kept_bytes = points.view(np.uint8), kept.view(np.uint8)

    for alert in range(len(heads)):
        head, slot, summary = heads[alert], slots[alert], summaries[alert]
        header = headers[slot]
        summary["last_mjd"] = summary["age_days"] = np.nan
        summary["reason"] = head["reason"]
        if head["reason"] and head["reason"] not in REJECTIONS:
            continue
        if header["touched"] + bounds.lifetime_days < marks[alert]:
            header["n_points"] = header["n_ids"] = header["n_flags"] = header["revision"] = 0
            for cell in range(N_CELLS):
                context[slot, cell] = BLANK[cell]
        is_new = header["revision"] == 0 and header["n_points"] == 0
        first, last = offsets[alert], offsets[alert + 1]
        if head["reason"]:  # only its trigger is kept, so that a later history cannot bring that back
            first = _rejected_trigger(new_points, first, last, head["mjd"])
            if first < 0:
                continue
            last, latest[slot] = first + 1, -1
        elif not _remember(ids, id_starts[slot], header, head["alert_id"], bounds.alert_ids):
            summary["reason"], summary["revision"] = DUPLICATE, header["revision"]
            continue

        start = point_starts[slot]
        settled = stop = start + header["n_points"]
        only_adds = latest[slot] >= 0 and settled > start
        for index in range(first, last):
            only_adds = (
                only_adds and new_points[index]["mjd"] - points[settled - 1]["mjd"] >= SAME_EXPOSURE_DAYS
            )
            copy_point(points[stop], new_points[index])
            stop += 1
        stop = settle(points, start, settled, stop, scratch)
        header["n_points"] = _keep_newest(points, start, stop - start, bounds.points)
        header["touched"] = stamps[alert] if is_new else max(header["touched"], stamps[alert])
        if head["reason"]:
            continue
        merge_row(new_context, alert, _report_time(head, now_ms), context, reported, slot)
        header["revision"] += 1
        summary["revision"] = header["revision"]
        for cell in range(N_CELLS):
            kept_context[alert, cell] = context[slot, cell]
        if keep_curves:
            span, shared = spans[alert], 0
            if only_adds and stop - start <= bounds.points:
                span["extends"] = latest[slot]
                span["start"] = spans[latest[slot]]["start"]
                shared = settled - start
            else:
                span["extends"], span["start"] = -1, used
                used += min(point_starts[slot + 1] - start, bounds.points)
            span["stop"], latest[slot] = span["start"] + header["n_points"], alert
            at, size = (span["start"] + shared) * POINT_BYTES, (header["n_points"] - shared) * POINT_BYTES
            copy_bytes(point_bytes, (start + shared) * POINT_BYTES, kept_bytes, at, size)
    return summaries, spans, kept, kept_context


@kernel
def merge_alerts(
    states: Array, n_objects: int, arrivals: Arrivals, bounds: Bounds, keep_curves: bool
) -> tuple[Array, ...]:
    """From states joined end to end: the new ones and their offsets, then the parts of a `Merged`."""
    work = unpack(states, n_objects, arrivals.slots, arrivals.offsets)
    merged = _merge(work, arrivals, bounds, keep_curves)
    return pack(work) + merged
