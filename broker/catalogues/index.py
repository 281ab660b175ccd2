"""A catalogue's rows in the order of their HEALPix cells, and the search for the nearest.

Cells are wider than the radius, so a match lies in the position's cell or in one of its eight neighbours.
In the nested order the cells of one larger cell are consecutive. `starts` says where each large cell's rows
begin, which spares most of a binary search, and tells how crowded the sky is there.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.catalogues.reading import CatalogueBlock
from broker.catalogues.sphere import ARCSEC_PER_RADIAN, chord_of, unit_vectors
from broker.catalogues.spool import Spool
from broker.core.arrays import Array
from broker.kernels.jit import inline, kernel

# The unit vector is in steps of 0.1 milliarcseconds. `row` is the row's place in the file.
ENTRY = np.dtype([("cell", "<u4"), ("x", "<i4"), ("y", "<i4"), ("z", "<i4"), ("row", "<u4")])
_STEPS = 2**31 - 1
_DEEPEST_LEVEL = 14  # whose cells' numbers fit in 32 bits
_CELL_RADII = 2  # no cell is narrower than 0.68 of the root of its area
_ROWS_PER_START, _ROWS_FOR_DENSITY = 8, 32
_NO_ID = np.iinfo(np.int64).min


class SkyIndex(NamedTuple):
    """The last three are in the file's order, and empty if the catalogue has no such column."""

    entries: Array
    starts: Array
    redshifts: Array
    redshift_errors: Array
    ids: Array  # [row, 1] of UTF-8 or of integers; without such a column [0, 0]

    def ids_of(self, rows: Array) -> Array:
        return _as_bytes(self.ids[rows, 0])


class Nearest(NamedTuple):
    rows: Array  # -1 where there is none
    arcsec: Array
    chance: Array  # how many rows lie this near to a random position there


def level_for(radius_arcsec: float) -> int:
    widest = math.sqrt(math.pi / 3) * ARCSEC_PER_RADIAN
    return min(int(math.log2(widest / (_CELL_RADII * radius_arcsec))), _DEEPEST_LEVEL)


def _cells(vectors: Array, level: int) -> Array:
    from astropy_healpix import xyz_to_healpix

    cells: Array = xyz_to_healpix(*vectors, 1 << level, order="nested")
    return cells


def build_index(blocks: Iterable[CatalogueBlock], level: int, folder: Path | None = None) -> SkyIndex:
    """In a folder it is built as mapped files, one for each array, and only the entries are ever read in."""
    rows, starts, redshifts, errors, ids = (
        Spool(folder and folder / f"{name}.npy") for name in SkyIndex._fields
    )
    count, has_ids, id_bytes, has_text = 0, False, 1, False
    for block in blocks:
        vectors = unit_vectors(block.ra, block.dec)
        part = np.empty(len(block.ra), ENTRY)
        part["x"], part["y"], part["z"] = np.rint(vectors * _STEPS)
        part["cell"], part["row"] = _cells(vectors, level), np.arange(count, count + len(part))
        rows.add(part)
        for column, values in ((redshifts, block.redshift), (errors, block.redshift_err)):
            if values is not None:
                column.add(values.astype(np.float32))
        if block.ids is not None:
            if not has_ids:  # earlier files of a folder had no such column
                ids.add(np.full(count, _NO_ID))
            ids.add(names := _compact(block.ids))
            has_ids, has_text = True, has_text or names.dtype.kind == "S"
            id_bytes = max(id_bytes, _longest(names))
        elif has_ids:
            ids.add(np.full(len(part), _NO_ID))
        count += len(part)
    entries = rows.joined(np.empty(0, ENTRY))
    start_level = min(max(int(math.log(count / 12 / _ROWS_PER_START + 1, 4) + 0.5), 7), level)
    _sort(entries)
    starts.add(_starts(entries, 12 * 4**start_level, 2 * (level - start_level)))
    no_ids = np.empty((0, int(has_ids)), f"S{id_bytes}" if has_text else np.int64)
    return SkyIndex(
        entries,
        starts.joined(np.empty(0, np.uint32)),
        redshifts.joined(np.empty(0, np.float32)),
        errors.joined(np.empty(0, np.float32)),
        ids.joined(no_ids, _as_bytes if has_text else np.asarray),
    )


def _sort(entries: Array) -> None:
    """By cell, with no second copy: as text, in which a big-endian number sorts as it should."""
    entries["cell"].byteswap(inplace=True)
    entries.view(f"S{ENTRY.itemsize}").sort()
    entries["cell"].byteswap(inplace=True)


def _compact(ids: pl.Series) -> Array:
    """Integers where nothing is lost, as the long ids of large catalogues take less room so."""
    numbers = ids.cast(pl.Int64, strict=False)
    if numbers.cast(ids.dtype).eq_missing(ids).all():
        return numbers.fill_null(_NO_ID).to_numpy()
    return ids.cast(pl.String).fill_null("").cast(pl.Binary).to_numpy().astype("S")


def _as_bytes(ids: Array) -> Array:
    return ids if ids.dtype.kind == "S" else np.where(ids == _NO_ID, b"", ids.astype("S"))


def _longest(ids: Array) -> int:
    """In bytes, as text."""
    if ids.dtype.kind == "S":
        return ids.itemsize
    known = ids[ids != _NO_ID]
    return max(len(str(known.min(initial=0))), len(str(known.max(initial=0))))


def nearest(index: SkyIndex, level: int, ra: Array, dec: Array, radius_arcsec: float) -> Nearest:
    """For known positions. Of rows at one place, the first in the file is taken."""
    from astropy_healpix import neighbours

    vectors = unit_vectors(ra, dec)
    cells = _cells(vectors, level)
    with np.errstate(invalid="ignore"):  # some cells have only seven
        around = np.ascontiguousarray(neighbours(cells, 1 << level, order="nested"))
    shift = 2 * level - (len(index.starts) // 12).bit_length() + 1
    return Nearest(
        *_search(index.entries, index.starts, shift, vectors, cells, around, chord_of(radius_arcsec))
    )


@kernel
def _starts(entries: Array, large_cells: int, shift: int) -> Array:
    starts = np.zeros(large_cells + 1, np.uint32)
    for place in range(len(entries)):
        starts[(np.int64(entries[place]["cell"]) >> shift) + 1] += 1
    for cell in range(large_cells):
        starts[cell + 1] += starts[cell]
    return starts


@inline
def _start(starts: Array, large_cell: int) -> int:
    return int(np.int64(starts[large_cell]))


@inline
def _first_from(entries: Array, low: int, high: int, cell: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if entries[middle]["cell"] < cell else (low, middle)
    return low


@inline
def _density(starts: Array, large_cell: int) -> float:
    """Other rows in a steradian, from the smallest cell around this one that has enough to count."""
    cells, span = len(starts) - 1, 1
    while True:
        first = large_cell - large_cell % span
        count = _start(starts, first + span) - _start(starts, first)
        if count > _ROWS_FOR_DENSITY or span * 12 == cells:
            return float(max(count - 1, 0) * cells / (4 * math.pi * span))
        span *= 4


@kernel
def _search(
    entries: Array, starts: Array, shift: int, vectors: Array, cells: Array, around: Array, chord: float
) -> tuple[Array, Array, Array]:
    rows, arcsec, chance = np.full(len(cells), -1), np.full(len(cells), np.nan), np.full(len(cells), np.nan)
    for at in range(len(cells)):
        x, y, z = vectors[0, at] * _STEPS, vectors[1, at] * _STEPS, vectors[2, at] * _STEPS
        least = (chord * _STEPS + 1) ** 2
        for side in range(9):
            cell = around[side, at] if side < 8 else cells[at]
            if cell < 0:
                continue
            stop = _start(starts, (cell >> shift) + 1)
            for place in range(_first_from(entries, _start(starts, cell >> shift), stop, cell), stop):
                entry = entries[place]
                if entry["cell"] != cell:
                    break
                square = (entry["x"] - x) ** 2 + (entry["y"] - y) ** 2 + (entry["z"] - z) ** 2
                if square < least or (square == least and entry["row"] < rows[at]):
                    least, rows[at] = square, entry["row"]
        if rows[at] >= 0:
            angle = 2 * math.asin(math.sqrt(least) / _STEPS / 2)
            arcsec[at] = np.rint(angle * ARCSEC_PER_RADIAN * 1e3) / 1e3
            chance[at] = math.pi * angle**2 * _density(starts, cells[at] >> shift)
    return rows, arcsec, chance
