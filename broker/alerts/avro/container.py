"""The blocks of an Avro container, for what kernels leave to Python: codecs, and files of any size."""

import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import cramjam

from broker.alerts.avro.binary import encoded
from broker.alerts.avro.faults import CAUSES, MAX_MESSAGE_BYTES, Fault, UnreadableError
from broker.alerts.avro.framing import SYNC_BYTES, Codec

_CHECKSUM_BYTES = 4


class Block(NamedTuple):
    records: int
    data: bytes

    def framed(self, sync: bytes) -> bytes:
        return b"".join((encoded("long", self.records), encoded("long", len(self.data)), self.data, sync))


def read_blocks(file: IO[bytes], sync: bytes, max_bytes: int) -> Iterator[Block]:
    """The blocks from here to the end, as they are stored. Raises UnreadableError at a broken one."""
    while (records := _read_long(file)) is not None:
        size = _read_long(file)
        if size is None or size < 0 or records < 0:
            raise UnreadableError(CAUSES[Fault.BAD_BLOCK])
        if size > max_bytes:
            raise UnreadableError(f"a block of the Avro container claims more than {max_bytes >> 20} MiB")
        data = file.read(size)
        if file.read(SYNC_BYTES) != sync:
            raise UnreadableError(CAUSES[Fault.BAD_BLOCK])
        yield Block(records, data)


def _read_long(file: IO[bytes]) -> int | None:
    """None at the end of the file; -1 for a number that is cut short or too long."""
    bits = 0
    for shift in range(0, 63, 7):
        byte = file.read(1)
        if not byte:
            return -1 if shift else None
        bits |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (bits >> 1) ^ -(bits & 1)
    return -1


def decompress(block: Block, codec: int, max_bytes: int = MAX_MESSAGE_BYTES) -> Block:
    """Raises UnreadableError, without allocating more, if the result would pass `max_bytes`."""
    too_large = UnreadableError(f"{CAUSES[Fault.TOO_LARGE]} after decompression")
    garbled = UnreadableError(f"a block is not valid {Codec(codec).name.lower()} data")
    data = block.data
    try:
        if codec == Codec.DEFLATE:
            inflater = zlib.decompressobj(wbits=-zlib.MAX_WBITS)
            data = inflater.decompress(data, max_bytes + 1)
            if not inflater.eof or len(data) > max_bytes:
                raise too_large if len(data) > max_bytes else garbled
        elif codec == Codec.SNAPPY:
            packed, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
            if cramjam.snappy.decompress_raw_len(packed) > max_bytes:
                raise too_large
            data = bytes(cramjam.snappy.decompress_raw(packed))
            if zlib.crc32(data) != int.from_bytes(checksum, "big"):
                raise garbled
    except (zlib.error, cramjam.DecompressionError):
        raise garbled from None
    return Block(block.records, data)
