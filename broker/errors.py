"""Errors whose message is meant for the user, and so are shown without a traceback."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class BrokerError(Exception):
    """A fault outside the program, such as lost Kafka data. Exit status 1."""


class InputError(BrokerError, ValueError):
    """A wrong call or unusable input. Exit status 2."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, pointing to the nearest."""
    choices = list(known)
    longer = [each for each in choices if each.startswith(f"{name}_")]  # such as one with its unit
    nearest = longer if len(longer) == 1 else get_close_matches(str(name), choices, n=1, cutoff=0.4)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"Unknown {what} {name!r}. {hint}Known: {', '.join(choices)}.")


def unknown_version(what: str, version: int) -> BrokerError:
    return BrokerError(
        f"A {what} has format version {version}, which this snbroker does not read. "
        "Run the release that wrote it, or a later one."
    )


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Name the place if its disk is full, which the libraries' own errors do not."""
    try:
        yield
    except Exception as error:
        causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
        if isinstance(error, BrokerError) or not (found := [text for text in causes if text in str(error)]):
            raise
        raise BrokerError(f"{place} cannot be written: {found[0]}.") from error
