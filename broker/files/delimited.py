"""CSV, ECSV and other text tables, a block at a time."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import polars as pl
import yaml

from broker.errors import InputError
from broker.files.blanks import tabbed
from broker.files.columns import candidates
from broker.files.sheet import Sheet
from broker.files.sources import Source

BLOCK_BYTES = 8 << 20
_BLANKS = " "
_SEPARATORS = (",", ";", "\t", "|", _BLANKS)
_HEADER_WITHIN_LINES = 1000
# A comma in a number that cannot be setting off thousands.
_DECIMAL_COMMA = re.compile(rb'(?:^|[;\t|" ])-?(?:(?:0|\d{4,}),\d+|\d+,(?:\d\d?|\d{4,}))(?:[;\t|"\r\neE ]|$)')


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # up to and including it
    size: int  # of those lines
    has_data: bool = False  # a row of numbers follows


def find_header(head: bytes) -> Header | None:
    """The line, and the separator, that gives the most known column names. Titles may come before it."""
    best, best_score, size = None, (0, False), 0
    for number, raw in enumerate(head.splitlines(keepends=True)[:_HEADER_WITHIN_LINES], 1):
        size += len(raw)
        line = raw.decode("utf-8-sig", "replace").strip("\r\n")
        commented = line.startswith("#")
        for separator in _SEPARATORS:
            if separator in line:
                names = _split(line.lstrip("# "), separator)
                if separator == _BLANKS and any(re.search("[,;|]", name) for name in names):
                    continue
                if best and not commented and separator == best.separator and _is_data(names, best):
                    return best._replace(has_data=True)
                # Of a comment that lists the columns and a header, the header wins.
                score = (len(candidates(names)), not commented)
                if (
                    score[0]
                    and score >= best_score
                    and not (best and best.lines == number and score == best_score)
                ):
                    best, best_score = Header(names, separator, number, size), score
    return best


def _is_data(cells: list[str], header: Header) -> bool:
    numbers = sum(bool(re.fullmatch(r"\s*[-+]?\d[\d.,eE+-]*\s*", cell)) for cell in cells)
    return len(cells) == len(header.names) and 2 * numbers >= len(cells) and len(candidates(header.names)) > 1


def _split(line: str, separator: str) -> list[str]:
    if separator == _BLANKS:
        line = line.replace("\t", " ").strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def read_delimited(source: Source, header: Header) -> Iterator[Sheet]:
    """At least one sheet, of text cells."""
    units = _ecsv_units(source, header)
    body = source.head[header.size :]
    decimal_comma = bool(_DECIMAL_COMMA.search(body)) and (header.separator != "," or b'"' in body)
    decimal_comma = decimal_comma and not re.search(rb"\d{5}\.\d", body) and _commas_are_decimal(body, header)
    # Unnamed and repeated names get a suffix that leaves their role as it is.
    names = [name + " " * header.names[:index].count(name) for index, name in enumerate(header.names)]
    lines_before = header.lines
    for block in _blocks(source, body):
        locate = partial(_locate, source.name, block, header, lines_before)
        frame = _parse(source.name, block, header, lines_before)
        frame.columns = names
        yield Sheet(_without_headers(frame, header), source.name, locate, units, decimal_comma)
        lines_before += block.count(b"\n")


def _commas_are_decimal(body: bytes, header: Header) -> bool:
    return header.separator != "," or bool(re.search(rb'"-?\d+,\d+"', body))


def _blocks(source: Source, rest: bytes) -> Iterator[bytes]:
    """Whole lines. A block does not end inside a quoted cell."""
    old_mac = b"\n" not in source.head
    while True:
        more = source.stream.read(BLOCK_BYTES)
        text = (rest + more).replace(b"\r", b"\n") if old_mac else rest + more
        if len(more) < BLOCK_BYTES:
            yield text
            return
        end = text.rfind(b"\n") + 1
        if b'"' in text and text.count(b'"', 0, end) % 2:
            end = _end_outside_quotes(text, end)
        if not end:
            raise InputError(f"{source.name}: a line is longer than {BLOCK_BYTES >> 20} MB.")
        yield text[:end]
        rest = text[end:]


def _end_outside_quotes(text: bytes, end: int) -> int:
    """The end of the last line before which the quotes pair up, or `end` if a stray quote prevents that."""
    cut = end
    for _ in range(100):
        cut = text.rfind(b"\n", 0, max(cut - 1, 0)) + 1
        if cut and text.count(b'"', cut, end) % 2:
            return cut
    return end


def _parse(name: str, block: bytes, header: Header, lines_before: int) -> pl.DataFrame:
    width = len(header.names)
    text, separator = block, header.separator
    if separator == _BLANKS:
        text, _, widths = tabbed(block)
        separator = "\t"
        if (widths != width).any():
            raise _misshapen(name, block, header, lines_before)
    # The spare column takes the empty cell after a trailing separator.
    schema = {str(index): pl.String for index in range(width + 1)}
    try:
        frame = pl.read_csv(
            separator.join(schema).encode() + b"\n" + text,
            separator=separator,
            infer_schema=False,
            comment_prefix="#",
            encoding="utf8-lossy",
        )
    except pl.exceptions.PolarsError as error:
        raise _misshapen(name, block, header, lines_before) from error
    spare = frame[str(width)].drop_nulls()
    if (spare.str.strip_chars() != "").any():
        raise _misshapen(name, block, header, lines_before)
    return frame.drop(str(width))


def _without_headers(frame: pl.DataFrame, header: Header) -> pl.DataFrame:
    """Empty the rows that repeat the header, as in files joined with `cat`."""
    index = max(range(frame.width), key=lambda index: (bool(header.names[index]), index))
    is_header = frame[:, index].eq_missing(header.names[index])
    return frame.select(pl.when(~is_header).then(pl.all())) if is_header.any() else frame


def _rows(block: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that `_parse` gives. Slow: for error messages."""
    number = 0
    start = None

    def lines() -> Iterator[str]:
        nonlocal number, start
        for line in io.StringIO(block.decode(errors="replace"), newline="\n"):
            number += 1
            if header.separator == _BLANKS:
                line = re.sub(r"(^|\s)#.*", "", line).replace("\t", " ").strip()
            if line and (start or not line.startswith("#")):
                start = start or number
                yield line

    try:
        for cells in csv.reader(lines(), delimiter=header.separator, skipinitialspace=True, strict=True):
            yield start or number, cells
            start = None
    except csv.Error:
        yield start or number, [_BROKEN]


_BROKEN = "\0broken"


def _locate(name: str, block: bytes, header: Header, lines_before: int, row: int) -> str:
    number = next((number for index, (number, _) in enumerate(_rows(block, header)) if index == row), row + 1)
    return f"{name}, line {lines_before + number}"


def _misshapen(name: str, block: bytes, header: Header, lines_before: int) -> InputError:
    width = len(header.names)
    for number, cells in _rows(block, header):
        place = f"{name}, line {lines_before + number}"
        if cells == [_BROKEN] or (len(cells) <= width and any(cell.count('"') % 2 for cell in cells)):
            return InputError(f"{place}: a quotation mark is not closed, or stands inside a cell.")
        too_many = len(cells) > width + 1 or any(cell.strip() for cell in cells[width:])
        if too_many or (header.separator == _BLANKS and len(cells) != width):
            return InputError(f"{place}: {len(cells)} cells, but the header names {width} columns.")
    return InputError(f"{name}: the lines after line {lines_before} are not rows of a table.")


def _ecsv_units(source: Source, header: Header) -> dict[str, str]:
    if b"# %ECSV" not in source.head[:16]:
        return {}
    lines = source.head[: header.size].decode(errors="replace").splitlines()[1:]
    try:
        return described_units("\n".join(line[2:] for line in lines if line.startswith("# ")))
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(f"{source.name}: the ECSV header, which gives the units, is damaged.") from error


def described_units(description: str) -> dict[str, str]:
    """The units in astropy's YAML description of a table."""
    columns = yaml.load(description, yaml.BaseLoader)["datatype"]
    return {column["name"]: column.get("unit", "") for column in columns}
