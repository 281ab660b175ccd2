"""Tells the formats of light-curve files apart, by content."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from broker.errors import InputError
from broker.files.delimited import find_header, read_delimited
from broker.files.fits import FitsReader
from broker.files.sheet import Sheet
from broker.files.snana import Snana
from broker.files.snana_text import SnanaTextReader, is_snana_text
from broker.files.sources import Source
from broker.files.tables import read_parquet

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".csv", ".tsv", ".ecsv", ".csv.gz", ".tsv.gz", ".ecsv.gz")
_NOTES = re.compile(r"(README[^/]*|\.(LIST|IGNORE|DUMP|LOG|md|py|ipynb))$", re.I)
_REFUSED = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8 (in Excel, `CSV UTF-8`)",
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): "is a workbook, or a zip inside an archive. Save it as CSV, or unpack it",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not with gzip or zip. Unpack it",
}


class Formats:
    def __init__(self, all_keys: bool) -> None:
        self._text, self._fits = SnanaTextReader(all_keys), FitsReader(all_keys)

    def read(self, source: Source) -> Iterator[Sheet | Snana]:
        """Nothing for a file that was not named and is no table, such as a README."""
        head = source.head
        expected = source.named or source.name.lower().endswith(_TABLE_SUFFIXES)
        if not expected and _NOTES.search(source.name):
            return
        if head.startswith(b"SIMPLE  ="):
            yield from self._fits.add(source)
        elif head.startswith(b"PAR1"):
            path = Path(source.name)
            yield from read_parquet(source, source.name if path.suffix != ".gz" and path.is_file() else None)
        elif is_snana_text(head) and (
            source.named or b"VARLIST:" in head or source.name.upper().endswith(".DAT")
        ):
            yield from self._text.add(source.name, source.read())
        elif b"\0" not in head[:1024] and (header := find_header(head)) and (expected or header.has_data):
            yield from read_delimited(source, header)
        elif source.named or (head and source.name.lower().endswith(_TABLE_SUFFIXES) and b"\0" in head):
            raise InputError(f"{source.name} {_what_is_wrong(head)}.")
        elif b"\nOBS:" in head and b"VARLIST:" in head:
            raise InputError(f"{source.name}: no SNID line names the object of this SNANA file.")
        elif source.name.lower().endswith(_TABLE_SUFFIXES):
            log.warning("Left out %s, which %s.", source.name, _what_is_wrong(head))

    def finish(self) -> Iterator[Snana]:
        yield from self._text.flush()
        self._fits.finish()


def _what_is_wrong(head: bytes) -> str:
    if not head.strip():
        return "is empty"
    for magic, cause in _REFUSED.items():
        if head.startswith(magic):
            return cause
    if b"VARLIST:" in head:
        return "has no SNID line to name its object"
    return (
        "is not SNANA text, FITS, Parquet, an alert packet, or a table with a header line "
        "such as `object_id,mjd,band,flux,flux_err`"
    )
