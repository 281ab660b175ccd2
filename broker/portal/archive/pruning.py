"""Forgetting: why objects were skipped, after 30 days, and all else only if `archive.keep_days` says so."""

from collections.abc import Iterator

import sqlalchemy as sa

from broker.portal.archive.database import Database
from broker.portal.archive.schema import CURVE_PIECES, LATEST, PASSES, RECORDS, SKIPS, of_object
from broker.portal.dates import DAY_MS

SKIP_DAYS = 30
_ROWS_AT_ONCE = 5000


def prune(database: Database, keep_days: float | None, now_ms: int) -> Iterator[None]:
    """A short transaction with each step, so that the journal can be read in between."""
    yield from _prune_skips(database, now_ms - SKIP_DAYS * DAY_MS)
    if keep_days:
        before_ms = now_ms - round(keep_days * DAY_MS)
        yield from _prune_records(database, before_ms)
        yield from _prune_curves(database, before_ms)


def _prune_skips(database: Database, before_ms: int) -> Iterator[None]:
    key, start = SKIPS.c.search_key, ""
    while True:
        with database.writing() as connection:
            stop = connection.scalar(
                sa.select(key).where(key > start).order_by(key).offset(10 * _ROWS_AT_ONCE)
            )
            old = sa.delete(SKIPS).where(key >= start, SKIPS.c.published_ms < before_ms)
            connection.execute(old if stop is None else old.where(key < stop))
        yield
        if (start := stop) is None:
            return


def _prune_records(database: Database, before_ms: int) -> Iterator[None]:
    for ids in _old_rows(database, RECORDS, before_ms):
        with database.writing() as connection:
            objects = sa.select(RECORDS.c.object_id).where(RECORDS.c.id.between(*ids))
            passes = PASSES.c.object_id.in_(objects) & PASSES.c.record.between(*ids)
            connection.execute(sa.delete(PASSES).where(passes))
            for table in (LATEST, RECORDS):
                connection.execute(sa.delete(table).where(table.c.id.between(*ids)))
        yield


def _prune_curves(database: Database, before_ms: int) -> Iterator[None]:
    """A curve is kept whole for as long as it grows or has a record."""
    pieces, others = CURVE_PIECES.c, CURVE_PIECES.alias()
    for ids in _old_rows(database, CURVE_PIECES, before_ms):
        with database.writing() as connection:
            grows = sa.exists().where(
                of_object(connection, others, pieces.object_id), others.c.published_ms >= before_ms
            )
            has_record = sa.exists().where(of_object(connection, RECORDS, pieces.object_id))
            connection.execute(sa.delete(CURVE_PIECES).where(pieces.id.between(*ids), ~has_record, ~grows))
        yield


def _old_rows(database: Database, table: sa.Table, before_ms: int) -> Iterator[tuple[int, int]]:
    """The first and last ids of stretches of rows, up to the first row that is not old."""
    c, last = table.c, 0
    while True:
        with database.reading() as connection:
            following = sa.select(c.id, c.published_ms).where(c.id > last).order_by(c.id).limit(_ROWS_AT_ONCE)
            rows = connection.execute(following).all()
        old = next((index for index, row in enumerate(rows) if row.published_ms >= before_ms), len(rows))
        if old:
            last = rows[old - 1].id
            yield rows[0].id, last
        if old < _ROWS_AT_ONCE:
            return
