"""Right ascensions and declinations as people write them."""

import math
import re

import numpy as np
import polars as pl

from broker.core.arrays import Array
from broker.files.photometry.raw_table import RawTable

_DEGREES_PER = {
    "hourangle|h(ou)?rs?|h": 15,
    "rad(ian)?s?": 180 / math.pi,
    "arcmin": 1 / 60,
    "arcsec": 1 / 3600,
    "mas": 1 / 3_600_000,
}
_UNIT_IN_NAME = re.compile(r"(?i)(?:[_ ]|^ra(?=h))(h|h(?:ou)?rs?|rad(?:ian)?s?)\s*$")
_TYPESET = {
    "\u2212": "-",
    "\u2013": "-",
    "ʰ": "h",
    "ᵐ": "m",
    "ˢ": "s",
    "deg": "d",
    "°": "d",
    "º": "d",
    ",": ".",
}
_TYPESET |= dict.fromkeys(("''", '"', "\u2033", "\u201d"), "s") | dict.fromkeys("'\u2032\u2019", "m")
_DECIMAL = r"\d+(?:\.\d*)?"
_SIXTY = r"[0-5]?\d(?:\.\d*)?|60(?:\.0*)?"  # rounding can give 60
# Either one number with its unit, or two or three parts.
_ANGLE = (
    rf"^(?<sign>[-+]?)\s*(?:(?<alone>{_DECIMAL})\s*[hd]"
    rf"|(?<whole>\d+)[:hd\s]\s*(?<minutes>{_SIXTY})(?:m|[:m\s]\s*(?<seconds>{_SIXTY})s?)?)$"
)


def read_angles(table: RawTable, role: str) -> Array:
    """Degrees, from numbers or from a sexagesimal column, whose right ascensions are in hours."""
    cells = table.cells(role)
    if re.search("(?i)1950|fk4", cells.name + table.unit(role)):
        raise table.error(f"the column {cells.name!r} is for B1950. Convert the positions to J2000")
    if cells.dtype != pl.String or not cells.str.contains(r"(?i)\d(?:[:\s]\s*\d|\s*[hʰd°º]([^-+]|$))").any():
        return (table.numbers(role) * _degrees_per_unit(table, role)).to_numpy()
    words = table.words(role)
    degrees = sexagesimal_degrees(words, in_hours=role == "ra")
    form = "is not of the column's form, such as 12:34:56.7. Write all its rows alike"
    table.refuse(pl.Series(np.isnan(degrees)) & words.str.contains(r"\d"), role, form)
    return degrees


def sexagesimal_degrees(texts: pl.Series, in_hours: bool) -> Array:
    """NaN for any other text, a bare number too. With `in_hours`, only a mark of degrees makes it degrees."""
    words = texts.str.to_lowercase().str.replace_many(_TYPESET, leftmost=True)
    words = words.str.replace(r"s(\.\d+)$", "${1}s")
    sign, *parts = words.str.extract_groups(_ANGLE).struct.unnest().get_columns()
    alone, whole, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    size = alone.fill_null(whole + minutes / 60 + seconds.fill_null(0) / 3600).to_numpy()
    are_hours = in_hours and ~words.str.contains("d").fill_null(False).to_numpy()
    degrees: Array = np.where((sign == "-").fill_null(False), -size, size) * np.where(are_hours, 15, 1)
    return degrees


def _degrees_per_unit(table: RawTable, role: str) -> float:
    """Brackets after a name also hold remarks, such as J2000 or h:m:s."""
    stated = table.unit(role) or "".join(_UNIT_IN_NAME.findall(table.column(role).name))
    words = re.findall("[a-z:]+", stated.lower())
    return next((size for unit, size in _DEGREES_PER.items() if any(re.fullmatch(unit, w) for w in words)), 1)
