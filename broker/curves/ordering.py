"""The order in which a curve keeps its points, and which of two reports of one measurement it keeps.

Both are total orders on the points' own values, so a curve does not depend on how its points arrived.
"""

from typing import Any

from broker.core.arrays import Array
from broker.core.photometry import STANDINGS, copy_point
from broker.kernels.jit import inline, kernel


@inline
def _precedes(a: Any, b: Any) -> Any:
    """By time, band, kind and version. Points that tie are reports of one measurement."""
    if a["mjd"] != b["mjd"]:
        return a["mjd"] < b["mjd"]
    if a["band"] != b["band"]:
        return a["band"] < b["band"]
    if a["kind"] != b["kind"]:
        return a["kind"] < b["kind"]
    return a["rank"] // STANDINGS < b["rank"] // STANDINGS


@inline
def outranks(a: Any, b: Any) -> Any:
    """By kind, version and standing, then smallest error, then largest flux."""
    if a["kind"] != b["kind"]:
        return a["kind"] > b["kind"]
    if a["rank"] != b["rank"]:
        return a["rank"] > b["rank"]
    if a["flux_err"] != b["flux_err"]:
        return a["flux_err"] < b["flux_err"]
    return a["flux"] > b["flux"]


@inline
def _run_end(points: Array, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and _precedes(points[end - 1], points[end]):
        end += 1
    return min(end, stop)


@inline
def _merge_runs(points: Array, start: int, middle: int, stop: int, merged: Array, count: int) -> int:
    left, right = start, middle
    while left < middle or right < stop:
        if right == stop or (left < middle and _precedes(points[left], points[right])):
            kept, left = left, left + 1
        elif left == middle or _precedes(points[right], points[left]):
            kept, right = right, right + 1
        else:
            kept = left if outranks(points[left], points[right]) else right
            left, right = left + 1, right + 1
        copy_point(merged[count], points[kept])
        count += 1
    return count


@kernel
def settle(points: Array, start: int, settled: int, stop: int, scratch: Array) -> int:
    """Sort `points[start:stop]` in place, one report per measurement, and return the new stop.

    The points before `settled` are so already. A natural merge sort, as packets bring a few sorted runs.
    """
    middle = _run_end(points, max(start, settled - 1), stop)
    while middle < stop:
        count, run, first_merged = 0, start, 0
        while run < stop:
            end = _run_end(points, middle, stop)
            count = _merge_runs(points, run, middle, end, scratch, count)
            first_merged = first_merged or count
            run, middle = end, _run_end(points, end, stop)
        for index in range(count):
            copy_point(points[start + index], scratch[index])
        middle, stop = start + first_merged, start + count
    return stop
