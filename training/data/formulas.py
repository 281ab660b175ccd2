"""Made-up light curves of classes that have few real ones. They fill the gaps, and judge nothing.

The ranges are those of ZTF's tidal disruptions (van Velzen et al. 2021, Yao et al. 2023) and of the
superoutbursts of WZ Sge stars (Kato 2015).
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from broker.core.arrays import Array, offsets_of
from broker.core.context import unknown_context
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, NJY_ZERO_POINT, POINT, Curves
from broker.features.event.trends import blueness_of
from broker.features.shape.measure import luminosity_distance_pc
from broker.surveys import Survey
from training.data.datasets import Labelled

OBJECTS = 600
_FIRST_MJD, _ERROR_NJY = 50_000.0, 100.0  # earlier than any survey, so that a split in time trains on them
_REDSHIFTS = np.linspace(0.005, 0.7, 200)

# From days, and a generator: the r magnitudes, g - r, and the redshift.
Formula = Callable[[Array, np.random.Generator], tuple[Array, Array, float]]


def _disruption(days: Array, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """A Gaussian rise and a power-law decline, at a nearly constant temperature. Slower is brighter."""
    slowness, power = rng.normal(0, 0.55), rng.uniform(1.2, 3)
    rise = 15 * np.exp(slowness)
    fall = 32 * power * np.exp(slowness + rng.normal(0, 0.5))
    since = np.hypot(np.maximum(days, 0), 0.6 * rise) - 0.6 * rise  # rounds the peak
    flux = np.where(days < 0, np.exp(-0.5 * (days / rise) ** 2), (1 + since / fall) ** -power)
    knots = np.arange(days[0], days[-1], 30)
    peak_mag = rng.normal(18.8, 0.6)
    wiggles = np.interp(days, knots, rng.normal(0, 0.06, len(knots)))
    colour = rng.normal(-0.17, 0.13) + np.clip(days, -30, 150) * rng.normal(0.0003, 0.0012)
    moduli = 5 * np.log10(luminosity_distance_pc(_REDSHIFTS) / 10)
    redshift = np.interp(peak_mag - rng.normal(-19.6 - slowness, 0.8), moduli, _REDSHIFTS)
    return peak_mag - 2.5 * np.log10(flux + 1e-9) + wiggles, colour, float(redshift)


def _superoutburst(days: Array, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """A leap, a sloping plateau, a drop and a slow tail, on which there may be echoes."""
    plateau = 14 * np.exp(rng.normal(0, 0.5))
    drop = rng.uniform(1.5, 3.5)
    after = np.maximum(days - plateau, 0)
    fading = rng.uniform(0.06, 0.17) * np.minimum(days, plateau) + rng.uniform(0.02, 0.1) * after
    fading += np.minimum(after * rng.uniform(0.6, 1.3), drop)
    for echo in plateau + rng.uniform(4, 9, rng.integers(1, 7) * (rng.random() < 0.3)).cumsum():
        fading -= np.maximum(0.9 * drop - np.abs(days - echo), 0)
    mag = rng.uniform(14, 19) + np.where(days < 0, -days * rng.uniform(1.5, 4), fading)
    return mag + rng.normal(0, 0.06, len(days)), rng.normal(-0.15, 0.13) + np.minimum(after, 3) / 15, np.nan


FORMULAS: dict[str, Formula] = {"disruption": _disruption, "superoutburst": _superoutburst}


def made_up(name: str, label: str, survey: Survey) -> Labelled:
    """Always the same objects, each watched for a season or two."""
    rng, blueness = np.random.default_rng(0), blueness_of(survey)
    context, curves = unknown_context(OBJECTS), []
    for row in context:
        days = np.arange(-60.0, 500)
        in_season = (days + rng.uniform(60, 200)) % 365 < rng.uniform(220, 330)
        days = days[in_season & (rng.random(len(days)) < rng.uniform(0.25, 0.6))]
        mag, colour, row["redshift"] = FORMULAS[name](days - rng.uniform(0, 40), rng)
        nights, bands = np.nonzero(rng.random((len(days), len(blueness))) < 0.8)
        points = np.zeros(len(nights), POINT)
        points["mjd"], points["band"] = _FIRST_MJD + days[nights] + 0.03 * bands, bands
        mags = np.minimum(mag[nights] + colour[nights] * blueness[bands], NJY_ZERO_POINT)
        points["flux"], points["flux_err"] = 10 ** (0.4 * (NJY_ZERO_POINT - mags)), _ERROR_NJY
        points["kind"] = np.where(points["flux"] >= DETECTION_SNR * _ERROR_NJY, DETECTION, FORCED)
        curves.append(points)
    joined = Curves(offsets_of(np.array(list(map(len, curves)))), np.concatenate(curves), context)
    object_ids = np.array([f"{name}-{number:03}".encode() for number in range(OBJECTS)])
    facts = pl.DataFrame({"type": name, "best_redshift": context["redshift"]})
    return Labelled(object_ids, joined, np.zeros(OBJECTS, np.int64), (label,), survey, facts)
