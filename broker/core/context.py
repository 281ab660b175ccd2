"""What is known of an object besides its points. `CONTEXT_FIELDS` is the one place that declares it.

A CONTEXT row is made of 8-byte cells: one for a number, which is NaN if unknown, and several for a text,
which is empty if unknown. Kernels that do not care which field is which work on the cells. Stored data
name each cell by a tag, so a new field needs no new format.
"""

from enum import IntEnum
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np

from broker.core.arrays import Array
from broker.core.sources import EARLIEST_MJD, LATEST_MJD
from broker.kernels.jit import inline, kernel

CELL_BYTES, TEXT_BYTES = 8, 32


class Merge(IntEnum):
    """Which of two known values an object keeps. Ties go by value, so the order of arrival never matters."""

    NEWEST = 0  # that of the later alert
    SUREST = 1  # that with the smaller error, which is the next field; then the newest
    LEAST = 2
    GREATEST = 3
    FOLLOWS = 4  # that of the report which won the field above; unknown without that field


class ContextField(NamedTuple):
    name: str
    type: Literal["double", "float", "string"]
    unit: str
    meaning: str
    valid: tuple[float, float]  # a number outside is a sentinel for "unknown"
    merge: Merge
    columns: str = ""  # its names in tables, the preferred first, in lower case and without punctuation
    native_name: str = ""  # in native alerts, if it differs


# No spectroscopic or simulated redshift belongs among the names of `redshift`.
# New fields go at the end, and none is renamed: stored data and native alerts rely on both.
CONTEXT_FIELDS = (
    ContextField("ra", "double", "deg", "Right ascension", (0, 360), Merge.NEWEST,
                 "ra radeg meanra ramean coordra antra raj2000 raicrs rightascension"),
    ContextField("dec", "double", "deg", "Declination", (-90, 90), Merge.NEWEST,
                 "dec decl decdeg meandec decmean coorddec antdec dej2000 decj2000 deicrs dedeg declination"),
    ContextField(
        "redshift", "float", "", "The host's photometric redshift; 0 means Galactic", (0, 20), Merge.SUREST,
        "hostgalphotoz hostgalzphot hostgalaxyphotoz redshift photoz zphot", "host_photoz",
    ),
    ContextField(
        "redshift_err", "float", "", "The error of the redshift", (0, 8), Merge.FOLLOWS, "", "host_photoz_err"
    ),
    ContextField("mwebv", "float", "mag", "The Milky Way's E(B-V)", (0, 90), Merge.NEWEST, "mwebv ebv"),
    ContextField("host_arcsec", "float", "arcsec", "The distance to the nearest reference source",
                 (0, 3600), Merge.NEWEST, "hostarcsec distnr"),
    ContextField("host_mag", "float", "mag", "That source's magnitude, in the band of the alert",
                 (1, 40), Merge.FOLLOWS, "hostmag magnr"),
    ContextField("star_score", "float", "", "How star-like the nearest catalogued source is",
                 (0, 1), Merge.NEWEST, "starscore sgscore1"),
    ContextField("star_arcsec", "float", "arcsec", "The distance to that source",
                 (0, 3600), Merge.FOLLOWS, "stararcsec distpsnr1"),
    ContextField("known_as", "string", "", "The name that a broker has matched the object to",
                 (0, 0), Merge.NEWEST, "knownas"),
    ContextField("known_type", "string", "", "The type that a broker gives it. No model ever sees this",
                 (0, 0), Merge.NEWEST, "knowntype"),
    ContextField("first_mjd", "double", "MJD", "The first detection, by the alert that dates it latest",
                 (EARLIEST_MJD, LATEST_MJD), Merge.GREATEST),
    ContextField("template_flux", "float", "nJy", "The flux at this place in the template image",
                 (-1e5, 1e11), Merge.NEWEST, "templateflux"),
    ContextField("reliability", "float", "", "The mean of the survey's scores that the sources are real",
                 (0, 1), Merge.NEWEST, "reliability"),
    ContextField("extendedness", "float", "", "The mean of the sources' extendedness; a point has 0",
                 (0, 1), Merge.NEWEST, "extendedness"),
)  # fmt: skip

CONTEXT = np.dtype(
    [(field.name, f"S{TEXT_BYTES}" if field.type == "string" else "<f8") for field in CONTEXT_FIELDS]
)
# As version 1 of routed alerts and snapshots had it.
CONTEXT_1 = np.dtype(
    [("ra", "<f8"), ("dec", "<f8"), ("redshift", "<f4"), ("redshift_err", "<f4"), ("mwebv", "<f4")]
)
N_CELLS = CONTEXT.itemsize // CELL_BYTES
# The owner of each cell, and which of the owner's cells it is.
CELL_FIELDS = [
    (field, part) for field in CONTEXT_FIELDS for part in range(CONTEXT[field.name].itemsize // CELL_BYTES)
]
TAGS = np.array([crc32(f"{field.name}/{part}".encode()) for field, part in CELL_FIELDS], np.uint32)
IS_TEXT = np.array([field.type == "string" for field, _ in CELL_FIELDS])
BLANK = np.where(IS_TEXT, 0.0, np.nan)
IS_SINGLE = np.array([field.type == "float" for field, _ in CELL_FIELDS])
_LOW, _HIGH = np.array([field.valid for field, _ in CELL_FIELDS], float).T.copy()
_RULES = np.array([Merge.FOLLOWS if part else field.merge for field, part in CELL_FIELDS])
_FOLLOWS, _SUREST, _LEAST, _GREATEST = map(int, (Merge.FOLLOWS, Merge.SUREST, Merge.LEAST, Merge.GREATEST))
# For each cell, the one whose report it belongs to.
LEADERS = np.maximum.accumulate(np.where(_RULES == _FOLLOWS, 0, np.arange(N_CELLS)))
_RA = 0
_RA_SENTINELS = (-1.0, -9.0, -99.0)


def unknown_context(size: int) -> Array:
    return np.tile(BLANK, size).view(CONTEXT)


def cells_of(context: Array) -> Array:
    """The same memory as float64, [row, cell]."""
    return np.ndarray((len(context), N_CELLS), np.float64, context)


@inline
def is_known(value: float, cell: int) -> bool:
    return bool(np.float64(value).view(np.int64) != 0 if IS_TEXT[cell] else value == value)


@inline
def clean_row(cells: Array, row: int) -> None:
    """Make sentinels unknown, and round each number to its field's precision."""
    if -180 <= cells[row, _RA] < 0 and cells[row, _RA] not in _RA_SENTINELS:
        cells[row, _RA] += 360
    led = False
    for cell in range(N_CELLS):
        value = cells[row, cell]
        valid = is_known(value, cell) if IS_TEXT[cell] else _LOW[cell] <= value <= _HIGH[cell]
        led = led if _RULES[cell] == _FOLLOWS else valid
        if not (valid and led):
            cells[row, cell] = BLANK[cell]
        elif IS_SINGLE[cell]:
            cells[row, cell] = np.float32(value)


@inline
def _wins(new: Array, row: int, mjd: float, kept: Array, kept_mjd: float, slot: int, cell: int) -> bool:
    """Whether a known value replaces a known one."""
    rule, value, old = _RULES[cell], new[row, cell], kept[slot, cell]
    if rule in (_LEAST, _GREATEST) and value != old:
        return bool((value < old) == (rule == _LEAST))
    if rule == _SUREST:
        error, old_error = np.fmin(new[row, cell + 1], np.inf), np.fmin(kept[slot, cell + 1], np.inf)
        if error != old_error:
            return bool(error < old_error)
    if mjd != kept_mjd:
        return mjd > kept_mjd
    while True:
        bits = np.float64(new[row, cell]).view(np.int64)
        old_bits = np.float64(kept[slot, cell]).view(np.int64)
        cell += 1
        if bits != old_bits or cell == N_CELLS or _RULES[cell] != _FOLLOWS:
            return bool(bits < old_bits)


@inline
def merge_row(new: Array, row: int, mjd: float, kept: Array, reported: Array, slot: int) -> None:
    """Merge a report of this time into an object. `reported` has the time of each of its kept cells."""
    won = False
    for cell in range(N_CELLS):
        if _RULES[cell] != _FOLLOWS:
            won = is_known(new[row, cell], cell) and (
                not is_known(kept[slot, cell], cell)
                or _wins(new, row, mjd, kept, reported[slot, cell], slot, cell)
            )
        if won:
            kept[slot, cell], reported[slot, cell] = new[row, cell], mjd


@kernel
def merge_reports(new: Array, times: Array, slots: Array, kept: Array, reported: Array) -> None:
    """Clean each row of cells, and merge it into the object in its slot. A negative slot is no object."""
    for row in range(len(new)):
        if slots[row] >= 0:
            clean_row(new, row)
            merge_row(new, row, times[row], kept, reported, slots[row])
