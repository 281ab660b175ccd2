"""Which points are bad, and why. The rule holds for a trigger, for its history and for a row of a table.

A row has the `ZTF_NUMBERS`, or the `RUBIN_NUMBERS` and a cell for each of `RUBIN_FLAGS`. A missing number
is NaN or a negative sentinel, and fails no test. `cuts` is a row of `broker.alerts.cuts.cuts_row`.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.kernels.jit import inline, kernel


class Defect(IntEnum):
    """Why a point is not used. Messages and metrics show the name in lower case."""

    NONE = 0
    MISSING = 1  # a null or sentinel time, flux or error
    OTHER_BAND = 2
    WITHDRAWN = 3
    ASTEROID = 4
    BOGUS = 5
    BAD_PIXELS = 6
    BAD_IMAGE = 7


# Under the surveys' own names.
ZTF_NUMBERS = ("drb", "rb", "nbad", "ssdistnr", "infobitssci", "procstatus")
RUBIN_NUMBERS = ("reliability", "timeWithdrawnMjdTai")
# A cell is set if any of its fields is. Alerts have the first spellings, and data releases the others too.
# The flags without "Center" cover the whole footprint, which for a bright source often has a flawed pixel.
RUBIN_FLAGS = {
    "artefact": ("isDipole", "glint_trail", "centroid_flag", "psfFlux_flag", "psfDiffFlux_flag"),
    "bad_pixels": (
        *(f"pixelFlags_{flaw}" for flaw in ("bad", "edge", "offimage")),
        *(f"pixelFlags_{flaw}Center" for flaw in ("cr", "interpolated", "nodata", "saturated", "streak")),
    ),
}
QUALITY = np.dtype([(name, "f8") for name in (*ZTF_NUMBERS, *RUBIN_NUMBERS, *RUBIN_FLAGS)], align=True)

_FIRST_DRB_MJD = 58653.0  # ZTF's schema 3.3, of June 2019
_BAD_CALIBRATION_BIT = 2.0**25  # of `infobitssci`; the lower bits are remarks
# `procstatus` of forced photometry. 57 says only that the reference catalogue has no source nearby.
NO_REFERENCE_SOURCE, _NEAR_BAD_PIXELS = 57, 56


@inline
def ztf_defect(row: Any, mjd: float, cuts: Any, is_trigger: bool = False) -> Defect:
    """Histories leave out `drb`. The weaker `rb` must then be much lower to overrule a `drb` unseen."""
    if row.procstatus > 0 and row.procstatus != NO_REFERENCE_SOURCE:
        if row.procstatus != _NEAR_BAD_PIXELS:
            return Defect.BAD_IMAGE
        if cuts.bad_pixels:
            return Defect.BAD_PIXELS
    if cuts.asteroid and 0 <= row.ssdistnr < cuts.asteroid_arcsec:
        return Defect.ASTEROID
    least_rb = cuts.min_rb if is_trigger or mjd < _FIRST_DRB_MJD else min(cuts.min_rb, cuts.min_history_rb)
    has_drb = row.drb > 0 or (row.drb == 0 and mjd >= _FIRST_DRB_MJD)  # ALeRCE writes 0 for the time before
    if cuts.bogus and (row.drb < cuts.min_drb if has_drb else 0 <= row.rb < least_rb):
        return Defect.BOGUS
    if cuts.bad_pixels and row.nbad > cuts.max_bad_pixels:
        return Defect.BAD_PIXELS
    if cuts.bad_pixels and row.infobitssci >= _BAD_CALIBRATION_BIT:
        return Defect.BAD_IMAGE
    return Defect.NONE


@inline
def rubin_defect(row: Any, cuts: Any) -> Defect:
    if row.timeWithdrawnMjdTai > 0:
        return Defect.WITHDRAWN
    if cuts.bogus and (row.artefact > 0 or 0 <= row.reliability < cuts.min_reliability):
        return Defect.BOGUS
    if cuts.bad_pixels and row.bad_pixels > 0:
        return Defect.BAD_PIXELS
    return Defect.NONE


def table_defects(columns: Mapping[str, Array], mjd: Array, cuts: Array) -> Array:
    """A Defect for each row of a table, from those fields of QUALITY that it has."""
    rows = np.full(len(mjd) * len(QUALITY.names or ()), np.nan).view(QUALITY)
    for name, values in columns.items():
        rows[name] = values
    return _judge(rows, np.array(mjd, float), cuts)


@kernel
def _judge(rows: Array, mjd: Array, cuts: Array) -> Array:
    defects = np.empty(len(rows), np.uint8)
    for index in range(len(rows)):
        defect = rubin_defect(rows[index], cuts[0])
        defects[index] = defect if defect != Defect.NONE else ztf_defect(rows[index], mjd[index], cuts[0])
    return defects


def by_cause(counts: Array) -> dict[str, int]:
    """Counts indexed by Defect, under the names of those that occurred."""
    return {defect.name.lower(): int(counts[defect]) for defect in Defect if defect and counts[defect]}
