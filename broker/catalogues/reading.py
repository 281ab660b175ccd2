"""A catalogue's file as blocks of positions, ids and redshifts."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.catalogues.settings import Catalogue
from broker.core.arrays import Array
from broker.core.context import CONTEXT_FIELDS
from broker.errors import InputError, unknown
from broker.features.shape.measure import luminosity_distance_pc
from broker.files.formats.detect import read_files
from broker.files.photometry.angles import read_angles
from broker.files.photometry.columns import ColumnName, parse_column, plain
from broker.files.photometry.raw_table import RawTable
from broker.kernels.jit import uncompiled

log = logging.getLogger(__name__)

_LARGEST_REDSHIFT = next(field.valid[1] for field in CONTEXT_FIELDS if field.name == "redshift")
_KINDS_OF_ROW = ("target", "source", "star", "galaxy", "host", "sn", "transient", "identifier")
_POSITION_NAMES = {
    "ra": re.compile("(ra|alpha)(j?2000)?(deg|hms|hours?|hrs?|str)?"),
    "dec": re.compile("(dec?|delta)(j?2000)?(deg|dms|str)?"),
}
_MPC_PER_UNIT = {"pc": 1e-6, "kpc": 1e-3, "gpc": 1e3}


class CatalogueBlock(NamedTuple):
    ra: Array
    dec: Array
    redshift: Array | None  # NaN where unknown. These three are None without such a column
    redshift_err: Array | None
    ids: pl.Series | None  # text or integers


@dataclass(frozen=True)
class _OneColumn(RawTable):
    """A table in which the user has chosen the column, whatever the role."""

    name: str = ""

    def column(self, role: str) -> ColumnName:
        return parse_column(self.name)


def read_blocks(settings: Catalogue) -> Iterator[CatalogueBlock]:
    """Leaves out rows without a position. Raises InputError for what cannot be one."""
    tables = placed = unplaced = 0
    columns = settings.id or "name", settings.ra or "ra", settings.dec or "dec"
    for table, _ in read_files([settings.file], all_keys=True, columns=columns):
        if not isinstance(table, RawTable):
            raise InputError(f"{settings.file} holds light curves, and not a table of positions.")
        ra, dec = _degrees(table, "ra", settings.ra), _degrees(table, "dec", settings.dec)
        keep = ~np.isnan(ra + dec)
        name = settings.id or _id_column(table)
        ids = _ids(_alone(table, name)).filter(keep) if name else None
        redshift = _redshifts(table, settings)[keep] if settings.redshift or settings.distance_mpc else None
        errors = settings.redshift_err
        error = _positive(table, errors)[keep] if isinstance(errors, str) else None
        yield CatalogueBlock(ra[keep], dec[keep], redshift, error, ids)
        tables, placed = tables + 1, placed + keep.sum()
        unplaced += 0 if keep.all() else _filled_rows(table.frame.filter(~keep))
    if not tables or (unplaced and not placed):
        raise InputError(f"{settings.file} has no row with a position.")
    if unplaced:
        log.warning("Left out %d rows of %s, which have no position.", unplaced, settings.file)


def _filled_rows(frame: pl.DataFrame) -> int:
    texts = pl.col(pl.String).str.contains(r"\S")
    others = pl.exclude(pl.String).is_not_null()
    return int(frame.select(pl.any_horizontal(texts, others)).to_series().sum())


def _alone(table: RawTable, name: str) -> RawTable:
    names = [each for each in table.frame.columns if each == name] or [
        each for each in table.frame.columns if plain(each) == plain(name)
    ]
    if len(names) != 1:
        raise InputError(f"{table.origin}: {unknown('column', name, table.frame.columns)}")
    return _OneColumn(**{each.name: getattr(table, each.name) for each in fields(RawTable)}, name=names[0])


def _ids(table: RawTable) -> pl.Series:
    cells = table.cells("object_id")
    return (
        cells
        if cells.dtype.is_integer()
        else table.object_ids().str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
    )


def _id_column(table: RawTable) -> str | None:
    names = table.frame.columns
    usual = [column.name for column in table.roles.get("object_id", [])]
    alike = [name for name in names if re.search(r"(?i:[_ ]id|name|designation)$|[a-z]I[dD]$", name.strip())]
    alike += [name for name in names if plain(name) in _KINDS_OF_ROW]
    return next(iter([name for name in names if plain(name) == "id"] + usual + alike), None)


def _degrees(table: RawTable, role: str, name: str | None) -> Array:
    usual = [column.name for column in table.roles.get(role, [])]
    alike = [
        each for each in table.frame.columns if _POSITION_NAMES[role].fullmatch(parse_column(each).alias)
    ]
    if not (name := name or next(iter(usual + alike), None)):
        raise table.error(
            f"no column gives {role}. Name one with `{role}:`, from {', '.join(table.frame.columns[:50])}"
        )
    table = _alone(table, name)
    degrees = read_angles(table, role)
    low, high = (-180, 360) if role == "ra" else (-90, 90)
    degrees = np.where(np.isin(degrees, (-999, -9999)), np.nan, degrees)
    table.refuse(pl.Series((degrees < low) | (degrees > high)), role, f"is not from {low} to {high} degrees")
    return degrees


def _positive(table: RawTable, name: str | None) -> Array:
    """A value that is not above 0 is a catalogue's way to say that it has none."""
    if name is None:
        return np.full(table.frame.height, np.nan)
    values = _alone(table, name).numbers("value").to_numpy()
    return np.where((values > 0) & (values < np.inf), values, np.nan)


def _redshifts(table: RawTable, settings: Catalogue) -> Array:
    redshift = _positive(table, settings.redshift)
    beyond = redshift > _LARGEST_REDSHIFT
    if len(np.unique(redshift[beyond])) > 2 or (beyond.any() and beyond.all()):  # more than 99 and 9999
        cause = "is no redshift. For a distance, use `distance_mpc` in place of `redshift`"
        _alone(table, str(settings.redshift)).refuse(pl.Series(beyond), "value", cause)
    redshift[beyond] = np.nan
    if settings.distance_mpc:
        unit = _alone(table, settings.distance_mpc).unit("value").lower()
        parsecs = _positive(table, settings.distance_mpc) * _MPC_PER_UNIT.get(unit, 1) * 1e6
        grid = np.geomspace(1e-6, _LARGEST_REDSHIFT, 2000)
        implied = np.interp(parsecs, uncompiled(luminosity_distance_pc)(grid), grid, left=0, right=np.nan)
        redshift = np.where(np.isnan(redshift), implied, redshift)
    return redshift
