"""The `deep` features: those of `event`, for a survey with forced photometry and an imperfect template.

Before the event is measured, the nightly points lose their spikes and each band its offset. The fit and the
templates then see the faint points around the event too.
"""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.features.base import FeatureSet
from broker.features.deep.cleaning import clean_nights
from broker.features.deep.columns import list_features
from broker.features.event import Event
from broker.features.event.nights import Nights
from broker.features.shape import with_templates
from broker.surveys import Survey


class Deep(Event):
    FAINT_DAYS = (40.0, 150.0)

    def __init__(self, survey: Survey, bands: Array | None = None) -> None:
        super().__init__(survey, bands)
        self._first_column = len(self.features)
        self.features += list_features(survey.bands)

    def nights(self, curves: Curves, rows: Array) -> Nights:
        nights, asides = super().nights(curves, rows)
        offsets = np.zeros_like(nights.offsets)
        clean_nights(nights, asides, self._extinctions, offsets, rows, self._first_column)
        return Nights(Curves(offsets, nights.points[: offsets[-1]], curves.context), asides)


DEEP = FeatureSet("deep", 1, with_templates(Deep), Deep, peak_columns=("seen_peak_days", "seen_peak_mag"))
