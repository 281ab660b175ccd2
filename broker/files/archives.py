"""The files inside folders, archives and compression."""

import gzip
import io
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, NamedTuple, Self

from isal import igzip, isal_zlib

from broker.errors import InputError, writing_to

HEAD_BYTES = 256 << 10
_PEEK_BYTES = 64 << 10
_MAX_NESTING = 4
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    zlib.error,
    isal_zlib.IsalError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX)")
_FITS_HALF = re.compile(r"(HEAD|PHOT)(?=\.FITS?(\.gz)?$)", re.I)
_OTHER_HALF = {"HEAD": "PHOT", "PHOT": "HEAD", "head": "phot", "phot": "head"}


class OpenFile(NamedTuple):
    """An uncompressed file. It can be read until the next one is asked for."""

    name: str
    head: bytes  # its first bytes
    stream: IO[bytes]  # the rest
    named: bool  # by the user, rather than found in a folder or an archive
    packed: bool = False

    @property
    def is_small(self) -> bool:
        """Whether the head is all of it."""
        return len(self.head) < HEAD_BYTES

    def read(self) -> bytes:
        return self.head if self.is_small else self.head + self.stream.read()

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """The path of the file or of an unpacked copy, for formats that are not read from start to end."""
        if not self.packed and Path(self.name).is_file():
            yield self.name
            return
        with NamedTemporaryFile() as copy:
            with writing_to(copy.name):
                copy.write(self.head)
                shutil.copyfileobj(self.stream, copy)
                copy.flush()
            yield copy.name


def list_files(paths: Iterable[str | Path]) -> dict[Path, bool]:
    """The files at or under these paths, each once, and whether it was named itself."""
    files: dict[Path, bool] = {}
    for given in paths:
        path = given if isinstance(given, Path) else Path(given)
        if path.is_dir():
            for file in _files_under(path, [path.resolve()]):
                files.setdefault(file, False)
        elif path.exists():
            files.update(dict.fromkeys([path, *_other_half(path)], True))
        else:
            raise InputError(f"{path}: no such file or folder.")
    return files


def _other_half(path: Path) -> list[Path]:
    """The PHOT file beside a HEAD file, or the reverse, whether or not it is gzipped."""
    name = _FITS_HALF.sub(lambda half: _OTHER_HALF.get(half[1], half[1]), path.name)
    if name == path.name:
        return []
    others = map(path.with_name, (name, name.removesuffix(".gz"), f"{name}.gz"))
    return [other for other in others if other.is_file()][:1]


def _files_under(folder: Path, roots: list[Path]) -> Iterator[Path]:
    """A link to a folder is followed, unless it leads into or above one of the `roots`, which it joins."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _HIDDEN.search(entry.name):
            continue
        path = folder / entry.name
        if entry.is_file():
            yield path
        elif entry.is_dir(follow_symlinks=False):
            yield from _files_under(path, roots)
        elif entry.is_dir():
            target = path.resolve()
            if not any(target.is_relative_to(root) or root.is_relative_to(target) for root in roots):
                roots.append(target)
                yield from _files_under(path, roots)


def damaged(name: object, error: BaseException) -> InputError:
    """With the start of what a library says is wrong."""
    cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
    return InputError(f"{name} is damaged or cut short: {cause}.")


def fits_pair(name: str) -> str:
    """What the names of a HEAD file and its PHOT file have in common."""
    return _FITS_HALF.sub("*", name).removesuffix(".gz")


@contextmanager
def open_files(path: Path, named: bool) -> Iterator[tuple[Iterator[OpenFile], Callable[[], int]]]:
    """What a path holds, and how many of its bytes have been read. Damage met inside is an InputError."""
    try:
        with path.open("rb", buffering=_PEEK_BYTES) as file:
            yield _unpack(str(path), file, named, 0), file.tell if file.seekable() else int
    except _DAMAGE as error:
        raise damaged(path, error) from error


class _StrictHeader(tarfile.TarInfo):
    """tarfile would take a missing or garbled header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise tarfile.ReadError("a file's header is missing or garbled") from None


def _unpack(name: str, stream: Any, named: bool, depth: int) -> Iterator[OpenFile]:
    if depth > _MAX_NESTING:
        raise InputError(f"{name}: archives are nested more than {_MAX_NESTING} deep.")
    start = stream.peek(tarfile.BLOCKSIZE)
    if start.startswith(b"\x1f\x8b"):
        yield from _unpack(name, io.BufferedReader(igzip.open(stream), _PEEK_BYTES), named, depth + 1)  # type: ignore[no-untyped-call]
    elif start[257:262] == b"ustar":
        with tarfile.open(
            fileobj=stream, mode="r:" if stream.seekable() else "r|", tarinfo=_StrictHeader
        ) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or it remembers every one
                if member.isfile() and not _HIDDEN.search(member.name):
                    yield from _unpack(
                        f"{name}/{member.name}", _member_data(tar, member, stream), False, depth + 1
                    )
        if stream.read(HEAD_BYTES).strip(b"\0"):
            raise tarfile.ReadError("more follows the end of the archive")
    elif start.startswith(b"PK\x03\x04") and depth == 0 and b"[Content_Types].xml" not in start:
        for entry, inner in _zip_members(name, stream):
            yield from _unpack(f"{name}/{entry}", inner, False, depth + 1)
    else:
        yield OpenFile(name, stream.read(HEAD_BYTES), stream, named, packed=depth > 0)


def _member_data(tar: tarfile.TarFile, member: tarfile.TarInfo, stream: Any) -> Any:
    """For SNANA's many small files, reading one whole is much quicker than tarfile's own way."""
    if member.size >= HEAD_BYTES or member.issparse() or not stream.seekable():
        return tar.extractfile(member)
    if len(content := stream.read(member.size)) < member.size:
        raise EOFError("its last file is incomplete")
    return io.BufferedReader(io.BytesIO(content))


def _zip_members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with zipfile.ZipFile(stream) as archive:
            for entry in sorted(archive.namelist()):
                if not entry.endswith("/") and not _HIDDEN.search(entry):
                    yield entry, archive.open(entry)
    except (RuntimeError, OSError, ValueError) as error:  # encrypted, of a rare compression, or garbled
        raise InputError(f"{name} cannot be unpacked: {error}.") from error
