"""A file appears, or replaces another, only when it is complete."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from broker.errors import InputError, writing_to


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, in a folder of its own. The file moves to `path` if no error is raised."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a file, so it cannot take the output.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        workspace = TemporaryDirectory(prefix=".snbroker-", dir=target.parent)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    with workspace as folder, writing_to(path):
        draft = Path(folder, path.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
