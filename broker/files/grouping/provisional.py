"""What a row means can depend on its object's other rows, which may come later or in another file.

Until the object is whole, such a point has marks in the high bits of its kind.
"""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, FORCED, REJECTED, STANDINGS, WITHDRAWN
from broker.core.quality import Defect
from broker.curves.selection import MOST_REPORTS, SAME_EXPOSURE_DAYS
from broker.kernels.jit import inline, kernel

_KIND = 3
STAND_IN = 4  # a bright forced point, which is a detection if its object has no other
CAPITAL = 8  # `G` is another telescope's band if the object has `g` too
OWN_TELESCOPE, OTHER_TELESCOPE = 16, 32  # beside the survey's own, another's rows are left out


def are_detections(points: Array) -> Array:
    detections: Array = points["kind"] & _KIND == DETECTION
    return detections


def is_provisional(points: Array) -> bool:
    return bool(points["kind"].max(initial=0) > _KIND or points["rank"].any())


@kernel
def decide(offsets: Array, points: Array) -> Array:
    """Clear the marks of whole curves in time order. Returns a Defect for each point."""
    defects = np.zeros(len(points), np.uint8)
    for curve in range(len(offsets) - 1):
        start, stop = offsets[curve], offsets[curve + 1]
        _find_other_bands(points[start:stop], defects[start:stop])
        _find_cancelled(points[start:stop], defects[start:stop])
        has_detection = False
        for row in range(start, stop):
            has_detection |= not defects[row] and points[row]["kind"] & _KIND == DETECTION
        for row in range(start, stop):
            kind = points[row]["kind"]
            points[row]["kind"] = DETECTION if kind & STAND_IN and not has_detection else kind & _KIND
    return defects


@inline
def _find_other_bands(points: Array, defects: Array) -> None:
    plain_bands, has_own = 0, False
    for point in points:
        plain_bands |= 0 if point["kind"] & CAPITAL else 1 << point["band"]
        has_own |= point["kind"] & OWN_TELESCOPE != 0
    for row in range(len(points)):
        kind, band = points[row]["kind"], points[row]["band"]
        if (kind & OTHER_TELESCOPE and has_own) or (kind & CAPITAL and plain_bands >> band & 1):
            defects[row] = Defect.OTHER_BAND


@inline
def _find_cancelled(points: Array, defects: Array) -> None:
    """A bad source takes its other reports along and, if rejected, the forced point of its exposure."""
    for row in range(len(points)):
        bad = points[row]
        if bad["rank"] % STANDINGS < WITHDRAWN:
            continue
        for other in range(max(row - MOST_REPORTS, 0), min(row + MOST_REPORTS, len(points))):
            point = points[other]
            if point["band"] != bad["band"] or abs(point["mjd"] - bad["mjd"]) >= SAME_EXPOSURE_DAYS:
                continue
            has_version = point["kind"] & _KIND == DETECTION or point["rank"] >= STANDINGS
            if has_version and point["rank"] // STANDINGS == bad["rank"] // STANDINGS:
                defects[other] = Defect.WITHDRAWN
            elif point["kind"] & _KIND == FORCED and bad["rank"] % STANDINGS == REJECTED:
                defects[other] = Defect.BOGUS
