"""Results into files, a batch at a time. A file appears, or replaces another, only when it is complete."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from broker.core.drafts import replacing
from broker.errors import InputError, writing_to

Tables = Iterable[pl.DataFrame]

STANDARD_OUTPUT = Path("-")
_ROW_GROUP_BYTES = 1 << 23
# A spreadsheet runs a cell that begins like this, unless it is a number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def write_tables(tables: Tables, path: Path) -> None:
    """One or more tables of one schema, in the format that the extension names. `-` prints CSV."""
    if path == STANDARD_OUTPUT:
        with writing_to("Standard output"):
            write_csv_to(tables, sys.stdout.buffer)
        return
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(_WRITERS)}.")
    with replacing(path) as draft:
        _WRITERS[path.suffix.lower()](tables, draft)


def _write_csv(tables: Tables, path: Path) -> None:
    with path.open("wb") as file:
        write_csv_to(tables, file)


def write_csv_to(tables: Tables, file: IO[bytes]) -> None:
    for index, table in enumerate(tables):
        table = table.with_columns(map(_as_plain_text, table.select(pl.col(pl.String)).get_columns()))
        if "explanation" in table:
            drivers = pl.col("explanation").list.eval(pl.element().struct.json_encode()).list.join(",")
            table = table.with_columns(explanation="[" + drivers + "]")
        table.write_csv(file, include_header=index == 0)


def _as_plain_text(cells: pl.Series) -> pl.Series:
    if not cells.rle().struct.field("value").str.contains(_FORMULA).any():
        return cells
    formula = cells.str.contains(_FORMULA) & ~cells.str.contains(r"^-[0-9]+$")
    return cells.zip_with(~formula.fill_null(False), "'" + cells)


def _write_jsonl(tables: Tables, path: Path) -> None:
    with path.open("wb") as file:
        for table in tables:
            _as_records(table).write_ndjson(file)


def _as_records(table: pl.DataFrame) -> pl.DataFrame:
    """Classifications as the stream publishes them, with the probabilities in one field."""
    names = [name for name in table.columns if name.startswith("p_")]
    if "class" not in table or not names:
        return table
    probabilities = pl.struct(table[name].alias(name.removeprefix("p_")) for name in names)
    nested = table.with_columns(pl.when(pl.col("class").is_not_null()).then(probabilities).alias(names[0]))
    return nested.drop(names[1:]).rename({names[0]: "probabilities"})


def _write_parquet(tables: Tables, path: Path) -> None:
    from pyarrow.parquet import ParquetWriter  # polars cannot append to a file

    groups = (group.to_arrow() for group in _row_groups(tables))
    first = next(groups)
    # Few columns repeat their values, so dictionaries would cost more time than they save room.
    with ParquetWriter(path, first.schema, compression="zstd", use_dictionary=False) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(tables: Tables) -> Iterator[pl.DataFrame]:
    waiting, size = [], 0.0
    for table in tables:
        waiting.append(table)
        size += table.estimated_size()
        if size >= _ROW_GROUP_BYTES:
            yield pl.concat(waiting)
            waiting, size = [], 0.0
    if waiting:
        yield pl.concat(waiting)


_WRITERS: dict[str, Callable[[Tables, Path], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
