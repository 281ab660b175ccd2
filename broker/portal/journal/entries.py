"""The journal's messages. Each stands alone and names its columns, so a new field needs no new format."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np

from broker.core.arrays import Array
from broker.errors import unknown_version

FORMAT = 1
MAX_INTERNAL_BYTES = 1_000_000  # of any message that workers pack; under Kafka's default limit
_MAGIC = b"SNJ"

Kind: TypeAlias = Literal["double", "integer", "text"]
KINDS: dict[str, Kind] = {"string": "text", "double": "double", "long": "integer", "int": "integer"}


class Packed(msgspec.Struct, array_like=True, gc=False):
    """An array of numbers or of UTF-8."""

    dtype: str
    data: bytes

    @classmethod
    def of(cls, array: Array) -> "Packed":
        return cls(array.dtype.str, array.tobytes())

    @property
    def array(self) -> Array:
        return np.frombuffer(self.data, self.dtype)


class PackedColumn(msgspec.Struct, array_like=True, gc=False):
    name: str
    kind: Kind
    values: Packed
    words: list[str | None] | None = None  # if there are any, the values are indices of them


class Passes(msgspec.Struct, array_like=True):
    filter: str
    rows: Packed
    explanations: list[bytes]  # JSON, for each of the rows or for none


class RecordsEntry(msgspec.Struct, tag="records"):
    """Records of one model, as they went to its topic in the same transaction."""

    stream: str  # empty for the main model; else the topic of one of `more_models`
    model: str
    classes: list[str]
    survey: str
    bands: list[str]
    size: int
    columns: list[PackedColumn]
    context: list[PackedColumn]  # the numbers that the model was given besides the points
    passes: list[Passes]


class PointsEntry(msgspec.Struct, tag="points"):
    """The points that a batch added to its objects' curves, or replaced in them."""

    object_ids: Packed
    lengths: Packed
    points: bytes  # POINT rows


class OutcomesEntry(msgspec.Struct, tag="outcomes"):
    """What became of alerts: at the scorer, or at the router, which passes on those with no reason.

    The router repeats itself after a crash, so it says where in the input each alert was.
    """

    reasons: Packed
    mjds: Packed
    skipped_ids: Packed  # of the alerts that have a reason
    inputs: list[str] | None = None  # names of input partitions
    input_indices: Packed | None = None
    positions: Packed | None = None  # these rise within an input partition


Entry: TypeAlias = RecordsEntry | PointsEntry | OutcomesEntry

_PREFIX = _MAGIC + bytes([FORMAT])
_ENCODER, _DECODER = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(Entry)


def pack(entry: Entry) -> bytes:
    return _PREFIX + _ENCODER.encode(entry)


def unpack(message: bytes) -> Entry | None:
    """None for what snbroker did not write. Raises BrokerError for what a later release did."""
    if not message.startswith(_PREFIX):
        if message.startswith(_MAGIC) and len(message) > len(_MAGIC):
            raise unknown_version("journal entry", message[len(_MAGIC)])
        return None
    try:
        entry: Entry = _DECODER.decode(memoryview(message)[len(_PREFIX) :])
    except msgspec.DecodeError:
        return None
    return entry
