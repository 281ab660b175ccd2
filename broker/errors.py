"""Errors whose message is meant for the user, and so are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BrokerError(Exception):
    """A fault outside the program, such as lost Kafka data. Exit status 1."""


class InputError(BrokerError, ValueError):
    """A wrong call or unusable input. Exit status 2."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, pointing to the nearest."""
    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1, cutoff=0.4)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"Unknown {what} {name!r}. {hint}Known: {', '.join(choices)}.")
