"""Parquet files, a block of rows at a time, and of their nested fields only those that are read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from broker.files.archives import damaged
from broker.files.formats.header import described_units
from broker.files.formats.tables import BLOCK_ROWS
from broker.files.photometry.columns import needed_names
from broker.files.photometry.raw_table import RawTable

PARQUET_MAGIC = b"PAR1"
_LIST_LEVELS = re.compile(r"\.(?:list|bag)\.(?:element|item|array|array_element)\b|\.array(?=\.)")


def field_path(leaf: str) -> str:
    """The path of a column without the levels that a writer adds for each list."""
    return _LIST_LEVELS.sub("", leaf)


@contextmanager
def open_parquet(path: str, origin: str, buffer_bytes: int) -> Iterator[Any]:
    """Arrow's reader, which can leave out fields inside a column. Rubin's sources have a hundred."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=buffer_bytes, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(origin, error) from error


def read_parquet(path: str, origin: str) -> Iterator[RawTable]:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        description = pl.read_parquet_metadata(path).get("table_meta_yaml")  # astropy's
        units = described_units(description, origin) if description else {}
        is_nested = any(dtype.is_nested() for dtype in scan.collect_schema().dtypes())
        start = 0
        for frame in (
            _nested_blocks(path, origin) if is_nested else scan.collect_batches(chunk_size=BLOCK_ROWS)
        ):
            yield RawTable.numbered(frame, origin, start, units)
            start += frame.height
        if not start:
            yield RawTable.numbered(scan.head(0).collect(), origin, 0, units)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise damaged(origin, error) from error


def _nested_blocks(path: str, origin: str) -> Iterator[pl.DataFrame]:
    with open_parquet(path, origin, 1 << 20) as file:
        leaves = _wanted_leaves([column.path for column in file.schema], file.schema_arrow.names)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = max(1, int(BLOCK_ROWS / max(map(_values_per_row, groups), default=1)))
        for batch in file.iter_batches(size, columns=leaves):
            batch.validate(full=True)  # polars would crash on text that is not UTF-8
            yield pl.DataFrame(batch)


def _values_per_row(group: Any) -> float:
    values: int = max(group.column(index).num_values for index in range(group.num_columns))
    return max(1.0, values / max(int(group.num_rows), 1))


def _wanted_leaves(paths: list[str], columns: list[str]) -> list[str]:
    """Of a nested table of measurements, only the fields that are read."""
    tables: dict[str, dict[str, str]] = {}
    for path in paths:
        parent, _, name = ("", "", path) if path in columns else field_path(path).rpartition(".")
        tables.setdefault(parent, {})[name] = path
    return [
        fields[name]
        for parent, fields in tables.items()
        for name in (parent and needed_names(fields)) or fields
    ]
