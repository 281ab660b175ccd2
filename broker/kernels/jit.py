"""How every numba kernel is compiled."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from broker.kernels.linking import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# No option here may let the compiler assume that NaN is absent: NaN means "missing" throughout.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from ((?:broker|training)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def cache_folder() -> Path:
    """Where snbroker keeps what it could make again."""
    return Path(numba.config.CACHE_DIR or _USER_CACHE / "snbroker")


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """A module's text, and the project's modules that it takes names from."""
    text = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    imported = []
    for package, names in _IMPORT.findall(text):
        whole = [f"{package}.{name}" for name in re.findall(r"\w+", names)]
        imported += [name if name in sys.modules else package for name in whole]
    return text, imported


@cache
def _stamp(module: str) -> str:
    """numba looks only at a kernel's own file, so after an upgrade it would run stale helpers."""
    modules = [module]
    for name in modules:
        modules += [other for other in dict.fromkeys(_source(name)[1]) if other not in modules]
    return sha256("".join(_source(name)[0] for name in modules).encode()).hexdigest()[:16]


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """One folder for each stamp. Unlike numba's own locators, it does not insist on writing there."""

    def __init__(self, function: Any, path: str) -> None:
        self._stamp, self._line = _stamp(function.__module__), function.__code__.co_firstlineno
        self._py_file = path

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_Locator":
        return cls(function, path)

    def get_cache_path(self) -> str:
        return str(Path(numba.config.CACHE_DIR or _USER_CACHE / "snbroker/kernels", self._stamp))

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that cannot be read or written costs time, and nothing else."""

    _impl_class = type("Implementation", (caching.CompileResultCacheImpl,), {"_locator_classes": [_Locator]})

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, which is a quarter of the time of a small command."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            _say_once(
                f"Kernels cannot be cached ({error.strerror}). Set NUMBA_CACHE_DIR to a writable folder."
            )


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. Releases the GIL; checks no index."""
    dispatcher = Kernel(function, _OPTIONS)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A small helper of kernels, compiled into its callers."""
    return cast(Function, Kernel(function, _OPTIONS | {"forceinline": True}))


def uncompiled(function: Function) -> Function:
    """A helper of kernels as plain Python, for NumPy's arrays."""
    return cast(Function, function.py_func)  # type: ignore[attr-defined]


@cache
def _say_once(message: str) -> None:
    logging.getLogger("broker").info(message)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("broker."):
            _say_once("Compiling kernels for this machine. This happens once; later runs start at once.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
