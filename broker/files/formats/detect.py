"""Tells the formats of light-curve files apart, by content."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from broker.alerts.avro.framing import CONTAINER_MAGIC
from broker.errors import InputError
from broker.files.archives import OpenFile, list_files, open_files
from broker.files.formats.delimited import read_delimited
from broker.files.formats.fits import FitsReader
from broker.files.formats.header import find_header
from broker.files.formats.json_tables import read_json
from broker.files.formats.json_text import is_json
from broker.files.formats.observatory import is_ipac, is_votable, read_ipac, read_votable
from broker.files.formats.parquet import PARQUET_MAGIC, read_parquet
from broker.files.formats.snana import Snana
from broker.files.formats.snana_text import SnanaTextReader, is_snana_text
from broker.files.photometry.raw_table import RawTable

log = logging.getLogger(__name__)

# Told a stage's name, and how much of it is done out of how much.
Progress = Callable[[str, int, int], None]

_LIGHT_CURVE_COLUMNS = ("object_id", "mjd", "band", "flux", "flux_err")
_TABLE_SUFFIXES = (".csv", ".tsv", ".ecsv", ".csv.gz", ".tsv.gz", ".ecsv.gz")
_NOTES = re.compile(r"(README.*|^_(common_)?metadata|\.(LIST|IGNORE|DUMP|LOG|md|py|ipynb))$", re.I)
_JSON_AFTER_A_REMARK = re.compile(rb'(?:(?://|/\*|#|```)[^\n]*\n\s*)++[\[\s]*\{\s*"')
_REFUSED = {
    (CONTAINER_MAGIC,): "is an Avro file that is damaged, or holds no ZTF, Rubin or ELAsTiCC alerts",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8 (in Excel, `CSV UTF-8`)",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a nested zip. Save it as CSV, or unpack it",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not with gzip or zip. Unpack it",
}


def read_files(
    paths: Iterable[str | Path],
    all_keys: bool = False,
    progress: Progress | None = None,
    columns: Sequence[str] = _LIGHT_CURVE_COLUMNS,
) -> Iterator[tuple[RawTable | Snana, bool]]:
    """The parts of all files, each with whether the user named its file. A header may have `columns`."""
    files = list_files(paths)
    formats = _FormatReaders(all_keys, columns)
    sizes = [path.stat().st_size for path in files]
    done, total = 0, sum(sizes)
    for (path, named), size in zip(files.items(), sizes, strict=True):
        with open_files(path, named) as (opened, position):
            for file in opened:
                for part in formats.read(file):
                    yield part, file.named
                    if progress:
                        progress("Reading", done + position(), total)
        done += size
    for part in formats.finish():
        yield part, True


class _FormatReaders:
    def __init__(self, all_keys: bool, columns: Sequence[str]) -> None:
        self._text = SnanaTextReader(all_keys)
        self._fits = FitsReader(all_keys)
        self._all_keys, self._columns = all_keys, columns

    def read(self, file: OpenFile) -> Iterator[RawTable | Snana]:
        """Nothing for a file that was not named and is no table, such as a README."""
        head = file.head
        expected = file.named or file.name.lower().endswith(_TABLE_SUFFIXES)
        if not expected and _NOTES.search(file.name.rpartition("/")[2]):
            return
        if head.startswith(b"SIMPLE  ="):
            yield from self._fits.add(file)
        elif head.startswith(PARQUET_MAGIC):
            with file.on_disk() as path:
                yield from read_parquet(path, file.name)
        elif is_json(head):
            yield from read_json(file, self._all_keys)
        elif is_votable(head):
            yield from read_votable(file)
        elif is_snana_text(head) and (file.name.upper().endswith(".DAT") or b"VARLIST:" in head):
            yield from self._text.add(file.name, file.read())
        elif b"\nOBS:" in head:
            raise InputError(f"{file.name}: SNANA text needs an SNID line and a VARLIST line.")
        elif expected and _JSON_AFTER_A_REMARK.match(head):
            raise InputError(f"{file.name} has a comment or a code fence before its JSON. Remove it.")
        elif is_ipac(head):
            yield from read_ipac(file)
        elif (
            _is_text(head)
            and (header := find_header(head, file.name, self._columns))
            and (expected or header.has_rows)
        ):
            yield from read_delimited(file, header)
        elif file.named or (head and file.name.lower().endswith(_TABLE_SUFFIXES) and b"\0" in head):
            raise InputError(f"{file.name} {_what_is_wrong(head, self._columns)}.")
        elif file.name.lower().endswith(_TABLE_SUFFIXES):
            log.warning("Left out %s, which %s.", file.name, _what_is_wrong(head, self._columns))

    def finish(self) -> Iterator[Snana]:
        yield from self._text.flush()
        self._fits.finish()


def _is_text(head: bytes) -> bool:
    # An Avro container begins with many lines of schema.
    return b"\0" not in head[:1024] and not head.startswith(CONTAINER_MAGIC)


def _what_is_wrong(head: bytes, columns: Sequence[str]) -> str:
    if not head.strip():
        return "is empty"
    for magic, cause in _REFUSED.items():
        if head.startswith(magic):
            return cause
    return (
        "is not SNANA text, FITS, Parquet, JSON, VOTable, IPAC, an alert packet, or a table with a header "
        f"line such as `{','.join(columns)}`"
    )
