"""Light curves inside the cells of a table, as flat tables: lists, structs of lists, lists of structs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.core.context import CONTEXT_FIELDS
from broker.files.photometry.columns import candidates, needed_names, plain, used_names
from broker.files.photometry.raw_table import RawTable

_INHERITED = (
    "object_id",
    "band",
    "zp",
    "system",
    "unit",
    "telescope",
    *(each.name for each in CONTEXT_FIELDS),
)
# In the objects of TNS and SkyPortal, whose redshifts come with a spectroscopic type.
_CLASSIFIED = {"objecttype", "nameprefix", "classifications", "spectra", "redshifthistory", "redshiftorigin"}
_ITEMS_ONLY = {"empty_as_null": False, "keep_nulls": False}
_PART_OF_A_CURVE = re.compile("det|source|cand|forced|limit|hist|phot|curve|alert", re.I)


class Unnested(NamedTuple):
    photometry: list[RawTable]
    objects: list[RawTable]  # a row for each, even if it has no point


class _Level(NamedTuple):
    frame: pl.DataFrame
    outer: pl.DataFrame  # what the levels around it say of each row
    rows: Array  # of the whole table
    name: str = ""
    of_several: bool = False

    def inside(self, frame: pl.DataFrame, name: str, lengths: pl.Series | None = None) -> "_Level":
        if lengths is None:
            return self._replace(frame=frame, name=name)
        parents = np.repeat(np.arange(len(lengths)), lengths.fill_null(0).to_numpy())
        outer = self.outer[parents] if self.outer.width else self.outer
        return _Level(frame, outer, self.rows[parents], name, self.of_several or len(lengths) > 1)


def unnest(table: RawTable) -> Unnested | None:
    """None if no cell holds photometry."""
    if not any(dtype.is_nested() for dtype in table.frame.dtypes):
        return None
    found = Unnested([], [])
    _search(table, _Level(table.frame, pl.DataFrame(), np.arange(table.frame.height)), found)
    # Without a band, a table is likelier a spectrum or a summary. If it is the only one, say what it lacks.
    photometry = [part for part in found.photometry if "band" in part.roles] or found.photometry
    return Unnested(photometry, found.objects) if photometry else None


def _search(table: RawTable, level: _Level, found: Unnested) -> None:
    columns = [_simplified(column) for column in level.frame]
    own = pl.DataFrame([column for column in columns if not column.dtype.is_nested()])
    is_photometry = bool(needed_names(own.columns))
    before = len(found.photometry)
    around = level._replace(outer=_for_inner_levels(own, level))
    inner_levels = list(_inner_levels(table, around, columns, with_structs=not is_photometry))
    for inner in inner_levels:
        _search(table, inner, found)
    inside = found.photometry[before:]
    if sum(not _PART_OF_A_CURVE.search(part.part) for part in inside) > 1:
        found.photometry[before:] = [replace(part, of_several=True) for part in inside]
    if is_photometry or (not inside and _has_points(own.columns)):
        found.photometry.append(_flat(table, level, _with_outer(own, level)))
    elif inside and _names_the_objects(objects := _flat(table, level, own), inside[0]):
        found.objects.append(objects)


def _simplified(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Array):
        return column.arr.to_list()
    # TNS gives a filter, a unit or a telescope as its number and its name.
    if isinstance(column.dtype, pl.Struct) and "name" in column.struct.fields:
        is_word = candidates([column.name]).keys() & {"band", "unit", "telescope"}
        return column.struct.field("name").alias(column.name) if is_word else column
    return column


def _has_points(names: list[str]) -> bool:
    roles = candidates(names).keys()
    return "mjd" in roles and bool(roles & {"flux", "mag", "limit"})


def _inner_levels(
    table: RawTable, level: _Level, columns: list[pl.Series], with_structs: bool
) -> Iterator[_Level]:
    lists = {}
    for column in columns:
        if isinstance(column.dtype, pl.Struct) and with_structs:
            yield level.inside(column.struct.unnest(), column.name)
        elif isinstance(column.dtype, pl.List) and isinstance(column.dtype.inner, pl.Struct):
            yield level.inside(column.explode(**_ITEMS_ONLY).struct.unnest(), column.name, column.list.len())
        elif isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested():
            lists[column.name] = column
    if _has_points(list(lists)):
        frame = pl.DataFrame([lists[name] for name in used_names(lists)])
        lengths, *others = frame.select(pl.all().list.len().fill_null(0))
        for other in others:
            for row in np.flatnonzero(other.to_numpy() != lengths.to_numpy())[:1]:
                place = replace(table, origin=table.locate(int(level.rows[row])))
                raise place.error(f"the lists {lengths.name!r} and {other.name!r} differ in length")
        yield level.inside(frame.select(pl.all().explode(**_ITEMS_ONLY)), level.name, lengths)


def _for_inner_levels(own: pl.DataFrame, level: _Level) -> pl.DataFrame:
    roles = candidates(own.columns)
    if _CLASSIFIED.intersection(map(plain, level.frame.columns)):
        roles = {role: columns for role, columns in roles.items() if not role.startswith("redshift")}
    said = own.select(column.name for role in _INHERITED for column in roles.get(role, []))
    # Out here an `id` is no row number.
    said = said.rename(
        {name: "object_id" for name, alias, _ in roles.get("object_id", [])[:1] if alias == "id"}
    )
    return _filled(said, level.outer)


def _with_outer(own: pl.DataFrame, level: _Level) -> pl.DataFrame:
    for name, alias, _ in candidates(own.columns).get("object_id", []):
        has_outer_id = "object_id" in candidates(level.outer.columns)
        if alias == "id" and has_outer_id and pl.DataFrame([level.rows, own[name]]).is_unique().all():
            own = own.drop(name)
    return _filled(own, level.outer)


def _filled(own: pl.DataFrame, outer: pl.DataFrame) -> pl.DataFrame:
    """With the outer columns for the roles that it lacks."""
    filled = candidates(own.columns)
    names = [
        column.name
        for role, columns in candidates(outer.columns).items()
        if role not in filled
        for column in columns
    ]
    return pl.DataFrame([*own, *(outer[name] for name in names if name not in own.columns)])


def _flat(table: RawTable, level: _Level, frame: pl.DataFrame) -> RawTable:
    def locate(row: int) -> str:
        item = row - int(np.searchsorted(level.rows, level.rows[row]))
        inside = f", {level.name or 'item'}[{item}]" if level.frame is not table.frame else ""
        return table.locate(int(level.rows[row])) + inside

    return replace(table, frame=frame, locate=locate, part=level.name, of_several=level.of_several)


def _names_the_objects(objects: RawTable, points: RawTable) -> bool:
    """The `name` around rows that have ids of their own is that of a collection."""
    if "object_id" not in objects.roles or "object_id" not in points.roles:
        return False
    first = points.cells("object_id").head(1).cast(pl.String)
    return first.is_in(objects.cells("object_id").cast(pl.String).implode()).all()
