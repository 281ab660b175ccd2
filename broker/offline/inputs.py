"""What the paths that a user gives hold."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from broker.alerts.forms import Form, shape_of, shape_of_table
from broker.errors import InputError
from broker.files.archives import list_files
from broker.files.formats.detect import read_files
from broker.files.formats.snana import Snana
from broker.files.formats.tables import library_of
from broker.files.packets import is_packet_name, packet_form
from broker.files.photometry.observations import holds_metadata, holds_photometry

log = logging.getLogger(__name__)

_ALERT_COLUMNS = {"candidate", "diaSource", "diaSourcesList", "alert"}


class Inputs(NamedTuple):
    format: str | None  # of alerts; None for light curves
    paths: list[Path]
    broker: str | None = None
    metadata: Any = None  # for alerts: a path or a table
    table: Any = None  # alerts in memory, as an Arrow table or as dicts, in the place of paths


def sort_inputs(paths: Iterable[str | Path], metadata: Any = None, *curve_options: object) -> Inputs:
    """Tell alerts from light curves. In a folder that has alerts, other files are left out.

    `curve_options` are the values of the options that only light curves take.
    """
    given = list(map(Path, paths))
    files = list_files(given)
    first, form = next(((file, found) for file in files if (found := _form_of(file))), (None, None))
    if form is None:
        return Inputs(None, given)
    if any(option is not None and option is not False for option in curve_options):
        raise InputError("--zero-point and --ids-from-names are for light-curve files, and these are alerts.")
    packets = []
    for file, named in files.items():
        # Whatever is named like a packet is accounted for, even if it is too damaged to show its format.
        presumed = (
            form
            if is_packet_name(file) or file == first or (file.suffix == ".parquet" and not named)
            else None
        )
        is_settled = presumed and (file == first or not named)
        found = presumed if is_settled else _form_of(file, None if named else form) or presumed
        if found == form:
            packets.append(file)
        elif found or named:
            raise InputError(
                f"{first} holds {form} and {file} {found or 'no alerts'}. Give one kind at a time."
            )
    if others := len(files) - len(packets):
        log.info("Reading %d files of alerts, and leaving out %d others.", len(packets), others)
    return Inputs(form.format, packets, form.broker, metadata)


def sort_table(table: Any, metadata: Any) -> Inputs:
    """Whether a table in memory holds alerts, each with its history nested in its row."""
    library = library_of(table)
    is_table = library in ("pandas", "polars", "pyarrow") and len(getattr(table, "shape", ())) == 2
    if not is_table or not _ALERT_COLUMNS & set(
        table.column_names if library == "pyarrow" else table.columns
    ):
        return Inputs(None, [])
    if library == "pandas":  # its nested values are Python's already, and Arrow cannot type them all
        found = next(filter(None, map(shape_of, table.head(1).to_dict("records"))), None)
        alerts = found and table.to_dict("records")
    else:
        alerts = table.to_arrow() if library == "polars" else table
        found = shape_of_table(alerts.schema)
    return Inputs(found[0].format, [], found[0].broker, metadata, alerts) if found else Inputs(None, [])


def _form_of(file: Path, likely: Form | None = None) -> Form | None:
    # A pipe can be read only once, and SNANA text comes in too many files to open each twice.
    return packet_form(file, likely) if file.suffix != ".DAT" and file.is_file() else None


def check_not_an_input(output: Path, paths: list[Path]) -> None:
    """Refuse an output that would replace input. An earlier result in an input folder may be replaced."""
    if not output.is_file():
        return
    clash = any(path.is_file() and path.samefile(output) for path in paths)
    places = (Path.resolve, Path.absolute)  # a folder's links lead to inputs too
    if not clash and any(place(output).is_relative_to(place(path)) for path in paths for place in places):
        with suppress(InputError):
            clash = any(
                isinstance(part, Snana) or holds_photometry(part) or holds_metadata(part)
                for part, _ in islice(read_files([output]), 1)
            )
    if clash:
        raise InputError(f"{output} is an input, and the output would replace it. Choose another name.")
