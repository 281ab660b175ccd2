"""From a worker's batches to the journal's messages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import Alerts, Reason, Records
from broker.core.context import CONTEXT_FIELDS
from broker.core.photometry import Curves
from broker.core.sources import EARLIEST_MJD, LATEST_MJD
from broker.portal.dates import mjd_of_unix
from broker.portal.journal.entries import (
    KINDS,
    MAX_INTERNAL_BYTES,
    Entry,
    Kind,
    OutcomesEntry,
    Packed,
    PackedColumn,
    Passes,
    PointsEntry,
    RecordsEntry,
    pack,
)
from broker.records.fields import Choices, RecordField
from broker.scoring.bundle import Model

_ALERTS_PER_MESSAGE_BITS = 22
_CONTEXT_NUMBERS = [field.name for field in CONTEXT_FIELDS if field.type != "string"]


class Passed(NamedTuple):
    filter: str
    positions: Array  # among the classified alerts, in order
    explanations: Sequence[bytes] = ()


class InputMessages(NamedTuple):
    inputs: list[str]  # the names of input partitions
    indices: Array  # for each message, of its partition among them
    offsets: Array


def published(
    records: Records, model: Model, fields: Iterable[RecordField], stream: str, passed: Iterable[Passed]
) -> list[bytes]:
    """The classified alerts' records, with the filters that they passed."""
    size = len(records.classified)
    if not size:
        return []
    if size < records.alerts.size:
        records = records.pick(np.arange(size))
    columns = list(_columns(records, model, fields))
    numbers = ((name, records.context[name]) for name in _CONTEXT_NUMBERS if name not in ("ra", "dec"))
    context = [(name, values) for name, values in numbers if not np.isnan(values).all()]
    passes = [(name, rows.astype(np.int32), texts) for name, rows, texts in passed if len(rows)]

    def entry(rows: slice) -> Entry:
        own = [slice(*positions.searchsorted([rows.start, rows.stop])) for _, positions, _ in passes]
        return RecordsEntry(
            stream,
            model.label,
            list(model.classes),
            model.survey.name,
            list(model.survey.bands),
            rows.stop - rows.start,
            [
                PackedColumn(name, kind, Packed.of(values[rows]), words)
                for name, kind, values, words in columns
            ],
            [PackedColumn(name, "double", Packed.of(values[rows])) for name, values in context],
            [
                Passes(name, Packed.of(positions[part] - rows.start), list(texts[part]))
                for (name, positions, texts), part in zip(passes, own, strict=True)
            ],
        )

    return _messages(entry, 0, size)


def new_points(object_ids: Array, curves: Curves) -> list[bytes]:
    def entry(rows: slice) -> Entry:
        part = curves.span(rows.start, rows.stop)
        lengths = part.lengths.astype(np.int32)
        return PointsEntry(Packed.of(object_ids[rows]), Packed.of(lengths), part.points.tobytes())

    return _messages(entry, 0, curves.size) if len(curves.points) else []


def scored(records: Records) -> list[bytes]:
    """The outcome of each alert that had passed the cuts."""
    alerts, reasons = records.alerts, records.summaries["reason"]
    mjds, object_ids = alerts.heads["mjd"], alerts.object_ids
    if (cut := alerts.heads["reason"]).any():
        reasons, mjds, object_ids = reasons[cut == 0], mjds[cut == 0], object_ids[cut == 0]
    return _messages(lambda rows: _outcomes(reasons[rows], mjds[rows], object_ids[rows]), 0, len(reasons))


def routed(
    alerts: Alerts, messages: Array, unreadable: Sequence[int], read: InputMessages, now: float
) -> list[bytes]:
    """What the router made of what it read. `messages` has the index of each alert's message.

    What tells no date of its own counts for the night of `now`, a Unix time.
    """
    reasons, mjds, object_ids = alerts.heads["reason"], alerts.heads["mjd"], alerts.object_ids
    if count := len(unreadable):
        messages = np.append(messages, unreadable)
        order = messages.argsort(kind="stable")
        messages, mjds = messages[order], np.append(mjds, np.full(count, np.nan))[order]
        reasons = np.append(reasons, np.full(count, Reason.UNREADABLE, reasons.dtype))[order]
        object_ids = np.append(object_ids, np.zeros(count, "S1"))[order]
    mjds = np.where((mjds >= EARLIEST_MJD) & (mjds <= LATEST_MJD), mjds, mjd_of_unix(now))
    positions, indices = read.offsets[messages] << _ALERTS_PER_MESSAGE_BITS, read.indices[messages]
    if (messages[1:] == messages[:-1]).any():
        positions += np.arange(len(messages)) - messages.searchsorted(messages)

    def entry(rows: slice) -> Entry:
        outcomes = _outcomes(reasons[rows], mjds[rows], object_ids[rows])
        outcomes.inputs, outcomes.input_indices = read.inputs, Packed.of(indices[rows])
        outcomes.positions = Packed.of(positions[rows])
        return outcomes

    return _messages(entry, 0, len(reasons))


def _outcomes(reasons: Array, mjds: Array, object_ids: Array) -> OutcomesEntry:
    return OutcomesEntry(Packed.of(reasons), Packed.of(mjds), Packed.of(object_ids[reasons != 0]))


def _columns(
    records: Records, model: Model, fields: Iterable[RecordField]
) -> Iterator[tuple[str, Kind, Array, list[str | None] | None]]:
    for field in fields:
        if field.compute and field.type == "probabilities":
            for name, column in zip(model.classes, field.compute(records, model).T, strict=True):
                yield f"p_{name}", "double", column, None
        elif field.compute and field.type in KINDS:
            values = field.compute(records, model)
            if isinstance(values, Choices):
                yield field.name, "text", values.codes.astype(np.int16), list(values.words)
            else:
                yield field.name, KINDS[field.type], values, None


def _messages(entry: Callable[[slice], Entry], start: int, stop: int) -> list[bytes]:
    """The rows from start to stop, halved until each part fits in a message."""
    if start == stop:
        return []
    message, middle = pack(entry(slice(start, stop))), (start + stop) // 2
    if len(message) <= MAX_INTERNAL_BYTES or middle == start:
        return [message]
    return _messages(entry, start, middle) + _messages(entry, middle, stop)
