"""The messages of the routed and state topics. Each begins with a format version and its survey."""

import struct
import zlib
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from broker.core.arrays import Array, offsets_of
from broker.core.batch import ALERT_HEADER, MAX_ID_BYTES, Alerts
from broker.core.context import BLANK, CONTEXT_1, TAGS, cells_of, unknown_context
from broker.core.photometry import POINT, Curves
from broker.errors import BrokerError, unknown_version
from broker.portal.journal.entries import MAX_INTERNAL_BYTES
from broker.surveys import Survey

FORMAT, ROUTED_FORMAT = 1, 2  # the first is that of all other messages
MAX_POINTS_PER_ALERT = 40_000  # so that any one alert fits in a message
MAX_ALERTS_PER_MESSAGE = 4096
PROGRESS_KEY = b"\0progress"  # no object id has a NUL

_ENVELOPE = struct.Struct("<2sHI16s")  # "SN", format, checksum of the survey's bands, its name
_COUNTS = struct.Struct("<III")  # alerts, points, width of an object id
_N_CELLS = struct.Struct("<H")  # follows them from version 2 on
_OFFSET = struct.Struct("<q")
_OFFSET_BITS = 48
_LENGTH = np.dtype("<i4")
_STATE_AT = _ENVELOPE.size + _OFFSET.size


class Checkpoint(msgspec.Struct, frozen=True):
    """A partition's own entry in the state topic. Its offsets, but for `state_start`, are routed ones."""

    checkpoint: int  # the snapshots hold every alert before this offset
    clock: bytes  # the event clock at the checkpoint
    position: int  # every alert before this offset had been published when this was written
    stopped: bool = False  # and none after it has been since
    state_start: int = 0  # snapshots before this offset are known to be lost
    routed_id: str = ""  # Kafka's id of the routed topic; offsets mean nothing in another of the same name
    part: int = 0  # so many alerts of the message at `position` had been published too


class Formats:
    """Writes and reads for one survey. Reading raises BrokerError for any message that is not its own."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        checksum = zlib.crc32(",".join((survey.name, *survey.bands)).encode())
        self._envelope = _ENVELOPE.pack(b"SN", FORMAT, checksum, survey.name.encode())
        self._routed = _ENVELOPE.pack(b"SN", ROUTED_FORMAT, checksum, survey.name.encode())

    def pack_alerts(self, alerts: Alerts) -> Iterator[bytes]:
        """Messages of counts and then columns: object ids, heads, the tags of the context cells that any
        alert knows, those cells, curve lengths and points."""
        ids, heads, curves = alerts
        cells = cells_of(curves.context)
        used = (cells.view(np.int64) != BLANK.view(np.int64)).any(axis=0)
        columns = (
            ids,
            heads,
            TAGS[used],
            cells.compress(used, axis=1),
            curves.lengths.astype(_LENGTH),
            curves.points,
        )
        size = _ENVELOPE.size + _COUNTS.size + _N_CELLS.size + sum(column.nbytes for column in columns)
        if alerts.size > 1 and (size > MAX_INTERNAL_BYTES or alerts.size > MAX_ALERTS_PER_MESSAGE):
            yield from self.pack_alerts(alerts.span(0, alerts.size // 2))
            yield from self.pack_alerts(alerts.span(alerts.size // 2, alerts.size))
        elif alerts.size:
            counts = _COUNTS.pack(alerts.size, len(curves.points), ids.itemsize) + _N_CELLS.pack(used.sum())
            yield b"".join(
                [self._routed, counts, *(column.ravel().view(np.uint8).data for column in columns)]
            )

    def unpack_alerts(self, message: bytes) -> Alerts:
        is_tagged = message.startswith(self._routed)
        self._check(message, "routed message", _COUNTS.size + _N_CELLS.size, self._routed)
        size, n_points, width = _COUNTS.unpack_from(message, _ENVELOPE.size)
        at = _ENVELOPE.size + _COUNTS.size
        n_cells = _N_CELLS.unpack_from(message, at)[0] if is_tagged else 0
        at += _N_CELLS.size * is_tagged
        if not 0 < width <= MAX_ID_BYTES or size > MAX_ALERTS_PER_MESSAGE:
            raise _damaged("routed message")
        layout = [
            (np.dtype(f"S{width}"), size),
            (ALERT_HEADER, size),
            (TAGS.dtype, n_cells),
            (BLANK.dtype, size * n_cells) if is_tagged else (CONTEXT_1, size),
            (_LENGTH, size),
            (POINT, n_points),
        ]
        if at + sum(dtype.itemsize * count for dtype, count in layout) != len(message):
            raise _damaged("routed message")
        buffer = bytearray(message)
        columns: list[Array] = []
        for dtype, count in layout:
            columns.append(np.frombuffer(buffer, dtype, count, at))
            at += dtype.itemsize * count
        ids, heads, tags, cells, lengths, points = columns
        context = unknown_context(size)
        if is_tagged:
            stored, own = np.nonzero(tags[:, None] == TAGS)
            cells_of(context)[:, own] = cells.reshape(size, n_cells)[:, stored]
        for name in cells.dtype.names or ():
            context[name] = cells[name]
        offsets = offsets_of(lengths)
        # The kernels check no index.
        bands_fit = points["band"].max(initial=0) < len(self._survey.bands)
        if offsets[-1] != n_points or lengths.min(initial=0) < 0 or not bands_fit:
            raise _damaged("routed message")
        return Alerts(ids, heads, Curves(offsets, points, context))

    def snapshot_prefix(self, offset: int, part: int = 0) -> bytes:
        """A snapshot is this stamp, then the state of an object that holds every alert before the offset
        and the first `part` alerts of the message at it."""
        return self._envelope + _OFFSET.pack(offset | part << _OFFSET_BITS)

    def unpack_snapshot(self, message: bytes) -> tuple[int, bytes]:
        self._check(message, "snapshot", _OFFSET.size)
        return _OFFSET.unpack_from(message, _ENVELOPE.size)[0], message[_STATE_AT:]

    def pack_progress(self, progress: Checkpoint) -> bytes:
        return self._envelope + msgspec.json.encode(progress)

    def unpack_progress(self, message: bytes) -> Checkpoint:
        self._check(message, "checkpoint", 0)
        try:
            return msgspec.json.decode(message[_ENVELOPE.size :], type=Checkpoint)
        except msgspec.DecodeError:
            raise _damaged("checkpoint") from None

    def _check(self, message: bytes, what: str, least_body: int, *newer: bytes) -> None:
        whole = len(message) >= _ENVELOPE.size + least_body
        if whole and message.startswith((self._envelope, *newer)):
            return
        if not whole or not message.startswith(b"SN"):
            raise _damaged(what)
        _, version, _, name = _ENVELOPE.unpack_from(message)
        if version != FORMAT and not (newer and version == ROUTED_FORMAT):
            raise unknown_version(what, version)
        raise other_survey(name.rstrip(b"\0").decode(errors="replace"), self._survey)


def already_held(stamps: Sequence[int], offset: int) -> Array:
    """Which alerts of the message at this offset are in their objects' snapshots, given the stamp of each."""
    parts, offsets = np.divmod(np.array(stamps, np.int64), 1 << _OFFSET_BITS)
    held: Array = (offsets > offset) | ((offsets == offset) & (np.arange(len(parts)) < parts))
    return held


def partitions_of(object_ids: Sequence[bytes], partitions: int) -> Array:
    """CRC-32 of the id, modulo the count. Stored light curves depend on this never changing.

    It is also how the client spreads keys, so a worker's transactions touch few output partitions.
    """
    return (np.fromiter(map(zlib.crc32, object_ids), np.uint32, len(object_ids)) % partitions).astype(
        np.uint16
    )


def other_survey(stored: str, survey: Survey) -> BrokerError:
    return BrokerError(
        f"The stored light curves are of the survey {stored!r}, and the model is for {survey.name!r} with "
        f"bands {', '.join(survey.bands)}. Use a model of the same survey and bands, or another `name`."
    )


def _damaged(what: str) -> BrokerError:
    return BrokerError(
        f"A {what} is damaged, or was not written by snbroker. "
        "Let nothing else write to its topics, and start afresh under another `name`."
    )
