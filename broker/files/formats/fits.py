"""FITS tables: SNANA's pairs of HEAD and PHOT files, and plain ones."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from broker.core.arrays import Array, offsets_of
from broker.errors import InputError
from broker.files.archives import OpenFile, damaged, fits_pair
from broker.files.formats.snana import CONTEXT_KEYS, Snana
from broker.files.formats.tables import BLOCK_ROWS, as_frame, read_memory
from broker.files.photometry.columns import candidates
from broker.files.photometry.raw_table import RawTable


class _FitsTable(NamedTuple):
    name: str
    keys: Any  # the primary header
    columns: Any  # an astropy table


class FitsReader:
    """Holds one file of a pair until the other comes."""

    def __init__(self, all_keys: bool) -> None:
        self._all_keys = all_keys
        self._waiting: dict[str, _FitsTable] = {}

    def add(self, file: OpenFile) -> Iterator[Snana | RawTable]:
        table = _load(file)
        if table is None:
            if file.named or "*" in fits_pair(file.name):
                raise InputError(f"{file.name}: this FITS file holds no table.")
        elif not _is_head(table) and (
            "object_id" in candidates(table.columns.colnames) or "*" not in fits_pair(file.name)
        ):
            yield from read_memory(table.columns, file.name)
        elif other := self._waiting.pop(fits_pair(file.name), None):
            head, phot = (table, other) if _is_head(table) else (other, table)
            yield from _join(head, phot, self._all_keys)
        else:
            self._waiting[fits_pair(file.name)] = table

    def finish(self) -> None:
        for table in self._waiting.values():
            missing = "PHOT" if _is_head(table) else "HEAD"
            raise InputError(f"{table.name}: its {missing} file is missing. Keep the two in one folder.")


def _is_head(table: _FitsTable) -> bool:
    return {"SNID", "PTROBS_MIN", "PTROBS_MAX"} <= set(table.columns.colnames)


def _load(file: OpenFile) -> _FitsTable | None:
    """The first table, mapped from the disk, so that it need not fit in memory."""
    from astropy.io import fits
    from astropy.table import Table

    with file.on_disk() as path, warnings.catch_warnings(action="ignore"):
        try:
            with fits.open(path, character_as_bytes=True) as parts:
                for part in parts:
                    if isinstance(part, fits.BinTableHDU | fits.TableHDU):
                        columns = Table.read(part, mask_invalid=False, strip_spaces=False)
                        return _FitsTable(file.name, parts[0].header, columns)
        except (OSError, TypeError, ValueError, KeyError, fits.VerifyError) as error:
            raise damaged(file.name, error) from error
    return None


def _join(head: _FitsTable, phot: _FitsTable, all_keys: bool) -> Iterator[Snana]:
    """PTROBS_MIN and PTROBS_MAX give each object's rows, counted from 1."""
    if not _is_head(head) or _is_head(phot):
        raise InputError(f"{head.name} and {phot.name} are not a HEAD file and its PHOT file.")
    starts = np.asarray(head.columns["PTROBS_MIN"], np.int64) - 1
    counts = np.maximum(np.asarray(head.columns["PTROBS_MAX"], np.int64) - starts, 0)
    outside = (counts > 0) & ((starts < 0) | (starts + counts > len(phot.columns)))
    if outside.any() or counts.sum() > len(phot.columns):
        raise InputError(f"{head.name} points to rows that {phot.name} lacks. Are they of one run?")
    used = [name for name in head.columns.colnames if name in ("SNID", *CONTEXT_KEYS)]
    heads = {name: head.columns[name] for name in used}
    heads |= {key: np.full(len(counts), str(head.keys.get(key) or "")) for key in ("SURVEY", "ZP_FLUXCAL")}
    facts = as_frame(head.columns, head.name)[0] if all_keys else pl.DataFrame()
    roles = candidates(phot.columns.colnames)
    measured = [column.name for role in ("mjd", "band", "flux", "flux_err") for column in roles.get(role, [])]
    photometry = {name: phot.columns[name] for name in measured or phot.columns.colnames}
    step = max(1, BLOCK_ROWS * len(counts) // max(counts.sum(), 1))
    for first in range(0, len(counts), step):
        part = slice(first, first + step)
        owners = np.repeat(np.arange(len(counts[part])), counts[part])
        rows = (starts[part] - offsets_of(counts[part])[:-1])[owners] + np.arange(len(owners))
        yield Snana(
            _numbered(heads, head.name, np.arange(len(counts))[part]),
            facts[part],
            _numbered(photometry, phot.name, rows),
            owners,
        )


def _numbered(columns: dict[str, Any], name: str, rows: Array) -> RawTable:
    frame, _ = as_frame({key: column[rows] for key, column in columns.items()}, name)
    return RawTable(frame, name, lambda row: f"{name}, row {rows[row] + 1}")
