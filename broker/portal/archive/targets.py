"""Lists of objects, each with its newest record."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from sqlalchemy import Connection

from broker.catalogues.sphere import chord_of, unit_vectors
from broker.errors import InputError, unknown
from broker.portal.archive.conditions import as_sql, vocabulary
from broker.portal.archive.database import greatest, is_sqlite, selective
from broker.portal.archive.schema import LATEST, PASSES, RECORDS, of_object, search_key
from broker.portal.archive.streams import Stream
from broker.portal.archive.tables import TABLE_ROWS, as_table
from broker.portal.dates import Date, parse_date
from broker.portal.positions import Cone, parse_cone
from broker.portal.tonight import USUAL_MAX_AIRMASS, Night, night_at
from broker.records.conditions import field_named, parse_conditions, tests_of

_FEW_PASSES = 5000
_UNIT = LATEST.c.unit_x, LATEST.c.unit_y, LATEST.c.unit_z


class Query(NamedTuple):
    """As it was typed. docs/portal.md says what each part means."""

    where: str | Sequence[str] = ()
    filter: str | None = None
    since: Date | None = None
    until: Date | None = None
    near: Sequence[str | float] | None = None
    site: str | None = None
    night: Date | None = None
    max_airmass: float | None = None
    sort: str | None = None
    model: str | None = None


class TargetList:
    """A query that is checked and ready to run. Raises InputError for one that could not work."""

    def __init__(self, connection: Connection, stream: Stream, query: Query) -> None:
        self._connection, self._stream = connection, stream
        self._tests: list[sa.ColumnElement[bool]] = [LATEST.c.stream == stream.id]
        self._extras: dict[str, sa.ColumnElement[Any]] = {}
        self.night: Night | None = None
        self.fields: list[str] = []  # that the query names
        if query.where:
            condition = parse_conditions(query.where, vocabulary(stream))
            self._tests.append(as_sql(condition, stream, LATEST))
            self.fields += [test.field for test in tests_of(condition)]
        since = -math.inf if query.since is None else parse_date(query.since, "since")
        until = math.inf if query.until is None else parse_date(query.until, "until")
        if since > until:
            raise InputError("`since` is later than `until`.")
        if query.filter:
            self._add_filter(query.filter, since, until)
        else:
            self._add_dates(since, until)
        if query.near is not None:
            self._add_cone(parse_cone(query.near))
        if query.site:
            self._add_site(night_at(query.site, query.night), query.max_airmass)
        elif query.night is not None or query.max_airmass is not None:
            raise InputError("A night or an airmass needs a site.")
        sort = query.sort or ("separation_arcsec" if query.near is not None else "-newest")
        self.sort, self._order = self._ordering(str(sort))
        self.fields.append(self.sort.removeprefix("-"))

    def count(self, most: int | None = None) -> int:
        matches = sa.select(LATEST.c.id).where(*self._tests).limit(most).subquery()
        return self._connection.execute(sa.select(sa.func.count()).select_from(matches)).scalar_one()

    def tables(self, limit: int | None = None, offset: int = 0) -> Iterator[pl.DataFrame]:
        """At least one, which may be empty."""
        ids = self._ids(limit, offset)
        extras = [value.label(name) for name, value in self._extras.items()]
        for start in range(0, len(ids) or 1, TABLE_ROWS):
            part = ids[start : start + TABLE_ROWS]
            select = sa.select(LATEST.c.id, *self._stream.columns(LATEST), *extras)
            rows = {row[0]: row[1:] for row in self._connection.execute(select.where(LATEST.c.id.in_(part)))}
            yield self._finished(as_table([rows[each] for each in part], self._stream, self._extras))

    def _ids(self, limit: int | None, offset: int) -> list[int]:
        """Only ids are sorted. Unknown values come last, by a query of their own, so that indices serve."""
        value, descending = self._order
        number = LATEST.c.id
        matches = sa.select(number).where(*self._tests)
        can_be_null = self.sort.removeprefix("-") in self._stream.fields
        known = matches.where(value.is_not(None)) if can_be_null else matches
        known = known.order_by(*(each.desc() if descending else each for each in (value, number)))
        ids = list(self._connection.scalars(known.limit(limit and limit + offset)))
        if can_be_null and (limit is None or len(ids) < limit + offset):
            others = matches.where(value.is_(None)).order_by(number.desc())
            ids += self._connection.scalars(others.limit(limit and limit + offset - len(ids)))
        return ids[offset:]

    def _ordering(self, sort: str) -> tuple[str, tuple[sa.ColumnElement[Any], bool]]:
        """The sort in its proper spelling; and its value, with whether the largest comes first."""
        typed = sort.removeprefix("-")
        stream = self._stream
        descending = sort.startswith("-")
        values = {each: stream.column(LATEST, each) for each in stream.fields} | self._extras
        values["newest"] = LATEST.c.newest_alert
        if not (name := field_named(typed, values)):
            raise unknown("field to sort by", typed[:80], values)
        value = values[name]
        if isinstance(value.type, sa.Text) and not is_sqlite(self._connection):
            value = value.collate("C")
        return "-" * descending + name, (value, descending)

    def _add_dates(self, since: float, until: float) -> None:
        if since > -math.inf:
            self._tests.append(selective(self._connection, LATEST.c.newest_alert >= since))
        if until < math.inf:
            own = of_object(self._connection, RECORDS, LATEST.c.object_id) & (
                RECORDS.c.stream == LATEST.c.stream
            )
            between = sa.exists().where(own, RECORDS.c.mjd >= since, RECORDS.c.mjd < until)
            at_an_end = (LATEST.c.newest_alert < until) | (LATEST.c.earliest_alert >= since)
            self._tests += [LATEST.c.earliest_alert < until, at_an_end | between]

    def _add_filter(self, name: str, since: float, until: float) -> None:
        """Few passes lead to their objects sooner; with many, it is quicker to try the objects in order."""
        chosen = PASSES.c.filter == name, PASSES.c.mjd >= since, PASSES.c.mjd < until
        own = sa.select(sa.func.max(PASSES.c.mjd)).where(*chosen, PASSES.c.object_id == LATEST.c.object_id)
        self._extras["passed_mjd"] = passed = own.scalar_subquery()
        objects = self._connection.scalars(
            sa.select(PASSES.c.object_id).where(*chosen).limit(_FEW_PASSES)
        ).all()
        if len(objects) < _FEW_PASSES:
            keys = sa.select(LATEST.c.id).where(
                LATEST.c.search_key.in_(sorted(set(map(search_key, objects))))
            )
            self._tests.append(LATEST.c.id.in_(keys.correlate(None)))
        self._tests += [LATEST.c.newest_alert >= since] * (since > -math.inf) + [passed.is_not(None)]

    def _add_cone(self, cone: Cone) -> None:
        centre = unit_vectors(cone.ra, cone.dec).tolist()
        gaps = [axis - value for axis, value in zip(_UNIT, centre, strict=True)]
        self._extras["separation_arcsec"] = square = sum((gap * gap for gap in gaps[1:]), gaps[0] * gaps[0])
        in_zones = LATEST.c.zone.in_(cone.zones)
        boxes = [sa.select(LATEST.c.id).where(in_zones, LATEST.c.ra.between(*ras)) for ras in cone.ra_ranges]
        inside = LATEST.c.id.in_(sa.union_all(*(box.correlate(None) for box in boxes)))
        self._tests += [inside, square <= chord_of(cone.arcsec) ** 2]

    def _add_site(self, night: Night, max_airmass: float | None) -> None:
        self.night = night
        self._max_airmass = USUAL_MAX_AIRMASS if max_airmass is None else max_airmass
        if not 1 <= self._max_airmass <= 40:
            raise InputError("The largest airmass is between 1 and 40.")
        sines = [_UNIT[0] * x + _UNIT[1] * y + _UNIT[2] * z for x, y, z in night.zeniths[::2].tolist()]
        highest = greatest(self._connection, sines)
        self._extras["airmass"] = -highest  # in the same order
        self._tests.append(highest >= 1 / self._max_airmass)

    def _finished(self, table: pl.DataFrame) -> pl.DataFrame:
        """SQLite may have no trigonometry, so the values that were good for sorting get their units here."""
        if "separation_arcsec" in table:
            half_chord = (pl.col("separation_arcsec").sqrt() / 2).clip(0, 1)
            table = table.with_columns((half_chord.arcsin().degrees() * 7200).round(3))
        if self.night:
            mjds = self.night.mjds
            sines = self.night.zeniths @ unit_vectors(table["ra"].to_numpy(), table["dec"].to_numpy())
            table = table.with_columns(
                airmass=(-1 / pl.col("airmass")).round(3),
                best_mjd=pl.Series(mjds[sines.argmax(axis=0)].round(4)),
                hours_up=pl.Series(np.round(24 * np.ptp(mjds) * (sines >= 1 / self._max_airmass).mean(0), 1)),
            )
        return table
