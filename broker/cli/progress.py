"""The progress bar of commands that take a while."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of a stage's name and how much is done out of how much (0 if that is unknown).

    It draws on standard error if that is a terminal.
    """
    if not (shown and sys.stderr.isatty()):
        yield lambda stage, done, total: None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total or None
        )
