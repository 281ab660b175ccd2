"""Taking the journal into the archive exactly once: the offset is stored in the rows' own transaction.

Any number of portals may write to one archive. Each leaves out what another has stored.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from broker.portal.archive.counting import OutcomeCounts
from broker.portal.archive.database import Database
from broker.portal.archive.schema import PROGRESS
from broker.portal.archive.storing import Ids, store_points, store_records
from broker.portal.dates import now_ms
from broker.portal.journal.entries import OutcomesEntry, PointsEntry, RecordsEntry, unpack

log = logging.getLogger(__name__)


class JournalMessage(NamedTuple):
    offset: int
    published_ms: int
    value: bytes


class Displaced(Exception):
    """The archive is not where its writer left it, as when it is restored from a backup."""


def reached(progress: sa.Row[Any], topic_id: str) -> int | None:
    """The next offset of a journal, if the archive has ever read that one."""
    if progress.topic_id == topic_id:
        return int(progress.next_offset)
    offset: int | None = progress.inputs.get(f"journal {topic_id}", [None])[0]
    return offset


def begin(database: Database, topic_id: str, kept: range, beyond: int | None = None) -> int:
    """The offset from which to read a journal that has these offsets. Notes a gap if some are gone.

    `beyond` is an offset that the archive had reached, and that the journal no longer does.
    """
    with database.writing() as connection:
        progress = connection.execute(sa.select(PROGRESS)).one()
        changes = dict[str, Any]()
        start = reached(progress, topic_id)
        if start is None or start < kept.start or start == beyond:
            if progress.published_ms:
                log.error(
                    "The archive may have a gap: the journal has been replaced, or has lost unread entries"
                )
                changes["lost_ms"] = now_ms()
            # Without an id, a journal that has become shorter is taken for a new one.
            start = kept.stop if topic_id and start is not None and start == beyond else kept.start
        if progress.topic_id not in (None, topic_id):  # a portal on another cluster may come back to it
            left = {f"journal {progress.topic_id}": [progress.next_offset, now_ms()]}
            changes["inputs"] = progress.inputs | left
        connection.execute(sa.update(PROGRESS).values(topic_id=topic_id, next_offset=start, **changes))
        return start


def store(database: Database, topic_id: str, span: range, messages: Sequence[JournalMessage]) -> int:
    """Store the committed messages of a span of offsets. Returns how many records were new."""
    with database.writing() as connection:
        progress = connection.execute(sa.select(PROGRESS)).one()
        if progress.topic_id != topic_id or progress.next_offset < span.start:
            raise Displaced
        if progress.next_offset >= span.stop:
            return 0
        changes: dict[str, Any] = {"next_offset": span.stop}
        ids = Ids(progress.last_id)
        counts = OutcomeCounts(progress.inputs, progress.arrivals)
        records, points = [], []
        for offset, published_ms, value in messages:
            if offset < progress.next_offset:
                continue
            entry, changes["published_ms"] = unpack(value), published_ms
            if isinstance(entry, RecordsEntry):
                records.append((published_ms, entry))
            elif isinstance(entry, PointsEntry):
                points.append((published_ms, entry))
            elif isinstance(entry, OutcomesEntry):
                counts.add(entry, published_ms)
            else:
                log.warning("Left out a message that snbroker did not write", extra={"offset": offset})
        if "published_ms" in changes:
            store_records(connection, records, ids)
            store_points(connection, points, ids)
            changes |= counts.store(connection, changes["published_ms"])
        connection.execute(sa.update(PROGRESS).values(changes | {"last_id": ids.last}))
        return sum(entry.size for _, entry in records)
