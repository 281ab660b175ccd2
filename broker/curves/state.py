"""An object's state as one bytes value, which is also its snapshot.

Little-endian, without padding: a HEADER, a CELL for each known cell of its context, its points, the flags of
the once-only filters that it has passed, and the ids of its latest alerts, oldest first. A cell whose tag
this release does not know is dropped.
"""

from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.context import BLANK, CONTEXT, CONTEXT_1, N_CELLS, TAGS, is_known
from broker.core.photometry import POINT, Curves
from broker.errors import BrokerError, unknown_version
from broker.kernels.jit import inline, kernel
from broker.kernels.memory import as_pointer, carray, copy_memory
from broker.surveys import MAX_BANDS

STATE_FORMAT = 2
_COUNTS = [("format", "<u2"), ("n_flags", "<u2"), ("n_points", "<u4"), ("n_ids", "<u4"), ("revision", "<u4")]
# `touched` is the event clock's stamp on the latest alert; expiry counts from there.
HEADER = np.dtype([*_COUNTS, ("touched", "<f8"), ("n_cells", "<u2")])
CELL = np.dtype([("tag", "<u4"), ("reported", "<f8"), ("value", "<f8")])
HEADER_BYTES, STORED_CELL_BYTES, POINT_BYTES, ID_BYTES = HEADER.itemsize, CELL.itemsize, POINT.itemsize, 8
NEW_OBJECT = np.array([(STATE_FORMAT, 0, 0, 0, 0, np.inf, 0)], HEADER).tobytes()
_HEADER_1 = np.dtype([*_COUNTS, ("touched", "<f8"), ("context", CONTEXT_1)])


class UnpackedStates(NamedTuple):
    """The states of a batch's objects, unpacked with room for what its alerts bring.

    Object i has its points from `points[point_starts[i]]` on, and its flags followed by its alert ids
    from `ids[id_starts[i]]` on.
    """

    headers: Array
    context: Array  # [object, cell]
    reported: Array  # the time of each cell's report
    point_starts: Array
    points: Array
    id_starts: Array
    ids: Array


@inline
def copy_bytes(source: Array, start: int, target: Array, at: int, size: int) -> None:
    copy_memory(np.int64(target.ctypes.data) + at, np.int64(source.ctypes.data) + start, size)


@inline
def _size(header: Array) -> int:
    size: int = header["n_points"] * POINT_BYTES + (header["n_ids"] + header["n_flags"]) * ID_BYTES
    return int(HEADER_BYTES + header["n_cells"] * STORED_CELL_BYTES + size)


@inline
def _cells_at(states: Array, at: int) -> Array:
    """Without a length, and without the checks that `view` makes."""
    cells: Array = carray(as_pointer(np.int64(states.ctypes.data) + at), 1, CELL)
    return cells


@inline
def _read_cells(cells: Array, count: int, context: Array, reported: Array, slot: int) -> None:
    for cell in range(N_CELLS):
        context[slot, cell] = BLANK[cell]
    cell = 0
    for index in range(count):
        for _ in range(N_CELLS):  # they are stored in order, so the search is short
            if TAGS[cell] == cells[index]["tag"]:
                context[slot, cell], reported[slot, cell] = cells[index]["value"], cells[index]["reported"]
                break
            cell = cell + 1 if cell + 1 < N_CELLS else 0


@kernel
def unpack(states: Array, n_objects: int, objects: Array, offsets: Array) -> UnpackedStates:
    """`states` are joined end to end. Alert i, with points `offsets[i:i + 2]`, is of `objects[i]`."""
    headers = np.empty(n_objects, HEADER)
    point_starts, id_starts = np.zeros(n_objects + 1, np.int64), np.zeros(n_objects + 1, np.int64)
    for alert in range(len(objects)):
        point_starts[objects[alert] + 1] += offsets[alert + 1] - offsets[alert]
        id_starts[objects[alert] + 1] += 1
    at, header_bytes = 0, headers.view(np.uint8)
    for slot in range(n_objects):
        copy_bytes(states, at, header_bytes, slot * HEADER_BYTES, HEADER_BYTES)
        header = headers[slot]
        point_starts[slot + 1] += point_starts[slot] + header["n_points"]
        id_starts[slot + 1] += id_starts[slot] + header["n_flags"] + header["n_ids"]
        at += _size(header)

    points, ids = np.empty(point_starts[n_objects], POINT), np.empty(id_starts[n_objects], np.int64)
    context, reported = np.empty((n_objects, N_CELLS)), np.empty((n_objects, N_CELLS))
    at, point_bytes, id_bytes = 0, points.view(np.uint8), ids.view(np.uint8)
    for slot in range(n_objects):
        header = headers[slot]
        points_at, end = at + HEADER_BYTES + header["n_cells"] * STORED_CELL_BYTES, at + _size(header)
        ids_at = points_at + header["n_points"] * POINT_BYTES
        _read_cells(_cells_at(states, at + HEADER_BYTES), header["n_cells"], context, reported, slot)
        copy_bytes(states, points_at, point_bytes, point_starts[slot] * POINT_BYTES, ids_at - points_at)
        copy_bytes(states, ids_at, id_bytes, id_starts[slot] * ID_BYTES, end - ids_at)
        at = end
    return UnpackedStates(headers, context, reported, point_starts, points, id_starts, ids)


@kernel
def pack(work: UnpackedStates) -> tuple[Array, Array]:
    """The states joined end to end, and their offsets."""
    offsets, context, reported = np.zeros(len(work.headers) + 1, np.int64), work.context, work.reported
    for slot in range(len(work.headers)):
        header = work.headers[slot]
        header["n_cells"] = 0
        for cell in range(N_CELLS):
            header["n_cells"] += is_known(context[slot, cell], cell)
        offsets[slot + 1] = offsets[slot] + _size(header)
    states = np.empty(offsets[-1], np.uint8)
    headers, points, ids = work.headers.view(np.uint8), work.points.view(np.uint8), work.ids.view(np.uint8)
    for slot in range(len(work.headers)):
        cells, count = _cells_at(states, offsets[slot] + HEADER_BYTES), 0
        for cell in range(N_CELLS):
            if is_known(context[slot, cell], cell):
                cells[count]["tag"], cells[count]["value"] = TAGS[cell], context[slot, cell]
                cells[count]["reported"], count = reported[slot, cell], count + 1
        points_at = offsets[slot] + HEADER_BYTES + count * STORED_CELL_BYTES
        ids_at = points_at + work.headers[slot]["n_points"] * POINT_BYTES
        copy_bytes(headers, slot * HEADER_BYTES, states, offsets[slot], HEADER_BYTES)
        copy_bytes(points, work.point_starts[slot] * POINT_BYTES, states, points_at, ids_at - points_at)
        copy_bytes(ids, work.id_starts[slot] * ID_BYTES, states, ids_at, offsets[slot + 1] - ids_at)
    return states, offsets


def headers_of(states: list[bytes]) -> Array:
    return np.frombuffer(b"".join([state[:HEADER_BYTES] for state in states]), HEADER)


def curve_of(state: bytes) -> Curves:
    """Every stored point, of all kinds and versions."""
    work = unpack(np.frombuffer(state, np.uint8), 1, np.empty(0, np.int64), np.zeros(1, np.int64))
    return Curves(work.point_starts, work.points, work.context.ravel().view(CONTEXT))


def _flag_places(state: bytes) -> range:
    _, n_flags, n_points, *_, n_cells = np.frombuffer(state, HEADER, 1).item()
    start = HEADER_BYTES + n_cells * STORED_CELL_BYTES + n_points * POINT_BYTES
    return range(start, start + n_flags * ID_BYTES, ID_BYTES)


def flags_of(state: bytes) -> list[bytes]:
    return [state[at : at + ID_BYTES] for at in _flag_places(state)]


def with_flags(state: bytes, flags: list[bytes]) -> bytes:
    header, old = headers_of([state]).copy(), _flag_places(state)
    header["n_flags"] = len(flags)
    return b"".join([header.tobytes(), state[HEADER_BYTES : old.start], *flags, state[old.stop :]])


def with_touched(state: bytes, touched: float) -> bytes:
    header = headers_of([state]).copy()
    header["touched"] = touched
    return header.tobytes() + state[HEADER_BYTES:]


def read_states(snapshots: list[bytes]) -> list[bytes]:
    """Snapshots of any release as states. Raises unless they are whole: the kernels trust their counts."""
    states, versions = list(snapshots), [int.from_bytes(state[:2], "little") for state in snapshots]
    if unknown := set(versions) - {1, STATE_FORMAT}:
        raise unknown_version("state snapshot", max(unknown))
    size = _HEADER_1.itemsize
    old = [index for index, version in enumerate(versions) if version == 1 and len(states[index]) >= size]
    for index, start in zip(old, _upgraded(b"".join([states[index][:size] for index in old])), strict=True):
        states[index] = start + states[index][size:]
    sizes = np.fromiter(map(len, states), np.int64, len(states))
    if (sizes < HEADER_BYTES).any() or not _whole(np.frombuffer(b"".join(states), np.uint8), sizes):
        raise BrokerError("A state snapshot is damaged: something other than snbroker wrote or changed it.")
    return states


def _upgraded(headers_1: bytes) -> list[bytes]:
    """Version 1 had a fixed context in its header, without the times of the reports."""
    old, names = np.frombuffer(headers_1, _HEADER_1), CONTEXT_1.names or ()
    new = np.empty(len(old), [("header", HEADER), ("cells", CELL, len(names))])
    for name in (_HEADER_1.names or ())[:-1]:
        new["header"][name] = old[name]
    new["header"]["format"], new["header"]["n_cells"] = STATE_FORMAT, len(names)
    new["cells"]["tag"], new["cells"]["reported"] = TAGS[: len(names)], -np.inf
    new["cells"]["value"] = np.column_stack([old["context"][name] for name in names])
    return list(new.view(f"V{new.itemsize}").tolist())


@kernel
def _whole(states: Array, sizes: Array) -> bool:
    at = 0
    for size in sizes:
        header = states[at : at + HEADER_BYTES].view(HEADER)[0]
        if header["format"] != STATE_FORMAT or _size(header) != size:
            return False
        start = at + HEADER_BYTES + header["n_cells"] * STORED_CELL_BYTES
        for point in states[start : start + header["n_points"] * POINT_BYTES].view(POINT):
            if point["band"] >= MAX_BANDS or not point["flux_err"] > 0:
                return False
        at += size
    return True
