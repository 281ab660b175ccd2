"""The `event` features: an object's history and context, and the rise and shape of its event."""

import math

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import POINT, Curves
from broker.features.base import FeatureSet
from broker.features.event import clues
from broker.features.event.columns import FEATURES, MEASURES, POSITIONS
from broker.features.event.measure import TRAIL, EventWorkspace, measure_events
from broker.features.event.nights import Nights, combine_nights, extinctions_of
from broker.features.event.trends import SAMPLE, blueness_of, new_equations
from broker.features.shape import Shape, with_templates
from broker.features.shape.cells import Cells, count_cells, gather_cells
from broker.surveys import Survey

# Of `shape`, these repeat a measure of the event, or need the points that are not detections.
_REPEATED = (
    *("detections", "negative_share", "undetected_share", "age_days", "detected_days", "detection_to_peak"),
    *("peak_to_last_detection", "gap_before_detection", "gap_after_detection", "outside_excess"),
    *("highest_snr", "lowest_snr"),
)


class Event:
    """The part of the feature set that needs nothing learnt, for one survey."""

    # The fit sees undetected fluxes from this long before the event to this long after it.
    FAINT_DAYS = (-math.inf, -math.inf)

    def __init__(self, survey: Survey, bands: Array | None = None) -> None:
        self._shape = Shape(survey, bands, without=_REPEATED)
        self._extinctions = extinctions_of(survey)
        self._blueness = blueness_of(survey)
        self.bands, self.channels = self._shape.bands, self._shape.channels
        self.features, self.n_cells = FEATURES + self._shape.features, self._shape.n_cells + clues.COUNT

    def nights(self, curves: Curves, rows: Array) -> Nights:
        """What the event is found in. Whatever is measured on the way goes to `rows`."""
        return combine_nights(curves, self._extinctions)

    def measure(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, Curves, Array]:
        """A row for each curve, the nightly points of its event, and their anchor."""
        rows = np.empty((curves.size, len(self.features) + spare_columns), np.float32)
        nights, asides = self.nights(curves, rows)
        offsets, points = np.zeros(curves.size + 1, np.int64), np.empty(len(nights.points), POINT)
        measure_events(
            *nights,
            asides,
            self._blueness,
            self.FAINT_DAYS,
            POSITIONS,
            self._workspace(nights),
            offsets,
            points,
            rows,
        )
        events = Curves(offsets, points[: offsets[-1]], curves.context)
        return rows, events, self._shape.measure_into(events, rows, len(FEATURES))

    def measure_with_cells(self, curves: Curves, spare_columns: int = 0) -> tuple[Array, Cells]:
        rows, events, anchors = self.measure(curves, spare_columns)
        cells = gather_cells(events, self._shape.optics, anchors)
        return rows, clues.with_clues(cells, rows, count_cells(self.channels))

    def _workspace(self, nights: Curves) -> EventWorkspace:
        longest, measures = nights.longest, np.empty(1, MEASURES)
        samples, bands = np.empty(longest, SAMPLE), np.empty(longest, np.uint8)
        trails = np.empty(len(self._blueness), TRAIL)
        return EventWorkspace(samples, bands, trails, new_equations(), measures, measures.view(np.float32))


EVENT = FeatureSet("event", 1, with_templates(Event), Event)
