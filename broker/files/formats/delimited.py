"""The rows of CSV, ECSV and other text tables, a block at a time. polars parses them."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from broker.errors import InputError
from broker.files.archives import OpenFile
from broker.files.formats.header import BLANKS, Header, has_decimal_commas, split
from broker.files.photometry.columns import candidates
from broker.files.photometry.raw_table import RawTable

log = logging.getLogger(__name__)

BLOCK_BYTES = 8 << 20
_LINES_IN_A_CELL = 100
_SPARE_CELLS = 3  # are read after the last column, to see that they are empty
_HASH_ID, _NUMBER = re.compile(rb"#[^\s#]"), re.compile(rb'[" ]*[-+]?\.?\d')
_NO_LETTER = "[^A-Za-z0-9]"


def read_delimited(file: OpenFile, header: Header) -> Iterator[RawTable]:
    """At least one table, of text cells."""
    rest = b"".join(file.head.splitlines(keepends=True)[header.lines :])
    decimal_comma = has_decimal_commas(rest, header.separator)
    # A repeated name gets a suffix that leaves its role as it is.
    names = [name + " " * header.names[:index].count(name) for index, name in enumerate(header.names)]
    lines_before, more = header.lines, True
    while more:
        text = rest + (fresh := file.stream.read(BLOCK_BYTES))
        more = len(fresh) == BLOCK_BYTES
        end = _end_of_rows(text) if more else len(text)
        if more and not end:
            raise InputError(f"{file.name}: a line is longer than {BLOCK_BYTES >> 20} MB.")
        block = _TextBlock(file.name, with_newlines(text[:end]), header, lines_before)
        rest = text[end:]
        frame = block.rows()
        frame.columns = names
        yield RawTable(frame, file.name, block.locate, header.units, decimal_comma, header.titles)
        lines_before += block.text.count(b"\n")


def with_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def parse_cells(text: bytes, separator: str, width: int, quoted: bool = False) -> pl.LazyFrame:
    """A row of `width` cells for each line, null where they are empty or missing."""
    if separator == BLANKS:
        letters = np.frombuffer(b"\n" + text.replace(b"\t", b" "), np.uint8)
        is_kept = (letters[1:] != ord(" ")) | (letters[:-1] > ord(" "))  # one blank after each cell
        text = pl.Series(letters[1:]).filter(pl.Series(is_kept)).to_numpy().tobytes()
    return pl.scan_csv(
        separator.join(map(str, range(width))).encode() + b"\n" + text,
        separator=separator,
        infer_schema=False,
        quote_char='"' if quoted else None,
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    )


def _end_of_rows(text: bytes) -> int:
    """The end of the last line before which quotes pair up or, after a stray quote, of the last line."""
    end = cut = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
    if b'"' in text and text.count(b'"', 0, end) % 2:
        for _ in range(_LINES_IN_A_CELL):
            cut = text.rfind(b"\n", 0, max(cut - 1, 0)) + 1
            if cut and text.count(b'"', cut, end) % 2:
                return cut
    return end


def _without_comments(text: bytes, header: Header, origin: str) -> bytes:
    """A whole row that begins with `#` has an id such as `#12`, unless the rows of `12` surround it."""
    roles, separator = candidates(header.names), header.separator
    at = {role: header.names.index(columns[0].name) for role, columns in roles.items()}
    between = re.compile(rb"[ \t]+" if separator == BLANKS else re.escape(separator.encode()))
    plain_ids: set[bytes] = set()
    has_numbered_rows = re.search(rb'(?m)^[ "]*\d', text)

    def kept(comment: re.Match[bytes]) -> bytes:
        cells = between.split(comment[0].strip(b" "))
        is_row = at.get("object_id") == 0 and len(cells) >= len(header.names) and _HASH_ID.match(cells[0])
        if (
            not is_row
            or comment[1]
            or not any(map(_NUMBER.match, [cells[at["mjd"]]] if "mjd" in at else cells))
        ):
            return b""
        if not plain_ids:
            plain_ids.update(between.split(line.lstrip(), 1)[0].strip(b'" ') for line in text.split(b"\n"))
        may_number_rows = (
            roles["object_id"][0].alias == "id" and "mjd" in at and re.match(rb"#\d+$", cells[0])
        )
        if cells[0][1:].strip(b'" ') not in plain_ids and not (may_number_rows and has_numbered_rows):
            return comment[0]
        commented_out.append(comment)
        return b""

    commented_out: list[re.Match[bytes]] = []
    rows = re.sub(rb"(?m)(?:^ *|([ \t]))#.*" if separator == BLANKS else rb"(?m)^ *()#.*", kept, text)
    if commented_out:
        log.warning("%s: rows that a # comments out: %d.", origin, len(commented_out))
    return rows


class _TextBlock:
    """Comments are emptied and not removed, so that a row's number gives its line."""

    def __init__(self, name: str, text: bytes, header: Header, lines_before: int) -> None:
        if b"#" in text:
            text = _without_comments(text, header, name)
        self.text, self._name, self._header, self._lines_before = text, name, header, lines_before
        # Unless one opens a cell, a quotation mark is text, as in `5" seeing`.
        self._quoted = b'"' in text and bool(re.search(rb'(?m)(?:^|[,;|\s])"', text))
        try:
            self._cells = parse_cells(
                text, header.separator, len(header.names) + _SPARE_CELLS, self._quoted
            ).collect()
        except pl.exceptions.PolarsError:
            unpaired = self._lines.str.count_matches('"', literal=True) % 2
            place = f"{name}, line {lines_before + 1 + (unpaired.arg_max() or 0)}"
            raise InputError(f"{place}: a quotation mark is not closed, or is inside a cell.") from None

    @cached_property
    def _lines(self) -> pl.Series:
        return pl.Series([self.text.decode(errors="replace")]).str.split("\n").explode()

    @cached_property
    def _first_lines(self) -> pl.Series:
        """Of each row, and of one more. A quoted cell can have several lines."""
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)) if self._quoted else 0
        lengths = self._cells.select(pl.repeat(1, pl.len(), dtype=pl.Int64) + breaks).to_series()
        return pl.Series([0]).append(lengths.cum_sum())

    def locate(self, row: int) -> str:
        return f"{self._name}, line {self._lines_before + 1 + self._first_lines[row]}"

    def rows(self) -> pl.DataFrame:
        """A row that is no data, such as a rule, a footer or a repeated header, is empty."""
        names, separator = self._header.names, self._header.separator
        frame = self._cells[:, : len(names)]
        spare = self._cells[:, len(names) :]
        misshapen = spare.select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series()
        decoration = self._repeated_headers(frame)
        named = frame[:, 0 if names[0] else 1]  # a Markdown row begins with a bar
        if (named.str.contains("---", literal=True) | named.str.starts_with("===")).any():
            decoration |= named.str.contains(r"^[-=+: ]+$").fill_null(False)
        if frame[:, -1].has_nulls():
            # polars pads a short row, which has its cells in the wrong columns.
            lines = self._lines.gather(self._first_lines[:-1])
            short = frame[:, -1].is_null() & (self._first_lines.diff()[1:] == 1)
            if separator != BLANKS:
                short &= lines.str.count_matches(separator, literal=True) < len(names) - 1
            misshapen |= short & lines.str.contains(r"[\s,;|]-?[\d.]+($|[\s,;|])|^\d{5}")
            if frame.width > 3:
                alone = frame[:, 2:].select(pl.all_horizontal(pl.all().is_null())).to_series()
                decoration |= alone & ~frame[:, 0].str.contains(r"^\s*\w[\w.+-]*\s*$").fill_null(True)
        for row in misshapen.fill_null(False).arg_true()[:1]:
            count = len(split(self._lines[self._first_lines[row]], separator))
            cause = f"{count} cells, but the header has {len(names)}"
            if count > len(names):
                cause += ". Put a cell in double quotes if it has " + (
                    "a blank" if separator == BLANKS else repr(separator)
                )
            cause = (
                cause if count > 1 else f"its cells are not separated by {separator!r}, as the header's are"
            )
            raise InputError(f"{self.locate(row)}: {cause}.")
        return frame.select(pl.when(~decoration).then(pl.all())) if decoration.any() else frame

    def _repeated_headers(self, frame: pl.DataFrame) -> pl.Series:
        """Files joined with `cat` repeat the header. Under another one, cells would mean something else."""
        repeated = frame[:, -1].eq_missing(self._header.names[-1])
        if repeated.any():
            for cells, name in zip(frame.filter(repeated), self._header.names, strict=True):
                differs = cells.fill_null("").str.replace_all(_NO_LETTER, "") != re.sub(_NO_LETTER, "", name)
                if differs.any():
                    place = self.locate(repeated.arg_true().filter(differs)[0])
                    raise InputError(f"{place}: a second header, without {name!r}. Give each table a file.")
        return repeated
