"""Positions on the sky as people type them, and as the archive indexes them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.errors import InputError
from broker.files.photometry.angles import sexagesimal_degrees
from broker.monitor.logs import printable

ZONES_PER_DEGREE = 10  # the archive's rows depend on it
MAX_RADIUS_ARCSEC = 648_000


class Cone(NamedTuple):
    ra: float
    dec: float
    arcsec: float

    @property
    def zones(self) -> range:
        low, high = zones_of(np.clip(self.dec + np.array([-1, 1]) * self._reach, -90, 90))
        return range(int(low), int(high) + 1)

    @property
    def ra_ranges(self) -> list[tuple[float, float]]:
        if abs(self.dec) + self._reach >= 90:
            return [(0, 360)]
        half = math.degrees(math.asin(math.sin(math.radians(self._reach)) / math.cos(math.radians(self.dec))))
        shifted = ((self.ra - half + turn, self.ra + half + turn) for turn in (-360, 0, 360))
        return [(low, high) for low, high in shifted if low <= 360 and high >= 0]

    @property
    def _reach(self) -> float:
        return self.arcsec / 3600 + 1e-9


def zones_of(dec: Array) -> Array:
    zones: Array = np.floor((dec + 90) * ZONES_PER_DEGREE)
    return zones


def parse_cone(near: Sequence[str | float]) -> Cone:
    """RA in degrees or as hours:minutes:seconds, declination likewise in degrees, and arcseconds."""
    if isinstance(near, str) or len(near) != 3:
        raise InputError("`near` is three values: right ascension, declination and a radius in arcseconds.")
    cone = Cone(parse_angle(near[0], in_hours=True), parse_angle(near[1]), _number(near[2]))
    if not 0 <= cone.ra <= 360:
        raise InputError(f"A right ascension is 0 to 360 degrees, or as 12:30:49.4, not {near[0]!r:.40}.")
    if not -90 <= cone.dec <= 90:
        raise InputError(f"A declination is -90 to 90 degrees, or as -12:23:28, not {near[1]!r:.40}.")
    if not 0 < cone.arcsec <= MAX_RADIUS_ARCSEC:
        raise InputError(
            f"A radius is above 0 and at most {MAX_RADIUS_ARCSEC:,} arcsec, not {near[2]!r:.40}."
        )
    return cone


def parse_angle(given: str | float, in_hours: bool = False) -> float:
    """Degrees, or NaN. `in_hours` is said of a sexagesimal angle."""
    if math.isnan(degrees := _number(given)):
        return float(sexagesimal_degrees(pl.Series([printable(str(given).strip())]), in_hours)[0])
    return degrees


def _number(given: str | float) -> float:
    try:
        return float(str(given).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
