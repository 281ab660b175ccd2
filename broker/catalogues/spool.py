"""An array that is made a block at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from broker.core.arrays import Array


class Spool:
    """With a path, the blocks wait on disk and the result is a mapped .npy file, so memory holds neither."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._length = path, 0
        self._blocks: list[Array | Path] = []

    def add(self, block: Array) -> None:
        self._length += len(block)
        if self._path:
            self._blocks.append(waiting := self._path.with_suffix(f".{len(self._blocks)}.npy"))
            np.save(waiting, block)
        else:
            self._blocks.append(block)

    def joined(self, empty: Array, convert: Callable[[Array], Array] = np.asarray) -> Array:
        """Of the type of `empty`, and of its shape but for the length. Each block is freed as it is taken."""
        shape = self._length, *empty.shape[1:]
        blocks = (convert(block).astype(empty.dtype).tobytes() for block in self._taken())
        if not self._path:
            buffer = bytearray()
            for block in blocks:
                buffer += block
            return np.frombuffer(buffer, empty.dtype).reshape(shape)
        header = np.lib.format.header_data_from_array_1_0(empty) | {"shape": shape}
        with self._path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(blocks)
        return np.asarray(np.load(self._path, "r+"))

    def _taken(self) -> Iterator[Array]:
        while self._blocks:
            if isinstance(block := self._blocks.pop(0), Path):
                yield np.load(block)
                block.unlink()
            else:
                yield block
