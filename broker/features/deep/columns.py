"""The name, unit, meaning and group of each feature that `deep` adds to those of `event`."""

import numpy as np

from broker.features.base import Feature
from broker.surveys import MAX_BANDS

SINGLE = (
    Feature("spikes", "share", "share of the nights that stand far from their neighbours", "history"),
    Feature("level_mag", "mag", "mean magnitude of the difference from the template", "brightness"),
    Feature("one_sidedness", "ratio", "mean flux over mean absolute flux: -1 is always below the template"),
    Feature("unsteadiness", "share", "spread of the flux within each band, against its level"),
    Feature("change_in_days", "share", "change of the flux between nights up to 6 days apart"),
    Feature("change_in_weeks", "share", "change of the flux between nights 6 to 60 days apart"),
    Feature("change_in_seasons", "share", "change of the flux between nights over 60 days apart"),
    Feature("watched_days", "days", "time from the first point to the newest", "history"),
    Feature("template_mag", "mag", "magnitude of the template at this place", "context"),
    Feature("template_contrast", "mag", "brightness of the difference over that of the template", "context"),
    Feature("offset", "of peak", "offset that was taken from the bands", "history"),
    Feature("inverted", "", "whether the curve was turned over, being mostly negative", "history"),
    Feature("seen_peak_mag", "mag", "magnitude on the brightest night, with the dust left in", "brightness"),
    Feature("seen_peak_days", "days", "time from the brightest night to the newest point"),
    Feature("quiet_before_days", "days", "time for which it was watched before a detection", "history"),
    Feature("quiet_after_days", "days", "time that it was watched after its last detection", "history"),
    Feature("active_before", "of peak", "typical flux over 100 days before the peak", "history"),
    Feature("active_after", "of peak", "typical flux over 300 days after the peak", "history"),
    Feature("wandering", "of peak", "rises from month to month, besides that to the peak", "history"),
    Feature("active_days", "days", "time between the first and the last month that were bright", "history"),
    Feature("climb_days", "days", "time from the first bright month to the brightest", "rise"),
    Feature("late_flux", "of peak", "mean flux 120 to 300 days after the peak"),
)  # fmt: skip

# Everything that `deep` measures of one curve, in the order of its columns. All of it is float32.
MEASURES = np.dtype([*((feature.name, "f4") for feature in SINGLE), ("band_levels", "f4", MAX_BANDS)])


def list_features(bands: tuple[str, ...]) -> tuple[Feature, ...]:
    meaning = "mean absolute flux in {}, over that in all bands"
    return SINGLE + tuple(Feature(f"{b}_level", "ratio", meaning.format(b), "colour") for b in bands)
