"""The name, unit and meaning of each measured feature, and where the kernel writes it."""

from itertools import pairwise
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.features.base import Feature, Group
from broker.kernels.simd import WIDTH

# Days from the peak, ascending.
FLUX_PHASES = (-20.0, -12.0, -6.0, 6.0, 12.0, 20.0, 30.0, 45.0, 65.0, 100.0)
COLOUR_PHASES = (-12.0, 12.0, 30.0)
LEVELS = (0.8, 0.5, 0.25)
EVENT_DAYS = (-50.0, 120.0)

_SINGLE = (
    Feature("redshift", "", "redshift of the host; 0 is Galactic", "context"),
    Feature("redshift_err", "", "error of the redshift", "context"),
    Feature("peak_mag", "mag", "AB magnitude at the peak of the fit, averaged over bands", "brightness"),
    Feature("absolute_mag", "mag", "peak magnitude less the distance modulus", "brightness"),
    Feature(
        "rest_blue_mag", "mag", "absolute magnitude at the peak, at a rest wavelength of 4400 Å", "brightness"
    ),
    Feature(
        "rest_colour",
        "contrast",
        "rest wavelength 5000 Å against 3600 Å at the peak; red is positive",
        "colour",
    ),
    Feature("rest_rise_days", "days", "rest-frame time to rise from half of the peak flux", "rise"),
    Feature("rest_fall_days", "days", "rest-frame time to fall to half of the peak flux"),
    Feature("width_days", "days", "time spent above half of the peak flux"),
    Feature("days_since_peak", "days", "time from the peak to the newest point"),
    Feature("days_before_peak", "days", "time from the first point to the peak", "rise"),
    Feature("gap_before_peak", "days", "time without points before the peak", "history"),
    Feature("gap_after_peak", "days", "time without points after the peak", "history"),
    Feature("first_flux", "of peak", "fitted flux at the first point", "rise"),
    Feature("latest_flux", "of peak", "fitted flux at the newest point"),
    Feature(
        "latest_mag", "mag", "AB magnitude of the fit at the newest point, averaged over bands", "brightness"
    ),
    Feature("redness", "contrast", "red bands against blue ones at the peak", "colour"),
    Feature(
        "latest_reddening", "contrast", "change of the redness from the peak to the newest point", "colour"
    ),
    Feature("latest_slope", "of peak per day", "rate of brightening at the newest point", "rise"),
    Feature("lowest_flux", "of peak", "lowest fitted flux"),
    Feature("fitted_peak", "ratio", "peak of the fit over the flux of the best point"),
    Feature(
        "misfit", "ratio", "mean squared residual from the smooth fit, in errors: high for fast variation"
    ),
    Feature("highest_snr", "errors", "highest flux / error", "brightness"),
    Feature("lowest_snr", "errors", "lowest flux / error", "history"),
    Feature("detections", "points", "number of detections", "history"),
    Feature("negative_share", "share", "share of the detections with negative flux", "history"),
    Feature(
        "undetected_share",
        "share",
        "share of the points between the detections that are not detected",
        "history",
    ),
    Feature("age_days", "days", "time from the first detection to the newest point", "history"),
    Feature("detected_days", "days", "time from the first detection to the last", "history"),
    Feature("detection_to_peak", "days", "time from the first detection to the peak", "rise"),
    Feature("peak_to_last_detection", "days", "time from the peak to the last detection"),
    Feature("gap_before_detection", "days", "time without points before the first detection", "history"),
    Feature("gap_after_detection", "days", "time without points after the last detection", "history"),
    Feature(
        "activity_days",
        "days",
        "spread of the times of the points, weighted by their significance",
        "history",
    ),
    Feature(
        "outside_excess",
        "ratio",
        "mean (flux / error)² far from the peak: over 50 days before or 120 after",
        "history",
    ),
    Feature("skewness", "", "skewness of the fluxes: positive for flares, negative for eclipses"),
    Feature("jitter", "ratio", "squared change between points of a band over twice the variance"),
)
_SINGLE_NAMES = [feature.name for feature in _SINGLE]

# Everything measured of one curve, with room for WIDTH channels. All of it is float32.
_FIELDS: Any = np.dtype(
    [
        *((name, "f4") for name in _SINGLE_NAMES),
        ("flux", "f4", len(FLUX_PHASES)),
        ("reddening", "f4", len(FLUX_PHASES)),
        ("red_ratio", "f4", len(FLUX_PHASES) - 1),
        ("rise_days", "f4", len(LEVELS)),
        ("fall_days", "f4", len(LEVELS)),
        ("colour", "f4", (len(COLOUR_PHASES), WIDTH)),
        ("change", "f4", (len(COLOUR_PHASES), WIDTH)),
        *((name, "f4", WIDTH) for name in ("peak_colour", "latest_colour", "highest", "scatter")),
    ]
)
# The field `floats` lies over all the others.
MEASURES = np.dtype(_FIELDS.fields | {"floats": (("f4", _FIELDS.itemsize // 4), 0)})


def _when(phase: float) -> tuple[str, str]:
    """A phase as part of a name and in words."""
    side = "before" if phase < 0 else "after"
    return f"{abs(phase):.0f}d_{side}", f"{abs(phase):.0f} days {side} the peak"


def _contrasts(channels: list[str], name: str, words: str) -> list[Feature]:
    return [
        Feature(
            f"{blue}-{red}_{name}",
            "contrast",
            f"colour {words}: ({red} - {blue}) / ({red} + {blue})",
            "colour",
        )
        for blue, red in pairwise(channels)
    ]


def list_columns(channels: list[str]) -> tuple[tuple[Feature, ...], Array]:
    """The features for channels of these names, and the position of each among a MEASURES record's floats."""
    features: list[Feature] = []
    positions: list[int] = []
    numbered = np.arange(_FIELDS.itemsize // 4, dtype=np.float32).view(_FIELDS)

    def add(field: str, group: list[Feature], row: int = 0) -> None:
        first = int(numbered[field].flat[0]) + row * WIDTH
        features.extend(group)
        positions.extend(range(first, first + len(group)))

    add(_SINGLE_NAMES[0], list(_SINGLE))
    phases = [_when(phase) for phase in FLUX_PHASES]
    add("flux", [Feature(f"flux_{name}", "of peak", f"fitted flux {words}") for name, words in phases])
    reddening = "change of the redness from the peak to {}"
    add(
        "reddening",
        [
            Feature(f"reddening_{name}", "contrast", reddening.format(words), "colour")
            for name, words in phases
        ],
    )
    ratios = [
        Feature(f"red_ratio_{name}", "ratio", f"flux in the red bands {words}, over that {earlier}")
        for (_, earlier), (name, words) in pairwise(phases)
    ]
    add("red_ratio", ratios)
    sides: tuple[tuple[str, str, Group], ...] = (
        ("rise_days", "rise from", "rise"),
        ("fall_days", "fall to", "shape"),
    )
    for field, verb, group in sides:
        percents = [f"{100 * level:.0f}" for level in LEVELS]
        add(
            field,
            [
                Feature(f"{field}_{p}", "days", f"time to {verb} {p}% of the peak flux", group)
                for p in percents
            ],
        )
    add("peak_colour", _contrasts(channels, "at_peak", "at the peak"))
    add("latest_colour", _contrasts(channels, "latest", "at the newest point"))
    for row, (name, words) in enumerate(map(_when, COLOUR_PHASES)):
        add("colour", _contrasts(channels, name, words), row)
        changes = [
            Feature(f"{c}_{name}", "of peak", f"fitted flux in {c} {words}, over that in {c} at the peak")
            for c in channels
        ]
        add("change", changes, row)
    add(
        "highest",
        [
            Feature(f"{c}_highest", "ratio", f"highest flux in {c} over the best point's", "colour")
            for c in channels
        ],
    )
    add(
        "scatter",
        [
            Feature(f"{c}_scatter", "ratio", f"spread of the flux in {c} over the best point's")
            for c in channels
        ],
    )
    return tuple(features), np.array(positions)
