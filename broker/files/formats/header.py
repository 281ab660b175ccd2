"""What the first lines of a text table say: its columns, separator, units and decimal mark."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import yaml

from broker.errors import InputError
from broker.files.photometry.columns import candidates, plain

BLANKS = " "
_SEPARATORS = ";|,\t"
_WITHIN_LINES, _LONGEST_LINE = 1000, 100_000
_COMMENT = re.compile(r"\s*#")
_NUMBER = re.compile(r"(^|[\s,;|\"])[-+]?\.?\d[\d.,eE+-]*($|[\s,;|\"])")
_UNIT = re.compile(r"[(\[]?\s*(?:\S*jy|\w*magg\w+|(?:ab ?)?mag|d|days?|deg|adu|counts?)\s*[)\]]?", re.I)
# A comma that cannot be setting off thousands.
_COMMA_NUMBER = r"-?(?:(?:0|\d{4,}),\d+|\d+,(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)?"


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # before the first row
    units: dict[str, str]
    titles: list[str]  # and comments
    has_rows: bool


def find_header(head: bytes, origin: str, expected: Sequence[str] = ()) -> Header | None:
    """None unless one of the first lines names a usual column, or an expected one."""
    lines = head.splitlines()[:_WITHIN_LINES]
    texts = [line[:_LONGEST_LINE].decode("utf-8-sig", "replace") for line in (*lines, b"")]
    at, row = _header_and_first_row(texts, {plain(name) for name in expected if not candidates([name])})
    if at is None:
        return None
    line, below = texts[at].lstrip("# "), texts[at + 1]
    separator = _sniff(line, row or line)
    names = split(line, _sniff(line, line) if separator == BLANKS else separator)
    while not names[-1]:
        names.pop()
    titles = [*texts[:at], *filter(_COMMENT.match, texts[at + 1 : at + 20])]
    cells = [] if "#" in below or _NUMBER.search(below) else split(below, separator)
    if len(cells) >= len(names) and any(map(_UNIT.fullmatch, cells)):
        units = {name: unit.strip("()[]- ") for name, unit in zip(names, cells, strict=False)}
        return Header(names, separator, at + 2, units, titles, bool(row))
    description = "\n".join(text[2:] for text in texts[1:at] if text.startswith("# "))
    units = described_units(description, origin) if texts[0].startswith("# %ECSV") else {}
    return Header(names, separator, at + 1, units, titles, bool(row))


def _header_and_first_row(lines: list[str], unusual: set[str]) -> tuple[int | None, str]:
    """Of the lines above the first row of numbers, the header is the one that names most columns.

    One that is itself a comment, as NumPy writes it, counts if no other line names two.
    """
    best, best_score, width = None, (False, 1), 0
    for number, line in enumerate(lines):
        between = r"[,;|\t]" if re.search(r"[,;|]|\S\t\S", line) else r"\s"
        words = [word for word in re.split(between, line.lstrip("# ")) if word.strip()]
        is_comment = _COMMENT.match(line)
        has_number = _NUMBER.search(line)
        if best_score[1] > 1 and has_number and not is_comment and len(words) >= min(width, 3):
            return best, line
        known = len(candidates(words)) + len(unusual and unusual.intersection(map(plain, words)))
        score = (known > 1 and not is_comment, known)
        if score >= best_score and (known > 2 or not has_number):  # a row's cell can be a column's name
            best, best_score, width = number, score, len(words)
    return best, ""


def _sniff(header: str, row: str) -> str:
    """A separator of both. ZTF's forced-photometry service has commas in its header alone."""
    sniffer = csv.Sniffer()
    header = re.sub(r"\t\t+|[\"']", " ", header)  # several tabs only align the columns
    sniffer.preferred = [separator for separator in _SEPARATORS if separator in row]
    try:
        return sniffer.sniff(header, "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return BLANKS


def split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == BLANKS else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def described_units(description: str, origin: str) -> dict[str, str]:
    """The units in astropy's YAML description of a table."""
    try:
        columns = yaml.load(description, yaml.BaseLoader)["datatype"]
        return {column["name"]: str(column.get("unit", "")) for column in columns}
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(f"{origin}: the description of its columns and their units is damaged.") from error


def has_decimal_commas(rows: bytes, separator: str) -> bool:
    """Whether some cell has a comma that must be decimal, and none has a decimal point."""
    edge = rf'["\s{separator}]'
    comma_edge = '"' if separator == "," else edge
    if separator == "," and b'"' not in rows:
        return False
    comma = f"{comma_edge}{_COMMA_NUMBER}{comma_edge}".encode()
    point = rf"{edge}-?\d+\.\d+{edge}".encode()
    return b"," in rows and bool(re.search(comma, b" " + rows)) and not re.search(point, rows)
