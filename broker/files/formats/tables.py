"""Tables in memory, of whichever library, to and from polars."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from broker.errors import InputError
from broker.files.formats.json_tables import column_of, frame_of
from broker.files.photometry.columns import used_names
from broker.files.photometry.raw_table import RawTable

BLOCK_ROWS = 1 << 18


def read_memory(table: Any, origin: str, start: int = 0) -> Iterator[RawTable]:
    """A pandas, polars, Arrow or astropy table, a NumPy record array, a dict of columns or parsed JSON."""
    frame, units = as_frame(table, origin)
    # A row with lists has many points, and 100 bytes is about the most that one takes.
    is_nested = any(dtype.is_nested() for dtype in frame.dtypes)
    size = BLOCK_ROWS * frame.height * 100 // (int(frame.estimated_size()) + 1) if is_nested else BLOCK_ROWS
    size = min(max(size, 1), BLOCK_ROWS)
    for first in range(0, max(frame.height, 1), size):
        yield RawTable.numbered(frame.slice(first, size), origin, start + first, units)


def library_of(table: object) -> str:
    """The top-level package of a table's class, or of the class it extends. Imports none of them."""
    packages = [kind.__module__.partition(".")[0] for kind in type(table).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "astropy")), "")


def as_frame(table: Any, origin: str) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table, and the units of its columns."""
    library = library_of(table)
    try:
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return table.lazy().collect(), {}
        if library == "pyarrow" and hasattr(table, "schema"):
            return pl.DataFrame(table), {}
        if library == "pandas" and hasattr(table, "columns"):
            indices = [name for name in table.index.names if name is not None and name not in table.columns]
            return _from_pandas(table.reset_index(indices) if indices else table), {}
        if _is_parsed_json(table):
            return frame_of(table if isinstance(table, list) else [dict(table)], origin), {}
        if library == "astropy" or isinstance(table, Mapping | np.ndarray):
            return _from_astropy(table)
        raise TypeError(f"it is a {type(table).__name__}, and not a pandas, polars, Arrow or astropy table")
    except InputError:
        raise
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{origin} cannot be read: {error}.") from None


def _is_parsed_json(table: Any) -> bool:
    """Rows as dicts, or a dict that is more than columns of numbers and words."""
    if isinstance(table, list):
        return bool(table) and isinstance(table[0], dict)
    return isinstance(table, Mapping) and any(
        isinstance(cells, Mapping | str | int | float | None)
        or (isinstance(cells, list) and _are_nested(cells))
        for cells in table.values()
    )


def _are_nested(cells: Iterable[Any]) -> bool:
    first = next((cell for cell in cells if cell is not None and not isinstance(cell, float)), "")
    return hasattr(first, "__len__") and not isinstance(first, str | bytes)


def _from_pandas(table: Any) -> pl.DataFrame:
    objects = [name for name, kind in table.dtypes.items() if kind == "O"]
    nested = [name for name in objects if _are_nested(table[name])]
    as_text = {name: "string" for name in objects if name not in nested}
    frame = pl.from_pandas(table.drop(columns=nested).astype(as_text))
    return pl.DataFrame([*frame, *(pl.Series(str(name), column_of(list(table[name]))) for name in nested)])


def _from_astropy(columns: Any) -> tuple[pl.DataFrame, dict[str, str]]:
    from astropy.table import Table

    if isinstance(columns, Mapping):
        columns = {
            name: np.asarray(each) if library_of(each) in ("pandas", "polars") else each
            for name, each in columns.items()
        }
    table = Table(columns, copy=False)
    units = {
        name: str(column.unit) for name, column in table.columns.items() if getattr(column, "unit", None)
    }
    used, lists = used_names(table.colnames), []
    for name, column in list(table.columns.items()):
        if hasattr(column, "jd1"):  # a Time
            table[name] = column.utc.jd if re.search("(?i)(?<!m)jd", name) else column.utc.mjd
        elif not isinstance(column, np.ndarray):
            del table[name]
        elif column.ndim > 1 or (column.dtype == object and _are_nested(column)):
            if name in used:
                lists.append(pl.Series(name, column_of([np.ma.asarray(cell).tolist() for cell in column])))
            del table[name]
        elif column.dtype == object:
            table[name] = ["" if value is None or value != value else str(value) for value in column]
    return pl.DataFrame([*(table.to_df("polars", index=False) if table.colnames else ()), *lists]), units


def like(example: object, frame: pl.DataFrame) -> Any:
    """The frame as a table of the example's library; for anything else, as polars has it."""
    library = library_of(example)
    if library == "astropy":
        from astropy.table import Table

        return Table.from_df(frame)
    if library in ("pandas", "pyarrow"):
        return frame.to_pandas() if library == "pandas" else frame.to_arrow()
    return frame.lazy() if isinstance(example, pl.LazyFrame) else frame
