"""A second process that fills the cache while this one compiles, as numba compiles on one core."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self, arguments: tuple[str, ...]) -> None:
        self._waiting = [arguments]
        self.children: list[subprocess.Popen[bytes]] = []

    def on_start(self, compilation: Any) -> None:
        while self._waiting:
            command, nothing = [sys.executable, "-P", "-m", *self._waiting.pop()], subprocess.DEVNULL
            with suppress(OSError):  # this process compiles whatever it does not find
                self.children.append(subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing))

    def on_end(self, compilation: Any) -> None:
        pass


@contextmanager
def compiling_meanwhile(module: str, *arguments: str) -> Iterator[None]:
    """If anything has to be compiled in this block, run the module beside it, until the block ends."""
    starter = _Starter((module, *arguments))
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        for child in starter.children:
            child.kill()
            child.wait()
