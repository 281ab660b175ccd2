"""Records as a table for a terminal: the few columns that an observer wants, and those asked about."""

from collections.abc import Iterable, Iterator

import polars as pl

from broker.monitor.logs import printable
from broker.portal.dates import moment_of
from broker.portal.terms import ADDED_COLUMNS

_USUAL = ("object_id", "class", "p", "mag", "band", "phase_days", "age_days", "ra", "dec", "mjd")
_DECIMALS = {"ra": 6, "dec": 6, "phase_days": 1, "age_days": 1, "hours_up": 1, "redshift": 3}
_TIMES = {"mjd": "alert (UTC)", "passed_mjd": "passed (UTC)", "best_mjd": "best (UTC)"}


def printed(table: pl.DataFrame, also: Iterable[str]) -> Iterator[str]:
    table = table.with_columns(p=pl.Series([row[f"p_{row['class']}"] for row in table.iter_rows(named=True)]))
    names = [name for name in dict.fromkeys([*_USUAL, *also, *ADDED_COLUMNS]) if name in table]
    columns = []
    for name in names:
        cells = [_TIMES.get(name, name), *(_cell(name, value) for value in table[name])]
        justify = str.ljust if table[name].dtype == pl.String else str.rjust
        width = max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    for cells_of_row in zip(*columns, strict=True):
        yield "  ".join(cells_of_row).rstrip()


def _cell(name: str, value: object) -> str:
    """An id is an alert's text, so nothing in it may steer the terminal."""
    if isinstance(value, float):
        return (
            f"{moment_of(value):%Y-%m-%d %H:%M}" if name in _TIMES else f"{value:.{_DECIMALS.get(name, 2)}f}"
        )
    return "-" if value is None else printable(str(value))
