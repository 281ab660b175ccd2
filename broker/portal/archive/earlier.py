"""Storing what was published before there was a journal, as the output and filter topics have it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from broker.core.arrays import Array
from broker.core.photometry import Curves
from broker.portal.archive.counting import OutcomeCounts
from broker.portal.archive.database import Database
from broker.portal.archive.schema import DELIVERIES, PASSES, PROGRESS, RECORDS, of_object
from broker.portal.archive.storing import Ids, store_points, store_records
from broker.portal.archive.streams import read_streams
from broker.portal.archive.tables import NO_STREAM
from broker.portal.dates import HOUR_MS, now_ms
from broker.portal.journal.entries import (
    KINDS,
    OutcomesEntry,
    Packed,
    PackedColumn,
    PointsEntry,
    RecordsEntry,
)
from broker.records.fields import RECORD_FIELDS


class EarlierRecord(NamedTuple):
    offset: int
    published_ms: int
    fields: dict[str, Any]


def store_earlier_records(
    database: Database, source: str, records: Sequence[EarlierRecord], survey: str, bands: Sequence[str]
) -> None:
    """Of one partition, which `source` names. They count as their nights' only alerts."""
    with _once(database, source, records) as (connection, new, ids):
        entries, counts = [], OutcomeCounts({}, {})
        for (model, _), alike in groupby(
            new, lambda each: (each.fields["model"], each.published_ms // HOUR_MS)
        ):
            _, times, rows = zip(*alike, strict=True)
            classes, columns = list(rows[0]["probabilities"]), list(_columns(rows))
            entries.append(
                (times[-1], RecordsEntry("", model, classes, survey, list(bands), len(rows), columns, [], []))
            )
        store_records(connection, entries, ids)
        reasons, no_ids = Packed.of(np.zeros(len(new), "u1")), Packed.of(np.empty(0, "S1"))
        mjds = Packed.of(np.array([each.fields["mjd"] for each in new]))
        for inputs in (None, list[str]()):  # as the scorer and the router would have told it
            counts.add(OutcomesEntry(reasons, mjds, no_ids, inputs), 0)
        counts.store(connection, 0)


def store_earlier_passes(
    database: Database, source: str, records: Sequence[EarlierRecord], name: str
) -> None:
    """After their records. Nobody is notified of them."""
    with _once(database, source, records) as (connection, new, ids):
        stream = read_streams(connection).get("", NO_STREAM)
        for _, _, fields in new:
            same = (
                stream.column(RECORDS, "alert_id") == fields["alert_id"],
                of_object(connection, RECORDS, fields["object_id"]),
            )
            if record := connection.scalar(sa.select(RECORDS.c.id).where(*same)):
                explained = fields.get("explanation") and {"explanation": fields["explanation"]}
                row = (ids.take(1)[0], name, record, fields["object_id"], fields["mjd"])
                explanation = msgspec.json.encode(explained).decode() if explained else None
                connection.execute(sa.insert(PASSES).values((*row, explanation)))
        if new:
            connection.execute(sa.update(DELIVERIES).values(sent_to=ids.last, sending_to=None))


def store_curves(database: Database, object_ids: Array, curves: Curves) -> None:
    """Points that the archive has already do no harm."""
    with database.writing() as connection:
        ids = Ids(connection.execute(sa.select(PROGRESS.c.last_id)).scalar_one())
        entry = PointsEntry(Packed.of(object_ids), Packed.of(curves.lengths), curves.points.tobytes())
        store_points(connection, [(now_ms(), entry)], ids)
        connection.execute(sa.update(PROGRESS).values(last_id=ids.last))


@contextmanager
def _once(
    database: Database, source: str, records: Sequence[EarlierRecord]
) -> Iterator[tuple[Connection, list[EarlierRecord], Ids]]:
    """A transaction, and the records that no portal has stored. Once the journal is begun there are none."""
    with database.writing() as connection:
        progress = connection.execute(sa.select(PROGRESS)).one()
        ids = Ids(progress.last_id)
        start = progress.inputs.get(source, [0])[0]
        new = [each for each in records if each.offset >= start and progress.topic_id is None]
        yield connection, new, ids
        if new:
            inputs = progress.inputs | {source: [new[-1].offset + 1, now_ms()]}
            connection.execute(sa.update(PROGRESS).values(inputs=inputs, last_id=ids.last))


def _columns(rows: Sequence[dict[str, Any]]) -> Iterator[PackedColumn]:
    for field in RECORD_FIELDS:
        values = [row.get(field.name) for row in rows]
        if field.type == "probabilities":
            for name in rows[0][field.name]:
                chances = np.array([row[field.name][name] for row in rows], float)
                yield PackedColumn(f"p_{name}", "double", Packed.of(chances))
        elif field.compute and field.type == "string":
            yield PackedColumn(field.name, "text", Packed.of(np.arange(len(rows))), values)
        elif field.compute and field.is_number:
            numbers = np.array(values, float if field.type == "double" or None in values else int)
            yield PackedColumn(field.name, KINDS[field.type], Packed.of(numbers))
