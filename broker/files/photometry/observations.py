"""The rows of any table as points and context: the one place where loose input takes the internal form."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.alerts.cuts import Cuts, cuts_row
from broker.core.arrays import Array
from broker.core.context import CONTEXT_FIELDS, unknown_context
from broker.core.photometry import DETECTION, LIMIT, POINT, REJECTED, WITHDRAWN
from broker.core.quality import RUBIN_NUMBERS, Defect
from broker.core.sources import (
    EARLIEST_MJD,
    FAINTEST_MAG,
    JD_OF_MJD_ZERO,
    LATEST_MJD,
    TAI_MINUS_UTC_DAYS,
    is_usable,
    mjd_of_jd,
)
from broker.errors import InputError
from broker.files.photometry.angles import read_angles
from broker.files.photometry.bands import BandReader
from broker.files.photometry.brightness import FluxUnit, set_brightness
from broker.files.photometry.columns import ALIASES, plain
from broker.files.photometry.flags import read_flags
from broker.files.photometry.kinds import set_kinds
from broker.files.photometry.raw_table import RawTable
from broker.files.photometry.tally import Tally
from broker.kernels.jit import kernel, uncompiled
from broker.surveys import Survey, conventions_of

_METADATA_NAME = re.compile(
    "(?i:metadata)|(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:meta|label|host(gal)?|redshift)[sS]?(?![a-z])"
)
_TIME_SENTINELS = (0.0, -1.0, -9.0, -99.0, -777.0, -999.0, -9999.0, -99999.0)


class Observations(NamedTuple):
    """A row for each row of a table; `points` means nothing where `valid` is false."""

    object_ids: pl.Series
    points: Array
    valid: Array
    is_cut: Array  # such a row says nothing of its object either


def holds_photometry(table: RawTable) -> bool:
    """Whether a table is meant as light curves, even if it lacks a column."""
    roles = table.roles
    names = table.frame.columns
    if "last_mjd" in names and ("mjd" not in roles or "model" in names):  # records, with their newest point
        return False
    return ("mjd" in roles) + ("band" in roles) + ("flux" in roles or "mag" in roles) >= 2


def holds_metadata(table: RawTable) -> bool:
    """Its name must say so too, or an earlier table of features could pass for one."""
    named = _METADATA_NAME.search(Path(table.origin).name)
    return bool(named) and "object_id" in table.roles and not holds_photometry(table)


def _require(table: RawTable, *roles: str) -> None:
    for role in roles:
        if role not in table.roles:
            names = [name for name in ALIASES.get(role, "").split() if name != role]
            others = f" (or {', '.join(names[:3])}, ...)" if names else ""
            found = ", ".join(map(repr, table.frame.columns))[:300]
            needed = "object_id, mjd, band, and either flux, flux_err or mag, magerr"
            if role == "mjd" and "visit" in table.frame.columns:
                needed += ". Join the table with Rubin's Visit table, for its expMidptMJD"
            raise table.error(f"no column {role}{others} among {found}. Light curves need {needed}")


def _holds_only_limits(table: RawTable) -> bool:
    """Such as ALeRCE's non-detections. A measurement under an unknown name must not pass for a limit."""
    measures = [name for name in table.frame.columns if re.search("mag|flux|jy", plain(name))]
    return "limit" in table.roles and all(re.search("lim|zp|sys|nr$", plain(name)) for name in measures)


def ids_of_objects(table: RawTable) -> tuple[pl.Series, Array]:
    """The ids, and the rows that have none because Rubin gave them to no object, as it does asteroids."""
    ids = table.object_ids()
    is_rubin = table.column("object_id").alias == "diaobjectid"
    if not is_rubin and "asteroid_id" not in table.roles:
        return ids, np.zeros(len(ids), bool)
    objectless = (ids == "0").fill_null(True).to_numpy()
    if not is_rubin:
        asteroids = table.integers("asteroid_id")
        objectless = (asteroids != 0) & (objectless | (asteroids == table.integers("object_id")))
    return ids.set(pl.Series(objectless), None) if objectless.any() else ids, objectless


class ObservationReader:
    def __init__(self, survey: Survey, unit: FluxUnit, cuts: Cuts | None, tally: Tally) -> None:
        if unit.zero_point is not None and not 0 < unit.zero_point < FAINTEST_MAG:
            raise InputError(
                f"The zero point {unit.zero_point} is not an AB magnitude, such as 27.5 or 31.4."
            )
        self._unit, self._cuts, self._tally = unit, cuts_row(cuts, False), tally
        self._bands = BandReader(survey)
        self._has_limits = conventions_of(survey).has_limits

    def read(self, table: RawTable) -> Observations:
        _require(table, "mjd", "band")
        if not table.roles.keys() & {"flux_err", "mag_err"} and not _holds_only_limits(table):
            _require(table, *(["mag_err"] if "mag" in table.roles else ["flux", "flux_err"]))
        points = np.zeros(table.frame.height, POINT)
        points["mjd"] = _read_times(table)
        points["band"], is_other, marks = self._bands.read(table)
        own = table.without(is_other) if is_other.any() else table
        set_brightness(points, own, self._unit, self._has_limits, self._tally)
        set_kinds(points, own)
        if marks.any():
            points["kind"] |= marks
        valid = _usable(points)
        (object_ids, objectless) = ids_of_objects(table)
        nameless = object_ids.is_null().to_numpy()
        table.refuse(
            pl.Series(nameless & valid & ~objectless), "object_id", "is empty. Every row needs its id"
        )
        self._leave_out("no_object_id", objectless & valid, table, "object_id")
        self._leave_out(Defect.OTHER_BAND.name.lower(), is_other, table, "band")
        # A limit has no source to judge, unless it stands in for forced photometry that failed.
        is_limit = valid & (points["kind"] - marks == LIMIT) & ~table.matches("procstatus", ".+")
        defects = self._judge(table, points, ~nameless & ~is_other & ~is_limit)
        is_cut = (defects != 0) | is_other
        self._tally.leave_out(Defect.MISSING.name.lower(), ~valid & ~is_cut & ~nameless, table.locate)
        valid &= ~is_cut & ~nameless
        # A bad source goes on, to cancel the other reports of its exposure, even if its values were erased.
        if defects.any():
            is_bad_source = (defects != 0) & ((points["kind"] - marks == DETECTION) | (points["rank"] > 0))
            for name, value in {"flux": 0, "flux_err": 1, "kind": DETECTION}.items():
                points[name][is_bad_source] = value
            standings = np.where(defects == Defect.WITHDRAWN, WITHDRAWN, REJECTED) * is_bad_source
            points["rank"] |= standings.astype(np.uint32)
            valid |= is_bad_source & _usable(points)
        return Observations(object_ids, points, valid, is_cut)

    def finish(self) -> None:
        if self._bands.first_other and not self._bands.has_own:
            raise InputError(f"{self._bands.first_other} {self._bands.not_a_band}.")

    def _leave_out(self, cause: str, rows: Array, table: RawTable, role: str) -> None:
        self._tally.leave_out(cause, rows, lambda row: f"{table.locate(row)}, with {table.quote(role, row)}")

    def _judge(self, table: RawTable, points: Array, judged: Array) -> Array:
        flags = read_flags(table, points["mjd"], self._cuts)
        defects: Array = flags.defects() * judged
        for defect in map(Defect, np.unique(defects[defects != 0])):
            self._tally.leave_out(
                defect.name.lower(), defects == defect, partial(flags.describe, defect=defect)
            )
        return defects


@kernel
def _usable(points: Array) -> Array:
    usable = np.empty(len(points), np.bool_)
    for row in range(len(points)):
        usable[row] = is_usable(points[row])
    return usable


def read_context(table: RawTable) -> Array | None:
    """A CONTEXT for each row, with its sentinels still in it. None if the table has no such column."""
    fields = [field for field in CONTEXT_FIELDS if field.name in table.roles]
    if not fields:
        return None
    context = unknown_context(table.frame.height)
    for name, kind, unit, *_ in fields:
        if kind == "string":
            context[name] = table.words(name).fill_null("").cast(pl.Binary).to_numpy()
        elif name in RUBIN_NUMBERS:  # others use the name for a word
            context[name] = table.numbers_if_any(name)
        else:
            context[name] = read_angles(table, name) if unit == "deg" else table.numbers(name)
    return context


def _read_times(table: RawTable) -> Array:
    """MJD from MJD or JD, whose ranges are far apart; NaN where missing."""
    times = table.numbers("mjd").to_numpy()
    alias = table.column("mjd").alias
    is_jd = (times > JD_OF_MJD_ZERO) & (times <= JD_OF_MJD_ZERO + LATEST_MJD)
    if is_jd.any():
        if table.cells("mjd").dtype == pl.Float32:
            raise table.error("a JD in 32 bits is rounded to a quarter of a day. Store times in 64 bits")
        times = np.where(is_jd, uncompiled(mjd_of_jd)(np.where(is_jd, times, 0)), times)
    usable = (times >= EARLIEST_MJD) & (times <= LATEST_MJD)
    if "jd" in alias and "mjd" not in alias:
        cause = "is not a full JD, and its offset is unknown. If it is an MJD, name the column mjd"
        table.refuse(pl.Series(usable & ~is_jd), "mjd", cause)
    if not usable.all():
        wrong = ~usable & np.isfinite(times) & ~np.isin(times, _TIME_SENTINELS)
        table.refuse(pl.Series(wrong), "mjd", "is neither an MJD nor a JD between the years 1900 and 2100")
        times = np.where(usable, times, np.nan)
    is_tai = alias.endswith("tai") or alias == "expmidptmjd" or table.is_alerce_rubin
    return times - TAI_MINUS_UTC_DAYS if is_tai else times
