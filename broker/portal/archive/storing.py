"""Records, filter passes and points, from the journal into their tables."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby, repeat
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from broker.catalogues.sphere import unit_vectors
from broker.core.arrays import Array, offsets_of
from broker.core.photometry import POINT
from broker.portal.archive.database import among, append
from broker.portal.archive.schema import CURVE_PIECES, LATEST, PASSES, RECORDS, search_key
from broker.portal.archive.streams import Stream, admit, read_streams
from broker.portal.journal.entries import PackedColumn, PointsEntry, RecordsEntry
from broker.portal.positions import zones_of
from broker.records.fields import Choices, as_text

_LATEST_OWN = (
    "search_key",
    "earliest_alert",
    "newest_alert",
    "zone",
    "unit_x",
    "unit_y",
    "unit_z",
    "context",
)

Dated = tuple[int, RecordsEntry]  # with the time of publication


class Ids:
    """Hands out the numbers of new rows."""

    def __init__(self, last: int) -> None:
        self.last = last

    def take(self, count: int) -> range:
        self.last += count
        return range(self.last - count + 1, self.last + 1)


def store_records(connection: Connection, entries: Sequence[Dated], ids: Ids) -> None:
    streams = read_streams(connection)
    by_stream = sorted(entries, key=lambda dated: dated[1].stream)
    for _, alike in groupby(by_stream, lambda dated: _shape(dated[1])):
        run = list(alike)
        _store_run(connection, admit(connection, streams, run[0][1]), run, ids)


def store_points(connection: Connection, entries: Sequence[tuple[int, PointsEntry]], ids: Ids) -> None:
    """One piece for each object."""
    pieces: dict[str | None, list[bytes]] = {}
    for _, entry in entries:
        points, bounds = entry.points, (offsets_of(entry.lengths.array) * POINT.itemsize).tolist()
        for key, start, stop in zip(as_text(entry.object_ids.array), bounds, bounds[1:], strict=False):
            if stop > start:
                pieces.setdefault(key, []).append(points[start:stop])
    if pieces:
        rows = zip(ids.take(len(pieces)), pieces, repeat(entries[-1][0]), map(b"".join, pieces.values()))
        append(connection, CURVE_PIECES.name, CURVE_PIECES.c.keys(), rows)


def _shape(entry: RecordsEntry) -> object:
    return entry.stream, entry.model, [column.name for column in entry.columns]


def _store_run(connection: Connection, stream: Stream, run: Sequence[Dated], ids: Ids) -> None:
    entries = [entry for _, entry in run]
    fields = {
        parts[0].name: _values(parts) for parts in zip(*(each.columns for each in entries), strict=True)
    }
    times = [time for time, entry in run for _ in range(entry.size)]
    known = {stream.fields[name].column_name: values for name, values in fields.items() if values}
    names, numbers = ["id", "stream", "published_ms", *known], ids.take(len(times))
    rows = list(zip(numbers, repeat(stream.id), times, *known.values()))
    append(connection, RECORDS.name, names, rows)

    object_ids, mjds = fields["object_id"], fields["mjd"]
    passes = [
        (name, numbers[row], object_ids[row], mjds[row], explanation)
        for name, row, explanation in _passes(entries)
    ]
    numbered = ((number, *row) for number, row in zip(ids.take(len(passes)), passes, strict=True))
    append(connection, PASSES.name, PASSES.c.keys(), numbered)

    newest = sorted(dict(zip(object_ids, range(len(rows)), strict=True)).values())
    spans = _take_out_latest(connection, stream, object_ids, mjds)
    ra, dec = (np.array(fields[name] or [None] * len(rows), float)[newest] for name in ("ra", "dec"))
    places = zip(*(_numbers(values) for values in (zones_of(dec), *unit_vectors(ra, dec))), strict=True)
    latest = [
        (
            *rows[row],
            search_key(key := object_ids[row]),
            *spans[key],
            zone if zone is None else int(zone),
            x,
            y,
            z,
            context,
        )
        for row, (zone, x, y, z), context in zip(newest, places, _contexts(entries, newest), strict=True)
    ]
    append(connection, LATEST.name, [*names, *_LATEST_OWN], latest)


def _take_out_latest(
    connection: Connection, stream: Stream, object_ids: list[str], mjds: list[float]
) -> dict[str, list[float]]:
    """Delete these objects' rows. Returns the dates of the earliest and the newest alert of each."""
    spans: dict[str, list[float]] = {}
    for key, mjd in sorted(zip(object_ids, mjds, strict=True)):
        spans.setdefault(key, [mjd, mjd])[1] = mjd
    c = LATEST.c
    wanted = sa.select(c.id, c.object_id, c.earliest_alert, c.newest_alert).where(c.stream == stream.id)
    found = []
    for number, object_id, earliest, newest in among(
        connection, wanted, c.search_key, map(search_key, spans)
    ):
        if span := spans.get(object_id):  # ids that differ only in letter case share a key
            found.append(number)
            spans[object_id] = [min(earliest, span[0]), max(newest, span[1])]
    among(connection, sa.delete(LATEST), c.id, found)
    return spans


def _passes(entries: Sequence[RecordsEntry]) -> Iterator[tuple[str, int, str | None]]:
    for start, entry in zip(accumulate((each.size for each in entries), initial=0), entries, strict=False):
        for passes in entry.passes:
            explanations = chain(map(bytes.decode, passes.explanations), repeat(None))
            yield from zip(repeat(passes.filter), (passes.rows.array + start).tolist(), explanations)


def _contexts(entries: Sequence[RecordsEntry], rows: list[int]) -> list[str | None]:
    """As JSON."""
    columns: dict[str, Array] = {}
    starts = list(accumulate((each.size for each in entries), initial=0))
    for start, entry in zip(starts, entries, strict=False):
        for column in entry.context:
            if column.name not in columns:
                columns[column.name] = np.full(starts[-1], np.nan)
            columns[column.name][start : start + entry.size] = column.values.array
    if not columns:
        return [None] * len(rows)
    # Single precision is all that these have, and half as long.
    values = (np.round(column[rows], 7).tolist() for column in columns.values())
    contexts = map(msgspec.defstruct("Context", list(columns), gc=False), *values)
    return list(msgspec.json.Encoder().encode_lines(contexts).decode().splitlines())


def _values(parts: Sequence[PackedColumn]) -> list[Any]:
    """With None for the unknown, and empty if no number is known."""
    if parts[0].kind != "text":
        numbers = np.concatenate([part.values.array for part in parts])
        return _numbers(numbers) if np.isfinite(numbers).any() else []
    texts: list[str | None] = []
    for part in parts:
        array = part.values.array
        texts += as_text(array if part.words is None else Choices(part.words, array))
    if "\0" in "".join(filter(None, texts)):  # PostgreSQL cannot store it
        return [text and text.replace("\0", "\N{REPLACEMENT CHARACTER}") for text in texts]
    return texts


def _numbers(values: Array) -> list[Any]:
    known = np.isfinite(values)
    numbers: list[Any] = (values if known.all() else np.where(known, values, np.array(None))).tolist()
    return numbers
