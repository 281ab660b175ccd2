"""A user's table with a row for each object."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.core.context import cells_of
from broker.files.formats.detect import read_files
from broker.files.formats.snana import Snana
from broker.files.formats.tables import read_memory
from broker.files.grouping.objects import Contexts, overlaid
from broker.files.photometry.observations import read_context
from broker.files.photometry.raw_table import RawTable

log = logging.getLogger(__name__)


def metadata_sheets(table: Any) -> Iterator[RawTable]:
    """From a path, or a table in memory. A large table or a folder gives several."""
    if isinstance(table, str | Path):
        sheets: Iterator[RawTable] = (
            part.heads if isinstance(part, Snana) else part for part, _ in read_files([table])
        )
    else:
        sheets = read_memory(table, "metadata")
    for sheet in sheets:
        if "object_id" not in sheet.roles:
            found = ", ".join(sheet.frame.columns)[:300]
            raise sheet.error(f"metadata needs an object_id column; found {found}")
        yield sheet


class Metadata:
    """Laid over the context that alerts bring."""

    def __init__(self, table: Any) -> None:
        self._numbers: dict[bytes, int] = {}
        self._contexts, self._absent = Contexts(), set[bytes]()
        for sheet in metadata_sheets(table):
            if "redshift" not in sheet.roles and not self._numbers:
                log.warning("%s has no column redshift or hostgal_photoz, so it gives none.", sheet.origin)
            ids = sheet.object_ids().cast(pl.Binary).to_list()
            numbers = [self._numbers.setdefault(key, len(self._numbers)) if key else None for key in ids]
            self._contexts.add(pl.Series(numbers, dtype=pl.Int64), read_context(sheet))

    def apply(self, object_ids: Array, context: Array) -> None:
        numbers = np.array([self._numbers.get(key, -1) for key in object_ids.tolist()], np.int64)
        found, cells = numbers >= 0, cells_of(context)
        self._absent.update(object_ids[~found].tolist())
        if found.any():
            cells[found] = overlaid(cells[found], self._contexts.of(pl.Series(numbers[found])))

    def report(self) -> None:
        if absent := len(self._absent - {b""}):
            log.warning("The metadata has no row for %d of the objects.", absent)
