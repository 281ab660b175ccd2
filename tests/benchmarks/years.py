"""Years of a wide survey's forced photometry, made from real ZTF objects by other means than training uses.

Their g and r are smoothed with a Gaussian, and a blackbody through the two gives the other bands.
"""

import numpy as np

from broker.core.context import unknown_context
from broker.core.photometry import DETECTION, FORCED, LIMIT, POINT, Curves, concatenate_curves
from broker.features.shape.measure import luminosity_distance_pc
from broker.surveys import LSST, ZTF

COUNTS = {"Ia": 1660, "II": 340, "Ibc": 120, "IIn": 80, "SLSN": 60, "TDE": 300, "AGN": 3560}
ERRORS_NJY, BAND_SHARES = np.array([350, 110, 160, 280, 480, 1250]), [0.08, 0.09, 0.23, 0.23, 0.2, 0.17]
KELVINS, REDSHIFTS = np.geomspace(3500, 60_000, 200), np.linspace(0.02, 1.5, 300)
BLANKETING = {"Ia": (3800, 5), "Ibc": (3800, 5), "SLSN": (3000, 1)}  # below this wavelength, by this power
G, R = 1, 2


def blackbody(wavelength, kelvins):
    return wavelength**-3.0 / np.expm1(1.4388e8 / (wavelength * kelvins))


def smoothed(points, name):
    """The flux in g and in r as functions of the days since the first point, or None if there are too few."""
    points = points[points["kind"] != LIMIT]
    if name != "AGN":
        peak = points["mjd"][(points["flux"] * (points["kind"] == DETECTION)).argmax()]
        points = points[(points["mjd"] > peak - 150) & (points["mjd"] < peak + 500)]
    bands = [points[points["band"] == band] for band in (G, R)]
    if min(map(len, bands)) < 6:
        return None

    def curve(own):
        days, width = own["mjd"] - points["mjd"][0], {"AGN": 20, "TDE": 6}.get(name, 2.5)
        weights = np.exp(-0.5 * ((days[:, None] - days) / width) ** 2) / own["flux_err"] ** 2
        flux = weights @ own["flux"] / weights.sum(axis=1)
        if name == "AGN":
            return lambda at: np.interp(at, days, flux) - own["flux"][:30].mean()
        return lambda at: (
            np.interp(at, days, flux)
            * np.clip(1 + (at - days[0]) / 5, 0, 1) ** 2
            * np.exp(-np.maximum(at - days[-1], 0) / 35)
        )

    return list(map(curve, bands))


def observed(name, green, red, old, rng):
    """One copy, moved from the redshift `old` to where it peaks near magnitude 22.5."""
    peak = np.abs(red(np.arange(2000))).max()
    gains = (
        (luminosity_distance_pc(old) / luminosity_distance_pc(REDSHIFTS)) ** 2 * (1 + REDSHIFTS) / (1 + old)
    )
    place = np.abs(np.log10(gains * peak) - rng.normal(3.55, 0.3)).argmin()
    nights = np.unique(rng.integers(2300, size=rng.integers(140, 260))) + 0.1
    nights = nights[(nights + rng.uniform(0, 365)) % 365 < 220]
    days = np.sort(np.append(nights, nights[rng.random(len(nights)) < 0.4] + 0.02))
    bands = rng.choice(6, len(days), p=BAND_SHARES)
    own_days = (days - (name != "AGN") * rng.uniform(200, 1700)) * (1 + old) / (1 + REDSHIFTS[place])
    g, r, rest = green(own_days), red(own_days), np.array(LSST.wavelengths)[bands] / (1 + REDSHIFTS[place])
    if name == "AGN":
        flux = (g + r) / 2 * (rest / 4500) ** -0.5
    else:
        in_g, in_r = np.array(ZTF.wavelengths[:2]) / (1 + old)
        ratios = blackbody(in_g, KELVINS) / blackbody(in_r, KELVINS)
        kelvins = np.interp((g + 0.03 * peak) / (r + 0.03 * peak), ratios, KELVINS)
        kelvins = rng.uniform(15_000, 40_000) if name == "TDE" else kelvins
        edge, power = BLANKETING.get(name, (1, 0))
        flux = r * blackbody(rest, kelvins) / blackbody(in_r, kelvins) * np.minimum(rest / edge, 1) ** power
    points = np.zeros(len(days), POINT)
    points["mjd"], points["band"] = 61_000 + days, bands
    points["flux_err"] = errors = ERRORS_NJY[bands] * np.exp(rng.normal(0, 0.3, len(days)))
    points["flux"] = rng.normal(flux * gains[place], errors)
    points["kind"] = np.where(np.abs(points["flux"]) >= 5 * errors, DETECTION, FORCED)
    return points


def years_long(labelled):
    """Curves with at least four detections, and the name of each one's class."""
    rng, curves, names = np.random.default_rng(0), [], []
    for name, count in COUNTS.items():
        rows = np.flatnonzero(labelled.labels == labelled.classes.index(name))
        redshifts = np.nan_to_num(labelled.redshifts[rows], nan=0.25 * (name == "AGN"))
        shapes = [
            (smoothed(labelled.curves.curve(row), name), z) for row, z in zip(rows, redshifts, strict=True)
        ]
        shapes, wanted = [(*shape, z) for shape, z in shapes if shape and z > 0], len(curves) + count
        while len(curves) < wanted:
            points = observed(name, *shapes[rng.integers(len(shapes))], rng)
            if (points["kind"] == DETECTION).sum() >= 4:
                curves.append(Curves(np.array([0, len(points)]), points, unknown_context(1)))
        names += [name] * count
    return concatenate_curves(curves), np.array(names)
