"""SNANA's text format: a file for each object, with `KEY: value` lines, a VARLIST and `OBS:` rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from broker.core.arrays import offsets_of
from broker.errors import InputError
from broker.files.formats.delimited import parse_cells, with_newlines
from broker.files.formats.header import BLANKS
from broker.files.formats.snana import Snana
from broker.files.photometry.columns import candidates
from broker.files.photometry.raw_table import RawTable

_BATCH_BYTES = 8 << 20
_ID_LINE = re.compile(rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*SNID:", re.M)
_VARLIST_LINE = re.compile(rb"VARLIST:([^\n#]*)")
_PHOTO_Z = r"(?m)^\s*(?:HOST_GALAXY_PHOTO-Z|HOSTGAL_PHOTOZ):"


def is_snana_text(head: bytes) -> bool:
    return b"SNID:" in head and bool(_ID_LINE.search(head))


class _File(NamedTuple):
    name: str
    text: bytes  # from the VARLIST on, without comments
    header: str


class SnanaTextReader:
    """Parses files many at a time, since each is small."""

    def __init__(self, all_keys: bool) -> None:
        self._all_keys = all_keys
        self._waiting: dict[tuple[bytes, ...], list[_File]] = {}
        self._size = 0

    def add(self, name: str, text: bytes) -> Iterator[Snana]:
        text = with_newlines(text.removeprefix(b"\xef\xbb\xbf"))
        varlist = _VARLIST_LINE.search(text)
        while varlist and text[text.rfind(b"\n", 0, varlist.start()) + 1 : varlist.start()].strip():
            varlist = _VARLIST_LINE.search(text, varlist.end())
        if not varlist:
            raise InputError(f"{name}: no VARLIST line names the columns of this SNANA file.")
        if text.rfind(b"SNID:", varlist.end()) > 0 and _ID_LINE.search(text, varlist.end()):
            raise InputError(f"{name}: more than one SNID. SNANA text has a file for each object.")
        rows = text[varlist.start() :] + b"\n"
        file = _File(
            name,
            re.sub(rb"#[^\n]*", b"", rows) if b"#" in rows else rows,
            text[: varlist.start()].decode(errors="replace"),
        )
        self._waiting.setdefault(tuple(varlist[1].split()), []).append(file)
        self._size += len(text)
        if self._size >= _BATCH_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[Snana]:
        waiting, self._waiting, self._size = self._waiting, {}, 0
        for varlist, files in waiting.items():
            yield _parse(files, [name.decode(errors="replace") for name in varlist], self._all_keys)


def _parse(files: list[_File], names: list[str], all_keys: bool) -> Snana:
    text = b"".join(file.text for file in files)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{files[0].name}: VARLIST must name each column once.")
    roles = candidates(names)
    # SNANA's magnitudes are made from its fluxes, and mean nothing where those are invalid.
    unused = ("snr", "mag", "mag_err") if "flux_err" in roles else ()
    wanted = {column.name for role in roles if role not in unused for column in roles[role]} or set(names)
    cells = parse_cells(text, BLANKS, len(names) + 2).with_row_index("#line")
    frame = (
        cells.filter(pl.col("0") == "OBS:")
        .select(
            "#line",
            (pl.col(str(len(names))).is_null() | pl.nth(-1).is_not_null()).alias("#misshapen"),
            *(pl.col(str(index)).alias(name) for index, name in enumerate(names, 1) if name in wanted),
        )
        .collect()
    )
    lines = frame.drop_in_place("#line").to_numpy()
    misshapen = frame.drop_in_place("#misshapen")
    first_lines = offsets_of(np.array([file.text.count(b"\n") for file in files]))
    counts = np.diff(np.searchsorted(lines, first_lines))

    def locate(row: int) -> str:
        index = int(np.searchsorted(first_lines, lines[row], "right")) - 1
        line = files[index].header.count("\n") + lines[row] - first_lines[index] + 1
        return f"{files[index].name}, line {line}"

    for row in misshapen.arg_true()[:1]:
        width = len(text.split(b"\n")[lines[row]].split()) - 1
        raise InputError(f"{locate(row)}: {width} values, but VARLIST names {len(names)}.")
    headers = pl.Series([file.header for file in files])
    heads = RawTable(_first_words(headers), files[0].name, lambda index: files[index].name)
    _check_complete(files, heads.frame["NOBS"].cast(pl.Int64, strict=False), counts)
    facts = _all_values(headers) if all_keys else pl.DataFrame()
    return Snana(
        heads, facts, RawTable(frame, files[0].name, locate), np.repeat(np.arange(len(files)), counts)
    )


def _check_complete(files: list[_File], stated: pl.Series, counts: np.ndarray) -> None:
    """People delete rows and leave NOBS as it was, but then the END line is still there."""
    for index in (stated > pl.Series(counts)).arg_true():
        if not re.search(rb"(?m)^\s*END", files[index].text):
            found = f"{counts[index]} of its {stated[index]} observations (NOBS) and no END line"
            raise InputError(f"{files[index].name} is cut short: it has {found}.")


def _first_words(headers: pl.Series) -> pl.DataFrame:
    """The header values that a classification uses, without the units and remarks that follow them."""
    keys = ("SNID", "SURVEY", "NOBS", "ZP_FLUXCAL", "RA", "MWEBV")
    patterns = {key: rf"(?m)^[ \t]*{key}:[ \t]*([^\s#]+)" for key in keys}
    patterns["DEC"] = r"(?m)^[ \t]*DECL?:[ \t]*([^\s#]+)"
    patterns["HOSTGAL_PHOTOZ"] = _PHOTO_Z + r"[ \t]*([^\s#+]+)"
    patterns["HOSTGAL_PHOTOZ_ERR"] = (
        rf"(?:{_PHOTO_Z}[ \t]*[^\s#+]+[ \t]*\+/?-|HOSTGAL_PHOTOZ_ERR:)[ \t]*([^\s#]+)"
    )
    return pl.DataFrame({key: headers.str.extract(pattern) for key, pattern in patterns.items()})


def _all_values(headers: pl.Series) -> pl.DataFrame:
    pairs = (
        pl.DataFrame({"line": headers.str.extract_all(r"(?m)^[ \t]*[\w()-]+:.*")})
        .with_row_index("#")
        .explode("line")
        .select("#", pl.col("line").str.splitn(":", 2).struct.rename_fields(["key", "value"]).struct.unnest())
        .with_columns(pl.col("key", "value").str.strip_chars())
    )
    return pairs.pivot("key", index="#", values="value", aggregate_function="first").sort("#").drop("#")
