"""The name, unit, meaning and group of each feature that is measured of an event."""

from typing import Literal, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.features.base import Feature, Group
from broker.features.event.trends import TREND

_SINGLE = (
    Feature("first_mag", "mag", "magnitude on the event's first night", "brightness"),
    Feature("brightest_mag", "mag", "brightest magnitude so far", "brightness"),
    Feature("brightest_absolute_mag", "mag", "brightest absolute magnitude so far", "brightness"),
    Feature("risen_mag", "mag", "brightening from the first night to the brightest", "rise"),
    Feature("risen_days", "days", "time from the first night to the brightest", "rise"),
    Feature("faded_mag", "mag", "fading from the brightest night to the latest"),
    Feature("faded_days", "days", "time from the brightest night to the latest"),
    Feature("fade_rate", "mag/day", "mean rate of fading since the brightest night"),
    Feature("first_bands", "", "blueness of the bands seen on the first night", "colour"),
    Feature("red_peak_lag", "days", "time by which the red bands peak after the blue ones", "colour"),
    Feature("limit_days", "days", "time from the last non-detection to the first detection", "rise"),
    Feature("limit_depth", "mag", "depth of the last non-detection below discovery", "rise"),
    Feature("deep_limit_days", "days", "time from the last deep non-detection to discovery", "rise"),
    Feature("deep_limit_depth", "mag", "depth of the last deep non-detection below discovery", "rise"),
    Feature("least_rise_rate", "mag/day", "slowest rise before discovery that the limits allow", "rise"),
    Feature("most_hidden_days", "days", "greatest age at discovery that the limits allow a fireball", "rise"),
    Feature("most_rise_days", "days", "longest rise to the brightest night that the limits allow", "rise"),
    Feature("unseen_colour", "mag", "bound on g - r from a band that missed it on the first night", "colour"),
    Feature("fireball_days", "days", "age at discovery: if the flux grew as the square of time", "rise"),
    Feature("fireball_rise_days", "days", "time from the likely explosion to the brightest night", "rise"),
    Feature("fireball_mag", "mag", "magnitude that the early rise would reach at an age of 10 days", "rise"),
    Feature("event_nights", "nights", "nights on which the event was detected", "history"),
    Feature("event_days", "days", "time from the event's first detection to its last", "history"),
    Feature("longest_gap", "days", "longest time without a detection during the event", "history"),
    Feature("earlier_nights", "nights", "nights with a detection long before the event", "history"),
    Feature("later_nights", "nights", "nights with a detection long after the event", "history"),
    Feature("other_episodes", "", "number of other spells of activity", "history"),
    Feature("outside_mag", "mag", "faintness of other spells against the event", "history"),
    Feature("known_days", "days", "time from the object's first detection to its last", "history"),
    Feature("negative_nights", "share", "share of the detections fainter than the reference", "history"),
    Feature("dropouts", "share", "share of the visits that should have seen it and did not", "history"),
    Feature("flicker", "share", "typical change of flux within one night", "history"),
    Feature("roughness", "mag", "typical departure of a night from the line between its neighbours"),
    Feature("fastest_rise", "mag/day", "fastest sure brightening from one night to the next", "rise"),
    Feature("fastest_fall", "mag/day", "fastest sure fading from one night to the next"),
    Feature("rebrightening", "mag", "largest sure brightening after a fading"),
    Feature("galactic_latitude", "deg", "distance from the Galactic plane: in steps, up to 30", "context"),
    Feature("host_arcsec", "arcsec", "distance to the nearest source in the reference image", "context"),
    Feature("host_mag", "mag", "magnitude of the nearest reference source", "context"),
    Feature("host_contrast", "mag", "brightness of the event over its nearest source", "context"),
    Feature("star_score", "", "star score of the nearest catalogued source", "context"),
    Feature("star_arcsec", "arcsec", "distance to the nearest catalogued source", "context"),
)  # fmt: skip


class Window(NamedTuple):
    """Days from the event's first, brightest or latest night, in which a trend is fitted."""

    name: str
    words: str
    origin: Literal["first", "brightest", "latest"]
    days: tuple[float, float]
    terms: str


_USUAL = "rate blue_rate colour reddening"
WINDOWS = (
    Window("early", "in the first 5 days", "first", (0, 5.5), f"{_USUAL} rate_err"),
    Window("young", "in the first 14 days", "first", (0, 14.5), f"{_USUAL} bend"),
    Window("now", "in the last 7 days", "latest", (-7.5, 0), f"{_USUAL} rate_err"),
    Window("lately", "in the last 25 days", "latest", (-25, 0), f"{_USUAL} bend scatter"),
    Window("peak", "within 12 days of the peak", "brightest", (-12, 12), "colour reddening bend scatter"),
    Window("fall", "4 to 22 days after the peak", "brightest", (4, 22), f"{_USUAL} level"),
    Window("shoulder", "15 to 45 days after the peak", "brightest", (15, 45), f"{_USUAL} level bend"),
    Window("tail", "40 to 130 days after the peak", "brightest", (40, 130), f"{_USUAL} level bend"),
    Window("whole", "over the whole event", "first", (0, np.inf), "colour reddening scatter"),
)
_TERMS: dict[str, tuple[str, str, Group]] = {
    "level": ("mag", "r magnitude below the peak", "shape"),
    "rate": ("mag/day", "rate of fading in r", "shape"),
    "blue_rate": ("mag/day", "rate of fading in g", "shape"),
    "rate_err": ("mag/day", "error of the rate of fading", "history"),
    "bend": ("mag/day²", "curvature of the light curve", "shape"),
    "colour": ("mag", "g - r", "colour"),
    "reddening": ("mag/day", "rate of reddening in g - r", "colour"),
    "scatter": ("mag", "scatter about a smooth curve", "shape"),
}

# Everything measured of one event. All of it is float32.
MEASURES = np.dtype([*((feature.name, "f4") for feature in _SINGLE), ("trends", TREND, len(WINDOWS))])


def _list_columns() -> tuple[tuple[Feature, ...], Array]:
    features, positions = list(_SINGLE), list(range(len(_SINGLE)))
    names = list(TREND.names or ())
    for number, window in enumerate(WINDOWS):
        for term in window.terms.split():
            unit, meaning, group = _TERMS[term]
            group = "rise" if group == "shape" and window.name in ("early", "young") else group
            features.append(Feature(f"{window.name}_{term}", unit, f"{meaning} {window.words}", group))
            positions.append(len(_SINGLE) + number * len(names) + names.index(term))
    return tuple(features), np.array(positions)


# The features, and the position of each among a MEASURES record's floats.
FEATURES, POSITIONS = _list_columns()
