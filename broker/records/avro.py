"""Avro messages for a whole batch, written a field at a time. A library would take them one by one."""

from collections.abc import Sequence

import numpy as np

from broker.alerts.avro.binary import MAX_LONG_BYTES, encode_bytes, encode_long, write_long
from broker.core.arrays import Array, offsets_of
from broker.core.batch import Matches
from broker.kernels.jit import inline, kernel
from broker.kernels.memory import copy_memory, store_byte, store_double
from broker.records.fields import Choices, as_text

_NULL, _NOT_NULL = 0, 2  # the branches of ["null", ...]; a 0 also ends a map
_DOUBLE_BYTES = 8
_USUAL_BYTES = 384


class AvroColumns:
    """Message i is the first `sizes[i]` bytes of row i. The kernels trust `_room` to have made space."""

    def __init__(self, size: int) -> None:
        self._rows, self._sizes = np.empty((size, _USUAL_BYTES), np.uint8), np.zeros(size, np.int64)
        self._most = 0

    def add_nulls(self) -> None:
        self.add_numbers(np.full(len(self._sizes), np.nan), True, True)

    def add_numbers(self, values: Array, are_doubles: bool, nullable: bool) -> None:
        _add_numbers(self._room(1 + MAX_LONG_BYTES), self._sizes, values.astype(float), are_doubles, nullable)

    def add_texts(self, column: Array | Choices, nullable: bool) -> None:
        if isinstance(column, Choices):
            branch = bytes([_NOT_NULL] * nullable)
            words = [
                branch + encode_bytes(word.encode()) if word else bytes([_NULL]) for word in column.words
            ]
            self.add_encoded(words, column.codes)
        else:
            letters = _letters(column)
            _add_texts(self._room(1 + MAX_LONG_BYTES + letters.shape[1]), self._sizes, letters, nullable)

    def add_encoded(self, pieces: Sequence[bytes], codes: Array | None = None) -> None:
        """Message i gets `pieces[codes[i]]`; without codes, `pieces[i]`."""
        lengths = list(map(len, pieces))
        codes = np.arange(len(pieces)) if codes is None else codes.astype(np.int64)
        joined, offsets = np.frombuffer(b"".join(pieces), np.uint8), offsets_of(np.array(lengths, np.int64))
        _add_pieces(self._room(max(lengths, default=0)), self._sizes, joined, offsets, codes)

    def add_map(self, keys: Sequence[str], values: Array) -> None:
        """Of doubles, [message, key]."""
        pieces = [encode_bytes(key.encode()) for key in keys]
        pieces[0] = encode_long(len(keys)) + pieces[0]
        joined = np.frombuffer(b"".join(pieces), np.uint8)
        rows = self._room(len(joined) + len(keys) * _DOUBLE_BYTES + 1)
        _add_map(rows, self._sizes, joined, offsets_of(np.array(list(map(len, pieces)))), values.copy("C"))

    def add_matches(self, names: Sequence[str], matches: Sequence[Matches]) -> None:
        """Null without catalogues; else a map with a block of one entry for each that has a match."""
        if names:
            self.add_encoded([bytes([_NOT_NULL])], np.zeros(len(self._sizes), np.int64))
        for name, (arcsec, ids) in zip(names, matches, strict=True):
            key = np.frombuffer(encode_long(1) + encode_bytes(name.encode()), np.uint8)
            letters = _letters(ids)
            rows = self._room(len(key) + _DOUBLE_BYTES + 1 + MAX_LONG_BYTES + letters.shape[1])
            _add_matches(rows, self._sizes, key, arcsec, letters)
        self.add_nulls()

    def joined(self) -> list[bytes]:
        data, width = self._rows.tobytes(), self._rows.shape[1]
        starts = range(0, len(data), width)
        return [data[start : start + size] for start, size in zip(starts, self._sizes.tolist(), strict=True)]

    def _room(self, size: int) -> Array:
        if self._most + size > self._rows.shape[1]:
            self._most = int(self._sizes.max(initial=0))
        self._most += size
        if self._most > self._rows.shape[1]:
            self._rows = np.hstack([self._rows, np.empty((len(self._sizes), self._most), np.uint8)])
        return self._rows


def _letters(column: Array) -> Array:
    """Texts or integers as [row, byte] of valid UTF-8, padded with NUL."""
    if column.dtype.kind != "S":
        column = column.astype("S")
    elif not column.tobytes().isascii():
        column = np.array([(text or "").encode() for text in as_text(column)])
    return column.copy().view(np.uint8).reshape(len(column), column.itemsize)


@inline
def _start(rows: Array, row: int) -> int:
    return int(np.int64(rows.ctypes.data) + row * rows.shape[1])


@inline
def _write_bytes(at: int, source: Array, start: int, size: int) -> int:
    copy_memory(at, np.int64(source.ctypes.data) + start, size)
    return at + size


@inline
def _write_text(at: int, letters: Array, row: int, nullable: bool) -> int:
    size = 0
    while size < letters.shape[1] and letters[row, size]:
        size += 1
    if nullable:
        at = store_byte(at, _NOT_NULL if size else _NULL)
    if size or not nullable:
        at = _write_bytes(write_long(at, size), letters, row * letters.shape[1], size)
    return at


@kernel
def _add_numbers(rows: Array, sizes: Array, values: Array, are_doubles: bool, nullable: bool) -> None:
    for row in range(len(rows)):
        at, value = _start(rows, row) + sizes[row], values[row]
        if nullable:
            at = store_byte(at, _NOT_NULL if value == value else _NULL)
        if value == value or not nullable:
            at = store_double(at, value) if are_doubles else write_long(at, int(value))
        sizes[row] = at - _start(rows, row)


@kernel
def _add_texts(rows: Array, sizes: Array, letters: Array, nullable: bool) -> None:
    for row in range(len(rows)):
        sizes[row] = _write_text(_start(rows, row) + sizes[row], letters, row, nullable) - _start(rows, row)


@kernel
def _add_pieces(rows: Array, sizes: Array, joined: Array, offsets: Array, codes: Array) -> None:
    for row in range(len(rows)):
        size = offsets[codes[row] + 1] - offsets[codes[row]]
        _write_bytes(_start(rows, row) + sizes[row], joined, offsets[codes[row]], size)
        sizes[row] += size


@kernel
def _add_map(rows: Array, sizes: Array, keys: Array, offsets: Array, values: Array) -> None:
    for row in range(len(rows)):
        at = _start(rows, row) + sizes[row]
        for key in range(values.shape[1]):
            at = _write_bytes(at, keys, offsets[key], offsets[key + 1] - offsets[key])
            at = store_double(at, values[row, key])
        sizes[row] = store_byte(at, _NULL) - _start(rows, row)


@kernel
def _add_matches(rows: Array, sizes: Array, key: Array, arcsec: Array, letters: Array) -> None:
    for row in range(len(rows)):
        if arcsec[row] == arcsec[row]:
            at = store_double(_write_bytes(_start(rows, row) + sizes[row], key, 0, len(key)), arcsec[row])
            sizes[row] = _write_text(at, letters, row, True) - _start(rows, row)
