"""Large catalogues' indexes on disk. They are mapped, so that the workers of a machine share one copy."""

import fcntl
import logging
import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from broker.catalogues.index import SkyIndex, build_index, level_for
from broker.catalogues.reading import read_blocks
from broker.catalogues.settings import Catalogue
from broker.files.archives import list_files
from broker.kernels.jit import cache_folder

log = logging.getLogger(__name__)

_FORMAT = 2  # raised when an index, or the reading of a file, changes
_LEAST_CACHED_BYTES = 2**20

Signature = tuple[tuple[int, ...], ...]


def signature_of(settings: Catalogue) -> Signature:
    """Changes when any of the files does. Raises InputError or OSError if there is none."""
    stats = (path.stat() for path in list_files([settings.file]))
    return tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in stats)


def load_index(settings: Catalogue, signature: Signature) -> SkyIndex:
    """From the cache if it can be. A cache that cannot be read or written costs time, and nothing else."""
    level = level_for(settings.radius_arcsec)
    if sum(stat[0] for stat in signature) < _LEAST_CACHED_BYTES:
        return build_index(read_blocks(settings), level)
    what = replace(settings, name="any", file=os.path.abspath(settings.file), radius_arcsec=1)  # noqa: PTH100
    home = cache_folder() / "catalogues" / _digest(what, level)
    folder = home / _digest(_FORMAT, signature)
    with suppress(OSError, ValueError, EOFError):
        return _mapped(folder)
    try:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # one worker builds, and the others wait for it
            with suppress(OSError, ValueError, EOFError):
                return _mapped(folder)
            log.info("Indexing %s. This happens once for each version of the file.", settings.file)
            _build(settings, level, folder)
            return _mapped(folder)
    except OSError as error:
        index = build_index(read_blocks(settings), level)
        log.warning("The index of %s cannot be kept in %s: %s.", settings.file, home, error.strerror)
        return index


def _digest(*facts: object) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:16]


def _mapped(folder: Path) -> SkyIndex:
    return SkyIndex(*(np.asarray(np.load(folder / f"{name}.npy", "c")) for name in SkyIndex._fields))


def _build(settings: Catalogue, level: int, folder: Path) -> None:
    """It appears only when it is whole, and then replaces those of the file's earlier versions."""
    draft = folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        build_index(read_blocks(settings), level, draft)
        for path in draft.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        for earlier in folder.parent.iterdir():
            if earlier.is_dir() and earlier != draft:
                shutil.rmtree(earlier)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
