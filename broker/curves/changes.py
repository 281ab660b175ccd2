"""What a merge has changed in the curves, so that others can follow them without getting them whole."""

from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.context import unknown_context
from broker.core.photometry import POINT, Curves
from broker.curves.state import HEADER, HEADER_BYTES, NEW_OBJECT, POINT_BYTES, STORED_CELL_BYTES
from broker.curves.store import CurveStore
from broker.kernels.jit import inline, kernel
from broker.kernels.memory import addresses_of, as_pointer, carray, copy_memory, same_bytes


class CurveWatch:
    """Make one before these objects are merged into the store, and ask it afterwards."""

    def __init__(self, store: CurveStore, object_ids: Array) -> None:
        self._store, self._keys = store, list(set(object_ids.tolist()))
        self._dtype, self._before = object_ids.dtype, self._states()

    def new_points(self) -> tuple[Array, Curves]:
        """The objects' ids, and the points that each has now and had not before."""
        after = self._states()
        offsets, points = _new_points(addresses_of(self._before), addresses_of(after))
        return np.array(self._keys, self._dtype), Curves(offsets, points, unknown_context(len(after)))

    def _states(self) -> list[bytes]:
        get = self._store.snapshots.get
        return [get(key, NEW_OBJECT) for key in self._keys]


@inline
def _points_of(state: int) -> tuple[Any, Any]:
    """The address and the number of the points of the state at this address."""
    header = carray(as_pointer(state), 1, HEADER)[0]
    return state + HEADER_BYTES + np.int64(header["n_cells"]) * STORED_CELL_BYTES, np.int64(
        header["n_points"]
    )


@inline
def _mjd_at(address: int) -> float:
    return float(carray(as_pointer(address), 1, POINT)[0]["mjd"])


@kernel
def _new_points(before: Array, after: Array) -> tuple[Array, Array]:
    room = 0
    for state in after:
        room += _points_of(state)[1]
    offsets, points, count = np.zeros(len(after) + 1, np.int64), np.empty(room, POINT), 0
    for index in range(len(after)):
        (old, n_old), (new, n_new) = _points_of(before[index]), _points_of(after[index])
        old_end, new_end = old + n_old * POINT_BYTES, new + n_new * POINT_BYTES
        if n_old <= n_new and same_bytes(old, new, n_old * POINT_BYTES):
            old, new = old_end, new + n_old * POINT_BYTES
        for point in range(new, new_end, POINT_BYTES):
            while old < old_end and _mjd_at(old) < _mjd_at(point):
                old += POINT_BYTES
            rival = old
            while rival < old_end and _mjd_at(rival) == _mjd_at(point):
                if same_bytes(rival, point, POINT_BYTES):
                    old += POINT_BYTES * (rival == old)
                    break
                rival += POINT_BYTES
            else:
                copy_memory(np.int64(points.ctypes.data) + count * POINT_BYTES, point, POINT_BYTES)
                count += 1
        offsets[index + 1] = count
    return offsets, points[:count]
